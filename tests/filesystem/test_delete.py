"""--delete, and each guard that holds it back."""

import errno
import os
import shlex

import pytest

from tests.support import mounts, needs, trees
from tests.support.intercept import Once, always, intercept, is_a
from tests.support.trees import Symlink

EXTRAS = {"extra": b"1", "d/extra": b"2", "gone/deep/extra": b"3"}


@pytest.fixture(autouse=True)
def pair(src, dst):
    trees.write(src, {"d/f": "new", "g": "new"})
    trees.write(dst, EXTRAS)


def extras_survive(root):
    return EXTRAS.items() <= trees.read(root).items()


def test_nothing_is_deleted_without_the_flag(copy, src, dst):
    assert copy(src, dst).counts("copied", "deleted") == (2, 0)
    assert extras_survive(dst)


def test_extras_go_only_after_the_transfers(copy, src, dst):
    trees.write(dst, {"link": Symlink("d"), "empty": None})
    with intercept([dst]) as watch:
        result = copy(src, dst, "--delete", "-v", env=watch.env)
    trees.assert_mirror(src, dst)
    assert result.counts("copied", "deleted") == (2, 4)
    assert {event["path"] for event in result.of("file") if event["action"] == "deleted"} >= {*EXTRAS, "link"}
    first_removal = next(n for n, call in enumerate(watch.calls) if is_a("remove", named="extra")(call))
    assert not [call for call in watch.calls[first_removal:] if call.kind in ("write", "rename")]


def test_what_the_filters_leave_out_is_spared(copy, src, dst):
    spared = {"d/x.log": b"x", "gone/deep/y.log": b"y", "cache/z": b"z"}
    trees.write(dst, spared)
    copy(src, dst, "--delete", "--exclude", "*.log", "--exclude", "cache/")
    assert trees.read(dst) == trees.read(src) | spared


def test_with_include_only_matching_extras_go(copy, src, dst):
    trees.write(dst, {"gone/old.jpg": "x"})
    trees.write(src, {"new.jpg": "y"})
    copy(src, dst, "--delete", "--include", "*.jpg")
    assert trees.read(dst) == EXTRAS | {"new.jpg": b"y"}


def test_a_directory_in_the_way_is_spared_if_it_holds_an_excluded_file(copy, src, dst):
    trees.write(src, {"gone": "now a file"})
    trees.write(dst, {"gone/keep.log": "x"})
    copy(src, dst, "--delete", "--exclude", "*.log", code=1)
    assert (dst / "gone/keep.log").exists()


def test_the_work_in_progress_of_another_job_is_spared(copy, src, dst):
    foreign = ".efsync-01234567-0123456789abcdef0123"
    trees.write(dst, {foreign: "x", f"d/{foreign}/f": "y"})
    trees.write(src, {".efsync-76543210-0123456789abcdef0123": "not copied"})
    copy(src, dst, "--delete")
    assert trees.hidden(dst) == [foreign, f"d/{foreign}"]


def test_an_extra_directory_that_another_jobs_temporary_keeps_is_named_with_the_cure(copy, efsync, src, dst):
    trees.write(dst, {"gone/deep/.efsync-01234567-0123456789abcdef0123": "x"})
    (warning,) = copy(src, dst, "--delete").of("warning")
    assert warning["path"] == "gone/deep"
    efsync(*shlex.split(warning["message"].partition("run: efsync ")[2]))
    assert copy(src, dst, "--delete").of("warning") == []
    trees.assert_mirror(src, dst)


@pytest.mark.parametrize("unreadable", ["d", "d/f"])
def test_nothing_is_deleted_when_part_of_the_source_is_unreadable(copy, src, dst, unreadable):
    (src / unreadable).chmod(0)
    result = copy(src, dst, "--delete", prefix=needs.ordinary_user(), code=1)
    assert [error["path"] for error in result.of("error") if error["path"]] == [unreadable]
    assert result.counts("deleted") == (0,) and (dst / "g").exists()
    (dst / "d").chmod(0o755)
    assert extras_survive(dst)


def test_nothing_is_deleted_when_a_listing_breaks_off(copy, src, dst):
    with intercept([src], always(is_a("readdir", named="d"), errno.EIO)) as watch:
        copy(src, dst, "--delete", env=watch.env, code=1)
    assert extras_survive(dst)


def test_after_an_error_a_directory_in_the_way_stays(copy, src, dst):
    trees.write(src, {"gone": "now a file"})
    with intercept([src], always(is_a("open", named="f"), errno.EIO)) as watch:
        copy(src, dst, "--delete", env=watch.env, code=1)
    assert extras_survive(dst)


def test_a_file_that_keeps_changing_does_not_hold_deletion_back(copy, src, dst):
    def rewrite(call):
        if call.kind == "write" and call.below(dst / "d"):
            (src / "d/f").write_bytes(os.urandom(100))

    with intercept([dst], rewrite) as watch:
        assert copy(src, dst, "--delete", env=watch.env, code=1).counts("failed", "deleted") == (1, 3)


@pytest.mark.parametrize(("moment", "name"), [("stat", "g"), ("open", "g"), ("open", "d")])
def test_what_vanishes_from_the_source_during_the_scan_is_spared(copy, src, dst, tmp_path, moment, name):
    trees.write(dst, {"g": "older", "d/f": "older"})
    vanish = Once(is_a(moment, named=name), lambda call: os.rename(src / name, tmp_path / "moved"))
    with intercept([src], vanish) as watch:
        result = copy(src, dst, "--delete", env=watch.env)
    assert vanish.call and [warning["path"] for warning in result.of("warning")] == [name]
    assert (dst / ("g" if name == "g" else "d/f")).read_text() == "older"


@pytest.mark.parametrize("side", ["source", "destination"])
def test_nothing_is_deleted_when_a_root_is_swapped_during_the_run(copy, src, dst, side):
    root = src if side == "source" else dst

    def swap(call):
        root.rename(root.with_name("moved"))
        trees.write(root, EXTRAS if root == dst else {"d": None})

    (src / "d/f").unlink()  # So that the rename of g is the last step of the transfers.
    swapper = Once(is_a("rename", named="g"), swap)
    with intercept([dst], swapper) as watch:
        assert copy(src, dst, "--delete", env=watch.env, code=1).counts("deleted") == (0,)
    assert swapper.call and extras_survive(dst)


def test_max_delete_is_all_or_nothing(copy, src, dst):
    result = copy(src, dst, "--delete", "--max-delete=2", code=1)
    assert "--max-delete" in result.of("error")[0]["message"]
    assert result.counts("copied", "deleted") == (2, 0) and extras_survive(dst)
    copy(src, dst, "--delete", "--max-delete=0", code=1)
    assert extras_survive(dst)
    copy(src, dst, "--delete", "--max-delete=5")
    trees.assert_mirror(src, dst)


def test_max_delete_counts_what_a_directory_in_the_way_holds(copy, src, dst):
    trees.write(src, {"crowd": "now a file"})
    trees.write(dst, {f"crowd/{number}": "x" for number in range(20)})
    copy(src, dst, "--delete", "--max-delete=10", code=1)
    assert len(os.listdir(dst / "crowd")) == 20


def assert_refused(efsync, src, dst, *flags, hint):
    before = trees.stamps(dst)
    assert hint in efsync("copy", src, dst, "--delete", *flags, input="g\n", code=2).stderr
    assert trees.stamps(dst) == before


@pytest.mark.parametrize("contents", [{}, {"lost+found": None}], ids=["empty", "lost+found"])
def test_an_empty_source_is_refused_unless_allowed(efsync, tmp_path, dst, contents):
    empty = trees.write(tmp_path / "unmounted", contents)
    assert_refused(efsync, empty, dst, hint="--allow-empty-source")
    efsync("copy", empty, dst, "--delete", "--allow-empty-source")
    trees.assert_mirror(empty, dst)


def test_the_rsync_habit_is_refused_unless_forced(efsync, src, dst):
    trees.write(dst, {"src/f": "put here by `rsync -a src dst`"})
    assert_refused(efsync, src, dst, hint="--force")
    efsync("copy", src, dst, "--delete", "--force")
    trees.assert_mirror(src, dst)


def test_a_source_that_has_a_directory_of_its_own_name_is_no_such_habit(copy, src, dst):
    for root in (src, dst):
        trees.write(root, {"src/f": "x"})
    copy(src, dst, "--delete")
    trees.assert_mirror(src, dst)


def test_a_list_of_files_is_refused(efsync, src, dst):
    assert_refused(efsync, src, dst, "--files-from", "-", hint="--files-from")


def test_a_source_inside_the_destination_is_refused(efsync, dst):
    assert_refused(efsync, dst / "gone", dst, "--force", hint="inside")


def test_a_single_file_deletes_none_of_its_neighbours(efsync, src, dst):
    efsync("copy", src / "g", dst, "--delete", code=2)
    assert extras_survive(dst)


def test_one_file_system_spares_what_is_below_a_mount_point_of_the_source(copy, src, dst):
    needs.mounting()
    with mounts.tmpfs(src / "gone"):
        copy(src, dst, "--delete", "-x")
    assert trees.read(dst) == trees.read(src) | {"gone/deep/extra": b"3"}
