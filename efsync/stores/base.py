"""The interface between the pipeline and a kind of storage.

A Store is a root. A Folder is one directory below it, used by one thread for one unit of work. A
Reader is one version of one file. Every changing call may be made twice and must then do no harm.
Failures are OSError or ItemError for one entry, and FatalError for the run.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from efsync.errors import ItemError, SourceChanged, Stopped
from efsync.locations import Location
from efsync.model import Checksum, Entry, Extent, Listing, Partial, PartRecord, Place, Span, Sums
from efsync.options import Options
from efsync.quantities import MIB
from efsync.stores.buffers import Buffers

Recall = Callable[[str, Sequence[str]], Mapping[str, str]]
"""Looks up (scope, names) among the notes of earlier runs. A pure cache: it may know nothing."""


@dataclass
class Setting:
    """What a store needs to know of the run and the process it is in."""

    options: Options = field(default_factory=Options)
    job: str = "0" * 12
    umask: int = 0o022
    from_objects: bool = False  # modes and owners come from object metadata, which anyone may write
    verifying: bool = False
    destination: str = ""  # its address, which a scan of the source must never enter
    other_hosts: bool = False  # they write to the destination too, behind this host's caches
    recall: Recall = lambda scope, names: {}
    stop: threading.Event = field(default_factory=threading.Event)
    buffers: Buffers = field(default_factory=lambda: Buffers(64 * MIB))

    def checkpoint(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def wait(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise Stopped


class Pace:
    """Holds one unit's bytes to --bwlimit. The orchestrator spaces the units themselves."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._due = time.monotonic()

    def __call__(self, size: int) -> None:
        """Call before moving `size` bytes."""
        self._setting.checkpoint()
        if self._setting.options.bwlimit:
            self._due += size / self._setting.options.bwlimit
            self._setting.wait(self._due - time.monotonic())


class Remarks:
    """What stores have to say during one unit, beside their results."""

    def __init__(self) -> None:
        self.warnings: dict[str, str] = {}  # by topic: the user sees each topic once
        self.notes: list[tuple[str, str, str]] = []  # (scope, name, value), for `recall`
        self.unchecked = 0  # objects that had no checksum to check
        self.throttled = False
        self.unconfirmed = False  # a stage may hold an incomplete file, so it must not be published


class Traits(NamedTuple):
    """What the pipeline needs to know of a store, so that it never asks which kind it is."""

    label: str
    waits: bool = True  # calls cross a network
    is_file_system: bool = False  # has real directories, hard links and special files
    keeps_symlinks: bool = False
    keeps_markers: bool = False  # a directory is a key prefix, with or without an object to mark it
    late_parts_are_safe: bool = True  # a part that arrives after the commit changes nothing
    read_buffer: int = MIB  # the most that a reader holds in memory


class Reader(ABC):
    descriptor: int | None = None  # of a regular file, for copying inside the kernel
    held: memoryview | None = None  # the content, if it is in memory already
    held_from = 0

    def __init__(self, entry: Entry, folder: "Folder") -> None:
        self.entry = entry
        self.folder = folder

    def load(self) -> Entry:
        """The entry with all its metadata."""
        return self.entry

    @abstractmethod
    def fill(self, view: memoryview, offset: int) -> int:
        """Reads into `view`, and returns fewer bytes than it holds only at the end."""

    @contextmanager
    def piece(self, offset: int, length: int) -> Iterator[memoryview]:
        """A range, in memory for the length of the block."""
        if self.held is not None:
            yield self.held[offset - self.held_from :][:length]
            return
        with self.folder.store.setting.buffers.borrow(length) as view:
            if length and self.fill(view, offset) != length:
                raise SourceChanged("it shrank while it was read")
            yield view

    def chunks(self, offset: int, length: int, step: int = 0) -> Iterator[memoryview]:
        """A range, in pieces that are each valid until the next is asked for."""
        store, end = self.folder.store, offset + length
        step = step or store.traits.read_buffer
        if self.held is not None and 0 < length <= step:  # most small objects; `piece` costs more than this
            yield self.held[offset - self.held_from :][:length]
            return
        for start in range(offset, end, step):
            store.setting.checkpoint()
            with self.piece(start, min(step, end - start)) as view:
                yield view

    def stored_checksum(self) -> Checksum | None:
        return None

    def sums(self) -> Sums:
        """CRCs of what was read, where the store has a checksum to hold them against."""
        return ()

    def confirm_version(self) -> None:
        """Raises SourceChanged unless all that was read belongs to the entry's version."""
        return None

    def confirm(self, sums: Sums | None = None) -> None:
        """Call before publishing. Checks the version, and `sums` (or all that was read) by checksum."""
        self.confirm_version()

    def close(self) -> None:
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Resumed(NamedTuple):
    partial: Partial
    kept: Sequence[PartRecord] = ()
    doubtful: Sequence[PartRecord] = ()  # to be checked with `check_part`


class Folder(ABC):
    """A store needs the abstract calls. The others belong to features that it may lack."""

    def __init__(self, store: "Store", place: Place, remarks: Remarks) -> None:
        self.store = store
        self.place = place
        self.remarks = remarks

    @abstractmethod
    def scan(self, span: Span, hint: Any = None) -> Listing:
        """The keys in `span` as far as one step gets, or the whole directory if that is the only way.

        `hint` is what the parent's listing had as this directory's detail.
        Raises Vanished if the directory is gone. A listing that may be incomplete is an error.
        """

    @abstractmethod
    def entries(self, listing: Listing) -> list[Entry]:
        """The entries behind a listing's keys, less those that have vanished."""

    @abstractmethod
    def stat(self, name: str) -> Entry | None: ...

    def describe(self, entry: Entry) -> Entry:
        """Fetches the stored metadata of an entry whose times are LISTED."""
        return entry

    @abstractmethod
    def open(self, entry: Entry, whole: bool = True) -> Reader:
        """`whole` says that all of it will be read, from the start."""

    def fetch_ahead(self, entries: Sequence[Entry]) -> None:
        """Says that these small files, at most `fan_out` of them, are about to be opened and read."""
        return None

    @abstractmethod
    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        """Writes an entry that is no directory. It shows under `name` only after `reader.confirm()`."""

    def put_natively(self, source: "Folder", entry: Entry) -> bool:
        """A short cut for open and put, with the same promise. False if it does not apply."""
        return False

    def objection(self, name: str, entry: Entry, old: Entry | None) -> str:
        """Why this store cannot take the entry, found without a request."""
        return ""

    def differences(self, entry: Entry, old: Entry) -> list[str]:
        """Names the kept metadata in which two entries differ."""
        return []

    def mend(self, name: str, entry: Entry, old: Entry, names: int = 1) -> bool | None:
        """Corrects metadata in place and says if anything changed. None if it takes a new copy.

        `names` counts the hard links to `old` that are meant to change with it.
        """
        return None

    def link(self, name: str, existing: str) -> bool:
        """Makes `name` a hard link to a path. False if that file can take no more names."""
        return False

    @abstractmethod
    def remove(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        """Removes entries, directories only if empty. Returns the errors by name."""

    def make_directory(self, entry: Entry, old: Entry | None, stage: str | None) -> Place:
        """Readies a subdirectory in the place of `old`.

        `stage` asks for a hidden one: it is the name of an earlier stage to take over, or "".
        """
        return subplace(self.place, entry.name, new=old is None)

    def needs_finish(self, entry: Entry, old: Entry | None, empty: bool, touched: bool) -> bool:
        """Whether a directory needs `finish_directory`. `touched` says that its entries changed."""
        return False

    def finish_directory(self, place: Place, entry: Entry, old: Entry | None) -> None:
        """Gives a subdirectory (or the root) its metadata, and publishes it if it is a stage."""
        return None

    def discard(self, name: str) -> None:
        """Removes an entry of a stage, with all that is below it."""
        raise NotImplementedError

    def sweep(self, keep: Sequence[str], stages: bool) -> None:
        """Removes this job's temporaries, but for the tokens in `keep`."""
        return None

    def recover(self, error: OSError) -> bool:
        """Removes the cause of an error if it can, and says whether to try again."""
        return False

    def begin(self, name: str, reader: Reader) -> Resumed:
        """Starts a large transfer. Where that has an unclear outcome, `abort` settles it."""
        raise ItemError("this store cannot take a file in parts")

    def resume(self, name: str, partial: Partial, parts: Sequence[PartRecord]) -> Resumed:
        """Sorts recorded parts by what the store bears out. Raises PartialLost."""
        raise NotImplementedError

    def check_part(self, name: str, partial: Partial, part: PartRecord, reader: Reader) -> PartRecord | None:
        """The part's full record if the store holds the source's bytes for it."""
        return None

    def put_part(self, name: str, partial: Partial, extent: Extent, reader: Reader, pace: Pace) -> PartRecord:
        raise NotImplementedError

    def commit(self, name: str, partial: Partial, parts: Sequence[PartRecord], reader: Reader) -> None:
        """Publishes a large transfer whose source has been confirmed."""
        raise NotImplementedError

    def abort(self, name: str, token: str | None) -> None:
        """Drops a large transfer. With no token: whatever a `begin` of unknown outcome left."""
        return None

    def close(self) -> None:
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Store(ABC):
    traits: Traits

    def __init__(self, location: Location, setting: Setting, is_source: bool) -> None:
        self.location = location
        self.setting = setting
        self.is_source = is_source

    @abstractmethod
    def folder(self, place: Place, remarks: Remarks) -> Folder:
        """Costs nothing until it is used."""

    @abstractmethod
    def inspect(self) -> Entry | None:
        """What is at the location: a file, a directory or nothing. Raises FatalError if out of reach."""

    @abstractmethod
    def descend(self) -> str:
        """Takes the location as one file: makes its parent the root, and returns its name."""

    @abstractmethod
    def address(self, name: str = "") -> str:
        """The root, or a name in it, in full and without secrets. It names the same place on any host."""

    def container(self) -> str:
        """The local file that holds the whole store, if it is an archive."""
        return ""

    def service(self) -> str:
        """The endpoint on which `address` means what it does."""
        return ""

    def pinned_options(self) -> dict[str, Any]:
        """Options that the environment supplied, and that a later resume must not take from its own."""
        return {}

    def create_root(self, entry: Entry | None) -> None:
        """Makes the root and its missing parents. `entry` is the source's root."""
        return None

    def anchor(self) -> object:
        """Changes if the root is replaced or unmounted during a run."""
        return None

    def mount(self) -> str:
        """Changes if other storage is mounted at the root, and is the same on a replacement host."""
        return ""

    def flush(self) -> None:
        """Makes all that was written durable."""
        return None

    def time_resolution(self) -> int:
        """The step of its mtimes, as far as known."""
        return 1

    def threshold(self, source: Traits) -> int:
        """Files larger than this go in parts."""
        return 1 << 63

    def fan_out(self) -> int:
        """How many small files one thread can fetch side by side."""
        return 1

    def write_buffer(self, size: int, is_part: bool) -> int:
        """The memory it takes to write `size` bytes in one call."""
        return 0

    def stream_part_size(self, number: int) -> int:
        """The size of a part when the total is unknown. `put_part` must then take parts of any size."""
        return 0

    def handover(self, secrets: bool) -> Any:
        """What `inspect` found out, so that workers need not. Credentials only if `secrets`."""
        return None

    def close(self) -> None:
        return None


def subplace(parent: Place, name: str, new: bool, hidden_name: str = "") -> Place:
    path, at = (f"{above}/" if above else "" for above in parent[:2])
    return Place(path + name, at + (hidden_name or name), new)
