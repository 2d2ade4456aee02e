"""Turns one .gitignore pattern into a regular expression for a path itself.

As in git, each path is judged alone, and an excluded directory is never entered. The pathspec library does
not fit: its expressions also match all that is below a match, so `!dir` would take back the files in it.
"""

import re
from typing import NamedTuple

from efsync.core.errors import UsageError

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_TOKEN = re.compile(r"\*+|\\.|\[[!^]?+\]?+(?:\[:[a-z]+:\]|\\.|[^\]])*+\]|.", re.S)
_MEMBER = re.compile(r"\[:([a-z]+):\]|(\\?.)(?:-(\\?.))?", re.S)


class Rule(NamedTuple):
    text: str  # a regular expression, or else the very name or path
    is_literal: bool
    anchored: bool  # matched against the whole path, not the last name
    directories_only: bool
    negated: bool


def escape(path: str) -> str:
    """A pattern for exactly this path."""
    return re.sub(r"[\\*?[]| $", r"\\\g<0>", path)


def translate(pattern: str) -> Rule | None:
    """None for a comment or a blank."""
    text = pattern.rstrip(" \t")
    if (len(text) - len(text.rstrip("\\"))) % 2:  # a backslash keeps the space after it
        text = pattern[: len(text) + 1]
    if text.startswith("#"):
        return None
    negated, text = text.startswith("!"), text.removeprefix("!")
    directories_only, text = text.endswith("/"), text.removesuffix("/")
    anchored = "/" in text
    segments = text.removeprefix("./").removeprefix("/").split("/")
    if segments == [""]:
        return None
    if not re.search(r"[*?[\\]", text):
        return Rule("/".join(segments), True, anchored, directories_only, negated)
    regex = ""
    for position, segment in enumerate(segments, 1):
        last = position == len(segments)
        if anchored and re.fullmatch(r"\*\*+", segment):
            regex += ".+" if last else "(?:.+/)?"
        else:
            regex += _segment(segment, pattern) + ("" if last else "/")
    return Rule(regex, False, anchored, directories_only, negated)


def _segment(segment: str, pattern: str) -> str:
    runs = [""]
    for token in _TOKEN.findall(segment):
        if token in ("[", "\\"):
            raise UsageError(f"the pattern '{pattern}' has an unfinished {token}; write \\{token} to mean it")
        if token[0] == "*":
            runs.append("")
        elif token[0] == "[":
            runs[-1] += _bracket(token[1:-1])
        else:
            runs[-1] += "[^/]" if token == "?" else re.escape(token[-1])
    if len(runs) == 1:
        return runs[0]
    # Atomic groups keep a pattern with many stars from backtracking for ever.
    return runs[0] + "".join(f"(?>[^/]*?{run})" for run in runs[1:-1]) + "[^/]*" + runs[-1]


def _bracket(body: str) -> str:
    negated = body[0] in "!^"
    members = ""
    for name, low, high in _MEMBER.findall(body[negated:]):
        if name:
            members += _CLASSES.get(name, "")
        else:
            members += re.escape(low[-1]) + ("-" + re.escape(high[-1]) if high[-1:] > low[-1] else "")
    return f"(?!/)[{'^' * negated}{members}]" if members else "(?!)"
