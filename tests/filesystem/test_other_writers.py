"""Someone else writes to the destination too: a former run that wakes up, or a stranger."""

import errno
import shutil

import pytest

from tests.filesystem.test_large_files import PART, RANGES, SIZE, bytes_recorded
from tests.support import trees
from tests.support.command import wait_until
from tests.support.intercept import Hold, Once, intercept, is_a, kill_at
from tests.support.trees import HardLink, Symlink, noise

ONE_BY_ONE = ("-P1", "--threads=1")


@pytest.mark.parametrize("then", [None, errno.EIO], ids=["goes on", "fails"])
@pytest.mark.parametrize("step", ["create", "write", "utime"])
def test_a_former_writer_leaves_a_published_stage_alone(copy, efsync, src, efs, tmp_path, step, then):
    trees.write(src, {f"new/d/f{n:02}": noise(3000, n) for n in range(12)})
    stamps = {}

    def finish_elsewhere(call):
        copy(src, efs.path, "--state-dir", tmp_path / "other")
        stamps.update(trees.stamps(efs.backing))
        return then

    with intercept([efs.path], Once(is_a(step, named="f02"), finish_elsewhere)) as watch:
        copy(src, efs.path, *ONE_BY_ONE, env=watch.env, code=1)
    assert trees.stamps(efs.backing) == stamps
    trees.assert_mirror(src, efs.backing)


def test_a_former_sweep_leaves_a_published_stage_alone(copy, efsync, src, efs, tmp_path):
    trees.write(src, {f"new/f{n:02}": noise(3000, n) for n in range(12)})
    assert kill_at(efsync, ["copy", src, efs.path, *ONE_BY_ONE], [efs.path], is_a("utime"), 6)
    (src / "new").rename(tmp_path / "away")

    def bring_back(call):
        (tmp_path / "away").rename(src / "new")
        copy(src, efs.path, "--state-dir", tmp_path / "other")

    with intercept([efs.path], Once(is_a("remove"), bring_back)) as watch:
        copy(src, efs.path, *ONE_BY_ONE, env=watch.env)
    assert trees.read(efs.backing) == trees.read(src)


def test_a_former_writer_of_a_range_cannot_reach_the_published_file(copy, efsync, src, dst, tmp_path):
    trees.write(src, {"big": noise(SIZE)})
    hold = Hold(is_a("write"), skip=4)
    with intercept([dst], hold) as watch:
        former = efsync.start("copy", src, dst, RANGES, *ONE_BY_ONE, env=watch.env)
        hold.wait(former)
        wait_until(lambda: bytes_recorded(efsync) >= 2 * PART, "ranges in the journal")
        copy(src, dst, RANGES, "--state-dir", shutil.copytree(efsync.state_dir, tmp_path / "other"))
        with open(src / "big", "r+b") as source:
            source.write(noise(SIZE, "changed"))
        with open(dst / "big", "rb") as published:
            hold.release()
            former.wait()
            assert published.read() == noise(SIZE)


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_no_overwrite_keeps_a_name_that_appears_at_the_last_moment(copy, src, dst):
    names = ["small", "big", "link", "second"]
    trees.write(src, {"small": "x", "big": noise(SIZE), "link": Symlink("x"), "first": "x"})
    trees.write(src, {"second": HardLink("first")})

    def appear(call):
        if call.kind in ("rename", "link") and call.path.name in names and not call.path.exists():
            call.path.write_text("theirs")

    with intercept([dst], appear) as watch:
        assert copy(src, dst, RANGES, "--no-overwrite", env=watch.env).counts("copied", "skipped") == (1, 4)
    assert trees.read(dst) == dict.fromkeys(names, b"theirs") | {"first": b"x"}


def test_a_move_puts_no_symlink_or_directory_over_a_file(efsync, src, dst):
    """Someone moved `f` by hand, and left a link to it behind."""
    trees.write(dst, {"f": "the only copy", "x": "from an earlier move"})
    trees.write(src, {"f": Symlink(str(dst / "f")), "x/y": "new"})
    before = trees.read(dst), trees.snapshot(src)
    errors = efsync("move", src, dst, "--json", code=1).of("error")
    assert sorted(error["path"] for error in errors) == ["f", "x"]
    assert (trees.read(dst), trees.snapshot(src)) == before


def test_no_overwrite_keeps_a_name_that_appears_while_a_stage_is_merged(copy, src, efs):
    trees.write(src, {"new/f": "ours", "new/g": "ours"})

    def appear(call):
        if call.kind == "write":
            trees.write(efs.backing, {"new/other": "theirs"})
        elif call.kind in ("rename", "link") and call.path == efs.path / "new/f":
            call.path.write_text("theirs")

    with intercept([efs.path], appear) as watch:
        copy(src, efs.path, "--no-overwrite", env=watch.env)
    assert trees.read(efs.backing) == {"new/f": b"theirs", "new/g": b"ours", "new/other": b"theirs"}
