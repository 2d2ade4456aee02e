"""New local subtrees, which the extension writes under one hidden name, keep the general path's promises."""

import errno
import os
import shutil

import pytest

from tests.proofs.file_steps import assert_failed_by_cause, in_shards, record, sweep
from tests.support import needs, trees
from tests.support.intercept import Once, fail_at, intercept, is_a, kill_at, returning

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
    assert [(call.path, call.native) for call in watch.calls if call.kind == "rename"] == [(dst / "new", True)]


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


def test_a_file_that_changes_on_the_way_and_a_panic_publish_nothing_stale(copy, ordinary, dst):
    def rewrite(call):
        (ordinary / "new/tree/f").write_bytes(b"rewritten")

    for name, action in {"changed": rewrite, "panic": lambda call: returning(10_000)}.items():
        fault = Once(lambda call: call.native and is_a("write", named="f")(call), action)
        with intercept([dst], fault) as watch:
            copy(ordinary, dst / name, *ONE_BY_ONE, env=watch.env)
        assert fault.call
        trees.assert_mirror(ordinary, dst / name)
        with_round_times(ordinary)


@in_shards
@pytest.mark.parametrize("strike", ["kill", "fail"])
def test_each_native_call_is_struck_in_turn(efsync, ordinary, dst, strike, shard):
    args, roots = ["copy", ordinary, dst, *ONE_BY_ONE, "--json"], [ordinary, dst]
    steps = record(efsync, args, roots, lambda call: call.native)
    assert {step.kind for step in steps} >= {"mkdir", "create", "write", "symlink", "chown", "utime", "rename"}

    def run(step):
        shutil.rmtree(dst)
        if strike == "kill":
            reached = kill_at(efsync, args, roots, step.matches, step.earlier)
            assert not (dst / "new").exists()
            efsync(*args)
        else:
            result, reached = fail_at(efsync, args, roots, step.matches, step.earlier, errno.EIO)
            if result.code:
                assert_failed_by_cause(result, errno.EIO)
                efsync(*args)
        trees.assert_mirror(ordinary, dst)
        return reached

    sweep(steps, shard, 5, run)
