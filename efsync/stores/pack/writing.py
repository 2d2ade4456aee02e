"""A worker's side of a write: it makes tar members and describes changes, for the orchestrator to commit."""

import hashlib
from collections.abc import Mapping, Sequence

from efsync.core.checksums import crc
from efsync.core.errors import AlreadyThere, Unsupported
from efsync.core.model import Entry, Kind, Place, join
from efsync.stores.base import Folder, Reader, Writer, subplace
from efsync.stores.capabilities import HardLinks
from efsync.stores.context import Pace
from efsync.stores.pack import members
from efsync.stores.pack.changes import Finished, Linked, Members, Packed, Removed
from efsync.stores.pack.large import LargeWriter, packed_earlier
from efsync.stores.pack.reading import PackFolder
from efsync.stores.pack.rows import ALGORITHM, Row, row_of

_MEMBERS_BYTES = 1 << 20  # packs are cut only between two `Members`


class PackWriter(Writer, HardLinks):
    """It mends nothing in place: tar alone must restore the new metadata, so the file is packed again."""

    def __init__(self, folder: PackFolder, largest: int) -> None:
        """A file of more than `largest` bytes gets a pack of its own."""
        self._folder = folder
        self._view = folder.view
        self._changes = folder.remarks.changes
        self._largest = largest

    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        entry, path = reader.load(), join(self._folder.path, name)
        if entry.kind is Kind.SPECIAL:
            raise Unsupported("skipped: an archive keeps no special files")
        if self._view.options.no_overwrite and self._view.index.get(path):
            raise AlreadyThere
        if self._view.finished and (row := packed_earlier(self._folder, path, entry)):
            reader.confirm_version()
            self._changes.append(Packed(row, resumed=entry.size))
        elif entry.size > self._largest:
            LargeWriter(self._folder).put(name, reader, pace)
        elif entry.kind is Kind.SYMLINK:
            reader.confirm()
            self._append(path, entry)
        else:
            with reader.piece(0, entry.size) as content:
                reader.confirm()
                pace(entry.size)
                self._append(path, entry, content)

    def _append(self, path: str, source: Entry, content: memoryview | None = None) -> None:
        entry = self._view.as_packed(source)
        if content is None:
            row = row_of(path, entry)
        else:
            row = row_of(path, entry, hashlib.sha256(content).hexdigest(), crc(ALGORITHM, content))
        self._add(row, members.header(path, entry, row.sha256), content or b"")

    def _add(self, row: Row, header: bytes, content: memoryview | bytes) -> None:
        last = self._changes[-1] if self._changes else None
        if not (isinstance(last, Members) and isinstance(last.data, bytearray)) or len(last) > _MEMBERS_BYTES:
            self._changes.append(last := Members())
        last.data += header
        last.rows.append((row.key, row.unplaced(), len(last), -1 if row.is_directory else row.size))
        last.data += content
        last.data += members.padding(len(content))

    def link(self, name: str, existing: str, replaces: bool = False, checked: Entry | None = None) -> bool:
        self._changes.append(Linked(join(self._folder.path, name), self._view.path(existing)))
        return True

    def link_from(self, folder: Folder, name: str) -> bool:
        return False

    def remove(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        folder = self._folder
        self._changes += [
            Removed(join(folder.path, entry.name), entry.kind is Kind.DIRECTORY, folder.store.is_source)
            for entry in entries
            if folder.path or entry.name  # the archive's root stays
        ]
        return {}

    def make_directory(self, entry: Entry, old: Entry | None, stage: str | None) -> Place:
        replaces_file = old is not None and old.kind is not Kind.DIRECTORY
        if replaces_file:  # tar must remove the file before it extracts anything into the directory
            self._append(join(self._folder.path, entry.name), entry)
        return subplace(self._folder.place, entry.name, new=old is None or replaces_file)

    def finish_directory(self, place: Place, entry: Entry, old: Entry | None) -> None:
        path, differs = self._view.path(place.path), old is None or bool(self._folder.differences(entry, old))
        # A bucket's prefix has no metadata, and must not wipe out what the archive has.
        is_bare = entry.mode is None and old is not None and old.kind is Kind.DIRECTORY
        entry = old if old and is_bare else self._view.as_packed(entry)
        row = row_of(path, entry)
        self._changes.append(Finished(row.key, row.unplaced(), members.header(path, entry), differs))
