"""What a crash, or an earlier version, leaves at the destination. Stored formats are spelled out here."""

import errno
import fcntl
import hashlib
import os
import re
import shutil
import sqlite3
import string
import struct
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.filesystem.test_large_files import PART, RANGES, SIZE, kill_inside_the_file
from tests.support import mounts, needs, trees
from tests.support.intercept import always, intercept, is_a
from tests.support.trees import noise

EXT4_IOC_SHUTDOWN, WITHOUT_FLUSHING_DATA = 0x8004587D, struct.pack("I", 1)


@pytest.fixture
def image(tmp_path):
    needs.loop_device()
    path = tmp_path / "image"
    subprocess.run([needs.program("mkfs.ext4"), "-q", path, "32M"], check=True, capture_output=True)
    return path


def lose_cache(disk):
    """Mount a copy of the image afterwards: another test's mount namespace may keep this mount alive."""
    opened = os.open(disk, os.O_RDONLY)
    fcntl.ioctl(opened, EXT4_IOC_SHUTDOWN, WITHOUT_FLUSHING_DATA)
    os.close(opened)


@pytest.mark.parametrize("below", ["", "d"], ids=["at the root", "below the root"])
def test_what_was_moved_survives_the_loss_of_the_disks_cache(efsync, src, local_dst, image, below):
    files = {"d/e/f": noise(5000)}
    with mounts.loop(image, local_dst / below) as disk:
        efsync("move", trees.write(src, files), local_dst)
        lose_cache(disk)
        after = shutil.copy(image, image.with_name("after"))
    with mounts.loop(after, disk):
        assert (trees.read(src), trees.read(local_dst)) == ({}, files)


def test_ranges_in_the_journal_survive_the_loss_of_the_disks_cache(copy, efsync, src, tmp_path, image):
    """As when an EBS volume is detached: the host goes on, and what was not flushed is gone."""
    trees.write(src, {"d/big": noise(SIZE)})
    disk = tmp_path / "disk"
    with mounts.loop(image, disk):
        kill_inside_the_file(efsync, src, disk / "dst")
        lose_cache(disk)
        after = shutil.copy(image, image.with_name("after"))
    with mounts.loop(after, disk):
        assert copy(src, disk / "dst", RANGES).summary["bytes_resumed"] >= 6 * PART
        trees.assert_mirror(src, disk / "dst")


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_a_range_that_could_not_be_flushed_is_not_recorded(copy, src, dst):
    trees.write(src, {"big": noise(SIZE)})
    with intercept([dst], always(is_a("sync"), errno.EIO)) as watch:
        copy(src, dst, RANGES, env=watch.env, code=1)
    assert copy(src, dst, RANGES).counts("bytes", "bytes_resumed") == (SIZE, 0)


def test_ranges_that_an_earlier_version_did_not_flush_are_checked(copy, efsync, src, local_dst):
    trees.write(src, {"d/big": noise(SIZE)})
    hidden_file = kill_inside_the_file(efsync, src, local_dst)
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    with closing(sqlite3.connect(efsync.state_dir / "journal.sqlite3")) as journal, journal:
        token = f"{hidden_file.name} {hidden_file.stat().st_ino} {boot}"
        assert journal.execute("UPDATE transfers SET token = ?", [token]).rowcount == 1
    with open(hidden_file, "r+b") as file:
        file.write(bytes(2 * PART))
    moved, resumed = copy(src, local_dst, RANGES).counts("bytes", "bytes_resumed")
    assert resumed >= 4 * PART and moved + resumed == SIZE
    trees.assert_mirror(src, local_dst)


def stage_name(copy, src, dst, directory):
    (start,) = copy(src, dst, "--dry-run").of("start")
    return f".efsync-{start['job'][:8]}-{hashlib.sha256(directory.encode()).hexdigest()[:14]}c0ffee"


def test_a_stage_and_a_ranged_file_of_the_first_release_are_taken_over(copy, efsync, src, efs, tmp_path):
    """The job's id and the hidden names follow from the paths, so the command sees this folder as /srv."""
    files = {"whole": noise(3000, 1), "torn": noise(3000, 2), "sub/absent": b"x", "big": noise(4 * PART + 17)}
    trees.write(src / "new", files)
    ranged, stage = ".efsync-c21fba72-97f24b3ba7ab8ed7ca91", ".efsync-c21fba72-11507a0e2f5e69c518ca"
    left = {"whole": files["whole"], "torn": bytes(3000), ranged: files["big"][: 3 * PART] + bytes(PART + 17)}
    stage = trees.write(efs.path / "dst" / stage, left)
    for root in (src / "new", stage):
        trees.set_mtime(root / "whole")

    big, here = (src / "new/big").stat(), Path(__file__).parent
    rows = string.Template((here / "journal_with_a_stage_1.sql").read_text()).substitute(
        mtime_ns=big.st_mtime_ns,
        ctime_ns=big.st_ctime_ns,
        inode=big.st_ino,
        hidden_inode=(stage / ranged).stat().st_ino,
    )
    tables = re.sub(r"(?m)^INSERT.*", "", (here.parent / "proofs/journal_schema_1.sql").read_text())
    efsync.state_dir.mkdir()
    with closing(sqlite3.connect(efsync.state_dir / "journal.sqlite3")) as journal:
        journal.executescript(tables + rows)

    as_srv = ("unshare", "--mount", "sh", "-c", 'mount --rbind "$0" /srv && exec "$@"', tmp_path)
    result = copy("/srv/src", "/srv/efs/dst", RANGES, prefix=as_srv)
    assert result.counts("copied", "skipped", "bytes_resumed") == (3, 1, 3 * PART)
    trees.assert_mirror(src, efs.backing / "dst")


@pytest.mark.parametrize("command", ["sweep", "gc"])
def test_removing_a_stage_reads_each_name_a_fixed_number_of_times(copy, efsync, src, dst, command):
    trees.write(src, {"f": "x"})
    trees.write(dst / stage_name(copy, src, dst, "gone"), {f"d{n}": None for n in range(100)})
    with intercept([dst]) as watch:
        efsync(*(["gc", dst, "--older-than=0s"] if command == "gc" else ["copy", src, dst]), env=watch.env)
    assert trees.hidden(dst) == []
    assert sum(call.kind == "readdir" for call in watch.calls) < 100 * 15


@pytest.mark.parametrize("command", [["verify"], ["copy", "-n", "--checksum"]], ids=" ".join)
def test_a_command_that_only_reads_does_not_open_up_a_directory(copy, efsync, src, dst, command):
    trees.write(src, {"d/f": "x"})
    (src / "d").chmod(0o555)
    copy(src, dst)
    (dst / "d/f").chmod(0)
    before = trees.stamps(dst)
    efsync(*command, src, dst, prefix=needs.ordinary_user(), code=1)
    assert trees.stamps(dst) == before


def test_a_bare_resume_passes_over_another_efs_at_the_same_mount_point(efsync, src, tmp_path):
    """efs-utils shows each as 127.0.0.1:/, and names it only in a state file. A tmpfs plays that mount."""
    needs.mounting()
    trees.write(src, {"f": "x"})
    point, run = tmp_path / "efs", tmp_path / "run"
    own_run = ("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /var/run && exec "$@"', run)
    state = trees.write(run / "efs", {f"fs-0a{str(point).replace('/', '.')}.20049": "{}"})
    (state_file,) = state.iterdir()
    with mounts.tmpfs(point, source="127.0.0.1:/"):
        with intercept([point], always(is_a("write"), errno.ENOSPC)) as watch:
            efsync("copy", src, point / "dst", env=watch.env, prefix=own_run, code=1)
        state_file.rename(state / state_file.name.replace("fs-0a", "fs-0b"))
        refusal = efsync("copy", "--resume", prefix=own_run, code=1).stderr
        assert "fs-0a" in refusal and "fs-0b" in refusal and trees.read(point) == {}

        # Earlier versions stored only the type and the mount point.
        with closing(sqlite3.connect(efsync.state_dir / "journal.sqlite3")) as journal, journal:
            update = "UPDATE jobs SET settings = json_set(settings, '$.mounts[1]', ?)"
            assert journal.execute(update, [f"tmpfs on {point}"]).rowcount == 1
        efsync("copy", "--resume", prefix=own_run)
        assert trees.read(point) == {"dst/f": b"x"}
