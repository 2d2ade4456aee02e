"""Reads and writes an archive's own files, through the store of its directory or bucket."""

import os
import stat
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from efsync.config.locations import Location
from efsync.core.checksums import Bytes
from efsync.core.errors import AlreadyThere, FatalError, ItemError, SourceChanged, Vanished, explain
from efsync.core.model import Entry, Kind, Place, Span
from efsync.stores.base import Folder, Remarks, Store
from efsync.stores.context import Pace, StoreContext
from efsync.stores.memory import MemoryReader
from efsync.stores.pack.layout import FOLDERS, NAMES, PACKS, BadIndex


class Repository:
    def __init__(self, root: Location, context: StoreContext, is_source: bool, handover: Any = None) -> None:
        self.root = root
        self.context = context
        self._is_source = is_source
        self._handover = handover
        self._stores: dict[tuple[bool, bool], Store] = {}
        self._lock = threading.RLock()

    @property
    def address(self) -> str:
        return "pack:" + self.store().address().rstrip("/")

    @property
    def storage_class(self) -> str:
        """Of the packs that this run writes."""
        return (self.context.options.storage_class or "STANDARD").upper() if self.root.bucket else ""

    def store(self, of_packs: bool = False, exclusive: bool = True) -> Store:
        """Only packs get the run's storage class. An `exclusive` store never replaces a file.

        Each is opened on need, as a worker's context is complete only after its stores have been made.
        """
        with self._lock:
            if (of_packs, exclusive) not in self._stores:
                handover = self._handover
                if handover is None and self._stores and self.root.bucket:
                    handover = self.store().handover(True)  # saves finding the bucket again
                context = self._context_for(of_packs, exclusive)
                self._stores[of_packs, exclusive] = self._open(context, handover)
            return self._stores[of_packs, exclusive]

    def _open(self, context: StoreContext, handover: Any) -> Store:
        if self.root.bucket:
            from efsync.stores.s3.store import S3Store

            return S3Store(self.root, context, self._is_source, handover)
        from efsync.stores.posix.store import PosixStore

        return PosixStore(self.root, context, False, handover)

    def _context_for(self, of_packs: bool, exclusive: bool) -> StoreContext:
        """The flags that choose and shape the user's files must not reach the archive's own."""
        options = replace(
            self.context.options,
            no_overwrite=exclusive,
            fsync=True,
            as_of=None,
            bwlimit=0,
            adopt=False,
            follow_symlinks=False,
            xattrs=False,
            owner=False,
            usermap=None,
            groupmap=None,
            chown=None,
            content_type=None,
            content_encoding=None,
        )
        if not of_packs:
            options = replace(options, storage_class=None, metadata={}, tagging={})
        return replace(self.context, options=options, shallow=True, recall=lambda scope, names: {})

    def above(self) -> "Repository | None":
        """The one whose root is this one's parent."""
        path = self.root.path.rstrip("/")
        if not path:
            return None
        parent = path[: path.rfind("/") + 1]
        handover = self.store().handover(True)._replace(prefix=parent) if self.root.bucket else None
        return Repository(self.root._replace(path=parent), self.context, self._is_source, handover)

    def folder(self, name: str, remarks: Remarks | None = None, exclusive: bool = False) -> Folder:
        store = self.store(name == PACKS, exclusive)
        return store.folder(Place(name, name), remarks or Remarks())

    @contextmanager
    def _or_fatal(self, action: str, *path: str) -> Iterator[None]:
        """No run can go on without the archive's own files."""
        try:
            yield
        except AlreadyThere:
            raise
        except (OSError, ItemError) as error:
            where = os.path.join(self.store().address(), *path)
            raise FatalError(f"cannot {action} {where}: {explain(error)}") from None

    def bad_index(self, folder: str, name: str, reason: object) -> BadIndex:
        return BadIndex(
            f"the index of {self.address} is damaged: {os.path.join(folder, name)}: {reason}. "
            f"To make a new one from the packs, run: efsync snapshots {self.address} --rebuild"
        )

    def list(self, name: str, after: str = "") -> list[Entry]:
        """The files of a folder that efsync can have made, by name. Any others are never touched."""
        found: list[Entry] = []
        # An exclusive store does not take a refusal to list for an empty listing.
        with self._or_fatal("list", name), self.store().folder(Place(name, name), Remarks()) as folder:
            start: str | None = after
            while start is not None:
                try:
                    listing = folder.scan(Span(start))
                except Vanished:
                    break
                keys = [key for key in listing.keys if key > start and NAMES[name].fullmatch(key)]
                found += folder.entries(listing._replace(keys=keys))
                start = listing.reached
            for entry in found:
                if entry.problem:
                    raise ItemError(entry.problem)
        return found

    def stat(self, folder: str, name: str) -> Entry | None:
        with self.store().folder(Place(folder, folder), Remarks()) as opened:
            entry = opened.stat(name)
        return entry if entry and entry.kind is Kind.FILE else None

    def find(self, folder: str, name: str) -> Entry | None:
        """As `stat`, for a file of the index."""
        with self._or_fatal("read", folder, name):
            return self.stat(folder, name)

    def fill(self, folder: str, entry: Entry, view: memoryview, offset: int) -> None:
        with (
            self.store().folder(Place(folder, folder), Remarks()) as opened,
            opened.open(entry, False) as file,
        ):
            if view and file.fill(view, offset) != len(view):
                raise SourceChanged("it is cut short")

    def read(self, folder: str, entry: Entry, limit: int, offset: int = 0, length: int = -1) -> memoryview:
        """A range of a file of the index, or all of it."""
        length = entry.size - offset if length < 0 else length
        if length > limit:
            raise self.bad_index(folder, entry.name, f"it is larger than the limit of {limit:,} bytes")
        view = memoryview(bytearray(length))
        with self._or_fatal("read", folder, entry.name):
            self.fill(folder, entry, view, offset)
        return view

    def write(self, folder: str, name: str, data: Bytes, exclusive: bool = False) -> Remarks:
        """When it returns, the file is durable. Raises AlreadyThere if it is `exclusive` and the name is taken."""
        with self._or_fatal("write", folder, name), self.folder(folder, exclusive=exclusive) as opened:
            reader, store = MemoryReader(new_file(name, len(data)), opened, data), opened.store
            old = reader.entry if not exclusive else None
            store.writer(opened).put(name, reader, old, Pace(store.context))
            return opened.remarks

    def remove(self, folder: str, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        with self._or_fatal("remove from", folder), self.folder(folder) as opened:
            return opened.store.writer(opened).remove(entries) if entries else {}

    def create_folders(self) -> None:
        store = self.store()
        store.create_root(None)
        with self._or_fatal("create"), store.folder(Place("", ""), Remarks()) as top:
            for name in FOLDERS:
                store.writer(top).make_directory(
                    Entry(name, Kind.DIRECTORY, mode=stat.S_IFDIR | 0o700), None, None
                )

    def close(self) -> None:
        while self._stores:
            self._stores.popitem()[1].close()


def new_file(name: str, size: int) -> Entry:
    """A pack holds files of any mode, so only its owner may read it."""
    return Entry(name, Kind.FILE, size, time.time_ns(), stat.S_IFREG | 0o600)
