"""Reads list and pattern files as people really save them."""

import codecs
import os
import re
from collections.abc import Iterable

from efsync.core.errors import UsageError, explain
from efsync.core.pipes import open_stream, read_some
from efsync.core.quantities import KIB

MAX_LINE = 64 * KIB


def read_lines(path: str | os.PathLike[str], nul_separated: bool = False) -> list[str]:
    """The lines that are not blank. "-" is standard input."""
    label = "standard input" if path == "-" else os.fspath(path)
    raw, line_start, chunk = bytearray(), 0, memoryview(bytearray(MAX_LINE))
    try:
        with open_stream("-" if path == "-" else os.path.join(".", path), "rb") as file:
            # A line that is too long may never end. split_lines refuses it.
            while len(raw) - line_start <= 2 * MAX_LINE and (count := read_some(file, chunk)):
                raw += chunk[:count]
                line_start = max(line_start, *(raw.rfind(end, -count) + 1 for end in b"\n\r\0"))
    except OSError as error:
        raise UsageError(f"cannot read {label}: {error.strerror or explain(error)}") from None
    return split_lines(bytes(raw), label, nul_separated)


def split_lines(raw: bytes, label: str, nul_separated: bool = False) -> list[str]:
    lines = raw.split(b"\0") if nul_separated else _text_lines(raw, label)
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise UsageError(f"{label}: line {number} is longer than the limit of 64 KiB")
    return [os.fsdecode(line) for line in lines if (line if nul_separated else line.strip())]


def _text_lines(raw: bytes, label: str) -> list[bytes]:
    """As UTF-8, in which bytes of a name that is not UTF-8 stay as they are."""
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell's > writes it
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8", "surrogateescape").encode(
            errors="surrogateescape"
        )
    except UnicodeError:
        text = b"\0"
    if b"\0" in text:
        raise UsageError(f"{label} is not text: save it as UTF-8, or add -0 if NUL bytes separate its names")
    lines = text.split(b"\n") if b"\n" in text else re.split(rb"\r(?!\])", text)
    # Files that were joined with cat each bring their own byte order mark.
    return [_without_ending(line.removeprefix(codecs.BOM_UTF8)) for line in lines]


def _without_ending(line: bytes) -> bytes:
    """macOS names a folder's icon "Icon" and a CR. .gitignore files write that with two CRs, or as Icon[CR]."""
    return line[:-1] if line == b"Icon\r\r" else line.rstrip(b"\r")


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
