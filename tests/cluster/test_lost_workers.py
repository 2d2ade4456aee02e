"""Workers, clients and schedulers that die, freeze or come late."""

import signal

import pytest

from tests.cluster.clusters import dask_cluster
from tests.cluster.samples import IN_PARTS, varied_tree
from tests.support import trees
from tests.support.command import alive, wait_until
from tests.support.intercept import Hold, intercept, is_a


@pytest.fixture
def src(tmp_path):
    return varied_tree(tmp_path / "src")


@pytest.fixture
def mirror(efsync, hosts, efs):
    trees.write(efs, {"extra/x": b"x"})
    flags = ("--delete", IN_PARTS, "--json", "--scheduler", hosts.cluster.address)
    return lambda src, *more: efsync.start("copy", src, efs, *flags, *more, prefix=hosts.orchestrator.prefix)


def maker_of(call, workers):
    """Either worker may get most of so small a job, so the victim is chosen by what it does."""
    [worker] = [worker for worker in workers if call.pid in worker.job_processes()]
    return worker


def test_parts_spread_over_workers_and_end_with_their_client(mirror, hosts, hold, efs, tmp_path):
    workers, held = hosts.staff(2), hold(is_a("write"))
    running = mirror(trees.write(tmp_path / "one", {"large": trees.noise(4 << 20)}))
    wait_until(
        lambda: all({call.pid for call in held.held} & set(each.job_processes()) for each in workers),
        "a part on each worker",
    )
    running.kill()
    wait_until(lambda: not any(worker.job_processes() for worker in workers), "the job to end")
    assert all(worker.process.poll() is None for worker in workers)
    assert not (hosts.stored(efs) / "large").exists()


def test_a_frozen_worker_changes_nothing_when_it_thaws(mirror, hosts, hold, src, efs):
    workers, held = hosts.staff(2), hold(is_a("rename"), skip=3, one_process=True)
    running = mirror(src, "--timeout=5s")
    frozen = maker_of(held.wait(running), workers)
    frozen.signal_host(signal.SIGSTOP)
    try:
        result = running.wait()
        assert any(f"{frozen.address} was lost" in event["message"] for event in result.of("warning"))
        trees.assert_mirror(src, hosts.stored(efs))
        before = trees.stamps(hosts.stored(efs))
        assert frozen.job_processes()
        held.release()
    finally:
        frozen.signal_host(signal.SIGCONT)
    wait_until(lambda: not frozen.job_processes(), "its processes to end")
    assert trees.stamps(hosts.stored(efs)) == before


def test_a_killed_worker_s_units_go_to_the_others(mirror, hosts, hold, src, efs):
    workers, held = hosts.staff(2), hold(is_a("rename"), skip=10, one_process=True)
    running = mirror(src, "--timeout=8s")
    doomed = maker_of(held.wait(running), workers)
    started = doomed.job_processes()
    doomed.process.kill()
    result = running.wait()
    assert started and not any(map(alive, started))
    doomed.process.wait()
    hosts.cluster.remove(doomed)
    assert result.stderr == ""
    # A large file that it was writing gets a warning too, in either order.
    assert sum(f"{doomed.address} was lost" in event["message"] for event in result.of("warning")) == 1
    trees.assert_mirror(src, hosts.stored(efs))


def test_a_worker_thaws_and_another_joins_in_mid_run(mirror, hosts, hold, src, efs):
    [first], held = hosts.staff(1), hold(is_a("rename"), skip=10)
    running = mirror(src, "--timeout=8s")
    held.wait(running)
    former = set(first.job_processes())
    first.signal_host(signal.SIGSTOP)
    try:
        hosts.staff(2)
        running.wait_for_event(lambda event: f"{first.address} was lost" in event.get("message", ""))
    finally:
        first.signal_host(signal.SIGCONT)
    wait_until(lambda: set(first.job_processes()) - former, "the thawed worker to be checked again")
    held.release()
    running.wait()
    trees.assert_mirror(src, hosts.stored(efs))
    assert hosts.homes[hosts.cluster.workers[1].name][1].counts()["create"]


def test_a_run_that_loses_its_cluster_stops_and_deletes_nothing(efsync, tmp_path):
    src = trees.write(tmp_path / "src", {"f": b"x"})  # more held files would leave no room for the second job
    held, dst = Hold(is_a("write")), trees.write(tmp_path / "dst", {"extra/x": b"x"})
    with intercept([tmp_path / "dst", tmp_path / "other"], held) as watch, dask_cluster() as cluster:
        [only] = cluster.add_workers({"env": watch.env})
        flags = ("--delete", "--json", "--scheduler", cluster.address)
        deserted = efsync.start("copy", src, dst, *flags, "--timeout=2s")
        orphaned = efsync.start("copy", src, tmp_path / "other", *flags)
        wait_until(lambda: len({call.below(dst) for call in held.held}) == 2, "both jobs to write")
        cluster.remove(only)
        results = [deserted.wait(code=1)]
        cluster.client.close()
        cluster.scheduler.kill()
        results.append(orphaned.wait(code=1))
    assert "no usable worker" in results[0].of("error")[-1]["message"]
    assert f"scheduler at {cluster.address} was lost" in results[1].of("error")[-1]["message"]
    assert [result.stderr for result in results] == ["", ""]
    assert (dst / "extra/x").exists()
