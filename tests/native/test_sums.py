"""Subtrees that the extension only adds up give the answers that the walk gives."""

import os

import pytest

from tests.support import trees
from tests.support.intercept import intercept

DEEP = "/".join("d" * 20)  # below what one call reaches
FILES = {f"t{a}/u{b}/f{c}": "x" * (a + b + c) for a in range(3) for b in range(3) for c in range(3)}
FILES |= {f"long/f{n}": "y" for n in range(2100)} | {f"{DEEP}/f": "deep", "t0/link": trees.Symlink("u0")}


@pytest.mark.parametrize("changed", ["t1/u2/f1", "long/f999", f"{DEEP}/f"])
def test_a_change_in_place_is_found_and_the_rest_is_looked_at_once(extension, copy, src, dst, changed):
    copy(trees.write(src, FILES), dst)
    (src / changed).write_text("changed, and its directory keeps its mtime")
    with intercept([src]) as watch:
        assert copy(src, dst, env=watch.env).counts("copied", "skipped") == (1, len(FILES) - 1)
    trees.assert_mirror(src, dst)
    statted = [call.path for call in watch.calls if call.kind == "stat"]
    elsewhere = [src / name for name in FILES if os.path.dirname(name) != os.path.dirname(changed)]
    assert sorted(filter(set(elsewhere).__contains__, statted)) == sorted(elsewhere)


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_du_agrees_on_both_paths(extension, efsync, src, depth):
    trees.write(src, FILES | {"hollow/empty": None, "t2/.efsync-mine": "counts"})
    os.link(src / "t0/u0/f2", src / "t0/u0/twin")
    os.mkfifo(src / "t1/u0/pipe")

    def answer(**env):
        result = efsync("du", src, f"--depth={depth}", "--json", env=env)
        lines = [(event["path"], event["files"], event["bytes"]) for event in result.of("usage")]
        return lines, result.counts("files", "directories", "bytes")

    with intercept([src]) as watch:
        lines, totals = answer(**watch.env)
    assert (lines, totals) == answer(EFSYNC_PURE_PYTHON="1")
    assert totals[0] == len(FILES) + 3
    assert {call.native for call in watch.calls if call.path == src / "t2/u1/f1"} == {True}
