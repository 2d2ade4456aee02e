"""The visitors of --incremental: one digests the source's directories, and two go only to what has changed."""

import hashlib
import os
import struct
from collections.abc import Iterable, Sequence

from efsync.core.model import Entry, Kind, Listing, join
from efsync.stores.compare import Verdict
from efsync.work.changes import Changes
from efsync.work.copy.planner import CopyPlanner
from efsync.work.copy.rechecking import may_be_torn, prepare_recheck
from efsync.work.outcome import DigestRow
from efsync.work.results import Opened
from efsync.work.survey import OneSided
from efsync.work.units import Enter, Unit
from efsync.work.verify import Verifier
from efsync.work.visit import Visit

_FIELDS = struct.Struct("<QQqqIII")


def digest_of(entry: Entry) -> int:
    """Part of the catalogue's format. A directory's digest is the sum of its entries', so that spans add up."""
    owner = entry.mode or 0, entry.uid or 0, entry.gid or 0
    # An mtime beyond the year 2262 does not fit. Its ctime tells of any change to it.
    mtime_ns = max(-(1 << 63), min(entry.mtime_ns, (1 << 63) - 1))
    fields = _FIELDS.pack(entry.inode, entry.size, mtime_ns, entry.ctime_ns, *owner)
    return int.from_bytes(hashlib.sha256(os.fsencode(entry.name) + b"\0" + fields).digest()[:16], "little")


class Digester(OneSided):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._subdirectories: list[Entry] = []

    def digested(self, rows: Iterable[DigestRow]) -> None:
        self.visit.out.digests += rows

    def entered(self, source: Entry, destination: Entry | None, empty: bool) -> Opened:
        self.digested([(self.visit.path, source.inode, source.ctime_ns, 0, 0, 0, 0)])
        return Opened(self.visit.directory, source, None)

    def directory(self, source: Entry) -> bool:
        self._subdirectories.append(source)
        return True

    def file(self, source: Entry, destination: Entry | None) -> None:
        if source.problem:
            self.visit.fail(source.name, source.problem)
        elif source.links > 1:
            self.visit.out.linked.append((source.inode, self.visit.path))
        super().file(source, destination)

    def flush(self) -> None:
        super().flush()
        if entries := self.files + self._subdirectories:
            digest, newest = sum(map(digest_of, entries)), max(entry.ctime_ns for entry in entries)
            size = sum(entry.size for entry in self.files)
            self.digested([(self.visit.path, 0, 0, digest % (1 << 128), len(self.files), size, newest)])
        self.files, self._subdirectories = [], []


def _changes(visit: Visit) -> Changes:
    assert visit.context.job.changes
    return visit.context.job.changes


def _is_suspect(visit: Visit, source: Entry) -> bool:
    """Whether the file may have changed under its old size and mtime."""
    changes = _changes(visit)
    return source.ctime_ns >= changes.since_ns(visit.path) or join(visit.path, source.name) in changes.unknown


class IncrementalPlanner(CopyPlanner):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._changes = changes = _changes(visit)
        place = visit.directory.place
        self.enters_all = place.new or place.staged or changes.is_uniform_below(visit.path)
        self.suspect_since_ns = None if self.context.options.size_only else changes.since_ns(visit.path)

    def verdict(self, source: Entry, destination: Entry | None) -> Verdict:
        verdict = super().verdict(source, destination)
        by_time = verdict is Verdict.SAME and source.kind is Kind.FILE and self.suspect_since_ns is not None
        return Verdict.READ if by_time and _is_suspect(self.visit, source) else verdict

    def entered(self, source: Entry, destination: Entry | None, empty: bool) -> Opened:
        if source.ctime_ns >= self._changes.scanned_ns:  # it may not be the directory that the scan saw
            self.visit.out.restless += ((self.visit.path, source.inode),)
        opened = super().entered(source, destination, empty)
        if self.context.between_file_systems or not destination or self._changes.must_list(self.visit.path):
            return opened
        # Its prefix was not listed, so its marker only seems to be missing.
        return opened._replace(stale=False, stale_if_touched=False)

    def extra_files(self, entries: Sequence[Entry]) -> None:
        self.visit.out.with_extras += (self.visit.path,)
        super().extra_files(entries)

    def extra_directory(self, unit: Enter, destination: Entry, listing: Listing) -> bool:
        self.visit.out.with_extras += (self.visit.path,)
        return super().extra_directory(unit, destination, listing)

    def flush(self) -> None:
        if not self.enters_all:
            follow = self.visit.result.follow
            follow[:] = [unit for unit in map(self._as_needed, follow) if unit is not None]
        super().flush()

    def _as_needed(self, unit: Unit) -> Unit | None:
        """Drops a subdirectory with no change in or below it. One that only leads to a change is not listed."""
        if not isinstance(unit, Enter) or unit.only is not None or unit.stage:
            return unit
        source, destination = unit.source, unit.destination
        if source is None or destination is None or destination.kind is not Kind.DIRECTORY:
            return unit
        path = join(self.visit.path, source.name)
        if self._changes.must_list(path):
            return unit
        # The listing has shown this much of it for free.
        if self.context.between_file_systems and self.visit.destination.differences(source, destination):
            return unit
        names = self._changes.ways.get(path)
        return unit._replace(only=dict.fromkeys(names)) if names else None


class IncrementalVerifier(Verifier):
    """Compares all metadata, but reads only the files that have changed on either side since they matched."""

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        changes = _changes(visit)
        self.enters_all = changes.is_uniform_below(visit.path)
        self.suspect_since_ns = changes.since_ns(visit.path)

    def has_same_content(self, source: Entry, destination: Entry) -> bool | None:
        visit = self.visit
        if _is_suspect(visit, source) or may_be_torn(self.context, destination):
            prepare_recheck(visit, destination)
            return super().has_same_content(source, destination)
        visit.counts.moved -= source.size
        visit.counts.found_bytes -= source.size
        return True
