"""The names of an archive's files, and the encoding of all that are not packs. A stored format."""

import gzip
import json
import os
import re
import zlib
from datetime import UTC, datetime, timedelta
from typing import Any

from efsync.core.checksums import Bytes
from efsync.core.errors import FatalError

FORMAT = 1
MARKER = "efsync-archive.json"
PACKS, INDEX, SNAPSHOTS, WRITERS = FOLDERS = "packs", "index", "snapshots", "writers"

# A run's packs sort in this order, which is the one that tar needs.
SMALL_FILES, LARGE_FILE, DIRECTORIES = "a", "b", "c"

_STAMP = "%Y%m%dT%H%M%S%fZ"
_WRITER = r"[0-9]{8}T[0-9]{12}Z-[0-9a-f]{8}"
WRITER = re.compile(_WRITER)
NAMES = {
    PACKS: re.compile(_WRITER + r"-[abc][0-9a-f]{8,16}\.tar"),
    INDEX: re.compile(_WRITER + r"-[0-9]{8}\.gz"),
    SNAPSHOTS: re.compile(r"[0-9]{10}\.json\.gz"),
    WRITERS: re.compile(_WRITER + r"(\.json|\.[0-9a-f]{16}\.rows)\.gz"),
}


class BadIndex(FatalError):
    """A file of the archive, other than a pack, is missing or is not what efsync writes."""


def new_writer(after: str) -> str:
    """The id of a run, with which its files' names start. It sorts above `after`, even if the clock is behind."""
    now = datetime.now(UTC).replace(tzinfo=None)
    if after:
        now = max(now, started_at(after) + timedelta(microseconds=1))
    return f"{now.strftime(_STAMP)}-{os.urandom(4).hex()}"


def started_at(writer: str) -> datetime:
    day, time = writer[:8], writer[9:21]
    return datetime.fromisoformat(f"{day}T{time[:6]}.{time[6:]}")


def writer_of(name: str) -> str:
    return name[:31]


def pack_name(writer: str, content: str, number: int) -> str:
    return f"{writer}-{content}{number:08x}.tar"


def snapshot_name(number: int) -> str:
    return f"{number:010}.json.gz"


to_json = json.JSONEncoder(separators=(",", ":")).encode


def compress(text: str) -> bytes:
    """gzip also gives each file and block a checksum."""
    return gzip.compress(text.encode(), compresslevel=1, mtime=0)


def decompress(data: Bytes, limit: int) -> str:
    """Raises ValueError for anything but one gzip member of at most `limit` bytes."""
    decoder = zlib.decompressobj(wbits=31)
    try:
        text = decoder.decompress(data, limit + 1)
    except zlib.error:
        raise ValueError("it fails its checksum, or is not gzip") from None
    if len(text) > limit:
        raise ValueError(f"it unpacks to more than the limit of {limit:,} bytes")
    if not decoder.eof or decoder.unused_data:
        raise ValueError("it is cut short, or runs on")
    return text.decode()


def from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def checked(values: Any, *types: type) -> list[Any]:
    """A JSON array with these types, in which no number is negative or absurd."""
    if type(values) is not list or tuple(map(type, values)) != types:
        raise ValueError("a record has the wrong fields")
    if any(type(value) is int and not 0 <= value < 1 << 63 for value in values):
        raise ValueError("a number is out of range")
    return values
