"""POSIX metadata in object headers, in the layout of AWS's own file services. A stored format.

Whoever can write an object can write its metadata, so a value that does not parse is passed over.
"""

import re
import stat
from collections.abc import Mapping
from functools import lru_cache

from efsync.core.model import SECOND, Entry, Kind, Times

USER = "x-amz-meta-"
_MTIME, MODE, _OWNER, _GROUP = (USER + "file-" + name for name in ("mtime", "permissions", "owner", "group"))
POSIX_HEADERS = (_MTIME, MODE, _OWNER, _GROUP, USER + "mtime")
READ_HEADERS = (*POSIX_HEADERS, *(USER + name for name in ("mode", "uid", "gid", "s3cmd-attrs")))
_SECONDS = re.compile(r"(-?[0-9]{1,19})(?:\.([0-9]{1,20}))?")
_FILE_TIME = re.compile(r"(-?[0-9]{1,28})(ns|ms)?")
_MAX_ID = (1 << 32) - 2
_MAX_MODE = 0o177777
_TIMES = range(-(1 << 63) * SECOND, (1 << 63) * SECOND)  # Linux keeps 64-bit seconds
_DIRECTORY_TYPES = ("application/x-directory", "httpd/unix-directory")


def headers_for(entry: Entry) -> dict[str, str]:
    headers = {}
    if entry.times is Times.EXACT:
        seconds, nanoseconds = divmod(abs(entry.mtime_ns), SECOND)
        headers[_MTIME] = f"{entry.mtime_ns}ns"
        headers[USER + "mtime"] = f"{'-' * (entry.mtime_ns < 0)}{seconds}.{nanoseconds:09}"  # rclone, s3fs
    if entry.mode is not None:
        headers[MODE] = f"{entry.mode:07o}"
    if entry.uid is not None:
        headers[_OWNER] = str(entry.uid)
    if entry.gid is not None:
        headers[_GROUP] = str(entry.gid)
    return headers


def described(entry: Entry, headers: Mapping[str, str]) -> Entry:
    """A listed object, with what its headers add. Our own headers outrank those of other tools."""
    s3cmd = headers.get(USER + "s3cmd-attrs")
    attrs = dict(pair.partition(":")[::2] for pair in s3cmd.split("/")) if s3cmd else {}

    def foreign(name: str) -> str | None:
        return headers.get(USER + name) or attrs.get(name)

    mtime = _file_time(headers.get(_MTIME))
    for fallback in (headers.get(USER + "mtime"), attrs.get("mtime")):
        if mtime is None and (match := _SECONDS.fullmatch(fallback or "")):
            mtime = int(match[1] + (match[2] or "").ljust(9, "0")[:9])
    if mtime is not None and mtime not in _TIMES:
        mtime = None
    mode = _number(headers.get(MODE), 8, _MAX_MODE)
    if mode is None:
        mode = _foreign_mode(foreign("mode"), entry.kind is Kind.DIRECTORY)
    uid = _number(headers.get(_OWNER) or foreign("uid"), 10, _MAX_ID)
    gid = _number(headers.get(_GROUP) or foreign("gid"), 10, _MAX_ID)
    return with_facts(entry, mtime, mode, uid, gid)


def _foreign_mode(text: str | None, is_directory: bool) -> int | None:
    """rclone writes `mode` in octal, s3fs and s3cmd in decimal. Only one reading gives a fitting type."""
    if not text:
        return None
    octal, decimal = _number(text, 8, _MAX_MODE), None if text[0] == "0" else _number(text, 10, _MAX_MODE)
    types = (stat.S_IFDIR,) if is_directory else (stat.S_IFREG, stat.S_IFLNK)
    for mode in (octal, decimal):
        if mode is not None and stat.S_IFMT(mode) in types:
            return mode
    # With no type, a number like 448 is from s3fs, which leaves the type out only for directories.
    if decimal is not None and decimal <= 0o777 and (is_directory or octal is None):
        return decimal
    return octal if octal is not None and octal <= 0o7777 else None


def marks_directory(headers: Mapping[str, str]) -> bool:
    """Whether an object stands for a directory although its key does not end in a slash."""
    return headers.get("content-length") == "0" and headers.get("content-type", "").startswith(
        _DIRECTORY_TYPES
    )


def with_facts(entry: Entry, mtime: int | None, mode: int | None, uid: int | None, gid: int | None) -> Entry:
    kind = entry.kind
    if mode is not None:
        if kind is not Kind.DIRECTORY:
            kind = Kind.SYMLINK if stat.S_ISLNK(mode) else Kind.FILE
        mode = mode & 0o7777 | (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)[kind]
    times = Times.UPLOADED if mtime is None else Times.EXACT
    mtime_ns = entry.ctime_ns // SECOND * SECOND if mtime is None else mtime
    return entry._replace(kind=kind, mtime_ns=mtime_ns, mode=mode, uid=uid, gid=gid, times=times)


def _file_time(text: str | None) -> int | None:
    match = _FILE_TIME.fullmatch(text or "")
    return int(match[1]) * (1 if match[2] == "ns" else 10**6) if match else None


@lru_cache(maxsize=256)
def _number(text: str | None, base: int, limit: int) -> int | None:
    if not text or len(text) > 12 or text.strip("0123456789"[:base]):
        return None
    value = int(text, base)
    return value if value <= limit else None


def note_of(entry: Entry, server_time: float) -> str:
    """An object's line in the journal's cache. It holds while the ETag stays and the object is no newer."""
    facts = (entry.mtime_ns if entry.times is Times.EXACT else None, entry.mode, entry.uid, entry.gid)
    return " ".join(
        ["_" if fact is None else str(fact) for fact in facts] + [str(int(server_time)), entry.etag]
    )


def from_note(entry: Entry, note: str | None) -> Entry:
    """Older versions wrote "-" for a fact they did not find. They read fewer headers, so that is a miss."""
    try:
        *facts, server_time, etag = (note or "").split(" ", 5)
        if etag != entry.etag or entry.ctime_ns // SECOND > int(server_time):
            return entry
        mtime, mode, uid, gid = (None if fact == "_" else int(fact) for fact in facts)
    except ValueError:
        return entry
    limits = ((mode, _MAX_MODE), (uid, _MAX_ID), (gid, _MAX_ID))
    if (mtime or 0) not in _TIMES or not all(0 <= (value or 0) <= limit for value, limit in limits):
        return entry
    return with_facts(entry, mtime, mode, uid, gid)
