"""List files and patterns."""

import codecs
import fnmatch
import os

from hypothesis import strategies as st

from efsync.core.errors import UsageError
from efsync.selection.filters import Filter
from efsync.selection.listfiles import relative_names, split_lines
from efsync.selection.mistakes import refuse_cancelled_includes, refuse_mistaken_patterns
from tests.units.fuzzing import ARGUMENTS, attempt, fuzz, made_of

NAMES = st.lists(st.text("ab /.#ü☃😀\x85\u2028", min_size=1).map("x{}".format), min_size=1, max_size=4)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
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
