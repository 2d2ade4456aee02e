"""File systems that ignore case, misstate sizes or refuse metadata."""

import os
import threading

import pytest

from tests.support import needs, trees
from tests.support.command import PATIENCE
from tests.support.intercept import intercept
from tests.support.trees import HardLink, Symlink, noise

RANGES = "--part-size=64K"


def failed(result):
    return sorted(error["path"] for error in result.of("error"))


def lowered(files):
    return {name.lower(): data for name, data in files.items()}


@pytest.mark.parametrize("habit", ["nocase", "nocase renameflags"])
@pytest.mark.parametrize("flags", [[], ["--no-stage-dirs"]], ids=["staged", "not staged"])
def test_of_two_names_for_one_file_one_arrives_whole_and_the_other_fails(copy, src, with_habit, habit, flags):
    mount, files = with_habit(habit), {}
    for above in ("", "new/"):
        files |= {f"{above}B": noise(9000, 1), f"{above}b": noise(100, 2)}
        files |= {f"{above}BIG": noise(200_000, 3), f"{above}big": noise(100_000, 4)}
        files |= {f"{above}DIR/one": b"1", f"{above}dir/two": b"2"}
        files |= {f"{above}LINK": Symlink("x"), f"{above}link": Symlink("y")}
    trees.write(src, files)
    twins = [above + name for above in ("", "new/") for name in ("b", "big", "dir", "link")]
    for _ in range(2):
        losers = failed(copy(src, mount.path, RANGES, *flags, code=1))
        assert sorted(name.lower() for name in losers) == sorted(twins)
        wanted = {name for name in trees.walk(src) if not {name, os.path.dirname(name)} & set(losers)}
        found = trees.snapshot(mount.backing)
        assert found.keys() == wanted
        assert all(entry.content == trees.snapshot(src)[name].content for name, entry in found.items())


@pytest.mark.parametrize(
    ("habit", "inside"), [("nocase", "/f"), ("nocase renameflags", "/f"), ("nocase renameflags", "")]
)
def test_of_two_stages_published_at_once_under_one_name_one_fails_once(copy, src, with_habit, habit, inside):
    mount = with_habit(habit)
    trees.write(src, {name + inside: name if inside else None for name in ("DIR", "dir")})
    both, waited = threading.Barrier(2), set()

    def meet(call):
        if call.kind == "rename" and call.path.name in {"DIR", "dir"} - waited:
            waited.add(call.path.name)
            both.wait(PATIENCE)

    with intercept([mount.path], meet) as watch:
        [error] = copy(src, mount.path, "-P1", env=watch.env, code=1).of("error")
    assert waited == {"DIR", "dir"}
    assert "ignores case" in error["message"]
    assert os.listdir(mount.backing) == [error["path"].swapcase()]


@pytest.mark.parametrize("habit", ["nocase", "nocase renameflags"])
def test_a_name_that_changed_its_case_is_no_extra_to_delete(copy, efsync, src, with_habit, habit, data_path):
    mount = with_habit(habit)
    before = {"a": "same", "changed": "1", "big": noise(200_000), "dir/f": "x", "dir/gone": "y", "kind": "z"}
    copy(trees.write(src, before | {"twin": HardLink("a"), "other/f": "x"}), mount.path, RANGES)
    for name in ("a", "changed", "big", "dir", "twin"):
        (src / name).rename(src / name.title())
    for name in ("Dir/gone", "kind", "other/f"):
        (src / name).unlink()
    (src / "other").rmdir()
    trees.write(src, {"Changed": "22", "Big": noise(200_001), "Dir/new": "n", "KIND/f": "k", "OTHER": "o"})

    copy(src, mount.path, RANGES, "--delete")
    assert lowered(trees.read(mount.backing)) == lowered(trees.read(src))
    assert copy(src, mount.path, "--delete").counts("copied", "deleted") == (0, 0)
    efsync("verify", src, mount.path)


def test_two_workers_that_publish_twins_at_one_moment_do_not_both_succeed(copy, src, with_habit):
    mount, both, arrived = with_habit("nocase"), threading.Event(), set()
    trees.write(src, {"BIG": noise(200_000, 1), "big": noise(200_000, 2)})

    def meet(call):
        if call.kind in ("rename", "link") and call.path.name.lower() == "big":
            arrived.add(call.path.name)
            if len(arrived) == 2:
                both.set()
            assert both.wait(PATIENCE)

    with intercept([mount.path], meet) as watch:
        (loser,) = failed(copy(src, mount.path, RANGES, env=watch.env, code=1))
    assert trees.read(mount.backing) == {loser.swapcase(): (src / loser.swapcase()).read_bytes()}


def test_a_move_that_is_run_again_does_not_put_one_twin_over_the_other(efsync, src, with_habit):
    mount, files = with_habit("nocase"), {"B": b"1", "b": b"2", "DIR/x": b"3", "dir/x": b"4"}
    efsync("move", trees.write(src, files), mount.path, code=1)
    left, arrived = trees.read(src), trees.read(mount.backing)
    assert len(left) == len(arrived) == 2 and left | arrived == files

    efsync("move", src, mount.path, code=1)
    efsync("move", src, mount.path, "--files-from=-", input="\n".join(left), code=1)
    efsync("move", src / min(left, key=len), f"{mount.path}/", code=1)
    assert (trees.read(src), trees.read(mount.backing)) == (left, arrived)


def test_a_hard_link_does_not_replace_its_twin(copy, src, with_habit):
    mount = with_habit("nocase")
    trees.write(src, {"B": "alone", "a": "linked", "b": HardLink("a")})
    assert failed(copy(src, mount.path, code=1)) == ["b"]
    assert trees.read(mount.backing) == {"B": b"alone", "a": b"linked"}


@pytest.mark.parametrize("habit", ["size0", "size4096"])
def test_a_file_whose_stated_size_is_not_its_length_fails_by_name(copy, efsync, dst, with_habit, habit):
    mount, stated = with_habit(habit), int(habit[4:])
    files = {"long": noise(9000), "short": noise(10), "true": noise(stated)}
    trees.write(mount.backing, files)
    for flags in ([], ["--part-size=1K"]):
        result = copy(mount.path, dst, *flags, code=1)
        assert failed(result) == ["long", "short"]
        assert all("stated size" in error["message"] for error in result.of("error"))
        assert trees.read(dst) == {"true": files["true"]}

    # A copy that was cut to the stated size must not pass for a true one.
    trees.write(dst, {name: data.ljust(stated)[:stated] for name, data in files.items()})
    assert failed(efsync("verify", mount.path, dst, "--json", code=1)) == ["long", "short"]
    assert failed(copy(mount.path, dst, "--checksum", code=1)) == ["long", "short"]


def test_such_a_file_is_not_uploaded_or_streamed_either(efsync, with_habit, bucket):
    mount = with_habit("size0")
    trees.write(mount.backing, {"f": "content"})
    assert failed(efsync("upload", mount.path, bucket.url("t"), "--json", code=1)) == ["f"]
    assert bucket.contents("t/") == {}
    assert "stated size" in efsync("copy", mount.path / "f", "-", code=1).stderr


def test_files_arrive_whole_from_replicas_that_disagree_about_times(copy, dst, with_habit):
    mount = with_habit("replicas")
    files = trees.read(trees.write(mount.backing, {f"f{n}": noise(100, n) for n in range(60)}))
    assert copy(mount.path, dst).counts("copied") == (60,)
    assert trees.read(dst) == files


@pytest.mark.parametrize(
    ("habit", "lost", "said", "copied_again"),
    [
        ("noutime", "mtime_ns", "mtimes are not kept, and the next run will copy", 3),
        ("nochmod", "mode", "permissions, so they are not kept", 0),
        ("nochown", "owner", "owners, setuid and setgid are not kept", 0),
    ],
)
def test_metadata_that_is_refused_costs_one_warning(copy, src, with_habit, habit, lost, said, copied_again):
    mount = with_habit(habit)
    trees.write(src, {"top": "x", "new/sub/f": "y", "new/big": noise(200_000), "new/link": Symlink("big")})
    for name in trees.walk(src):
        os.lchown(src / name, 1234, 1234)
        trees.set_mtime(src / name)
    (src / "new").chmod(0o750)
    src.chmod(0o700)
    for copied in (4, copied_again):
        result = copy(src, mount.path / "dst", RANGES)
        (warning,) = result.of("warning")
        assert said in warning["message"] and result.counts("copied") == (copied,)
        trees.assert_mirror(src, mount.backing / "dst", ignore=[lost, "mode"] if lost == "owner" else [lost])
    if lost == "owner":  # the new group does not get what only the old one had
        assert (mount.backing / "dst/new").stat().st_mode & 0o777 == 0o700


def test_a_file_that_is_someone_elses_is_an_error_and_no_habit(copy, src, local_dst):
    needs.root()
    copy(trees.write(src, {"f": "x"}), local_dst)
    os.chown(local_dst / "f", 1234, 1234)
    (src / "f").chmod(0o600)
    assert failed(copy(src, local_dst, "--no-owner", prefix=needs.ordinary_user(), code=1)) == ["f"]
    assert trees.hidden(local_dst) == []
