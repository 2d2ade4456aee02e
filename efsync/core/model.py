"""Plain data that every layer shares. Paths are relative to a store's root, which is ""."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

SECOND = 10**9
MAX_DEPTH = 1000
NAMELESS = "\udc2f"
"""Names the directory between the slashes of a key like a//b. No bytes decode to it."""


class Kind(IntEnum):
    FILE = 0
    DIRECTORY = 1
    SYMLINK = 2
    SPECIAL = 3


class Times(IntEnum):
    """What an entry's mtime means."""

    EXACT = 0  # the file's own
    UPLOADED = 1  # when the store received it; the file's own was not stored
    LISTED = 2  # as UPLOADED, but `describe` may yet find the file's own


class Checksum(NamedTuple):
    """A CRC or hash that a store keeps. With a part size, it is the checksum of the parts' checksums."""

    algorithm: str
    value: int
    part_size: int = 0


class Entry(NamedTuple):
    name: str
    kind: Kind
    size: int = 0
    mtime_ns: int = 0
    mode: int | None = None  # st_mode, with the type bits
    uid: int | None = None
    gid: int | None = None
    ctime_ns: int = 0
    inode: int = 0
    links: int = 1
    target: str | None = None
    device: int = 0  # of a device file; or of a hard-linked file, where that is not its directory's device
    xattrs: Mapping[str, bytes] | None = None
    is_mount: bool = False
    has_holes: bool = False
    times: Times = Times.EXACT
    etag: str = ""
    checksum: Checksum | None = None
    problem: str = ""  # why it cannot be copied
    version_id: str = ""  # of an object that is read as it was in the past
    storage_class: str = ""  # of an object

    @property
    def version(self) -> str:
        """Changes whenever the content may have. Holds no device number: those differ between hosts."""
        return f"{self.size}:{self.mtime_ns}:{self.etag or f'{self.ctime_ns}:{self.inode}'}"

    @property
    def key(self) -> str:
        return self.name.replace(NAMELESS, "") + "/" if self.kind is Kind.DIRECTORY else self.name


class Span(NamedTuple):
    """The keys of a directory above `after`, up to and including `until`. None is the end."""

    after: str = ""
    until: str | None = None

    def holds(self, key: str) -> bool:
        return key > self.after and (self.until is None or key <= self.until)


WHOLE = Span()


class Listing(NamedTuple):
    """Sorted keys of one directory. A key is a name, with "/" appended for a subdirectory."""

    keys: Sequence[str] = ()
    details: Mapping[str, Any] = {}  # what the store learned along the way, for its own later use
    reached: str | None = None  # complete up to this key only; None when complete for its span
    cuts: Sequence[str] = ()  # keys beyond `reached` at which more listings can start side by side
    marker: Entry | None = None  # the directory's own record, in a store of objects
    hidden: Sequence[str] = ()  # names of efsync's temporaries

    def within(self, span: Span) -> "Listing | None":
        """The part in `span`, or None if the listing stopped short of its end."""
        if self.reached is not None and (span.until is None or span.until > self.reached):
            return None
        end = len(self.keys) if span.until is None else bisect_right(self.keys, span.until)
        keys = self.keys[bisect_right(self.keys, span.after) : end]
        return Listing(keys, {key: self.details[key] for key in keys if key in self.details})


class Place(NamedTuple):
    """A directory of the destination."""

    path: str
    at: str  # where it is now: differs from `path` in a staged directory
    new: bool = False  # made by this run, so it holds nothing else

    @property
    def staged(self) -> bool:
        return self.at != self.path


Sums = tuple[tuple[int, int, int], ...]
"""(offset, length, CRC) of each stretch that was read."""


class PartRecord(NamedTuple):
    number: int  # from 1
    size: int
    etag: str = ""
    crc: int | None = None  # by the destination's algorithm
    sums: Sums = ()  # by the source's
    has_md5: bool | None = None  # whether its ETag is its MD5; None if they were not compared. Not journalled


class Extent(NamedTuple):
    number: int
    offset: int
    length: int


class OpenTransfer(NamedTuple):
    """A large file under way: a multipart upload, or a hidden file that is filled in ranges."""

    token: str
    size: int
    part_size: int
    algorithm: str = ""
    deadline: float | None = None  # when a lifecycle rule will abort it

    @property
    def part_count(self) -> int:
        return max(1, -(-self.size // self.part_size))

    def extent(self, number: int) -> Extent:
        offset = (number - 1) * self.part_size
        return Extent(number, offset, min(self.part_size, self.size - offset))


def join(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory and name else directory or name


def split(path: str) -> tuple[str, str]:
    directory, _, name = path.rpartition("/")
    return directory, name
