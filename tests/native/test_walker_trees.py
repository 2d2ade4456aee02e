"""Whole subtrees, which the native walker copies, compares and counts, keep the general path's promises."""

import errno
import os
import shutil

import pytest

from tests.proofs.file_steps import Job
from tests.support import needs, trees
from tests.support.intercept import CHANGING, Once, intercept, is_a, returning
from tests.support.sampling import cover, sample

ONE_BY_ONE = ("-P1", "--threads=1")
FILES = {"top": b"top", "tree/f": trees.noise(50_000), "tree/deep/g": b"g", "tree/deep/nothing": b""}
ORDINARY = FILES | {"tree/link": trees.Symlink("f"), "tree/empty": None}


@pytest.fixture
def ordinary(extension, src):
    needs.root()
    trees.write(src / "new", ORDINARY)
    (src / "new/tree/deep").chmod(0o500)
    os.chown(src / "new/tree/deep", 1234, 5678)
    os.setxattr(src / "new/top", "user.note", b"kept")
    return src


@pytest.mark.parametrize("flags", [(), ("--bwlimit=100M",)], ids=["no limit", "within a limit"])
def test_one_rename_publishes_a_subtree(copy, ordinary, dst, flags):
    with intercept([dst]) as watch:
        result = copy(ordinary, dst, *ONE_BY_ONE, *flags, env=watch.env)
    trees.assert_mirror(ordinary, dst)
    assert result.counts("copied", "bytes") == (len(FILES) + 1, sum(map(len, FILES.values())) + len("f"))
    assert [(call.path, call.native) for call in watch.calls if call.kind == "rename"] == [
        (dst / "new", True)
    ]


def test_only_what_is_unusual_is_left_to_python(extension, copy, src, dst):
    trees.write(src / "new", ORDINARY)
    tree = trees.write(
        src / "new/tree", {".efsync-mine": "kept", "large": trees.noise(200_000), "linked": "1"}
    )
    os.link(tree / "linked", tree / "twin")
    os.mkfifo(tree / "pipe")
    os.truncate(tree / "f", 60_000)
    (tree / "deep/g").chmod(0o4755)
    (tree / "deep").chmod(0o2755)
    with intercept([src]) as watch:
        copy(src, dst, "--part-size=64K", env=watch.env)
    trees.assert_mirror(src, dst)
    assert (dst / "new/tree/f").stat().st_blocks * 512 < 60_000
    assert {call.path.name for call in watch.calls if call.kind == "read" and not call.native} == {
        "large",
        "linked",
    }


def test_a_wide_directory_is_shared_out_and_each_entry_counts_once(extension, copy, src, dst):
    trees.write(src, {f"d{n:04}{ending}": "x" for n in range(800) for ending in ("/f", ".f")})
    assert copy(src, dst).counts("copied", "skipped", "bytes") == (1600, 0, 1600)
    trees.assert_mirror(src, dst)


def test_a_network_source_is_copied_so_too_and_then_found_unchanged(extension, copy, efs, dst):
    files = {f"d{n}/{name}": content for n in range(10) for name, content in ORDINARY.items()}
    trees.write(efs.backing / "src", files)
    count = 10 * (len(FILES) + 1)
    with intercept([dst]) as watch:
        assert copy(efs.path / "src", dst, env=watch.env).counts("copied", "skipped") == (count, 0)
    assert sum(call.kind == "create" and call.native for call in watch.calls) == 10 * len(FILES)
    trees.assert_mirror(efs.backing / "src", dst)
    (dst / "d3/tree/deep/g").unlink()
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


def test_a_panic_fails_its_directory_and_publishes_nothing_unfinished(copy, ordinary, dst):
    # No kernel copies more than it was asked to, so the extension treats that as a bug.
    with intercept([dst], Once(writing_f, lambda call: returning(100_000))) as watch:
        [error] = copy(ordinary, dst, *ONE_BY_ONE, env=watch.env, code=1).of("error")
    assert "internal error in the native extension" in error["message"]
    assert not (dst / "new/tree/f").exists()
    copy(ordinary, dst)
    trees.assert_mirror(ordinary, dst)


class NewSubtree(Job):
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
        assert os.getxattr(self.dst / "new/top", "user.note") == b"kept"


def test_each_kind_of_native_call_fails_and_is_killed(efsync, ordinary, dst):
    job = NewSubtree(efsync, ordinary, dst)
    steps = [step for step, call in job.record() if call.native]
    assert {step.kind for step in steps} >= {
        "mkdir",
        "create",
        "write",
        "symlink",
        "chown",
        "setxattr",
        "listxattrat",
        "utime",
        "rename",
    }
    for step in cover(steps, lambda step: [step.kind]):
        assert job.fail_and_rerun(step, errno.EIO).native
    for step in sample([step for step in steps if step.kind in CHANGING], 3):
        assert job.kill_and_rerun(step).native


DEEP = "/".join("d" * 20)  # below what one call reaches
MANY = {f"t{a}/u{b}/f{c}": "x" * (a + b + c) for a in range(3) for b in range(3) for c in range(3)}
MANY |= {f"long/f{n}": "y" for n in range(1100)} | {f"{DEEP}/f": "deep", "t0/link": trees.Symlink("u0")}


def test_changes_in_place_are_found_and_the_rest_is_looked_at_once(extension, copy, src, dst):
    copy(trees.write(src, MANY), dst)
    changed = ["t1/u2/f1", "long/f999", f"{DEEP}/f"]
    trees.write(src, dict.fromkeys(changed, "changed, and its directory keeps its mtime"))
    with intercept([src / name for name in ("t0", "t1", "t2")]) as watch:
        assert copy(src, dst, env=watch.env).counts("copied", "skipped") == (3, len(MANY) - 3)
    trees.assert_mirror(src, dst)
    unchanged = [src / name for name in MANY if name[0] == "t" and name not in changed]
    statted = [call.path for call in watch.calls if call.kind == "stat" and call.path in unchanged]
    assert sorted(statted) == sorted(unchanged)


@pytest.mark.parametrize("depth", [0, 2])
def test_du_agrees_on_both_paths(extension, efsync, src, depth):
    trees.write(src, MANY | {"hollow/empty": None, "t2/.efsync-mine": "counts"})
    os.link(src / "t0/u0/f2", src / "t0/u0/twin")
    os.mkfifo(src / "t1/u0/pipe")

    def answer(**env):
        result = efsync("du", src, f"--depth={depth}", "--json", env=env)
        lines = [(event["path"], event["files"], event["bytes"]) for event in result.of("usage")]
        return lines, result.counts("files", "directories", "bytes")

    with intercept([src / "t2"]) as watch:
        lines, totals = answer(**watch.env)
    assert (lines, totals) == answer(EFSYNC_PURE_PYTHON="1")
    assert totals[0] == len(MANY) + 3
    assert {call.native for call in watch.calls if call.path == src / "t2/u1/f1"} == {True}
