"""What each kind of unit comes to."""

from collections.abc import Hashable
from typing import NamedTuple

from efsync.core.model import Checksum, Entry, Kind, PartRecord
from efsync.stores.capabilities import Resumed
from efsync.work.units import Directory, Member, Unit


class Opened(NamedTuple):
    """A directory that has been entered, and what finishing it takes."""

    directory: Directory
    source: Entry | None
    destination: Entry | None
    stale: bool = False  # needs finishing even if nothing in it changes
    stale_if_touched: bool = False


class DirectoryResult:
    """What a unit did to its directory, and the work that it found there."""

    # The defaults are on the class, so that only what a unit sets is pickled.
    touched = False  # its names changed, and with them its mtime
    made = False  # it was `unmade`, and now exists
    spared = False  # it holds something that --delete must leave
    tainted = False  # it may hold an incomplete file under its final name
    leftovers = False  # it holds temporaries of earlier runs

    def __init__(self) -> None:
        self.follow: list[Unit] = []
        self.members: list[Member] = []
        self.below: list[tuple[Opened, DirectoryResult]] = []  # the subdirectories that it entered


class Begun(NamedTuple):
    entry: Entry  # the version that is being copied
    resumed: Resumed


class PartDone(NamedTuple):
    record: PartRecord
    reused: bool


PART_DONE = "part done"
"""The topic under which a worker reports each part of an AllParts, before that unit has ended."""


class AllPartsDone(NamedTuple):
    parts: list[PartDone]
    sha256: bytes


class Committed(NamedTuple):
    pass


class Aborted(NamedTuple):
    pass


Result = DirectoryResult | Begun | PartDone | AllPartsDone | Committed | Aborted


class Row(NamedTuple):
    """A line of the manifest."""

    path: str
    result: str
    size: int | None = None
    mtime_ns: int | None = None
    checksum: Checksum | None = None
    sha256: bytes = b""
    kind: Kind | None = None
    mode: int | None = None
    uid: int | None = None
    gid: int | None = None
    target: str | None = None


class Receipt(NamedTuple):
    """For move: the destination has this version of a file. With no entry, it has this empty directory."""

    directory: str
    entry: Entry | None


class Share(NamedTuple):
    """For ls and du: files of one directory and storage class."""

    directory: str
    storage_class: str
    files: int
    bytes: int
    inode: Hashable = None  # of one file that has several names, whose bytes count only once


ListedFields = tuple[str, str, int, str, int | None, int | None, int | None, str | None, str]
"""For ls: those of a Listed event, which would pickle several times more slowly."""
