"""The orchestrator's side of a run that changes an archive, from its lease to its snapshot.

The order is: lease, packs and index, snapshot, and then the lease goes. So whatever a snapshot names exists,
and gc can tell the files of a running writer from those that nobody needs.
"""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from itertools import count

from efsync.core.errors import EfsyncError, FatalError, Stopped
from efsync.core.model import Entry, Kind, split
from efsync.stores.base import Remarks
from efsync.stores.pack import leases, members, snapshots
from efsync.stores.pack.changes import Finished, Linked, Members, Packed, Removed
from efsync.stores.pack.index import Index, Level, add_level
from efsync.stores.pack.layout import INDEX, PACKS, WRITERS, new_writer, writer_of
from efsync.stores.pack.leases import Lease
from efsync.stores.pack.merging import Merge
from efsync.stores.pack.packer import Packer
from efsync.stores.pack.pending import DIRECTORY, Change, Pending
from efsync.stores.pack.repository import Repository
from efsync.stores.pack.rows import REMOVED, Row, entry_of, linked, place
from efsync.stores.pack.snapshots import Snapshot
from efsync.stores.pack.view import Run


class Transaction:
    def __init__(self, repository: Repository, base: Snapshot, after: str = "") -> None:
        """Takes a lease. The run's packs sort above those of `base`, and above the id `after`."""
        self._repository = repository
        self._writer = new_writer(max(base.newest_writer, after))
        self._index_names = (f"{self._writer}-{number:08}.gz" for number in count())
        self._pending = Pending()
        self._links: dict[str, str] = {}
        self._emptied: set[str] = set()
        self._packs: set[str] = set()  # those that workers or earlier runs wrote
        self._has_changes = False
        self._packer: Packer | None = None
        self._command = ""
        self._ended = threading.Event()
        job = repository.context.job
        earlier = [
            each for each in leases.read_leases(repository, repository.list(WRITERS)) if each.job == job
        ]
        self._dead = [lease.writer for lease in earlier if not lease.may_be_running]
        inherited = [lease.writer for lease in earlier]
        self._lease = Lease(self._writer, job, base.number, inherited, leases.this_host(), os.getpid(), 0)
        leases.write_lease(repository, self._lease)
        self.base = base
        self.run = Run(self._writer, inherited)
        self._renewal = threading.Thread(target=self._renew, name="efsync", daemon=True)
        self._renewal.start()

    def _renew(self) -> None:
        while not self._ended.wait(leases.RENEW_SECONDS):
            with suppress(EfsyncError, Stopped):  # the commit finds out if that has cost anything
                leases.write_lease(self._repository, self._lease)

    def prepare(self) -> None:
        """Call before the workers start."""
        # gc may have dropped the snapshot that was read before the lease was there.
        self.base = snapshots.latest(self._repository, self.base)
        if self.run.inherited:
            self.run = self.run._replace(finished=self._index_finished_packs(self.run.inherited))

    def _index_finished_packs(self, writers: Sequence[str]) -> list[Level]:
        repository = self._repository
        packs = {entry.name for entry in repository.list(PACKS, min(writers))}
        with closing(Pending()) as finished:
            for stored in repository.list(WRITERS):
                if writer_of(stored.name) in writers and stored.name.endswith(".rows.gz"):
                    rows = leases.read_rows(repository, stored)
                    finished.add(Change.of(row) for row in rows if row.pack in packs and not row.is_directory)
            lines = ((change.key, change.line, False) for change in finished)
            return add_level(repository, (), lines, 0, self._index_names)

    def begin(self, command: str, is_stopping: Callable[[], bool]) -> None:
        self._command = command
        self._packer = Packer(self._repository, self._writer, is_stopping, reads_back=command == "move")

    def take_in(self, changes: Sequence[object]) -> None:
        self._has_changes |= any(not isinstance(change, Finished) or change.differs for change in changes)
        self._pending.add(row for change in changes for row in self._rows_of(change))

    def _rows_of(self, change: object) -> Sequence[tuple[str, str, int, bytes | None]]:
        assert self._packer
        if isinstance(change, Members):
            pack, start = self._packer.append(change.data)
            middle = place(self._repository.storage_class, pack)
            rows = [(key, f"{row}{middle}{start + at}]", size, None) for key, row, at, size in change.rows]
            self._packer.lines += [row[1] for row in rows]
            return rows
        if isinstance(change, Finished):
            return [(change.key, change.row, DIRECTORY, change.header)]
        if isinstance(change, Packed):
            self._packs.add(change.row.pack)
            return [Change.of(change.row)]
        if isinstance(change, Removed):
            self._emptied.update([change.path] * change.is_directory)
            return [Change.of(Row(*split(change.path), REMOVED))]
        assert isinstance(change, Linked)
        self._links[change.path] = change.existing
        return []

    def commit(self, remarks: Remarks, resumable: bool) -> Mapping[str, str]:
        """Returns the paths that were left out, from the archive's root."""
        assert self._packer
        refused: dict[str, str] = {}
        if self._has_changes:
            base = Index(self._repository, self.base.levels)
            self._packer.end_files()
            refused |= self._pack_links(self._packer, base)
            self._pack_directories(self._packer)
            self._packer.seal()
            refused |= self._publish(base, remarks)
        self._release(resumable, remarks)
        return refused

    def _pack_links(self, packer: Packer, base: Index) -> dict[str, str]:
        refused = {}
        for path, existing in self._links.items():
            change = self._pending.get(existing)
            first = change.row if change else base.get(existing)
            if first is None or first.kind not in "fl":
                refused[path] = f"it is a hard link of {existing}, which is not in the archive"
                continue
            pack, _ = packer.append(members.header(path, entry_of(first), link_to=existing))
            self._pending.add(Change.of(row) for row in linked(first, path, pack) if row != first)
        return refused

    def _pack_directories(self, packer: Packer) -> None:
        for batch in self._pending.unplaced():
            pack, _ = packer.append(b"".join(change.header or b"" for change in batch))
            ending = place(self._repository.storage_class, pack) + "0]"
            self._pending.add((key, row + ending, size, None) for key, row, size, _ in batch)

    def _confirm_packs(self, remarks: Remarks) -> None:
        """Waits for the last ones. A run that was frozen for longer than gc waits may have lost some."""
        assert self._packer
        self._packer.finish(remarks)
        names = {*self._packs, *self._packer.names}
        listed = self._repository.list(PACKS, writer_of(min(names))) if names else ()
        if missing := names - {entry.name for entry in listed}:
            raise FatalError(
                f"nothing was committed, as the pack {min(missing)} was removed during the run; run again"
            )

    def _publish(self, base: Index, remarks: Remarks) -> dict[str, str]:
        repository, parent = self._repository, self.base
        may_replace = self._command != "move" and not repository.context.options.no_overwrite
        while True:
            seen, parent = parent, snapshots.latest(repository, parent)
            # What a move has put there is an only copy, which this run never saw.
            others = (snapshots.numbered(repository, n) for n in range(seen.number + 1, parent.number + 1))
            may_replace = may_replace and all(other and other.command != "move" for other in others)
            latest = base if parent is self.base else Index(repository, parent.levels)
            merge = Merge(self._pending, base, latest, may_replace)
            merge.plan(self._emptied)
            levels = add_level(
                repository, parent.levels, merge.lines(), len(self._pending), self._index_names
            )
            self._confirm_packs(remarks)
            winner = snapshots.publish(repository, self._snapshot(parent, merge, levels))
            if winner.writer == self._writer:
                break
            may_replace &= winner.command != "move"
            parent = winner
        if merge.replaced:
            remarks.warnings["two writers"] = (
                f"another run wrote {merge.replaced[0]} at the same time; its version is in snapshot {parent.number}"
            )
        return merge.refused

    def _snapshot(self, parent: Snapshot, merge: Merge, levels: Sequence[Level]) -> Snapshot:
        # --as-of takes microseconds, and counts on the times being in the order of the numbers.
        time_ns = max(time.time_ns() // 1000 * 1000, parent.time_ns + 1000)
        return Snapshot(
            parent.number + 1,
            time_ns,
            self._writer,
            max(self._writer, parent.newest_writer),
            self._command,
            max(0, parent.files + merge.files),
            max(0, parent.bytes + merge.bytes),
            merge.written,
            merge.written_bytes,
            merge.removed,
            levels,
        )

    def replace_index(self, rows: Pending, latest: Snapshot) -> Snapshot:
        """For a rebuild: commits a snapshot of just these rows after `latest`, which may be unreadable."""
        empty, self._command = Index(self._repository, ()), "rebuild"
        merge = Merge(rows, empty, empty, True)
        merge.plan(())
        levels = add_level(self._repository, (), merge.lines(), 0, self._index_names)
        parent = latest._replace(files=0, bytes=0)
        winner = snapshots.publish(self._repository, self._snapshot(parent, merge, levels))
        self._has_changes = winner.writer == self._writer
        self._release(False, Remarks())
        if not self._has_changes:
            raise FatalError("another run changed the archive during the rebuild; run it again")
        return winner

    def _release(self, resumable: bool, remarks: Remarks) -> None:
        """Removes what only a running writer needs. Packs that no snapshot accounts for keep their lease."""
        repository = self._repository
        self._ended.set()
        self._renewal.join()
        over = [self._writer, *self._dead * self._has_changes]
        try:
            listed = repository.list(WRITERS)
            has_packs = any(
                writer_of(entry.name) == self._writer for entry in listed if ".rows." in entry.name
            )
            if resumable or (has_packs and not self._has_changes):
                leases.write_lease(repository, self._lease._replace(pid=0))
                over = []
            spent: dict[str, list[Entry]] = {
                INDEX: [Entry(file.name, Kind.FILE) for level in self.run.finished for file in level.files],
                WRITERS: [entry for entry in listed if writer_of(entry.name) in over],
            }
            errors = [
                error for folder in spent for error in repository.remove(folder, spent[folder]).values()
            ]
        except FatalError as error:
            errors = [error]
        if errors:
            remarks.warnings["lease"] = f"this run's files in {WRITERS}/ are left for gc: {errors[0]}"

    def close(self) -> None:
        if not (self._packer or self._ended.is_set()):  # the run was refused before it began
            self._release(False, Remarks())
        self._ended.set()
        self._pending.close()
        if self._packer:
            self._packer.close()
