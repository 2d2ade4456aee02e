"""Disks that fill, calls that fail, and sources that change while they are read."""

import errno
import itertools
import os

import pytest

from tests.support import mounts, needs, trees
from tests.support.intercept import Once, after_doing_it, always, intercept, is_a
from tests.support.trees import HardLink, Symlink

WHOLE_OR_RANGED = pytest.mark.parametrize("flags", [[], ["--part-size=64K"]], ids=["whole", "in ranges"])


def test_one_unreadable_file_fails_alone_by_name_and_cause(copy, efsync, src, dst):
    trees.write(src, {"d/bad": "new", "d/good": "x", "good": "y"})
    trees.write(dst, {"d/bad": "older"})
    (src / "d/bad").chmod(0)
    result = copy(src, dst, prefix=needs.ordinary_user(), code=1)
    assert result.counts("copied", "failed", "exit_code") == (2, 1, 1)
    (error,) = result.of("error")
    assert error["path"] == "d/bad" and "permission denied" in error["message"].lower()
    assert trees.read(dst) == {"d/bad": b"older", "d/good": b"x", "good": b"y"}
    assert "--exclude" in error["message"]


def test_a_destination_that_cannot_be_made_is_not_met_with_advice_to_exclude(copy, src, dst):
    trees.write(src, {"f": "x"})
    dst.mkdir(exist_ok=True)
    dst.chmod(0o555)
    (error,) = copy(src, dst / "new", prefix=needs.ordinary_user(), code=1).of("error")
    assert error["message"] == f"cannot create {dst / 'new'}: Permission denied; check its permissions"


@WHOLE_OR_RANGED
def test_a_full_disk_stops_the_run_and_leaves_old_files_whole(copy, src, tmp_path, flags):
    needs.mounting()
    trees.write(src, {f"d{n % 5}/f{n}": trees.noise(200_000, n) for n in range(100)})
    with mounts.tmpfs(tmp_path / "disk", size="1m") as disk:
        old = trees.read(trees.write(disk, dict.fromkeys(trees.read(src), "old")))
        result = copy(src, disk, "-P1", "--threads=2", *flags, code=1)
        assert 1 <= len(result.of("error")) <= 4
        assert "no space left" in result.of("error")[0]["message"].lower()
        for name in old:
            assert (disk / name).read_bytes() in (b"old", (src / name).read_bytes())

        mounts.resize(disk, "64m")
        copy(src, disk, *flags)
        trees.assert_mirror(src, disk)


@pytest.mark.parametrize(
    ("moment", "code"), [("write", errno.EDQUOT), ("sync", errno.ENOSPC), ("close", errno.ENOSPC)]
)
def test_a_full_server_is_noticed_wherever_it_is_reported(copy, src, efs, moment, code):
    """NFS reports a lost write once, at a later call. Here the data is lost too."""
    trees.write(src, {"existing/f": trees.noise(5000), "new/f": trees.noise(5000)})
    trees.write(efs.path, {"existing/f": "old"})
    told = set()

    def lose_the_data(call):
        if call.kind == moment and call.path.is_file() and call.path not in told:
            told.add(call.path)
            (efs.backing / call.path.relative_to(efs.path)).write_bytes(bytes(5000))
            return code

    with intercept([efs.path], lose_the_data) as watch:
        result = copy(src, efs.path, env=watch.env, code=1)
    assert os.strerror(code).lower() in result.of("error")[0]["message"].lower()
    # A file in a stage gets a second try under the same name, which this server does not fail.
    assert trees.read(efs.backing).items() - {("new/f", trees.noise(5000))} == {("existing/f", b"old")}

    copy(src, efs.path)
    trees.assert_mirror(src, efs.backing)


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        *[
            (kind, errno.ESTALE)
            for kind in ("open", "readdir", "create", "write", "utime", "rename", "mkdir")
        ],
        *[(kind, after_doing_it(errno.EEXIST)) for kind in ("create", "mkdir", "symlink", "link")],
        *[(kind, after_doing_it(errno.ENOENT)) for kind in ("rename", "remove")],
    ],
    ids=lambda value: errno.errorcode[abs(value)] if isinstance(value, int) else value,
)
def test_a_stale_handle_or_a_repeated_request_is_settled_by_looking_again(copy, src, efs, kind, answer):
    trees.write(src, {"old/f": "new", "old/link": Symlink("f"), "old/twin": HardLink("old/f")})
    trees.write(src, {"new/sub/g": "x", "new/link": Symlink("sub"), "new/big": trees.noise(100_000)})
    trees.write(efs.path, {"old/f": "older", "old/extra": "x", "gone/extra": "x"})
    # One fault in each directory, since a retry may use another hidden name.
    met = {}

    def first_time(call):
        if call.kind == kind and met.setdefault(call.path.parent, call) is call:
            return answer

    with intercept([efs.path], first_time) as watch:
        result = copy(src, efs.path, "--delete", "--part-size=64K", env=watch.env)
    assert met and result.of("error") == []
    trees.assert_mirror(src, efs.backing)


def test_a_handle_that_stays_stale_is_an_error(copy, src, dst):
    trees.write(src, {"f": "x", "g": "y"})
    with intercept([src], always(is_a("open", named="f"), errno.ESTALE)) as watch:
        (error,) = copy(src, dst, env=watch.env, code=1).of("error")
    assert error["path"] == "f" and trees.read(dst) == {"g": b"y"}


def shrink(path):
    os.truncate(path, 1000)


def grow(path):
    with open(path, "ab") as file:
        file.write(b"more")


def rewrite_and_restore_mtime(path):
    mtime_ns = path.stat().st_mtime_ns
    with open(path, "r+b") as file:
        file.write(trees.noise(300_000, "second version"))
    trees.set_mtime(path, mtime_ns)


def replace(path):
    path.with_name("next").write_bytes(trees.noise(300_000, "second version"))
    path.with_name("next").replace(path)


@pytest.mark.parametrize("change", [shrink, grow, rewrite_and_restore_mtime, replace])
@WHOLE_OR_RANGED
def test_a_source_that_changes_once_is_tried_again(copy, src, dst, change, flags):
    first_version = trees.noise(300_000)
    trees.write(src, {"f": first_version})
    changer = Once(is_a("write"), lambda call: change(src / "f"), skip=2 if flags else 0)
    with intercept([dst], changer) as watch:
        assert copy(src, dst, "-P1", "--threads=1", *flags, env=watch.env).counts("copied") == (1,)
    assert changer.call
    # A file that was replaced while open can still be read whole.
    versions = [(src / "f").read_bytes(), *([first_version] if change is replace else [])]
    assert trees.read(dst) in [{"f": version} for version in versions]


@WHOLE_OR_RANGED
def test_a_source_that_keeps_changing_fails_and_the_old_copy_stays(copy, src, dst, flags):
    trees.write(src, {"f": bytes(300_000)})
    trees.write(dst, {"f": "old"})
    versions = itertools.count()

    def rewrite(call):
        if call.kind == "write":
            with open(src / "f", "r+b") as file:
                file.write(trees.noise(300_000, next(versions)))

    with intercept([dst], rewrite) as watch:
        (error,) = copy(src, dst, *flags, env=watch.env, code=1).of("error")
    assert error["path"] == "f" and "chang" in error["message"]
    assert trees.read(dst) == {"f": b"old"}


def test_a_file_that_becomes_a_fifo_after_the_scan_does_not_hang_the_run(copy, src, dst):
    trees.write(src, {"f": "x", "g": "y"})

    def swap(call):
        (src / "f").unlink()
        os.mkfifo(src / "f")

    with intercept([src], Once(is_a("open", named="f"), swap)) as watch:
        copy(src, dst, env=watch.env)
    assert trees.read(dst) == {"g": b"y"}
    assert (dst / "f").is_fifo()


def test_a_directory_swapped_for_a_symlink_during_the_run_is_not_followed(copy, src, dst, tmp_path):
    elsewhere = trees.write(tmp_path / "elsewhere", {"sub/extra": "precious"})
    trees.write(src, {f"d/sub/f{n}": "x" for n in range(5)})
    trees.write(dst, {"d/sub/extra": "x"})
    before = trees.stamps(elsewhere)

    def swap(call):
        (dst / "d").rename(dst / "moved")
        (dst / "d").symlink_to(elsewhere)

    # The swap comes while the source is read, between any two steps at the destination.
    swapper = Once(is_a("open", named="f0"), swap)
    with intercept([src], swapper) as watch:
        copy(src, dst, "--delete", "-P1", "--threads=1", env=watch.env, code=1)
    assert swapper.call and trees.stamps(elsewhere) == before
