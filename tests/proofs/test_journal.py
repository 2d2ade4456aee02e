"""Whatever happens to the journal costs time, never data."""

import contextlib
import os
import sqlite3
import stat

import pytest

from tests.support import faults, mounts, needs, trees
from tests.support.routes import IN_PARTS, LARGE, PART


@pytest.fixture
def journal(efsync):
    return efsync.state_dir / "journal.sqlite3"


@pytest.fixture
def job(route):
    job = route("upload")
    job.src.write({"large": LARGE})
    return job


def opened(journal):
    return contextlib.closing(sqlite3.connect(journal))


def warns_of_the_journal(result):
    return sum("journal" in warning["message"] for warning in result.of("warning"))


DAMAGE = {
    "noise": lambda data: trees.noise(len(data)),
    "truncated": lambda data: data[: len(data) // 2 + 100],
    "pages overwritten": lambda data: data[:4096] + trees.noise(len(data) - 4096),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_journal_is_replaced(job, efsync, journal, damage):
    job.interrupt()
    with opened(journal) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    journal.write_bytes(DAMAGE[damage](journal.read_bytes()))

    assert warns_of_the_journal(job.copy(IN_PARTS))
    assert job.dst.read() == {"large": LARGE}

    assert efsync("gc", job.dst.location, "--older-than=0", "--json").of("warning") == []
    assert job.dst.leftovers() == []


def test_journal_of_a_newer_version_is_left_as_it_is(job, efsync, journal):
    efsync.state_dir.mkdir()
    with opened(journal) as database:
        database.executescript("CREATE TABLE future (x); PRAGMA user_version = 99")
    before = journal.read_bytes()

    result = job.copy(IN_PARTS)

    assert any("newer" in warning["message"] for warning in result.of("warning"))
    assert "newer" in efsync("status", code=None).stderr
    assert journal.read_bytes() == before
    job.assert_holds({"large": LARGE})


def assert_goes_on_without_a_journal(job, **how):
    """A failure aborts the upload, since nothing would remember it; a success is as good as any."""
    job.proxy.always(faults.deny, "CompleteMultipartUpload")
    job.copy(IN_PARTS, code=1, **how)
    job.assert_holds({})

    job.proxy.reset()
    assert warns_of_the_journal(job.copy(IN_PARTS, **how)) == 1
    job.assert_holds({"large": LARGE})


def test_read_only_journal(job, efsync, tmp_path):
    efsync("copy", trees.write(tmp_path / "one", {"a": "a", "b": "b"}), tmp_path / "two")
    for name in trees.read(efsync.state_dir):
        os.chmod(efsync.state_dir / name, 0o400)
    os.chmod(efsync.state_dir, 0o500)
    assert_goes_on_without_a_journal(job, prefix=needs.ordinary_user())


def fill(folder):
    with contextlib.suppress(OSError):
        (folder / "filler").write_bytes(bytes(2 << 20))
    assert os.statvfs(folder).f_bavail == 0


def test_journal_on_a_full_disk(job, efsync):
    needs.mounting()
    with mounts.tmpfs(efsync.state_dir, size="1m"):
        fill(efsync.state_dir)
        assert_goes_on_without_a_journal(job)


def test_disk_of_the_journal_fills_during_the_run(job, efsync, proxy):
    needs.mounting()
    with mounts.tmpfs(efsync.state_dir, size="1m"):
        proxy.on(faults.first(lambda: fill(efsync.state_dir)), "CreateMultipartUpload")
        assert warns_of_the_journal(job.copy(IN_PARTS)) == 1
    job.assert_holds({"large": LARGE})


def test_journal_on_a_network_mount_lets_another_host_resume(job, efsync, tmp_path):
    needs.fuse()
    share = tmp_path / "share"
    with mounts.slowfs(share, tmp_path / "first-host", 0, 0) as first:
        job.interrupt(env={"EFSYNC_STATE_DIR": first.path / "state"})
    # A write-ahead log needs shared memory, which hosts do not share.
    assert [name for name in trees.walk(share) if name.endswith(("-wal", "-shm"))] == []

    with mounts.slowfs(share, tmp_path / "second-host", 0, 0) as second:
        result = efsync("upload", "--resume", "--json", "--state-dir", second.path / "state")

    assert result.summary["bytes_resumed"] == len(LARGE) - PART
    job.assert_holds({"large": LARGE})


def test_eight_jobs_share_one_journal(route, efsync, journal):
    jobs = [route(direction) for direction in ("upload", "download", "server-side", "local") * 2]
    files = {"small": b"small", "large": LARGE[: PART + 1]}
    for job in jobs:
        job.src.write(files)

    runs = [job.start(IN_PARTS, "-P1") for job in jobs]

    for job, running in zip(jobs, runs, strict=True):
        assert running.wait().of("warning") == []
        job.assert_holds(files)
    assert efsync("status", "--json").summary["jobs"] == 0
    with opened(journal) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_journal_is_private_and_holds_no_secret(job, efsync, bucket):
    job.interrupt(prefix=("sh", "-c", 'umask 0; exec "$@"', "sh"))

    modes = {name: stat.S_IMODE(status.st_mode) for name, status in trees.walk(efsync.home).items()}
    assert [name for name, mode in modes.items() if name.startswith("state") and mode & 0o077] == []
    stored = b"".join(trees.read(efsync.state_dir).values())
    assert job.dst.leftovers()[0].encode() in stored
    assert bucket.server.secret_key.encode() not in stored
