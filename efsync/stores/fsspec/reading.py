"""Listing a directory and reading its files."""

import os
import posixpath
import time
from abc import ABC
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from efsync.core import hidden
from efsync.core.errors import ItemError, SourceChanged, Vanished, explain
from efsync.core.model import SECOND, Entry, Kind, Listing, Place, Span, Times
from efsync.stores.base import Folder, Reader, Remarks
from efsync.stores.fsspec.drivers.base import Driver
from efsync.stores.fsspec.pool import LOST
from efsync.stores.memory import MemoryReader

if TYPE_CHECKING:
    from efsync.stores.fsspec.store import FsspecStore

GONE = (FileNotFoundError, NotADirectoryError)
_CLOCK_TICK_NS = 20_000_000


def is_safe(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name and "\0" not in name


class ReadingFolder(Folder, ABC):
    store: "FsspecStore"

    def __init__(self, store: "FsspecStore", place: Place, remarks: Remarks) -> None:
        super().__init__(store, place, remarks)
        self.pool = store.pool
        self._follow = store.is_source and store.context.options.follow_symlinks
        if store.warning:
            remarks.warnings[store.warning] = store.warning

    def path(self, name: str = "") -> str:
        return posixpath.join(self.store.root, *filter(None, (self.place.at, name)))

    def recover(self, error: OSError) -> bool:
        return error.errno == LOST

    def scan(self, span: Span, hint: Any = None) -> Listing:
        try:
            with self.pool.lend() as driver:
                listed = driver.list(self.path())
                found = dict(self._keyed(driver, key, entry) for key, entry in listed.items())
        except GONE:
            raise Vanished from None
        temporaries = {key for key in found if hidden.is_hidden(key.removesuffix("/"))}
        keys = sorted(found.keys() - temporaries)
        return Listing(keys, found, hidden=[key.removesuffix("/") for key in temporaries])

    def _keyed(self, driver: Driver, key: str, entry: Entry | None) -> tuple[str, Entry | None]:
        name = key.removesuffix("/")
        if not is_safe(name):
            name = name.replace("/", "%2F") or "."
            problem = (entry and entry.problem) or "its name could lead outside the destination"
            return name, Entry(name, Kind.FILE, problem=problem)
        entry = entry and self._completed(driver, name, entry)
        return entry.key if entry else key, entry

    def _completed(self, driver: Driver, name: str, entry: Entry) -> Entry:
        if self._follow and entry.kind is Kind.SYMLINK:
            entry = self._followed(driver, name)
        if self.store.is_source and entry.kind is Kind.SPECIAL:
            entry = Entry(name, Kind.FILE, problem="it is a special file; leave it out with --exclude")
        if self.store.is_source and entry.times is Times.UPLOADED and not entry.mtime_ns:
            # Nothing can show that it is unchanged, so it is as new as this run.
            entry = entry._replace(mtime_ns=self.store.started_ns)
        return entry._replace(name=name)

    def _followed(self, driver: Driver, name: str) -> Entry:
        try:
            entry = driver.stat(self.path(name), follow=True)
        except GONE:
            return Entry(name, Kind.FILE, problem="cannot follow the symlink: it leads to nothing")
        if entry.kind is Kind.DIRECTORY:
            names, target = self.place.at.split("/"), driver.real_path(self.path(name))
            above = (posixpath.join(self.store.root, *names[:depth]) for depth in range(len(names) + 1))
            if any(driver.real_path(path) == target for path in above):
                return entry._replace(problem="a symlink loop leads back here; leave it out with --exclude")
        return entry

    def entries(self, listing: Listing) -> list[Entry]:
        found = []
        for key in listing.keys:
            try:
                entry = listing.details[key] or self._described(key)
            except ItemError as error:
                entry = Entry(key, Kind.FILE, problem=explain(error))
            if entry:
                found.append(entry)
        return found

    def _described(self, name: str) -> Entry | None:
        """One file that the server keeps failing on must not fail its whole directory."""
        with suppress(OSError):
            return self.stat(name)
        try:
            return self.stat(name)
        except OSError as error:
            raise ItemError(explain(error)) from None

    def stat(self, name: str) -> Entry | None:
        if not is_safe(name):
            return None
        # SRC and DST themselves may be symlinks.
        is_named = not self.place.at and name == self.store.single and self.store.is_source
        try:
            with self.pool.lend() as driver:
                return self._completed(driver, name, driver.stat(self.path(name), is_named))
        except GONE:
            return None

    def open(self, entry: Entry, whole: bool = True) -> Reader:
        if entry.kind is not Kind.FILE:
            return MemoryReader(entry, self, os.fsencode(entry.target or ""))
        # Where times are whole seconds, a write in the second of the last one would leave no trace.
        settled_in = entry.mtime_ns + SECOND + _CLOCK_TICK_NS - time.time_ns()
        if self.store.is_source and not entry.mtime_ns % SECOND and 0 < settled_in < 2 * SECOND:
            self.store.context.wait(settled_in / SECOND)
        return FileReader(entry, self)


class FileReader(Reader):
    folder: ReadingFolder

    def fill(self, view: memoryview, offset: int) -> int:
        try:
            return self.folder.pool.read(self.folder.path(self.entry.name), self.entry, view, offset)
        except GONE:
            raise Vanished from None

    def confirm_version(self) -> None:
        now = self.folder.stat(self.entry.name)
        if now is None or now.version != self.entry.version:
            raise SourceChanged("it changed while it was read")
