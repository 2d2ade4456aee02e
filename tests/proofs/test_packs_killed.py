"""SIGKILL at each request of a run on an archive: nothing is lost, and a rerun sends no finished pack again."""

import os
import shutil
import signal
from itertools import count
from types import SimpleNamespace

import pytest

from tests.packs.archives import MIB, SMALL_PACKS, is_pack, restored, snapshots_of
from tests.proofs.test_objects_killed import kill_at_request
from tests.support import intercept, trees
from tests.support.faults import Hold
from tests.support.sampling import cover, sample

pytestmark = [pytest.mark.minio, pytest.mark.timeout(1200)]
FILES = {f"d{n}/file": trees.noise(3 * MIB, n) for n in range(4)} | {
    "large": trees.noise(6 * MIB),
    "tiny": b"1",
}
CHANGING = (
    "PutObject",
    "CreateMultipartUpload",
    "UploadPart",
    "CompleteMultipartUpload",
    "DeleteObject",
    "DeleteObjects",
)


@pytest.fixture
def fresh(efsync, bucket, proxy, tmp_path):
    """Makes a move of a new tree into a new archive."""
    numbers = count()

    def make():
        name = f"job{next(numbers)}"
        src, url = trees.write(tmp_path / name, FILES), "pack:" + bucket.url(name)
        args = "move", src, url, "--json", *SMALL_PACKS
        return SimpleNamespace(efsync=efsync, proxy=proxy, name=name, src=src, url=url, args=args)

    return make


def in_archive(job, bucket, tmp_path):
    shutil.rmtree(out := tmp_path / "out", ignore_errors=True)
    return trees.read(restored(job.efsync, job.url, out)) if bucket.keys(f"{job.name}/snapshots") else {}


def steps_of(proxy):
    """Each changing request as its operation, its number among those, and whether it is the commit."""
    seen = {operation: count(1) for operation in CHANGING}
    requests = proxy.requests(*CHANGING)
    return [(each.operation, next(seen[each.operation]), "/snapshots/" in each.key) for each in requests]


def sampled_as(step):
    operation, _, is_commit, served = step
    return [(served, "commit") if is_commit else operation]


def files_in(packs):
    return {
        name for name, data in FILES.items() if len(data) > 99 and any(data[:99] in pack for pack in packs)
    }


def test_kill_a_move_at_each_request(fresh, efsync, bucket, proxy, tmp_path, record_property):
    efsync(*fresh().args)
    steps = [(*step, served) for step in steps_of(proxy) for served in (False, True)]
    proxy.reset()
    kills = 0
    for operation, nth, _, served in cover(steps, sampled_as):
        print(f"killed {'after' if served else 'before'} {operation} number {nth}")
        job = fresh()
        kills += bool(kill_at_request(job, operation, nth, served))
        archived = in_archive(job, bucket, tmp_path)
        assert archived == FILES or (not archived and trees.read(job.src) == FILES)
        finished = files_in(bucket.contents(f"{job.name}/packs/").values())
        proxy.reset()

        efsync(*job.args)
        assert not finished & files_in([request.body for request in proxy.log if is_pack(request)])
        efsync("gc", job.url, "--keep=0", "--older-than=0")
        assert (trees.read(job.src), in_archive(job, bucket, tmp_path)) == ({}, FILES)
        assert not bucket.keys(f"{job.name}/writers")
        proxy.reset()
    assert kills
    record_property("steps", kills)


def test_a_resume_uses_finished_packs_and_parts_but_no_stale_member(fresh, efsync, bucket, proxy, tmp_path):
    job = fresh()
    hold = Hold()
    # The commit is the first request that waits for every pack. The index goes up beside the last one.
    proxy.on(hold, "PutObject", where=lambda request: "/snapshots/" in request.key)
    running = efsync.start(*job.args)
    hold.wait()
    running.kill()
    running.wait(code=None)
    proxy.reset()
    assert "so all that it needs stays" in efsync("gc", job.url, "--keep=0").stderr
    before = (job.src / "tiny").stat()
    trees.set_mtime(trees.write(job.src, {"tiny": b"2"}) / "tiny", before.st_mtime_ns)

    assert efsync(*job.args).counts("bytes", "bytes_resumed") == (1, 18 * MIB)
    assert in_archive(job, bucket, tmp_path) == FILES | {"tiny": b"2"}


def test_killed_workers_lose_no_member(fresh, efsync, bucket, proxy, tmp_path):
    job, hold = fresh(), Hold()
    proxy.on(hold, "UploadPart")
    running = efsync.start(*job.args, "-P2")
    hold.wait()
    for worker in running.workers():
        os.kill(worker, signal.SIGKILL)
    hold.release()
    running.wait()
    assert (trees.read(job.src), in_archive(job, bucket, tmp_path)) == ({}, FILES)


def test_kill_a_run_and_its_gc_at_each_change_to_a_directory(efsync, tmp_path):
    """The archive is the old tree or the new one, and every snapshot that is listed can be restored."""
    src, archive, out = tmp_path / "src", tmp_path / "archive", tmp_path / "out"
    url, old, new = f"pack:{archive}", {"a": b"old", "gone": b"old"}, {"a": b"newer"}
    efsync("copy", trees.write(src, old), url)
    (trees.write(src, new) / "gone").unlink()
    watched = [archive], intercept.is_a("rename", "link", "remove")
    for args in (("copy", src, url, "--delete"), ("gc", url, "--keep=0")):
        start = shutil.copytree(archive, tmp_path / args[0])
        for step in sample(intercept.count_steps(efsync, args, *watched), 1):
            shutil.rmtree(archive)
            shutil.copytree(start, archive)
            assert intercept.kill_at(efsync, args, *watched, step)
            for snapshot in snapshots_of(efsync, url):
                shutil.rmtree(out, ignore_errors=True)
                found = trees.read(restored(efsync, url, out, "--as-of", snapshot["taken"]))
                assert found == (old if snapshot["number"] == 1 else new)
            efsync(*args)
            efsync("verify", src, url)
