"""The core interface between the pipeline and a kind of storage. capabilities.py has the optional parts.

A Store is a root. A Folder reads one directory below it, and a Writer changes that directory. Each is
used by one thread for one unit of work. A Reader is one version of one file.

A Writer's calls may be made twice, and must then do no harm. A failure is an OSError or ItemError if
it concerns one entry, and a FatalError if it ends the run.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from efsync.config.locations import Location
from efsync.core.errors import SourceChanged
from efsync.core.model import Checksum, Entry, Kind, Listing, Place, Span, Sums
from efsync.core.quantities import MIB
from efsync.stores.context import Pace, StoreContext


class Remarks:
    """What stores have to say during one unit, beside their results."""

    def __init__(self) -> None:
        self.warnings: dict[str, str] = {}  # by topic: the user sees each topic once
        self.notes: list[tuple[str, str, str]] = []  # (scope, name, value), for `recall`
        self.changes: list[Any] = []  # for the orchestrator to commit; see transactions.py
        self.unchecked = 0  # objects that had no checksum to check
        self.throttled = False
        self.retried = False  # a request failed or stalled, and was sent again
        self.unconfirmed = False  # a stage may hold an incomplete file, so it must not be published


class Traits(NamedTuple):
    """What the pipeline needs to know of a store, so that it never asks which kind it is."""

    label: str
    crosses_network: bool = True
    is_file_system: bool = False  # has real directories, hard links and special files
    keeps_symlinks: bool = False
    is_object_store: bool = False  # a directory is a key prefix, with or without an object to mark it
    late_parts_are_safe: bool = True  # a part that arrives after the commit changes nothing
    read_buffer: int = MIB  # the most that a reader holds in memory
    batches_below: int = 0  # smaller files can be got or put side by side, from one thread
    keeps_snapshots: bool = False  # an archive of whole trees, which can be read as it was after each run

    @property
    def has_inodes(self) -> bool:
        """Whether directories, symlinks and hard links are stored as such, and not imitated."""
        return self.is_file_system or self.keeps_snapshots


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
        with self.folder.store.context.buffers.borrow(length) as view:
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
            store.context.checkpoint()
            with self.piece(start, min(step, end - start)) as view:
                yield view

    def write_to(self, descriptor: int, offset: int, length: int, pace: Pace) -> bool:
        """Writes a range to the same offset of a file, if it has a faster way than `chunks`."""
        return False

    def stored_checksum(self) -> Checksum | None:
        return None

    def strong_checksum(self) -> Checksum | None:
        """A stored checksum that can show two files to be equal, which a 32-bit CRC cannot."""
        stored = self.stored_checksum()
        return stored if stored and stored.algorithm not in ("crc32", "crc32c") else None

    def observe(self, offset: int, data: memoryview) -> None:
        """Takes bytes that other readers fetched, in order, for a hash that `sums` cannot add up to."""
        return None

    def confirm_copy(self, read: Callable[[memoryview, int], int]) -> None:
        """After `confirm(sums)`: checks what they left out, through `read(view, offset)` on the copy."""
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


class Folder(ABC):
    """Lists and reads one directory. Nothing here changes the storage."""

    def __init__(self, store: "Store", place: Place, remarks: Remarks) -> None:
        self.store = store
        self.place = place
        self.remarks = remarks

    @abstractmethod
    def scan(self, span: Span, hint: Any = None) -> Listing:
        """The keys in `span` as far as one step gets, or the whole directory if that is the only way.

        `hint` is what the parent's listing had as this directory's detail. If it is a list, it holds all
        that is below, and the scan makes no request.
        Raises Vanished if the directory is gone. A listing that may be incomplete is an error.
        """

    @abstractmethod
    def entries(self, listing: Listing) -> list[Entry]:
        """The entries behind a listing's keys, less those that have vanished."""

    @abstractmethod
    def stat(self, name: str) -> Entry | None: ...

    def forget(self, name: str) -> None:
        """Drops what this host has cached of a name that another host of the run may have replaced."""
        return None

    def describe(self, entry: Entry) -> Entry:
        """Fetches the stored metadata of an entry whose times are LISTED."""
        return entry

    @abstractmethod
    def open(self, entry: Entry, whole: bool = True) -> Reader:
        """`whole` says that all of it will be read, from the start."""

    def why_unwritable(self, name: str, entry: Entry, old: Entry | None) -> str:
        """Why this store cannot take the entry, or "". It makes no request."""
        return ""

    def differences(self, entry: Entry, old: Entry) -> list[str]:
        """Names the metadata that this store keeps and in which the two entries differ."""
        return []

    def loses(self, entry: Entry, name: str) -> list[str]:
        """Names the xattrs and ACLs of a source's entry that its finished copy, `name` here, does not have.

        It makes no request if the entry has none. Under --no-xattrs, none counts as lost.
        """
        return sorted(entry.xattrs or ()) if self.store.context.options.xattrs else []

    def note_unchanged(self, old: Entry) -> None:
        """Hears of an entry that the run leaves as it is, and may warn of a flag that does not reach it."""
        return None

    def needs_finish(self, entry: Entry, old: Entry | None, empty: bool, touched: bool) -> bool:
        """Whether a directory needs `Writer.finish_directory`. `touched` says that its entries changed."""
        return False

    def recover(self, error: OSError) -> bool:
        """Gets over an error if it can, such as a stale NFS handle, and says whether to try again."""
        return False

    def close(self) -> None:
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Writer(ABC):
    """Changes one directory. It works through a Folder, and is good until that is closed."""

    @abstractmethod
    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        """Writes an entry that is no directory. It shows under `name` only after `reader.confirm()`."""

    def mend(self, name: str, entry: Entry, old: Entry, names: int = 1) -> bool | None:
        """Corrects metadata in place and says if anything changed. None if it takes a new copy.

        `names` counts the hard links to `old` that are meant to change with it.
        """
        return None

    @abstractmethod
    def remove(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        """Removes entries, directories only if empty. Returns the errors by name."""

    @abstractmethod
    def make_directory(self, entry: Entry, old: Entry | None, stage: str | None) -> Place:
        """Readies a subdirectory in the place of `old`.

        `stage` asks for a hidden one: it is the name of an earlier stage to take over, or "".
        """

    def finish_directory(self, place: Place, entry: Entry, old: Entry | None) -> None:
        """Gives a subdirectory (or the root) its metadata, and publishes it if it is a stage."""
        return None

    def recover(self, error: OSError) -> bool:
        """As `Folder.recover`, but it may change something, such as the mode of a read-only directory."""
        return False


class _NoWriter(Writer):
    """The writer of a dry run or a verify. Every call succeeds, and none does anything."""

    def __init__(self, place: Place) -> None:
        self._place = place

    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        return None

    def mend(self, name: str, entry: Entry, old: Entry, names: int = 1) -> bool | None:
        return True

    def remove(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        return {}

    def make_directory(self, entry: Entry, old: Entry | None, stage: str | None) -> Place:
        return subplace(self._place, entry.name, new=old is None or old.kind is not Kind.DIRECTORY)


class Identity(NamedTuple):
    """What tells a store from another one with the same address."""

    service: str = ""  # the endpoint on which the address means what it does
    mount: str = ""  # differs if other storage is mounted there, and is the same on a replacement host
    container: str = ""  # the local file that holds the whole store, if it is an archive
    pinned_options: Mapping[str, Any] = {}  # taken from the environment; a later resume must use the same


class Store(ABC):
    traits: Traits

    def __init__(self, location: Location, context: StoreContext, is_source: bool) -> None:
        self.location = location
        self.context = context
        self.is_source = is_source

    @abstractmethod
    def folder(self, place: Place, remarks: Remarks) -> Folder:
        """Costs nothing until it is used."""

    def writer(self, folder: Folder) -> Writer:
        """For one of this store's folders. In a read-only run, it is one that does nothing."""
        return _NoWriter(folder.place) if self.context.read_only else self.open_writer(folder)

    @abstractmethod
    def open_writer(self, folder: Any) -> Writer:
        """Stores implement this. Everything else calls `writer`."""

    @abstractmethod
    def inspect(self) -> Entry | None:
        """What is at the location: a file, a directory or nothing. Raises FatalError if out of reach."""

    @abstractmethod
    def split_off_name(self) -> str:
        """Takes the location as one file: makes its parent the root, and returns its name."""

    @abstractmethod
    def address(self, name: str = "") -> str:
        """The root, or a name in it, in full and without secrets. It names the same place on any host."""

    def holder(self) -> "Store":
        """The store in which this one keeps its own files, if it is built on another."""
        return self

    def identity(self) -> Identity:
        return Identity()

    def create_root(self, entry: Entry | None) -> None:
        """Makes the root and its missing parents. `entry` is the source's root."""
        return None

    def adopt_root(self, entry: Entry, remarks: Remarks) -> None:
        """Gives a root that existed the mode and owner of the source's, if it is to hold nothing else."""
        return None

    def anchor(self) -> object:
        """Changes if the root is replaced or unmounted during a run."""
        return None

    def flush(self, names: Sequence[str] | None = None) -> None:
        """Makes all that was written durable. `names` says that only these entries of the root changed."""
        return None

    def cache_identity(self) -> str:
        """Changes when writes that were not flushed may have been lost. Empty if each write is durable."""
        return ""

    def time_resolution(self) -> int:
        """The step of its mtimes in nanoseconds, as far as known."""
        return 1

    def write_buffer(self, size: int, is_part: bool) -> int:
        """The memory it takes to write `size` bytes in one call."""
        return 0

    def handover(self, secrets: bool) -> Any:
        """What `inspect` found out, so that workers need not. Credentials only if `secrets`."""
        return None

    def close(self) -> None:
        return None


def subplace(parent: Place, name: str, new: bool, hidden_name: str = "") -> Place:
    path, at, _ = parent
    return Place(f"{path}/{name}" if path else name, (f"{at}/" if at else "") + (hidden_name or name), new)
