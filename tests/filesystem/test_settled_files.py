"""Small files that have not changed lately take a shorter path, which must keep the same promises."""

import errno
import os

import pytest

from tests.support import trees
from tests.support.intercept import Once, intercept, is_a

ONE_BY_ONE = ("-P1", "--threads=1")
# They shrink in the order of their names, so what is left of one would show in the next.
FILES = {f"{folder}/f{n}": trees.noise(9000 - 1000 * n, n) for folder in ("new", "old") for n in range(8)}


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    root = trees.write(tmp_path_factory.mktemp("settled"), FILES)
    for name, mode in {"f3": 0o400, "f4": 0o4755, "f5": 0o666}.items():
        (root / "old" / name).chmod(mode)
    return trees.settle(root)


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_they_are_mirrored(copy, settled, dst):
    trees.write(dst, {"old/f2": "replaced", "old/f6": None, "old/f7": trees.Symlink("f2")})
    assert copy(settled, dst, *ONE_BY_ONE).counts("copied", "bytes") == (16, sum(map(len, FILES.values())))
    trees.assert_mirror(settled, dst)


def test_each_costs_three_changing_requests_in_a_stage(copy, settled, efs):
    efs.counts()
    copy(settled, efs.path, "--exclude=/old", *ONE_BY_ONE)
    directories = 4  # mkdir, mtime and rename of the stage, and the root's mtime
    assert efs.changing_requests() <= 3 * 8 + directories


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_a_temporary_that_cannot_be_removed_does_not_leak_into_the_next_file(copy, settled, dst):
    trees.write(dst, {"old": None})
    fault = Once(is_a("utime", below=dst / "old"), lambda call: errno.EIO, skip=1)

    def fail(call):
        return errno.EIO if call.kind == "remove" else fault(call)

    with intercept([dst], fail) as watch:
        copy(settled, dst, "--exclude=/new", *ONE_BY_ONE, env=watch.env, code=None)
    assert fault.call
    assert [name for name, data in trees.read(dst).items() if FILES.get(name, data) != data] == []


def test_one_that_is_rewritten_during_its_copy_is_tried_again(copy, src, dst):
    trees.settle(trees.write(src, FILES))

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
