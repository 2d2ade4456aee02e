"""New local subtrees, which the extension writes under one hidden name, keep the general path's promises."""

import errno
import os
import shutil

import pytest

from tests.proofs.file_steps import Job
from tests.support import needs, trees
from tests.support.intercept import CHANGING, Once, intercept, is_a, returning
from tests.support.sampling import cover, sample

ONE_BY_ONE = ("-P1", "--threads=1")
FILES = {"top": b"top", "tree/f": trees.noise(5000), "tree/deep/g": b"g", "tree/deep/nothing": b""}
ORDINARY = FILES | {"tree/link": trees.Symlink("f"), "tree/empty": None}


def with_round_times(root):
    """So that no file is needed to probe the destination's clock."""
    for name in trees.walk(root):
        trees.set_mtime(root / name, 10**18)
    return root


@pytest.fixture
def ordinary(extension, src):
    needs.root()
    trees.write(src / "new", ORDINARY)
    (src / "new/tree/deep").chmod(0o500)
    os.chown(src / "new/tree/deep", 1234, 5678)
    return with_round_times(src)


def test_one_rename_publishes_a_subtree(copy, ordinary, dst):
    with intercept([dst]) as watch:
        result = copy(ordinary, dst, *ONE_BY_ONE, env=watch.env)
    trees.assert_mirror(ordinary, dst)
    assert result.counts("copied", "bytes") == (len(FILES) + 1, sum(map(len, FILES.values())) + len("f"))
    assert [(call.path, call.native) for call in watch.calls if call.kind == "rename"] == [
        (dst / "new", True)
    ]


def test_a_subtree_with_anything_unusual_is_left_to_the_walk(extension, copy, src, dst):
    odd = ["linked", "pipe", "sparse", "setuid", "setgid", "reserved", "large"]
    for name in odd:
        trees.write(src / name, ORDINARY)
    os.link(src / "linked/tree/f", src / "linked/twin")
    os.mkfifo(src / "pipe/tree/pipe")
    os.truncate(src / "sparse/tree/f", 1 << 20)
    (src / "setuid/tree/f").chmod(0o4755)
    (src / "setgid/tree").chmod(0o2755)
    trees.write(src, {"reserved/tree/.efsync-mine": "kept", "large/tree/f": trees.noise(200_000)})
    with intercept([dst]) as watch:
        copy(with_round_times(src), dst, "--part-size=64K", env=watch.env)
    trees.assert_mirror(src, dst)
    assert (dst / "sparse/tree/f").stat().st_blocks * 512 < 1 << 20
    renamed = {call.path for call in watch.calls if call.kind == "rename" and call.native}
    assert renamed.isdisjoint(dst / name / below for name in odd for below in ("", "tree"))
    assert renamed >= {dst / name / "tree/deep" for name in odd}


def test_a_wide_directory_is_shared_out_and_each_entry_counts_once(extension, copy, src, dst):
    trees.write(src, {f"d{n:04}{ending}": "x" for n in range(800) for ending in ("/f", ".f")})
    assert copy(with_round_times(src), dst).counts("copied", "skipped", "bytes") == (1600, 0, 1600)
    trees.assert_mirror(src, dst)


def test_a_network_source_is_copied_so_too_and_then_found_unchanged(extension, copy, efs, dst):
    files = {f"d{n}/{name}": content for n in range(40) for name, content in ORDINARY.items()}
    with_round_times(trees.write(efs.backing / "src", files))
    count = 40 * (len(FILES) + 1)
    with intercept([dst]) as watch:
        assert copy(efs.path / "src", dst, env=watch.env).counts("copied", "skipped") == (count, 0)
    assert sum(call.kind == "rename" for call in watch.calls) == 40
    trees.assert_mirror(efs.backing / "src", dst)
    (dst / "d33/tree/deep/g").unlink()
    assert copy(efs.path / "src", dst).counts("copied", "skipped") == (1, count - 1)
    trees.assert_mirror(efs.backing / "src", dst)


def writing_f(call):
    return call.native and is_a("write", named="f")(call)


def test_a_file_that_changes_on_the_way_is_not_published_stale(copy, ordinary, dst):
    def rewrite(call):
        (ordinary / "new/tree/f").write_bytes(b"rewritten")

    fault = Once(writing_f, rewrite)
    with intercept([dst], fault) as watch:
        copy(ordinary, dst, *ONE_BY_ONE, env=watch.env)
    assert fault.call
    trees.assert_mirror(ordinary, dst)


def test_a_panic_fails_its_subtree_by_name_and_publishes_none_of_it(copy, ordinary, dst):
    trees.write(ordinary, {"other/g": "arrives"})
    # No kernel copies more than it was asked to, so the extension treats that as a bug.
    with intercept([dst], Once(writing_f, lambda call: returning(10_000))) as watch:
        [error] = copy(with_round_times(ordinary), dst, *ONE_BY_ONE, env=watch.env, code=1).of("error")
    assert error["path"] == "new"
    assert "internal error in the native extension" in error["message"]
    assert os.listdir(dst) == ["other"]
    copy(ordinary, dst)
    trees.assert_mirror(ordinary, dst)


class Filling(Job):
    def __init__(self, efsync, src, dst):
        super().__init__(efsync, ["copy", src, dst, "--threads=1"], "native")
        self.roots = self.src, self.dst = src, dst

    def lay_out(self):
        shutil.rmtree(self.dst, ignore_errors=True)

    def assert_no_harm(self):
        visible = {name: data for name, data in trees.read(self.dst).items() if not trees.is_hidden(name)}
        assert visible.items() <= trees.read(self.src).items()

    def assert_done(self):
        trees.assert_mirror(self.src, self.dst)


def test_each_kind_of_native_call_fails_and_is_killed(efsync, ordinary, dst):
    job = Filling(efsync, ordinary, dst)
    steps = [step for step, call in job.record() if call.native]
    assert {step.kind for step in steps} >= {
        "mkdir",
        "create",
        "write",
        "symlink",
        "chown",
        "utime",
        "rename",
    }
    for step in cover(steps, lambda step: [step.kind]):
        assert job.fail_and_rerun(step, errno.EIO).native
    for step in sample([step for step in steps if step.kind in CHANGING], 3):
        assert job.kill_and_rerun(step).native
