"""--files-from."""

import os

import pytest

from tests.support import trees
from tests.support.trees import Symlink

TREE = {"a": "1", "b": "2", "d/é": "3", "d/other": "4", "whole/x": "5", "whole/sub/y": "6", "*": "7"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_may_be_saved_by_any_editor(copy, src, dst, tmp_path, encoding):
    trees.write(src, TREE)
    (src / "d").chmod(0o750)
    (tmp_path / "list").write_bytes(f"a\r\n\r\n./d/é\r\n{src}/a\r\n*\r\nwhole/".encode(encoding))
    assert copy(src, dst, "--files-from", tmp_path / "list").counts("copied") == (5,)
    assert list(trees.read(dst)) == ["*", "a", "d/é", "whole/sub/y", "whole/x"]
    assert (dst / "d").stat().st_mode == (src / "d").stat().st_mode


def test_the_output_of_find_print0_is_a_list(copy, src, dst):
    trees.write(src, TREE | {"new\nline\r": "8", b"\xff\xfe": "9"})
    listed = b"\0".join([b".", b"./d", b"./d/other", b"./new\nline\r", b"./\xff\xfe", b""])
    copy(src, dst, "--files-from", "-", "-0", input=listed)
    assert set(trees.read(dst)) == {"d/other", "new\nline\r", os.fsdecode(b"\xff\xfe")}


def test_a_listed_name_that_is_missing_fails_alone(copy, src, dst):
    trees.write(src, TREE)
    result = copy(src, dst, "--files-from", "-", input="a\ntypo\nno/such/folder\n", code=1)
    assert sorted(error["path"].split("/")[0] for error in result.of("error")) == ["no", "typo"]
    assert list(trees.walk(dst)) == ["a"]


def test_a_space_at_the_end_of_a_line_is_part_of_the_name_and_is_pointed_out(copy, src, dst):
    trees.write(src, TREE | {"b ": "spaced"})
    (error,) = copy(src, dst, "--files-from", "-", input="a \nb \n", code=1).of("error")
    assert error["path"] == "a " and "ends with a space" in error["message"]
    assert trees.read(dst) == {"b ": b"spaced"}


@pytest.mark.parametrize("line", ["../secret", "d/../../secret", "{tmp_path}/secret", "{tmp_path}/src2/f"])
def test_a_listed_name_outside_the_source_is_not_copied(efsync, src, dst, tmp_path, line):
    trees.write(src, TREE)
    trees.write(tmp_path, {"secret": "s", "src2/f": "s"})
    line = line.format(tmp_path=tmp_path)
    result = efsync("copy", src, dst / "inner", "--files-from", "-", input=line, code=2)
    assert line in result.stderr
    assert trees.read(dst) == {}


def test_a_listed_name_below_a_symlink_writes_nothing_through_it(copy, src, dst, tmp_path):
    outside = trees.write(tmp_path / "outside", {"f": "x"})
    trees.write(src, {"link": Symlink(str(outside))})
    before = trees.stamps(outside)
    (error,) = copy(src, dst, "--files-from", "-", input="link\nlink/f\n", code=1).of("error")
    assert trees.stamps(outside) == before
    assert "is no directory" in error["message"]


def test_excludes_apply_to_the_list(copy, src, dst):
    trees.write(src, TREE)
    copy(src, dst, "--files-from", "-", "--exclude", "sub", "--exclude", "b", input="a\nb\nwhole\n")
    assert list(trees.read(dst)) == ["a", "whole/x"]


def test_an_empty_list_copies_nothing(copy, src, dst):
    trees.write(src, TREE)
    assert copy(src, dst, "--files-from", "-", input="\n").counts("copied") == (0,)
    assert trees.walk(dst) == {}


def test_a_list_made_by_find_from_outside_says_that_names_are_relative(efsync, src, dst, tmp_path):
    trees.write(src, TREE)
    result = efsync("copy", "src", dst, "--files-from", "-", input="src\nsrc/a\n", cwd=tmp_path, code=2)
    assert "relative to SRC" in result.stderr and "cd src && find ." in result.stderr
