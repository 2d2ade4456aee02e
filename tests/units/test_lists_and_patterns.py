"""List files and patterns."""

import codecs
import fnmatch
import os
import sys

import pytest
from hypothesis import strategies as st

from efsync.config.options import read_options
from efsync.core.errors import UsageError
from efsync.selection.filters import Filter
from efsync.selection.listfiles import relative_names, split_lines
from efsync.selection.mistakes import refuse_cancelled_includes, refuse_mistaken_patterns
from tests.units.fuzzing import ARGUMENTS, attempt, fuzz, made_of

NAMES = st.lists(st.text("ab /.#ü☃😀\x85\u2028", min_size=1).map("x{}".format), min_size=1, max_size=4)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
MARKS = st.sampled_from([b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE])
PATTERNS = made_of(*"ab*?[]!^-\\/#. :(|\n", "**", "[:alpha:]", "[:no:]", "[b-a]", "&&", "\udcff")


@fuzz(NAMES, ENCODINGS, st.sampled_from(["\n", "\r\n", "\r", "\n\n"]), st.booleans())
def test_a_list_reads_the_same_however_it_was_saved(names, encoding, ending, ends_last):
    assert split_lines((ending.join(names) + ending * ends_last).encode(encoding), "list") == names


@fuzz(st.lists(st.binary(min_size=1).filter(lambda name: 0 not in name)))
def test_nul_separated_names_keep_every_byte(names):
    assert list(map(os.fsencode, split_lines(b"\0".join(names), "list", True))) == names


@fuzz(MARKS, st.binary(max_size=20))
def test_any_bytes_give_names_or_a_usage_error(mark, raw):
    for line in attempt(UsageError, split_lines, mark + raw, "list") or ():
        assert os.fsencode(line).strip() and "\n" not in line and "\0" not in line


@fuzz(made_of("/src", "/", ".", "..", "a", "2"))
def test_a_listed_name_stays_below_the_source(name):
    for found in attempt(UsageError, relative_names, [name], ["/src"]) or ():
        assert not {".", ".."} & set(found.split("/")) and not found.startswith("/")
        assert os.path.normpath(f"/src/{found}") == os.path.normpath(os.path.join("/src", name))


@fuzz(
    made_of("a", "b", "*", "?", "[ab]", "[!a]", "[a-c]", "+", "$").filter(bool), st.text("abc+$", min_size=1)
)
def test_a_plain_pattern_matches_names_as_fnmatch_does(pattern, name):
    assert Filter([pattern]).admits(f"dir/{name}", False) != fnmatch.fnmatchcase(name, pattern)


@fuzz(PATTERNS | ARGUMENTS, made_of(*"ab-/.\n", most=4))
def test_any_pattern_is_refused_or_can_be_taken_back(pattern, name):
    path, pattern = f"a{name}b", pattern.lstrip("!#")
    if attempt(UsageError, Filter, [pattern]):
        assert Filter([pattern, "!" + pattern]).admits(path, False)
        attempt(UsageError, refuse_cancelled_includes, ["b"], [pattern])
    attempt(UsageError, refuse_mistaken_patterns, [pattern], "--exclude")


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        ("- /cache/", "write '/cache/'"),
        ("+ *.jpg", "write '!*.jpg'"),
        ("-/ /etc/passwd", "write '/etc/passwd'"),
        ("exclude *.o", "write '*.o'"),
        ("P /keep/", "write '/keep/'"),
        (": .rsync-filter", "--exclude-from .rsync-filter"),
        ("  *.tmp", "write '*.tmp'"),
        ("*.tmp  # scratch", "write '*.tmp'"),
        ('"my files"', "write my files"),
        ("*.{jpg,png}", "each of jpg,png"),
        ("*.tmp,*.log", "several patterns"),
        ("a\nb", "several lines"),
        (r".*\.log$", "regular expression"),
        (r"cache\tmp", "with /"),
        ("../cache", "below SRC"),
        ("~/cache", "below SRC"),
        ("s3://bucket/cache", "below SRC"),
        ("$HOME/.ssh", "variable $HOME"),
        ("/${USER}.key", "variable ${USER}"),
        ("$src/cache", "variable $src"),
        ("%APPDATA%/x", "variable %APPDATA%"),
        ("~me/cache", "below SRC"),
        ("C:/Users/me", "below SRC"),
        ("cache/.", "below SRC"),
        ("a\rb", "several lines"),
        ("#recycle", r"write '\#recycle'"),
    ],
)
def test_a_pattern_that_cannot_mean_what_was_meant_is_refused_with_its_spelling(pattern, advice):
    with pytest.raises(UsageError) as refusal:
        read_options({"exclude": pattern})
    assert advice in str(refusal.value)


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("? notes", "- notes"),
        ("-rf", "-rf"),
        ("C++ books", "C++ books"),
        ("exclude me.txt", "exclude me.txt"),
        ("{1234-ABCD}", "{1234-ABCD}"),
        (r"\{a,b}", "{a,b}"),
        (r"a\\b", r"a\b"),
        (r"\#recycle", "#recycle"),
        (r"\ lead", " lead"),
        (r"trail\ ", "trail "),
        ("tab\t", "tab"),
        ("~$*.docx", "~$a.docx"),
        ("a..b", "a..b"),
        ("$RECYCLE.BIN", "$RECYCLE.BIN"),
        (r"\$HOME", "$HOME"),
        ("*$py.class", "a$py.class"),
        ("./.cache", ".cache"),
    ],
)
def test_an_odd_name_can_still_be_excluded(pattern, name):
    assert not Filter(read_options({"exclude": pattern}).exclude).admits(name, False)


def test_an_empty_include_and_a_pattern_file_that_is_not_utf8_are_refused(tmp_path):
    (tmp_path / "patterns").write_bytes("# für alle\ncafé\n".encode("cp1252"))
    with pytest.raises(UsageError, match=r"caf.* is not UTF-8"):
        read_options({"exclude_from": tmp_path / "patterns"})
    with pytest.raises(UsageError, match="selects nothing"):
        read_options({"exclude": "*", "include": ""})


@pytest.mark.parametrize("text", ["Icon[\r]", "*.o\nIcon[\r]\n", "*.o\r\nIcon[\r]\r\n", "*.o\nIcon\r\r\n"])
def test_the_icon_files_of_macos_can_be_excluded(tmp_path, text):
    (tmp_path / "patterns").write_bytes(text.encode())
    chosen = Filter(read_options({"exclude_from": tmp_path / "patterns"}).exclude)
    assert not chosen.admits("d/Icon\r", False) and chosen.admits("d/Icon", True)


def calls_made_by(action):
    calls = []
    sys.setprofile(lambda frame, event, argument: calls.append(event))
    try:
        action()
    finally:
        sys.setprofile(None)
    return len(calls)


def test_literal_patterns_cost_the_same_however_many_there_are():
    def cost(count):
        chosen = Filter([f"{start}{number}" for number in range(count) for start in ("name", "/d/path")])
        assert not chosen.admits("x/name0", False) and not chosen.admits("d/path0", True)
        return calls_made_by(lambda: chosen.admits("d/other", False))

    assert cost(2500) == cost(1)


def test_an_include_costs_the_same_at_any_depth():
    def cost(depth):
        chosen, path = Filter([], ["*.jpg"]), "/".join("d" * depth)
        chosen.includes(path, True)
        return calls_made_by(
            lambda: (chosen.includes(f"{path}/e", True), chosen.admits(f"{path}/e/f", False))
        )

    assert cost(900) == cost(1)
