"""Awkward names, entries that change their kind, and symlinks that lead elsewhere."""

import itertools
import os
import unicodedata

import pytest

from tests.support import trees
from tests.support.trees import Symlink

AWKWARD_NAMES = [
    b"byte\xff",
    "new\nline",
    "escape\x1b[2J\x07\x9b",
    "-rf",
    " space ",
    "quote'\"\\",
    "[bold]{0}%s*?",
    unicodedata.normalize("NFC", "é"),
    unicodedata.normalize("NFD", "é"),
    "n" * 254 + "1",
    "n" * 254 + "2",
    ".efsync-not-reserved",
]


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_any_name_is_copied_and_reported_as_valid_json(copy, src, dst):
    names = [os.fsdecode(name) for name in AWKWARD_NAMES]
    trees.write(src, {name: str(n) for n, name in enumerate(names)})
    trees.write(src, {f"{name[1:]}d/{name}": trees.noise(100_000, n) for n, name in enumerate(names)})
    result = copy(src, dst, "-v", "--part-size=64K")
    trees.assert_mirror(src, dst)
    paths = {event["path"] for event in result.of("file")}
    assert len(paths) == 2 * len(names) and "new\nline" in paths


def test_control_characters_never_reach_the_terminal(efsync, src, dst):
    trees.write(src, dict.fromkeys(AWKWARD_NAMES, "x"))
    trees.write(dst, {"escape\x1b[2J\x07\x9b/in the way": "y"})
    for result in (efsync("copy", src, dst, "-v", code=1), efsync("verify", src, dst, code=3)):
        text = (result.stdout_bytes + result.stderr_bytes).decode()
        assert "escape" in text and "new\nline" not in text
        assert not {c for c in text if unicodedata.category(c) == "Cc"} - {"\n"}


def test_roots_with_awkward_names_work_in_the_c_locale(copy, efsync, tmp_path, dst):
    src = trees.write(tmp_path / os.fsdecode(b"s\xff\n?#%41"), {"é": "x", "big": trees.noise(200_000)})
    target = dst / os.fsdecode(b"d\xfe: 'x")
    efsync("copy", src, target, "-v", "--part-size=64K", env={"LC_ALL": "C"})
    trees.assert_mirror(src, target)
    assert copy(src, target).counts("copied", "skipped") == (0, 2)


KINDS = {"file": "content", "link": Symlink("target"), "directory": None}


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_every_kind_replaces_every_other(copy, src, dst):
    for old, new in itertools.permutations(KINDS, 2):
        trees.write(dst, {f"{old} to {new}": KINDS[old]})
        trees.write(src, {f"{old} to {new}": KINDS[new]})
    trees.write(src, {"file to directory/inner/f": "x", "retargeted": Symlink("bb"), "fifo to file": "x"})
    trees.write(dst, {"retargeted": Symlink("aa")})
    os.mkfifo(dst / "fifo to file")
    for root in (src, dst):
        trees.set_mtime(root / "retargeted")
    copy(src, dst)
    trees.assert_mirror(src, dst)


def test_a_directory_with_contents_is_replaced_only_under_delete(copy, src, dst):
    trees.write(src, {"x": "now a file", "other": "y"})
    trees.write(dst, {"x/deep/precious": "z"})
    (error,) = copy(src, dst, code=1).of("error")
    assert error["path"] == "x" and "--delete" in error["message"]
    assert trees.read(dst) == {"other": b"y", "x/deep/precious": b"z"}

    copy(src, dst, "--delete")
    trees.assert_mirror(src, dst)


def test_symlinks_in_the_destination_are_never_followed(copy, src, dst, tmp_path):
    elsewhere = trees.write(tmp_path / "elsewhere", {"f": "precious", "sub/g": "precious"})
    trees.write(src, {"directory/f": "new", "directory/sub/h": "new", "file": "new"})
    links = {"directory": elsewhere, "file": elsewhere / "f", "extra": elsewhere, "gone/inner": elsewhere}
    trees.write(dst, {name: Symlink(str(target)) for name, target in links.items()})
    before = trees.stamps(elsewhere), elsewhere.stat().st_ctime_ns
    copy(src, dst, "--delete")
    trees.assert_mirror(src, dst)
    assert (trees.stamps(elsewhere), elsewhere.stat().st_ctime_ns) == before


def test_follow_symlinks_copies_the_targets(copy, src, dst, tmp_path):
    trees.write(tmp_path / "outside", {"f": "x", "d/g": "y"})
    directory = Symlink("../outside/d")
    trees.write(src, {"file": Symlink("../outside/f"), "one": directory, "two": directory})
    copy(src, dst, "--follow-symlinks")
    assert trees.read(dst) == {"file": b"x", "one/g": b"y", "two/g": b"y"}
    assert copy(src, dst, "--follow-symlinks").counts("copied", "skipped") == (0, 3)


def test_follow_symlinks_names_loops_and_dangling_links(copy, src, dst):
    trees.write(src, {"d/f": "x", "d/up": Symlink(".."), "self": Symlink("self"), "dangling": Symlink("no")})
    result = copy(src, dst, "--follow-symlinks", code=1)
    assert {event["path"] for event in result.of("error")} == {
        "d/up",
        "self",
        "dangling",
    }
    assert trees.read(dst) == {"d/f": b"x"}


def test_follow_symlinks_does_not_chase_its_own_output(copy, src, dst):
    trees.write(src, {"f": "x", "into": Symlink(str(dst))})
    dst.mkdir()
    result = copy(src, dst, "--follow-symlinks", code=1)
    assert [event["path"] for event in result.of("error")] == ["into"]
    assert trees.read(dst) == {"f": b"x"}
