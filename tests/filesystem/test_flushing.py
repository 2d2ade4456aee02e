"""Exit 0 means flushed, and a run after a crash checks what the last one wrote."""

import errno
import os
import shutil
import subprocess

import pytest

from tests.filesystem.test_leftovers import image, lose_cache
from tests.support import mounts, trees
from tests.support.intercept import always, intercept, is_a, kill_at
from tests.support.trees import noise

__all__ = ["image"]  # a fixture

FILES = {"a": noise(5000, 1), "d/b": noise(5000, 2), "d/e/c": noise(5000, 3)}


def damage(path):
    """As a crash does: the size and the mtime stay."""
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def syncs(copy, src, dst):
    with intercept([dst.parent]) as watch:
        copy(src, dst, env=watch.env)
    return [call.path for call in watch.calls if call.kind == "sync"]


@pytest.mark.parametrize("what", ["tree", "file", "stream", "backup"])
def test_what_exited_0_survives_the_loss_of_the_disks_cache(efsync, src, tmp_path, image, what):
    trees.write(src, FILES)
    with mounts.loop(image, tmp_path / "disk") as disk:
        top, expected = disk / "new/top", FILES if what == "tree" else {"a": FILES["a"]}
        if what == "tree":
            efsync("copy", src, top)
        elif what == "file":
            efsync("copy", src / "a", top / "a")
        elif what == "stream":
            efsync("copy", "-", top / "a", input=FILES["a"])
        else:
            old = trees.write(disk / "old", expected)
            efsync("copy", trees.write(src, {"a": "new"}), old, "--backup-dir", top)
        lose_cache(disk)
        after = shutil.copy(image, tmp_path / "after")
    with mounts.loop(after, disk):
        assert trees.read(top) == expected


def test_a_run_flushes_once_and_only_if_it_changed_something(copy, src, local_dst):
    trees.write(src, FILES)
    assert len(syncs(copy, src, local_dst)) == 1
    assert syncs(copy, src, local_dst) == []
    (src / "d/e").chmod(0o750)
    assert len(syncs(copy, src, local_dst)) == 1
    assert syncs(copy, src / "a", local_dst / "one") == [local_dst / "one", local_dst]


def test_after_a_failed_flush_the_next_run_compares_what_was_written(copy, src, local_dst):
    trees.write(src, FILES)
    with intercept([local_dst.parent], always(is_a("sync"), errno.EIO)) as watch:
        assert "could not be flushed" in copy(src, local_dst, env=watch.env, code=1).output
    damage(local_dst / "d/e/c")
    assert copy(src, local_dst).counts("copied", "skipped") == (1, 2)
    trees.assert_mirror(src, local_dst)
    damage(local_dst / "a")
    assert copy(src, local_dst).counts("copied") == (0,), "the doubt outlived the check"


@pytest.mark.parametrize("crash", [True, False], ids=["the volume was mounted anew", "a kill alone"])
def test_a_killed_run_is_flushed_by_the_next_and_checked_only_after_a_crash(
    copy, efsync, src, tmp_path, image, crash
):
    trees.write(src, FILES)
    with mounts.loop(image, tmp_path / "disk") as disk:
        assert kill_at(efsync, ["copy", src, disk / "dst"], [disk], is_a("sync"), 0)
        damage(disk / "dst/d/b")
        if not crash:
            assert len(syncs(copy, src, disk / "dst")) == 1
            assert trees.read(disk / "dst")["d/b"] == bytes(5000), "it was read for no reason"
            return
        subprocess.run(["sync", "-f", disk], check=True)
        after = shutil.copy(image, tmp_path / "after")
    with mounts.loop(after, disk):
        assert copy(src, disk / "dst").counts("copied", "skipped") == (1, 2)
        trees.assert_mirror(src, disk / "dst")


def test_a_move_onto_fuse_flushes_each_directory_before_a_source_goes(efsync, src, efs):
    trees.write(src, FILES)
    dst = efs.path / "dst"

    def is_directory_sync(call):
        return call.kind == "sync" and call.path.is_dir()

    with intercept([dst], always(is_directory_sync, errno.EIO)) as watch:
        assert "could not be flushed" in efsync("move", src, dst, env=watch.env, code=1).stderr
    assert trees.read(src) == FILES
    shutil.rmtree(dst)
    with intercept([src, dst]) as watch:
        efsync("move", src, dst, "--no-stage-dirs", env=watch.env)
    first_removal = next(n for n, call in enumerate(watch.calls) if is_a("remove", below=src)(call))
    flushed = {call.path for call in watch.calls[:first_removal] if is_directory_sync(call)}
    assert flushed == {dst, dst / "d", dst / "d/e"}
