"""POSIX metadata in object headers, in the layout of AWS's own file services. A stored format.

Whoever can write an object can write its metadata, so a value that does not parse is passed over.
"""

import re
import stat
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache

from efsync.core.model import SECOND, Entry, Kind, Times

USER = "x-amz-meta-"
_MTIME, _MODE, _OWNER, _GROUP = (USER + "file-" + name for name in ("mtime", "permissions", "owner", "group"))
POSIX_HEADERS = (_MTIME, _MODE, _OWNER, _GROUP, USER + "mtime")
_SECONDS = re.compile(r"-?[0-9]{1,11}(\.[0-9]{1,20})?")
_FILE_TIME = re.compile(r"(-?[0-9]{1,20})(ns|ms)?")
_MAX_ID = (1 << 32) - 2
_MAX_TIME = (1 << 63) - 1


def headers_for(entry: Entry) -> dict[str, str]:
    headers = {}
    if entry.times is Times.EXACT:
        seconds, nanoseconds = divmod(abs(entry.mtime_ns), SECOND)
        headers[_MTIME] = f"{entry.mtime_ns}ns"
        headers[USER + "mtime"] = f"{'-' * (entry.mtime_ns < 0)}{seconds}.{nanoseconds:09}"  # rclone, s3fs
    if entry.mode is not None:
        headers[_MODE] = f"{entry.mode:07o}"
    if entry.uid is not None:
        headers[_OWNER] = str(entry.uid)
    if entry.gid is not None:
        headers[_GROUP] = str(entry.gid)
    return headers


def described(entry: Entry, headers: Mapping[str, str]) -> Entry:
    """A listed object, with what its headers add."""
    s3cmd = headers.get(USER + "s3cmd-attrs")
    attrs = dict(pair.partition(":")[::2] for pair in s3cmd.split("/")) if s3cmd else {}
    mtime = _file_time(headers.get(_MTIME))
    for fallback in (headers.get(USER + "mtime"), attrs.get("mtime")):
        if mtime is None and fallback and _SECONDS.fullmatch(fallback):
            mtime = int(Decimal(fallback) * SECOND)
    if mtime is not None and abs(mtime) > _MAX_TIME:
        mtime = None
    mode = _number(headers.get(_MODE), 8, 0o177777)
    uid, gid = (_number(headers.get(name), 10, _MAX_ID) for name in (_OWNER, _GROUP))
    return with_facts(entry, mtime, mode, uid, gid)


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


def note_of(entry: Entry, seen: float) -> str:
    """An object's line in the index. It holds while the ETag stays and LastModified is not past `seen`."""
    facts = (entry.mtime_ns if entry.times is Times.EXACT else None, entry.mode, entry.uid, entry.gid)
    return " ".join(["-" if fact is None else str(fact) for fact in facts] + [str(int(seen)), entry.etag])


def from_note(entry: Entry, note: str | None) -> Entry:
    try:
        *facts, seen, etag = (note or "").split(" ", 5)
        if etag != entry.etag or entry.ctime_ns // SECOND > int(seen):
            return entry
        mtime, mode, uid, gid = (None if fact == "-" else int(fact) for fact in facts)
    except ValueError:
        return entry
    limits = ((abs(mtime or 0), _MAX_TIME), (mode, 0o177777), (uid, _MAX_ID), (gid, _MAX_ID))
    if not all(0 <= (value or 0) <= limit for value, limit in limits):
        return entry
    return with_facts(entry, mtime, mode, uid, gid)
