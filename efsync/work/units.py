"""Units of work. Each is plain data, holds no descriptor, client or secret, and is safe to run twice."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from efsync.core.model import Entry, Extent, Listing, OpenTransfer, PartRecord, Place, Span
from efsync.selection.listfiles import Selection
from efsync.stores.compare import Verdict

Pair = tuple[Entry, Entry | None]
"""An entry of the source, and what the destination has under its name."""


class Directory(NamedTuple):
    """A directory of the run, on both sides."""

    place: Place
    volume: str = ""  # the source's nearest mount point: inode numbers are unique only below one
    extra: bool = False  # only the destination has it
    refusal: str = ""  # why nothing in it can be copied
    unmade: tuple[Entry, ...] = ()  # it and those above it that are made only if --include finds something


class Enter(NamedTuple):
    """Opens a subdirectory (or the root, whose name is "") and begins to scan it."""

    directory: Directory
    entry: Entry | None
    old: Entry | None
    stage: str = ""  # left by an earlier run
    hints: tuple[Any, Any] = (None, None)
    only: Selection | None = None
    replacement: Entry | None = None  # the source has this file where the destination has the directory


class Scan(NamedTuple):
    """Compares one span of a directory. A side whose listing is None is listed first."""

    directory: Directory
    span: Span
    source: Listing | None
    destination: Listing | None
    stages: Mapping[str, str] = {}  # of earlier runs, by stem
    only: Selection | None = None


class Check(NamedTuple):
    """Compares pairs that a listing could not settle."""

    directory: Directory
    pairs: Sequence[Pair]
    size: int = 0
    memory: int = 0


class Transfer(NamedTuple):
    """Copies or mends a batch. The orchestrator passes the batch on without unpacking it."""

    directory: Directory
    packed: bytes
    files: int
    size: int
    memory: int
    side_by_side: bool = False  # all are fetched first, at once


class Earlier(NamedTuple):
    version: str
    partial: OpenTransfer
    parts: Sequence[PartRecord] = ()


class Begin(NamedTuple):
    """Starts a large file, or resumes `earlier` if the source is still that version."""

    directory: Directory
    entry: Entry
    earlier: Earlier | None = None
    again: bool = False


class Part(NamedTuple):
    directory: Directory
    entry: Entry
    partial: OpenTransfer
    extent: Extent
    claimed: PartRecord | None  # kept instead of sent, if it bears checking
    size: int
    memory: int


class Commit(NamedTuple):
    directory: Directory
    entry: Entry
    partial: OpenTransfer
    parts: Sequence[PartRecord]


class Abort(NamedTuple):
    directory: Directory
    name: str
    token: str | None


class Member(NamedTuple):
    """One name of a file that has several."""

    directory: Directory
    entry: Entry
    old: Entry | None
    verdict: Verdict


class Link(NamedTuple):
    """Makes the members one file. With `led`, the first has just been copied."""

    directory: Directory
    members: Sequence[Member]
    led: bool


class Delete(NamedTuple):
    directory: Directory
    packed: bytes
    files: int


class Sweep(NamedTuple):
    directory: Directory
    keep: Sequence[str]
    stages: bool


class Finish(NamedTuple):
    """Gives a subdirectory its metadata once all in it is done, and publishes a stage."""

    directory: Directory
    place: Place
    entry: Entry
    old: Entry | None
    again: bool = False


class Prune(NamedTuple):
    """Removes an extra subdirectory that has been emptied."""

    directory: Directory
    old: Entry
    replacement: Entry | None


Unit = (
    Enter | Scan | Check | Transfer | Begin | Part | Commit | Abort | Link | Delete | Sweep | Finish | Prune
)


def for_another_try(unit: Unit) -> Unit:
    """The unit as it must run after an attempt that may have done part of it."""
    directory = unit.directory._replace(place=unit.directory.place._replace(new=False))
    if isinstance(unit, Begin | Finish):
        return unit._replace(directory=directory, again=True)
    return unit._replace(directory=directory)
