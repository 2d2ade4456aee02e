"""Whole jobs on separate hosts, where the orchestrator has a route to the scheduler alone."""

import errno
import signal
import subprocess
from stat import S_ISDIR
from urllib.parse import urlsplit

import pytest

from tests.cluster.samples import FILES, IN_PARTS, varied_tree
from tests.support import faults, trees
from tests.support.command import wait_until

MIB = 1 << 20


@pytest.fixture
def start(efsync, hosts):
    hosts.staff(2)
    flags = ("--scheduler", hosts.cluster.address, "--json")
    return lambda *arguments: efsync.start(*arguments, *flags, prefix=hosts.orchestrator.prefix)


def test_the_orchestrator_has_no_route_to_a_worker(hosts):
    for worker in hosts.staff(2):
        place = urlsplit(worker.address)
        with hosts.orchestrator.socket() as attempt:
            assert attempt.connect_ex((place.hostname, place.port)) == errno.ENETUNREACH


def test_mirror_with_hard_links_delete_and_verify(start, hosts, efs, tmp_path):
    src, stored = varied_tree(tmp_path / "src"), hosts.stored(efs)
    trees.write(efs, {"gone/deep/x": b"x", "d1/stale": b"y", "third": b"old"})
    mounts = [hosts.homes[worker.name][1] for worker in hosts.cluster.workers]
    for mount in (hosts.mount, *mounts):
        mount.counts()
    received = hosts.bytes_to_scheduler()

    first = start("copy", src, efs, "--delete", IN_PARTS).wait()
    assert first.counts("copied", "deleted", "failed") == (FILES, 2, 0)
    assert (first.stderr, first.of("warning")) == ("", [])
    trees.assert_mirror(src, stored)
    assert all(mount.counts()["create"] for mount in mounts)
    assert not hosts.mount.counts()["create"]
    assert 0 < hosts.bytes_to_scheduler() - received < (src / "large").stat().st_size

    mtime = (src / "large").stat().st_mtime_ns
    with open(src / "large", "r+b") as file:
        file.write(b"spoilt")
    trees.set_mtime(src / "large", mtime)
    found = start("verify", src, efs).wait(code=3)
    assert [each["path"] for each in found.of("difference")] == ["large"], found
    assert found.counts("matched") == (FILES - 1,)


def test_a_large_file_resumes_after_a_kill(start, hosts, efs, tmp_path):
    src = trees.write(tmp_path / "src", {"large": trees.noise(8 * MIB)})
    running = start("copy", src, efs, IN_PARTS, "--bwlimit=1M")
    running.wait_for_event(lambda event: event["event"] == "progress" and event["bytes"])
    running.kill()
    running.wait(code=-signal.SIGKILL)
    assert not (hosts.stored(efs) / "large").exists()

    moved, resumed = start("copy", src, efs, IN_PARTS).wait().counts("bytes", "bytes_resumed")
    assert resumed and moved + resumed == 8 * MIB
    trees.assert_mirror(src, hosts.stored(efs))


def test_an_upload_resumes_downloads_through_an_outage_and_syncs_by_listing(
    start, hosts, efs, bucket, proxy, tmp_path
):
    files = {"large": trees.noise(6 * MIB), "a/b": b"b", "a/link": trees.Symlink("b"), "empty": None}
    src = trees.write(tmp_path / "src", files)
    flags = ("--part-size=5M", "--dir-markers=all")
    with hosts.reaching(proxy.url):
        proxy.on(faults.Hold(), "UploadPart", where=lambda request: request.part == 2)
        running = start("upload", src, bucket.url(), *flags)
        running.wait_for_event(lambda event: event["event"] == "progress" and event["bytes"] >= 5 * MIB)
        running.kill()
        running.wait(code=-signal.SIGKILL)
        wait_until(lambda: not any(each.job_processes() for each in hosts.cluster.workers), "the job to end")
        proxy.reset()
        assert list(bucket.uploads().values()) == ["large"]

        assert start("upload", "--resume").wait().summary["bytes_resumed"] == 5 * MIB
        assert bucket.get("large") == files["large"]
        assert not bucket.uploads()

        proxy.reset()
        outage = proxy.always(
            faults.bad_gateway, where=lambda request: request.operation == "GetObject" or outage.hits
        )
        running = start("download", bucket.url(), efs)
        running.wait_for_event(lambda event: event.get("message", "").startswith("paused"))
        outage.times = 0
        assert running.wait().counts("copied", "unchecked") == (3, 0)
        trees.assert_mirror(src, hosts.stored(efs))

        proxy.reset()
        assert start("upload", src, bucket.url(), *flags).wait().counts("copied", "skipped") == (0, 3)
        assert set(proxy.counts()) == {"ListObjects"}


def test_move_du_and_rm(start, hosts, efs, tmp_path):
    src, twin = varied_tree(tmp_path / "src"), tmp_path / "twin"
    subprocess.run(["cp", "-a", src, twin], check=True)
    assert start("move", src, efs / "moved", IN_PARTS).wait().counts("copied", "failed") == (FILES, 0)
    trees.assert_mirror(twin, hosts.stored(efs) / "moved")
    assert not trees.walk(src)

    sizes = {
        info.st_ino: info.st_size for path in twin.rglob("*") if not S_ISDIR((info := path.lstat()).st_mode)
    }
    assert start("du", efs / "moved").wait().counts("files", "bytes") == (FILES, sum(sizes.values()))

    assert start("rm", "-r", "--yes", efs / "moved").wait().counts("deleted", "failed") == (FILES, 0)
    assert not trees.walk(hosts.stored(efs))
