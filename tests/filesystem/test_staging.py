"""On a network file system a new directory is filled under a hidden name and appears whole."""

import errno
import os
import shutil

import pytest

from tests.support import trees
from tests.support.command import wait_until
from tests.support.intercept import Hold, Once, always, intercept, is_a, kill_at

FILES = 40


@pytest.fixture(autouse=True)
def tree(src):
    trees.write(src, {f"new/d{n % 4}/f{n}": trees.noise(3000, n) for n in range(FILES)})


def visible(root):
    return {name: content for name, content in trees.read(root).items() if not trees.is_hidden(name)}


def test_a_new_file_costs_about_three_changing_requests(copy, src, efs):
    trees.write(src, {f"new/d{n % 20}/f{n}": trees.noise(3000, n) for n in range(FILES, 400)})
    (start,) = copy(src, efs.path).of("start")
    assert start["staging"] is True
    assert efs.changing_requests() / 400 <= 3.5
    trees.assert_mirror(src, efs.backing)

    assert copy(src, efs.path).counts("copied", "skipped") == (0, 400)
    assert efs.changing_requests() == 0


def test_a_new_directory_stays_hidden_until_it_is_whole_and_the_output_says_so(efsync, src, efs):
    hold = Hold(is_a("write"), skip=FILES // 2)
    with intercept([efs.path], hold) as watch:
        running = efsync.start("copy", src, efs.path, env=watch.env)
        hold.wait(running)
        assert os.listdir(efs.backing) == trees.hidden(efs.backing) != []
        hold.release()
        assert "staged" in running.wait().output
    trees.assert_mirror(src, efs.backing)


def test_no_stage_dirs_shows_files_one_by_one(copy, src, efs):
    with intercept([efs.path]) as watch:
        (start,) = copy(src, efs.path, "--no-stage-dirs", env=watch.env).of("start")
    assert start["staging"] is False
    renamed = {str(call.path.relative_to(efs.path)) for call in watch.calls if call.kind == "rename"}
    assert renamed == set(trees.read(src))
    trees.assert_mirror(src, efs.backing)


def kill_half_way(efsync, src, efs):
    """Leaves a stage with complete files, and others that have their data but not their mtime."""
    args = ["copy", src, efs.path, "-P1", "--threads=4"]
    assert kill_at(efsync, args, [efs.path], is_a("utime"), FILES // 2)
    assert visible(efs.backing) == {}
    (stage,) = trees.hidden(efs.backing)
    return efs.path / stage


def test_the_next_run_takes_over_the_stage_of_a_killed_one_even_without_the_journal(copy, efsync, src, efs):
    kill_half_way(efsync, src, efs)
    shutil.rmtree(efsync.state_dir)
    copied, skipped = copy(src, efs.path).counts("copied", "skipped")
    assert copied + skipped == FILES and skipped >= FILES // 4
    trees.assert_mirror(src, efs.backing)


@pytest.mark.parametrize("flag", ["--size-only", "--no-overwrite", "--update"])
def test_a_takeover_keeps_only_what_it_can_confirm(copy, efsync, src, efs, flag):
    stage = kill_half_way(efsync, src, efs)
    first, second, third, *_ = trees.read(stage)
    (stage / first).write_bytes(bytes(3000))  # As a crash can leave it: the size, but not the data.
    (src / "new" / second).unlink()
    (src / "new" / third).write_bytes(trees.noise(3000, "changed"))
    trees.write(stage, {"stray/f": "never in the source"})
    copy(src, efs.path, flag)
    trees.assert_mirror(src, efs.backing)


def test_a_takeover_merges_with_a_directory_that_appeared_after_the_kill(copy, efsync, src, efs):
    kill_half_way(efsync, src, efs)
    trees.write(efs.path, {"new/theirs": "x"})
    copy(src, efs.path)
    assert trees.read(efs.backing) == trees.read(src) | {"new/theirs": b"x"}
    assert trees.hidden(efs.backing) == []


def test_a_stage_whose_source_is_gone_is_swept_away(copy, efsync, src, efs):
    kill_half_way(efsync, src, efs)
    (src / "new").rename(src / "renamed")
    copy(src, efs.path)
    trees.assert_mirror(src, efs.backing)


def test_sweeping_leftovers_does_not_sweep_the_stage_in_use(copy, efsync, src, efs):
    """The stage and its parent both hold a leftover, and the stage is published only after the sweep."""
    stage = kill_half_way(efsync, src, efs)
    leftover = stage.name[:-20] + "0" * 20
    trees.write(efs.path, {leftover: "x", f"{stage.name}/{leftover}": "y"})
    copy(src, efs.path)
    trees.assert_mirror(src, efs.backing)


def test_ctrl_c_publishes_the_files_that_are_complete(copy, efsync, src, efs):
    trees.write(src, {f"new/d{n % 4}/f{n}": trees.noise(100_000, n) for n in range(FILES)})
    with intercept([efs.path]) as watch:
        running = efsync.start("copy", src, efs.path, "--bwlimit=400K", "-P1", "--threads=2", env=watch.env)
        # A call is heard before it is made, so each thread's last one does not count.
        wait_until(lambda: sum(call.kind == "utime" for call in watch.calls) >= 5, "three complete files")
        running.interrupt()
        running.wait(code=130)
    published = visible(efs.backing)
    assert 3 <= len(published) < FILES and published.items() <= trees.read(src).items()

    assert copy(src, efs.path).counts("copied", "skipped") == (FILES - len(published), len(published))
    trees.assert_mirror(src, efs.backing)


def test_one_bad_file_does_not_keep_the_rest_of_its_stage_hidden(copy, src, efs):
    with intercept([efs.path], always(is_a("write", named="f7"), errno.EIO)) as watch:
        (error,) = copy(src, efs.path, env=watch.env, code=1).of("error")
    assert error["path"] == "new/d3/f7"
    assert trees.read(efs.backing) == {
        name: data for name, data in trees.read(src).items() if name != "new/d3/f7"
    }


def test_a_directory_that_appears_meanwhile_is_merged(copy, src, efs):
    def appear(call):
        trees.write(efs.backing, {"new/theirs": "x", "new/d0/theirs": "y"})

    with intercept([efs.path], Once(is_a("write"), appear)) as watch:
        copy(src, efs.path, env=watch.env)
    assert trees.read(efs.backing) == trees.read(src) | {"new/theirs": b"x", "new/d0/theirs": b"y"}
    assert trees.hidden(efs.backing) == []


def test_no_overwrite_keeps_a_file_that_appears_meanwhile(copy, src, efs):
    def appear(call):
        trees.write(efs.backing, {"new/d0/f0": "theirs"})

    with intercept([efs.path], Once(is_a("write"), appear)) as watch:
        copy(src, efs.path, "--no-overwrite", env=watch.env)
    assert trees.read(efs.backing) == trees.read(src) | {"new/d0/f0": b"theirs"}


def test_a_stage_that_vanishes_is_an_error_and_is_not_made_again(copy, src, efs):
    def remove_stage(call):
        (stage,) = os.listdir(efs.path)
        shutil.rmtree(efs.path / stage)

    with intercept([efs.path], Once(is_a("create"), remove_stage, skip=5)) as watch:
        copy(src, efs.path, "-P1", "--threads=1", env=watch.env, code=1)
    assert os.listdir(efs.backing) == []


def test_reading_from_a_network_file_system_changes_nothing_there(copy, src, efs, dst):
    shutil.copytree(src, efs.backing, dirs_exist_ok=True)
    copy(efs.path, dst)
    assert efs.changing_requests() == 0
    trees.assert_mirror(efs.backing, dst)
