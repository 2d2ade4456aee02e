"""Listing a directory of an archive, and reading its members."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

from efsync.core.checksums import Tally, crc
from efsync.core.errors import Corrupted, ItemError, Vanished
from efsync.core.model import Checksum, Entry, Kind, Listing, Place, Span, Sums, Times, join
from efsync.core.quantities import KIB, MIB
from efsync.stores.base import Folder, Reader, Remarks, Store
from efsync.stores.capabilities import Archive, BatchReader
from efsync.stores.memory import MemoryReader
from efsync.stores.pack.contents import Contents
from efsync.stores.pack.rows import ALGORITHM, MOST_XATTR_BYTES, Row, is_safe_name
from efsync.stores.pack.view import View

_BATCHED_BELOW = MIB
_WIDEST_GAP = 64 * KIB  # reading over this much costs less than another request
_LONGEST_PATH = 64 * KIB
_PLACE = attrgetter("pack", "offset")
_CAPABILITY = "security.capability"


def _has_content(row: Row) -> bool:
    return row.kind == "f" and row.size > 0


def _is_intact(row: Row, content: memoryview) -> bool:
    if row.sha256:
        return hashlib.sha256(content).hexdigest() == row.sha256
    return crc(ALGORITHM, content) == row.crc


class MemberReader(Reader):
    def __init__(self, entry: Entry, folder: Folder, contents: Contents, row: Row, whole: bool) -> None:
        super().__init__(entry, folder)
        self._contents = contents
        self._row = row
        self._whole = whole
        self._tally: Tally | None = None

    def load(self) -> Entry:
        row = self._row
        if self.held is None:
            self._contents.check_range(row.pack, row.offset, row.size)
            if self._whole and row.size <= self.folder.store.traits.read_buffer:
                self.held = self._contents.read(row.pack, row.offset, row.size)
        return self.entry

    def fill(self, view: memoryview, offset: int) -> int:
        row = self._row
        view = view[: max(0, row.size - offset)]
        if self.held is not None:
            view[:] = self.held[offset:][: len(view)]
        elif row.size < _BATCHED_BELOW:
            view[:] = self._contents.read(row.pack, row.offset + offset, len(view))
        else:
            self._contents.fill(row.pack, view, row.offset + offset)
        self._tally = self._tally or Tally(Checksum(ALGORITHM, row.crc))
        self._tally.add(offset, view)
        return len(view)

    def stored_checksum(self) -> Checksum | None:
        """Only for a cold pack. Otherwise a comparison reads the member, and so finds any damage."""
        row = self._row
        self._contents.check_range(row.pack, row.offset, row.size)
        return Checksum(ALGORITHM, row.crc) if self._contents.may_be_archived(row.pack) else None

    def sums(self) -> Sums:
        return self._tally.sums() if self._tally else ()

    def confirm(self, sums: Sums | None = None) -> None:
        row = self._row
        if self.held is None or sums:
            is_intact = Tally(Checksum(ALGORITHM, row.crc), self.sums() if sums is None else sums).matches()
        else:
            is_intact = _is_intact(row, self.held)
        if not is_intact:
            self._contents.forget()
            raise Corrupted(f"it is damaged: its bytes in the pack {row.pack} do not match their checksum")


class PackFolder(Folder, Archive, BatchReader):
    def __init__(self, store: Store, place: Place, remarks: Remarks, view: View) -> None:
        super().__init__(store, place, remarks)
        self.view = view
        self.path = view.path(place.path)  # from the archive's root
        self._rows: dict[str, Row] = {}
        self._fetched: dict[str, Reader] = {}

    def scan(self, span: Span, hint: Any = None) -> Listing:
        index = self.view.index
        keys = sorted([row.name + "/" if row.kind == "d" else row.name for row in index.listing(self.path)])
        # A destination's directory may be one that this run has made, and has yet to commit.
        if not keys and self.path and self.store.is_source:
            row = index.get(self.path)
            if not (row and row.is_directory):
                raise Vanished
        return Listing(keys)

    def entries(self, listing: Listing) -> list[Entry]:
        names = [key.rstrip("/") for key in listing.keys]
        self._look_up(names)
        return [self._entry(self._rows[name]) for name in names if name in self._rows]

    def _look_up(self, names: Sequence[str]) -> None:
        if names:
            self._rows = {row.name: row for row in self.view.index.listing(self.path, min(names), max(names))}

    def _row(self, name: str) -> Row | None:
        return self._rows.get(name) or (self.view.index.get(join(self.path, name)) if name else None)

    def _entry(self, row: Row) -> Entry:
        entry, options = self.view.entry(row), self.view.options
        if entry.xattrs and _CAPABILITY in entry.xattrs and self.store.is_source and not options.owner:
            # Like setuid, it would give privileges to a program of whoever could write to the archive.
            if not self.store.context.surveying:
                self.remarks.warnings["capability"] = "file capabilities are restored only with --owner"
            return entry._replace(xattrs={k: v for k, v in entry.xattrs.items() if k != _CAPABILITY})
        return entry

    def stat(self, name: str) -> Entry | None:
        row = self._row(name)
        return self._entry(row) if row else None

    def open(self, entry: Entry, whole: bool = True) -> Reader:
        if fetched := self._fetched.pop(entry.name, None):
            return fetched
        row = self._row(entry.name)
        if row is None:
            raise Vanished
        if not _has_content(row):
            return MemoryReader(entry, self, os.fsencode(entry.target or ""))
        return MemberReader(entry, self, self.view.contents, row, whole)

    def fetch_batch(self, entries: Sequence[Entry]) -> Sequence[Reader | None]:
        small = {entry.name: entry for entry in entries if entry.size < _BATCHED_BELOW}
        if len(small) > 1:
            self._look_up(list(small))
        rows = [row for name in small if (row := self._row(name))]
        fetched = {row.name: self.open(small[row.name]) for row in rows if not _has_content(row)}
        for neighbours in _stretches(sorted(filter(_has_content, rows), key=_PLACE)):
            first, end = neighbours[0], max(row.offset + row.size for row in neighbours)
            with suppress(OSError, ItemError):  # the general path meets it again, and reports it by name
                data = self.view.contents.read(first.pack, first.offset, end - first.offset)
                for row in neighbours:
                    start = row.offset - first.offset
                    if _is_intact(row, content := data[start : start + row.size]):
                        fetched[row.name] = MemoryReader(small[row.name], self, content)
        self._fetched = fetched
        return [fetched.get(entry.name) for entry in entries]

    def close(self) -> None:
        self._fetched.clear()

    def may_be_archived(self, entry: Entry) -> bool:
        """A lifecycle rule may have moved any pack of a bucket."""
        return bool(self.view.repository.root.bucket and entry.kind is Kind.FILE and entry.size)

    def restore(self, entry: Entry) -> bool:
        row = self._row(entry.name)
        if row is None:
            raise Vanished
        return self.view.contents.restore(row.pack, self.remarks)

    def why_unwritable(self, name: str, entry: Entry, old: Entry | None) -> str:
        if not is_safe_name(name):
            return "its name has no safe place in a tar file: it is empty, '.' or '..', or holds NUL"
        if len(self.path) + len(name) > _LONGEST_PATH:
            return f"its path is longer than an archive's limit of {_LONGEST_PATH:,} characters"
        if (
            entry.xattrs
            and sum(len(key) + len(value) for key, value in entry.xattrs.items()) > MOST_XATTR_BYTES
        ):
            return "its xattrs are larger than an archive's limit of 1 MiB"
        return ""

    def differences(self, entry: Entry, old: Entry) -> list[str]:
        packed, options, found = self.view.as_packed(entry), self.view.options, []
        if options.owner is not False and packed.uid is not None and packed[5:7] != old[5:7]:
            found.append("owner")
        # Under --no-xattrs, an ACL that an earlier run packed stays, and with it the wider mode.
        if (
            packed.mode is not None
            and packed.mode != old.mode
            and not (old.xattrs and entry.mode == old.mode)
        ):
            found.append("mode")
        if options.xattrs and packed.xattrs is not None and packed.xattrs != old.xattrs:
            found.append("xattrs")
        if entry.times is Times.EXACT and (entry.mtime_ns != old.mtime_ns or old.times is not Times.EXACT):
            found.append("mtime")
        return found

    def loses(self, entry: Entry, name: str) -> list[str]:
        if not (entry.xattrs and self.view.options.xattrs) or self.store.context.read_only:
            return []
        copy = self.stat(name)
        wanted, kept = self.view.as_packed(entry).xattrs or {}, (copy and copy.xattrs) or {}
        return sorted(key for key, value in wanted.items() if kept.get(key) != value)

    def needs_finish(self, entry: Entry, old: Entry | None, empty: bool, touched: bool) -> bool:
        """tar changes a directory's mtime when it extracts into it, so a touched one is packed again."""
        return touched or old is None or bool(self.differences(entry, old))


def _stretches(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """Groups rows, which are sorted by their place, into those that one range should bring."""
    group: list[Row] = []
    for row in rows:
        if group and (
            row.pack != group[-1].pack or row.offset > group[-1].offset + group[-1].size + _WIDEST_GAP
        ):
            yield group
            group = []
        group.append(row)
    if group:
        yield group
