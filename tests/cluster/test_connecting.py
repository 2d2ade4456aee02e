"""Finding a cluster, what may be sent to it, and what a job leaves there."""

import os
import signal
import threading

import pytest

import efsync as library
from tests.support import trees
from tests.support.command import wait_until
from tests.support.servers import dead_server


@pytest.fixture
def job(tmp_path):
    return trees.write(tmp_path / "src", {"a/b": b"b", "c": b"c"}), tmp_path / "dst"


def the_one_error(result):
    [line] = result.stderr.splitlines()
    return line


def test_no_scheduler_no_workers_or_no_dask_is_one_clear_error(efsync, empty_cluster, job, tmp_path):
    without_dask = trees.write(
        tmp_path / "site", {"sitecustomize.py": "import sys; sys.modules['distributed'] = None"}
    )
    with dead_server() as nobody:
        address = nobody.url.replace("http", "tcp")
        unreachable = efsync.start("copy", *job, "--scheduler", address)
        deserted = efsync.start("copy", *job, "--scheduler", empty_cluster.address, "--timeout=1s")
        missing = efsync.start("copy", *job, "--scheduler", address, env={"PYTHONPATH": without_dask})
        errors = [the_one_error(each) for each in (unreachable.wait(1), deserted.wait(1), missing.wait(2))]
    assert f"no Dask scheduler answers at {address}" in errors[0]
    assert "has no workers" in errors[1]
    assert all("`dask` extra" in error for error in errors)
    assert not job[1].exists()


@pytest.mark.parametrize(
    "scheduler",
    ["", "threads", "http://127.0.0.1:1", "tcp://127.0.0.1:70000", "tcp://me:hunter2@127.0.0.1:1", 8786],
)
def test_what_is_no_scheduler_is_refused(job, scheduler):
    with pytest.raises(library.UsageError, match="address") as caught:
        library.copy(*job, scheduler=scheduler)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "storage_options"),
    [
        ("sftp://me:hunter2@127.0.0.1:1/data", {}),
        ("http://127.0.0.1:1/data?signature=hunter2", {}),
        ("sftp://127.0.0.1:1/data", {"password": "hunter2"}),
        ("sftp://127.0.0.1:1/data", ["password=hunter2"]),
        ("sftp://127.0.0.1:1/data", {"target_options": {"account_key": "hunter2"}}),
        ("sftp://127.0.0.1:1/data", {"proxy": "http://me:hunter2@127.0.0.1:1"}),
    ],
)
def test_secrets_are_never_sent(cluster, tmp_path, url, storage_options):
    with pytest.raises(library.UsageError, match="give each worker its own") as caught:
        library.copy(url, tmp_path / "dst", scheduler=cluster.address, storage_options=storage_options)
    assert "hunter2" not in str(caught.value)


def test_a_caller_s_client_and_its_workers_are_left_as_they_were(cluster, efsync, job, capfd):
    def state():
        with open("/proc/self/status") as status:
            umask = [line for line in status if line.startswith("Umask")]
        handlers = [repr(signal.getsignal(number)) for number in signal.Signals]
        opened = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
        return umask, handlers, [path for path in opened if path.startswith(folder)]

    def threads():
        return {
            (os.getpid(), each.native_id) for each in threading.enumerate() if each.name.startswith("efsync")
        }

    def all_threads():
        return threads().union(*cluster.client.run(threads).values())

    folder = str(job[0].parent)
    # Threads that an earlier test left may end at any time.
    ours, theirs, earlier = state(), cluster.client.run(state), all_threads()
    assert library.copy(*job, scheduler=cluster.client, state_dir=efsync.state_dir).copied == 2
    trees.assert_mirror(*job)

    assert not any(worker.job_processes() for worker in cluster.workers)
    wait_until(lambda: all_threads() <= earlier, "the job's threads to end")
    wait_until(lambda: (state(), cluster.client.run(state)) == (ours, theirs), "the job's files to close")
    assert cluster.client.submit(sum, [1, 2]).result() == 3
    assert capfd.readouterr() == ("", "")
    assert "Traceback" not in cluster.log()
