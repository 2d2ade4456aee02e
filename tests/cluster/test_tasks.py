"""What Dask sees of a job, and what it may do to its tasks."""

import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

from distributed import Client, LocalCluster, Security

import efsync as library
from efsync.runners.dask.board import Board, State
from efsync.runners.dask.runner import DaskRunner
from tests.cluster.samples import varied_tree
from tests.support import trees
from tests.support.command import wait_until
from tests.support.intercept import Hold, intercept, is_a
from tests.support.servers import LOOPBACK


def test_a_task_that_dask_starts_again_does_nothing(cluster, efsync, monkeypatch, tmp_path):
    src, dst = varied_tree(tmp_path / "src"), trees.write(tmp_path / "dst", {"extra": b"x"})
    calls, submit, close = {}, Client.submit, DaskRunner.close

    def recording(client, function, *arguments, key, **how):
        if function is pickle.loads:
            calls[key] = arguments[0]
        return submit(client, function, *arguments, key=key, **how)

    def replay_then_close(runner):
        """The sessions are still open, and so would run whatever reached them."""
        if not unchanged:  # A run closes its runner more than once.
            monkeypatch.undo()
            trees.assert_mirror(src, dst)
            trees.write(dst, {"extra": b"put there since"})
            before = trees.stamps(dst)
            cluster.client.gather(cluster.client.map(pickle.loads, list(calls.values())))
            unchanged.append(trees.stamps(dst) == before)
        close(runner)

    unchanged = []
    monkeypatch.setattr(Client, "submit", recording)
    monkeypatch.setattr(DaskRunner, "close", replay_then_close)
    library.copy(
        src, dst, delete=True, part_size="256K", scheduler=cluster.address, state_dir=efsync.state_dir
    )
    assert {key.split("-")[1] for key in calls} >= {"enter", "part", "commit", "link", "delete"}
    assert unchanged == [True]


def test_each_worker_gets_the_default_memory_or_its_share_of_a_chosen_one(
    cluster, efsync, monkeypatch, tmp_path
):
    src, post, budgets = trees.write(tmp_path / "src", {"a": b"a"}), Board.post, []

    def recording(board, name, value):
        if isinstance(value, State) and sum(value.sessions.values()) == 2:
            budgets.append(value.memory >> 20)
        post(board, name, value)

    monkeypatch.setattr(Board, "post", recording)
    for memory in (None, "512M"):
        library.copy(
            src, tmp_path / "dst", max_memory=memory, scheduler=cluster.address, state_dir=efsync.state_dir
        )
    assert budgets == [512, 256]


def test_an_adaptive_cluster_grows_from_nothing_and_shrinks_again(efsync, tmp_path):
    """Over TLS, with a caller's Client. Each write waits until there is a second worker."""
    # Each part is a unit. How many units a tree makes would depend on the machine's speed.
    src, dst = trees.write(tmp_path / "src", {"large": trees.noise(300 * 4096)}), tmp_path / "dst"
    with (
        intercept([dst], held := Hold(is_a("write"))) as watch,
        LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            security=Security.temporary(),
            silence_logs=logging.CRITICAL,
            local_directory=tmp_path,
            env=watch.env,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor(1) as thread,
    ):
        cluster.adapt(minimum=0, maximum=2, interval="100ms", target_duration="10ms", wait_count=10)
        job = thread.submit(
            library.copy, src, dst, part_size="4K", scheduler=client, state_dir=efsync.state_dir
        )
        try:
            wait_until(
                lambda: job.done() or len({call.pid for call in held.held}) == 2, "two workers to write"
            )
        finally:
            held.release()
        assert job.result().copied == 1
        wait_until(lambda: not client.nthreads(), "the cluster to shrink")
    assert len({call.pid for call in held.held}) == 2
    trees.assert_mirror(src, dst)
