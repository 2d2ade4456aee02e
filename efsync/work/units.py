"""Units of work. Each is plain data, holds no descriptor, client or secret, and is safe to run twice.

`losses` counts the earlier attempts at a unit whose worker died, and which may have done part of it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from efsync.core.model import Entry, Extent, Listing, OpenTransfer, PartRecord, Place, Span
from efsync.selection.named import Selection
from efsync.stores.compare import Verdict
from efsync.work.packing import PackedItems

Pair = tuple[Entry, Entry | None]
"""An entry of the source, and what the destination has under its name."""


class Directory(NamedTuple):
    """A directory of the run, on both sides."""

    place: Place
    volume: str = ""  # the source's nearest mount point: inode numbers are unique only below one
    extra: bool = False  # only the destination has it
    refusal: str = ""  # why nothing in it can be copied
    unmade: tuple[Entry, ...] = ()  # it and its parents, to be made only if the filters take a file in it

    @classmethod
    def at(cls, path: str) -> "Directory":
        """For work on a directory that is published, outside the walk."""
        return cls(Place(path, path))


class Enter(NamedTuple):
    """Opens a subdirectory of `directory` (or the root, whose name is "") and begins to scan it."""

    directory: Directory
    source: Entry | None
    destination: Entry | None
    stage: str = ""  # left by an earlier run
    hints: tuple[Any, Any] = (None, None)  # for each side's `Folder.scan`
    only: Selection | None = None
    replacement: Entry | None = None  # the source has this file where the destination has the directory
    losses: int = 0


class EnterMany(NamedTuple):
    """Enters several subdirectories of one directory."""

    directory: Directory
    units: Sequence[Enter]
    memory: int = 0  # if set, its shard may send batches of this much, side by side
    losses: int = 0


class Scan(NamedTuple):
    """Compares one span of a directory. A side whose listing is None is listed first."""

    directory: Directory
    span: Span
    source: Listing | None
    destination: Listing | None
    stages: Mapping[str, str] = {}  # of earlier runs, by stem
    only: Selection | None = None
    aliases: Mapping[str, str] = {}  # see walk/aliases.py
    losses: int = 0


class Check(NamedTuple):
    """Compares pairs that a listing could not settle."""

    directory: Directory
    pairs: Sequence[Pair]
    size: int = 0
    memory: int = 0
    unfiltered: bool = False  # the age filters could not judge them without their stored mtimes
    losses: int = 0


class Transfer(NamedTuple):
    """Copies or mends a batch. The orchestrator passes the batch on without unpacking it."""

    directory: Directory
    packed: PackedItems
    files: int
    size: int
    memory: int
    side_by_side: bool = False  # its requests are all sent at once
    losses: int = 0


class Earlier(NamedTuple):
    """A transfer that the journal remembers."""

    version: str
    partial: OpenTransfer
    parts: Sequence[PartRecord] = ()


class Begin(NamedTuple):
    """Starts a large file, or resumes `earlier` if the source is still that version."""

    directory: Directory
    name: str  # in the destination
    entry: Entry
    earlier: Earlier | None = None
    intended_at: float = 0.0  # when the journal recorded the intent
    losses: int = 0


class Part(NamedTuple):
    directory: Directory
    name: str
    entry: Entry
    partial: OpenTransfer
    extent: Extent
    claimed: PartRecord | None  # a part found in the destination; it is reused if it matches the source
    size: int
    memory: int
    growing: bool = False  # see copy/growing.py
    losses: int = 0


class AllParts(NamedTuple):
    """Reads a whole file in one worker, as --hash needs, and sends the `parts` that the destination lacks."""

    directory: Directory
    name: str
    entry: Entry
    partial: OpenTransfer
    parts: Sequence[Part]
    threads: int
    size: int
    memory: int
    growing: bool = False
    losses: int = 0


class Commit(NamedTuple):
    directory: Directory
    name: str
    entry: Entry
    partial: OpenTransfer
    parts: Sequence[PartRecord]
    growing: bool = False
    sha256: bytes = b""
    losses: int = 0


class Abort(NamedTuple):
    """Drops a large transfer, and so frees the journal's `row`. With no token, its Begin never returned."""

    directory: Directory
    name: str
    token: str | None
    row: int
    intended_at: float = 0.0
    losses: int = 0


class Member(NamedTuple):
    """One name of a file that has several."""

    directory: Directory
    source: Entry
    destination: Entry | None
    verdict: Verdict


class LinkGroup(NamedTuple):
    """The names of one file. With `led`, the first has just been copied."""

    members: Sequence[Member]
    led: bool


class Link(NamedTuple):
    """Makes each group one file. The first name of each is in `directory`."""

    directory: Directory
    groups: Sequence[LinkGroup]
    losses: int = 0


class Delete(NamedTuple):
    """Removes files that only the destination has."""

    directory: Directory
    packed: bytes
    files: int
    losses: int = 0


class Remove(NamedTuple):
    """Removes entries of the source, for move and rm."""

    directory: Directory
    packed: PackedItems
    files: int
    losses: int = 0


class Sweep(NamedTuple):
    """Removes the temporaries that earlier attempts left."""

    directory: Directory
    keep: Sequence[str]
    stages: bool
    losses: int = 0


class Finish(NamedTuple):
    """Gives a subdirectory its metadata once all in it is done, and publishes a stage."""

    directory: Directory
    place: Place
    source: Entry
    destination: Entry | None
    losses: int = 0


class Prune(NamedTuple):
    """Removes an extra subdirectory that has been emptied."""

    directory: Directory
    destination: Entry
    replacement: Entry | None
    losses: int = 0


WalkUnit = Enter | EnterMany | Scan
PartsUnit = Part | AllParts
LargeUnit = Begin | PartsUnit | Commit
Unit = WalkUnit | Check | Transfer | LargeUnit | Abort | Link | Delete | Remove | Sweep | Finish | Prune


def for_another_try(unit: Unit) -> Unit:
    """The unit as it must run after an attempt that may have done part of it."""
    directory = unit.directory._replace(place=unit.directory.place._replace(new=False))
    return unit._replace(directory=directory, losses=unit.losses + 1)
