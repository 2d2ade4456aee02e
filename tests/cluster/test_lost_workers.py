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
def dst(tmp_path):
    return trees.write(tmp_path / "dst", {"extra/x": b"x"})


def mirroring(efsync, cluster, src, dst, *flags):
    return efsync.start(
        "copy", src, dst, "--delete", IN_PARTS, "--json", "--scheduler", cluster.address, *flags
    )


def maker_of(call, workers):
    """Either worker may get most of so small a job, so the victim is chosen by what it does."""
    [worker] = [worker for worker in workers if call.pid in worker.job_processes()]
    return worker


def test_a_killed_worker_s_units_go_to_the_others(efsync, empty_cluster, src, dst):
    hold = Hold(is_a("write"), skip=10, one_process=True)
    with intercept([dst], hold) as watch:
        workers = empty_cluster.add_workers({"env": watch.env}, {"env": watch.env})
        running = mirroring(efsync, empty_cluster, src, dst)
        doomed = maker_of(hold.wait(running), workers)
        started = doomed.job_processes()
        doomed.process.kill()
        result = running.wait()
        assert result.stderr == ""
        # A large file that it was writing gets a warning too, in either order.
        assert sum(f"{doomed.address} was lost" in event["message"] for event in result.of("warning")) == 1
        assert started and not any(map(alive, started))
    trees.assert_mirror(src, dst)


def test_a_frozen_worker_changes_nothing_when_it_thaws(efsync, empty_cluster, src, dst):
    hold = Hold(is_a("create"), skip=3, one_process=True)
    with intercept([dst], hold) as watch:
        workers = empty_cluster.add_workers({"env": watch.env}, {"env": watch.env})
        running = mirroring(efsync, empty_cluster, src, dst, "--timeout=3s")
        frozen = maker_of(hold.wait(running), workers)
        frozen.signal_host(signal.SIGSTOP)
        running.wait()
        trees.assert_mirror(src, dst)

        before = trees.stamps(dst)
        assert frozen.job_processes()
        hold.release()
        frozen.signal_host(signal.SIGCONT)
        wait_until(lambda: not frozen.job_processes(), "its processes to end")
    assert trees.stamps(dst) == before


def test_a_worker_that_joins_later_takes_over(efsync, empty_cluster, src, dst):
    hold = Hold(is_a("write"), skip=10)
    with intercept([dst], hold) as watch:
        [only] = empty_cluster.add_workers({"env": watch.env})
        running = mirroring(efsync, empty_cluster, src, dst)
        hold.wait(running)
        empty_cluster.remove(only)
        empty_cluster.add_workers({})
        running.wait()
    trees.assert_mirror(src, dst)


def test_a_run_that_loses_its_whole_cluster_stops_and_deletes_nothing(efsync, src, dst):
    hold = Hold(is_a("write"))
    with intercept([dst], hold) as watch, dask_cluster() as cluster:
        [only] = cluster.add_workers({"env": watch.env})
        running = mirroring(efsync, cluster, src, dst, "--timeout=2s")
        hold.wait(running)
        cluster.client.close()
        cluster.scheduler.kill()
        only.signal_host(signal.SIGKILL)
        result = running.wait(code=1)
    assert "no usable worker" in result.of("error")[-1]["message"]
    assert result.stderr == ""
    assert (dst / "extra/x").exists()


def test_parts_spread_over_workers_and_end_with_their_client(efsync, empty_cluster, tmp_path, dst):
    src = trees.write(tmp_path / "one", {"large": trees.noise(4 << 20)})
    hold = Hold(is_a("write"))
    with intercept([dst], hold) as watch:
        workers = empty_cluster.add_workers({"env": watch.env}, {"env": watch.env})
        running = mirroring(efsync, empty_cluster, src, dst)
        wait_until(
            lambda: all({call.pid for call in hold.held} & set(each.job_processes()) for each in workers),
            "a part on each worker",
        )
        running.kill()
        wait_until(lambda: not any(worker.job_processes() for worker in workers), "the job to end")
    assert all(worker.process.poll() is None for worker in workers)
    assert not (dst / "large").exists()
