"""Listing a directory and reading its files."""

import os
import posixpath
import time
from contextlib import suppress
from typing import Any

from efsync.core import acl, hidden
from efsync.core.errors import Corrupted, ItemError, SourceChanged, Vanished, explain
from efsync.core.model import NAMELESS, SECOND, Entry, Kind, Listing, Place, Span, Times, join
from efsync.stores.base import Folder, Reader, Remarks, Store
from efsync.stores.fsspec.drivers.base import Driver
from efsync.stores.fsspec.pool import LOST
from efsync.stores.fsspec.root import Root
from efsync.stores.memory import MemoryReader

GONE = (FileNotFoundError, NotADirectoryError)
ALTERED = "the driver would take this name for another one; rename it, or leave it out with --exclude"
_CLOCK_TICK_NS = 20_000_000


def is_safe(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name and "\0" not in name


def kept_mode(entry: Entry) -> int | None:
    """A directory stays open to its owner, so that the next run can write in it."""
    if entry.mode is None:
        return None
    return acl.narrowed(entry.mode, entry.xattrs) & 0o777 | 0o700 * (entry.kind is Kind.DIRECTORY)


class FsspecFolder(Folder):
    def __init__(self, store: Store, root: Root, place: Place, remarks: Remarks) -> None:
        super().__init__(store, place, remarks)
        self.root = root
        self.pool = root.pool
        self._follow = store.is_source and store.context.options.follow_symlinks
        if root.warning:
            remarks.warnings[root.warning] = root.warning

    def path(self, name: str = "") -> str:
        """Every call goes through here, so none reads, writes or removes another name than was meant."""
        below = join(self.place.at, name)
        if below and not self._is_named_source(name) and self._is_altered(below):
            raise ItemError(ALTERED)
        return posixpath.join(self.root.path, below) if below else self.root.path

    def _is_named_source(self, name: str) -> bool:
        return self.store.is_source and not self.place.at and name == self.root.single

    def _is_altered(self, below: str) -> bool:
        return self.root.driver.alters(self.root.url, f"parent/{below}")

    def why_unwritable(self, name: str, entry: Entry, old: Entry | None) -> str:
        if name == NAMELESS or not is_safe(name):
            return "its key has no safe place here: a segment is empty, '.' or '..', or holds NUL"
        try:
            os.fsencode(name).decode()
        except UnicodeError:
            return "its name is not UTF-8, which names at this destination must be; rename it"
        return ALTERED if self._is_altered(name) else ""

    def differences(self, entry: Entry, old: Entry) -> list[str]:
        if not self.root.driver.keeps_attributes:
            return []
        found = []
        if entry.kind is Kind.FILE and entry.mtime_ns // SECOND != old.mtime_ns // SECOND:
            found.append("mtime")
        if entry.mode is not None and kept_mode(entry) != kept_mode(old):
            found.append("mode")
        return found

    def needs_finish(self, entry: Entry, old: Entry | None, empty: bool, touched: bool) -> bool:
        if not (entry.name and self.root.driver.keeps_attributes):
            return False
        if old is None:
            return self.store.context.verifying and (empty or entry.times is Times.EXACT)
        return bool(self.differences(entry, old))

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
            entry = entry._replace(mtime_ns=self.root.started_ns)
        return entry._replace(name=name)

    def _followed(self, driver: Driver, name: str) -> Entry:
        try:
            entry = driver.stat(self.path(name), follow=True)
        except GONE:
            return Entry(name, Kind.FILE, problem="cannot follow the symlink: it leads to nothing")
        if entry.kind is Kind.DIRECTORY:
            names, target = self.place.at.split("/"), driver.real_path(self.path(name))
            above = (posixpath.join(self.root.path, *names[:depth]) for depth in range(len(names) + 1))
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
        is_named = self._is_named_source(name)  # SRC itself may be a symlink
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
    folder: FsspecFolder

    def fill(self, view: memoryview, offset: int) -> int:
        try:
            filled = self.folder.pool.read(self.folder.path(self.entry.name), self.entry, view, offset)
        except GONE:
            raise Vanished from None
        if filled > len(view) or (filled < len(view) and offset + filled < self.entry.size):
            self._confirm_unchanged()
            amount = "more" if filled > len(view) else "less"
            raise Corrupted(f"the server sends {amount} than its stated size of {self.entry.size:,} bytes")
        return filled

    def confirm_version(self) -> None:
        if not self.entry.size:  # nothing has read it, so nothing has checked that it is empty
            self.fill(memoryview(bytearray()), 0)
        self._confirm_unchanged()

    def _confirm_unchanged(self) -> None:
        now = self.folder.stat(self.entry.name)
        if now is None or now.version != self.entry.version:
            raise SourceChanged("it changed while it was read")
