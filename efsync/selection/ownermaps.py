"""Reads --usermap, --groupmap and --chown into the rules of core/owners.py.

Names become numbers here, so that a mistake is refused before anything is copied, and so that a resumed job
and the hosts of a cluster all mean the same ids.
"""

import csv
import fnmatch
import grp
import os
import pwd
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

from efsync.core.errors import UsageError
from efsync.selection.listfiles import read_lines

Role = Literal["user", "group"]
_MAX_ID = (1 << 32) - 2
_OLD_WORDS = {"old", "from", "source", "src", "before", "current", "original"}
_WORD_ENDING = re.compile(r"([ug]?id|user|group|name)$")  # as in OldUID
_NEW_WORDS = {"new", "to", "destination", "dest", "dst", "target", "after"}


def read_map(role: Role, given: Any) -> str:
    """Takes FROM:TO,... or the name of a file of pairs, a list of those, or a mapping."""
    if isinstance(given, Mapping):
        return ",".join(rule for old, new in given.items() for rule in _rules(role, str(old), str(new)))
    rules: list[str] = []
    for one in [given] if isinstance(given, str | os.PathLike) else given:
        item = str(os.fspath(one))
        if item.startswith("@") or "/" in item or (":" not in item and os.path.exists(item)):
            rules += _rules_in_file(role, item.removeprefix("@"))
            continue
        for pair in item.split(","):
            if pair.count(":") != 1:
                raise UsageError(
                    f"{pair!r} is not FROM:TO" + ", and no file has that name" * (":" not in item)
                )
            rules += _rules(role, *(side.strip() for side in pair.split(":")))
    return ",".join(rules)


def read_chown(given: Any) -> str:
    user, _, group = (side.strip() for side in str(given).partition(":"))
    if not (user or group):
        raise UsageError("give USER, USER:GROUP or :GROUP")
    return f"{_id('user', user) if user else ''}:{_id('group', group) if group else ''}"


def _rules(role: Role, old: str, new: str) -> list[str]:
    number = _id(role, new)
    if old in ("", "*"):
        return [f"{old}:{number}"]
    if ends := re.fullmatch(r"([0-9]+) *- *([0-9]+)", old):
        low, high = _id(role, ends[1]), _id(role, ends[2])
        if low > high:
            raise UsageError(f"the range {old} is empty; write the lower number first")
        return [f"{low}-{high}:{number}"]
    if not set(old) & set("*?["):
        return [f"{_id(role, old)}:{number}"]
    known = pwd.getpwall() if role == "user" else grp.getgrall()
    if found := [f"{row[2]}:{number}" for row in known if fnmatch.fnmatchcase(str(row[0]), old)]:
        return found
    raise UsageError(f"no {role} of this host matches {old!r}")


def _id(role: Role, word: str) -> int:
    if word.isascii() and word.isdigit():
        if len(word) > 20 or int(word) > _MAX_ID:
            raise UsageError(f"{word} is above the largest id, {_MAX_ID}")
        return int(word)
    try:
        return pwd.getpwnam(word).pw_uid if role == "user" else grp.getgrnam(word).gr_gid
    except (KeyError, ValueError):
        raise UsageError(
            f"this host has no {role} named {word!r}; give its number, in plain digits"
        ) from None


def _is_known(role: Role, name: str) -> bool:
    with suppress(UsageError):
        return _id(role, name) >= 0
    return False


def _rules_in_file(role: Role, path: str) -> list[str]:
    rules: dict[str, str] = {}
    for line, old, new in _pairs_in(role, path):
        try:
            for rule in _rules(role, old, new):
                if rules.setdefault(rule.partition(":")[0], rule) != rule and not set(old) & set("*?["):
                    raise UsageError(f"an earlier line maps {old} to another id")
        except UsageError as error:
            raise UsageError(f"{path}: in the line {line!r}: {error}") from None
    if not rules:
        raise UsageError(f"{path} holds no pairs")
    return list(rules.values())


def _pairs_in(role: Role, path: str) -> Iterator[tuple[str, str, str]]:
    """Each line with its FROM and TO. A header may name the two columns, and titles may stand above it."""
    rows = [(line, _cells(line)) for line in read_lines(path) if not line.lower().startswith("sep=")]
    rows = [(line, cells) for line, cells in rows if any(cells)]
    for index, (_, header) in enumerate(rows):
        if (columns := _columns_named_by(header)) and not _is_known(role, header[columns[1]]):
            for line, cells in rows[index + 1 :]:
                if cells != header:  # files that were joined each bring their own
                    old, new = ([*cells, *[""] * len(header)][column] for column in columns)
                    if not (old and new) or any(cells[len(header) :]):
                        raise UsageError(f"{path}: the line {line!r} does not fit the header")
                    yield line, old, new
            return
        if len([cell for cell in header if cell]) == 2:
            break  # a pair, so what follows is no header
    for line, cells in rows:
        filled = [cell for cell in cells if cell]
        if len(filled) != 2:
            raise UsageError(f"{path}: the line {line!r} is not one pair, such as 1000:2000 or 1000,2000")
        yield line, filled[0], filled[1]


def _cells(line: str) -> list[str]:
    line = re.sub(r"(^|\s)#.*", "", line).replace("->", ":").strip(" ")
    bare = re.sub(r'"[^"]*"', "", line)
    separator = next((mark for mark in "\t;|,:=" if mark in bare), " ")
    cells = next(csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True), [])
    # A spreadsheet may write 1000 as 1000.0, or with an apostrophe to keep it text.
    return [re.sub(r"^'?([0-9]+)(?:[.,]00?)?$", r"\1", cell.strip()) for cell in cells]


def _columns_named_by(cells: list[str]) -> tuple[int, int] | None:
    """The columns of FROM and TO, if this row is a header such as "old uid,new uid"."""
    words = [{_WORD_ENDING.sub("", word) for word in re.findall(r"[a-z]+", cell.lower())} for cell in cells]
    old, new = (
        [index for index, some in enumerate(words) if some & side] for side in (_OLD_WORDS, _NEW_WORDS)
    )
    return (old[0], new[0]) if len(old) == len(new) == 1 and old != new else None
