"""Files from several directories of one store, shown as if they lay side by side in its root."""

from collections.abc import Mapping
from typing import Any

from efsync.core.model import Entry, Kind, Listing, Place, Span
from efsync.stores.base import Folder, Reader, Remarks, Store
from efsync.stores.capabilities import Archive


class ScatteredFolder(Folder, Archive):
    def __init__(self, store: Store, remarks: Remarks, homes: Mapping[str, str]) -> None:
        """`homes` gives the directory that each name is really in."""
        super().__init__(store, Place("", ""), remarks)
        self._homes = homes
        self._current: Folder | None = None

    def _home(self, name: str) -> Folder:
        """Only one is open at a time, as a batch could use up the descriptors."""
        path = self._homes[name]
        if not self._current or self._current.place.path != path:
            self.close()
            self._current = self.store.folder(Place(path, path), self.remarks)
        return self._current

    def scan(self, span: Span, hint: Any = None) -> Listing:
        return Listing(sorted(self._homes))

    def entries(self, listing: Listing) -> list[Entry]:
        return [entry for entry in map(self.stat, listing.keys) if entry]

    def stat(self, name: str) -> Entry | None:
        entry = self._home(name).stat(name) if name in self._homes else None
        if entry and entry.kind is Kind.DIRECTORY:
            return Entry(name, Kind.FILE, problem="it has become a directory; run the command again")
        return entry

    def describe(self, entry: Entry) -> Entry:
        return self._home(entry.name).describe(entry)

    def open(self, entry: Entry, whole: bool = True) -> Reader:
        return self._home(entry.name).open(entry, whole)

    def may_be_archived(self, entry: Entry) -> bool:
        home = self._home(entry.name)
        return isinstance(home, Archive) and home.may_be_archived(entry)

    def restore(self, entry: Entry) -> bool:
        home = self._home(entry.name)
        return not isinstance(home, Archive) or home.restore(entry)

    def recover(self, error: OSError) -> bool:
        return bool(self._current and self._current.recover(error))

    def close(self) -> None:
        if self._current:
            self._current.close()
