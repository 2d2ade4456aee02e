"""Reads list and pattern files as people really save them."""

import codecs
import os
import sys
from collections.abc import Iterable

from efsync.core.errors import UsageError, explain
from efsync.core.quantities import KIB

MAX_LINE = 64 * KIB

Selection = dict[str, "Selection | None"]
"""Names to copy. None takes an entry whole; a dict takes only those names inside it."""


def read_lines(path: str | os.PathLike[str], nul_separated: bool = False) -> list[str]:
    """The lines that are not blank. "-" is standard input."""
    try:
        if path == "-":
            raw = _read_list(sys.stdin.fileno())
        else:
            with open(path, "rb") as file:
                raw = _read_list(file.fileno())
    except OSError as error:
        raise UsageError(f"cannot read {os.fspath(path)}: {error.strerror or explain(error)}") from None
    return split_lines(raw, "standard input" if path == "-" else os.fspath(path), nul_separated)


def _read_list(descriptor: int) -> bytes:
    """Stops well inside a line that is too long, as it may never end. `split_lines` refuses it."""
    raw, line_start = bytearray(), 0
    while len(raw) - line_start <= 2 * MAX_LINE and (chunk := os.read(descriptor, MAX_LINE)):
        last_end = max(map(chunk.rfind, b"\n\r\0"))
        line_start = len(raw) + last_end + 1 if last_end >= 0 else line_start
        raw += chunk
    return bytes(raw)


def split_lines(raw: bytes, label: str, nul_separated: bool = False) -> list[str]:
    if nul_separated:
        lines = raw.split(b"\0")
    else:
        raw = _as_utf8(raw, label)
        if b"\0" in raw:
            raise UsageError(f"{label} holds NUL bytes; if they separate the names, add -0")
        lines = [line.rstrip(b"\r") for line in raw.split(b"\n" if b"\n" in raw else b"\r")]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise UsageError(f"{label}: line {number} is longer than the limit of 64 KiB")
    return [os.fsdecode(line) for line in lines if (line if nul_separated else line.strip())]


def _as_utf8(raw: bytes, label: str) -> bytes:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif raw.count(0) * 3 > len(raw) and raw.endswith(b"\n\0"):
        encoding = "utf-16-le"
    elif raw.count(0) * 3 > len(raw) and raw.endswith(b"\0\n"):
        encoding = "utf-16-be"
    else:
        # Files joined with cat have a mark at the start of each.
        return raw.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    try:
        return raw.decode(encoding).encode()
    except UnicodeError:
        raise UsageError(f"{label} starts like {encoding.upper()} but is not; save it as UTF-8") from None


def relative_names(names: Iterable[str], roots: Iterable[str]) -> list[str]:
    """Each name once, relative to the source, which `roots` spell in one or more ways."""
    prefixes = [root.rstrip("/") + "/" for root in roots]
    found = set()
    for name in names:
        inside = next((name[len(p) :] for p in prefixes if (name + "/").startswith(p)), name)
        segments = [segment for segment in inside.split("/") if segment not in ("", ".")]
        if (inside is name and name.startswith("/")) or ".." in segments:
            raise UsageError(f"--files-from names {name}, which is not below {prefixes[0]}")
        found.add("/".join(segments))
    return sorted(found)


def selection_of(names: list[str]) -> Selection | None:
    """A named directory is taken whole, unless names inside it follow, as they do from `find`."""
    if names == [""]:
        return None
    top: Selection = {}
    for name in filter(None, names):
        *parents, last = name.split("/")
        level = top
        for parent in parents:
            level[parent] = inner = level.get(parent) or {}
            level = inner
        level.setdefault(last, None)
    return top
