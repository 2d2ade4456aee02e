"""Small files, which the native walker copies, keep the promises of the general path."""

import errno
import os
import signal
import time

import pytest

from tests.support import needs, trees
from tests.support.intercept import Hold, Once, always, intercept, is_a

ONE_BY_ONE = ("-P1", "--threads=1")
# They shrink in the order of their names, so what is left of one would show in the next.
FILES = {f"{folder}/f{n}": trees.noise(9000 - 1000 * n, n) for folder in ("new", "old") for n in range(8)}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    root = trees.write(tmp_path_factory.mktemp("small"), FILES)
    for name, mode in {"f3": 0o400, "f4": 0o4755, "f5": 0o666}.items():
        (root / "old" / name).chmod(mode)
    return root


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_they_are_mirrored(data_path, copy, small, dst):
    trees.write(dst, {"old/f2": "replaced", "old/f6": None, "old/f7": trees.Symlink("f2")})
    assert copy(small, dst, *ONE_BY_ONE).counts("copied", "bytes") == (16, sum(map(len, FILES.values())))
    trees.assert_mirror(small, dst)


def test_each_costs_three_changing_requests_in_a_stage(data_path, copy, small, efs):
    efs.counts()
    copy(small, efs.path, "--exclude=/old", *ONE_BY_ONE)
    directories = 5  # mkdir, mtime and rename of the stage, and the root's mode and mtime
    assert efs.changing_requests() <= 3 * 8 + directories


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_a_temporary_that_cannot_be_removed_does_not_leak_into_the_next_file(data_path, copy, small, dst):
    trees.write(dst, {"old": None})
    fault = Once(is_a("utime", below=dst / "old"), lambda call: errno.EIO, skip=1)

    def fail(call):
        return errno.EIO if call.kind == "remove" else fault(call)

    with intercept([dst], fail) as watch:
        copy(small, dst, "--exclude=/new", *ONE_BY_ONE, env=watch.env, code=1)
    assert fault.call
    assert [name for name, data in trees.read(dst).items() if FILES.get(name, data) != data] == []


def test_one_that_is_rewritten_during_its_copy_is_tried_again(data_path, copy, src, dst):
    trees.write(src, FILES)

    def rewrite(call):
        before = call.path.stat()
        with open(call.path, "r+b") as file:
            file.write(b"rewritten")
        os.utime(call.path, ns=(before.st_atime_ns, before.st_mtime_ns))

    # The data has been read by the time that the open file is looked at again.
    opened = set()

    def after_reading(call):
        if is_a("open", named="f6")(call):
            opened.add(call.path)
        return call.kind == "stat" and call.path in opened

    changer = Once(after_reading, rewrite)
    with intercept([src], changer) as watch:
        copy(src, dst, *ONE_BY_ONE, env=watch.env)
    assert changer.call
    trees.assert_mirror(src, dst)


def native(*kinds, **where):
    return lambda call: call.native and is_a(*kinds, **where)(call)


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_fresh_files_symlinks_and_other_owners_go_through_the_extension(extension, copy, src, dst):
    needs.root()
    trees.write(src, FILES | {"new/link": trees.Symlink("f1"), "new/nothing": b""})
    for name in ("new/f5", "new/link"):
        os.chown(src / name, 1234, 5678, follow_symlinks=False)
    with intercept([dst]) as watch:
        copy(src, dst, *ONE_BY_ONE, env=watch.env)
    trees.assert_mirror(src, dst)
    made = [call.kind for call in watch.calls if call.native]
    assert [made.count(kind) for kind in ("create", "symlink", "chown")] == [len(FILES) + 1, 1, 2]


@pytest.mark.parametrize("kernel", ["new", "without listxattrat"])
def test_xattrs_go_through_the_extension(extension, copy, src, local_dst, kernel):
    trees.write(src, {"d/f": "content"})
    for name in ("d", "d/f"):
        os.setxattr(src / name, "user.note", name.encode() * 500)
    refusal = always(is_a("listxattrat"), None if kernel == "new" else errno.ENOSYS)
    with intercept([src, local_dst], refusal) as watch:
        copy(src, local_dst, *ONE_BY_ONE, env=watch.env)
        assert copy(src, local_dst, env=watch.env).counts("skipped", "mended") == (1, 0)
    assert [os.getxattr(local_dst / name, "user.note") for name in ("d", "d/f")] == [b"d" * 500, b"d/f" * 500]
    assert [call.native for call in watch.calls if call.kind == "setxattr"] == [True, True]


def test_an_unchanged_file_is_statted_once_on_each_side_and_never_by_python(extension, copy, src, dst):
    trees.write(src, FILES | {"new/link": trees.Symlink("f1")})
    copy(src, dst)
    trees.write(src, {"old/f3": "changed", "old/added": "new"})  # so only "new" is equal all the way down
    with intercept([src, dst]) as watch:
        result = copy(src, dst, "--dry-run", *ONE_BY_ONE, env=watch.env)
    assert result.counts("copied", "skipped") == (2, len(FILES))
    stats = [call for call in watch.calls if call.kind == "stat" and not call.path.is_dir()]
    assert all(call.native for call in stats)
    assert sorted(call.path for call in stats) == sorted([*src.glob("*/*"), *dst.glob("*/*")])


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_a_file_whose_close_fails_is_not_published(extension, copy, small, dst):
    trees.write(dst, {"old": None})

    def fail(call):
        return (
            errno.EIO if call.kind == "close" and call.path.is_file() and call.path.stat().st_size else None
        )

    with intercept([dst], fail) as watch:
        copy(small, dst, "--exclude=/new", *ONE_BY_ONE, env=watch.env, code=1)
    assert any(map(native("close"), watch.calls))
    assert trees.read(dst) == {}


def test_a_stop_is_noticed_inside_a_walk(extension, efsync, src, dst):
    trees.write(src, {f"f{n:03}": "content" for n in range(200)})
    hold = Hold(native("create"), skip=1)

    def crawl(call):
        hold(call)
        if native("create")(call):
            time.sleep(0.05)  # a slow disk, on which the walk would take ten seconds

    with intercept([dst], crawl) as watch:
        running = efsync.start("copy", src, dst, *ONE_BY_ONE, env=watch.env)
        hold.wait(running)
        running.send_signal(signal.SIGINT)
        hold.release()
        running.wait(code=130)
    assert sum(map(native("create"), watch.calls)) <= 20
    assert trees.hidden(dst) == []
