"""Names stay text on a terminal and in a shell."""

import os
import subprocess

from hypothesis import strategies as st

from efsync.core.text import printable, shell_word
from tests.units.fuzzing import ARGUMENTS, fuzz, made_of

NAMES = ARGUMENTS | made_of(*"a1'\"\\$`! \n\x1b\x9b\u202e\udcffü", "$(echo)")


@fuzz(NAMES)
def test_a_printable_name_is_left_alone_and_any_other_made_so(name):
    shown = printable(name)
    assert shown.isprintable() and (shown == name) == name.isprintable()


def test_escapes_tell_what_the_character_was():
    assert printable("ü\n\x1b[2J\udcff\u202e") == "ü\\n\\x1b[2J\\xff\\u202e"


@fuzz(st.lists(NAMES.filter(lambda name: "\0" not in name), min_size=1))
def test_a_shell_reads_a_quoted_word_back(names):
    line = " ".join(map(shell_word, names))
    assert line.isprintable()
    echoed = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, check=True).stdout
    assert echoed.split(b"\0")[:-1] == list(map(os.fsencode, names))
