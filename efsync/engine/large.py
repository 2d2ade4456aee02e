"""Steers each large file through begin, parts and commit, in step with the journal.

The order is: intent, begin, record the token; part safe, then recorded; commit, then the row goes.
"""

import queue
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from efsync.core.errors import (
    AlreadyThere,
    Corrupted,
    Denied,
    EfsyncError,
    ItemError,
    PartialLost,
    SourceChanged,
    Vanished,
)
from efsync.core.model import Entry, OpenTransfer, PartRecord, join, split
from efsync.engine.report import Report
from efsync.journal.journal import Journal, TransferRecord
from efsync.stores.capabilities import Resumed
from efsync.work.context import TRIES, Context
from efsync.work.outcome import Outcome, shown
from efsync.work.results import PART_DONE, Aborted, AllPartsDone, Begun, Committed, PartDone, Row
from efsync.work.units import (
    Abort,
    AllParts,
    Begin,
    Commit,
    Directory,
    Earlier,
    LargeUnit,
    Part,
    PartsUnit,
    Unit,
)

_START_AGAIN = (SourceChanged, Corrupted, PartialLost)
_THREADS_A_FILE = 16  # that send the parts of an AllParts to a server


@dataclass
class _Transfer:
    directory: Directory
    name: str  # in the destination
    entry: Entry
    row: int = 0  # in the journal
    intent: int = 0  # a second row, while a Begin is under way
    intended_at: float = 0.0
    partial: OpenTransfer | None = None
    parts: dict[int, PartRecord] = field(default_factory=dict)
    outstanding: int = 0
    resumed: int = 0
    tries: int = 1
    growing: bool = False  # an earlier try saw the file change
    sha256: bytes = b""
    error: EfsyncError | None = None


class LargeFiles:
    def __init__(
        self, context: Context, journal: Journal, report: Report, submit: Callable[[Unit], None]
    ) -> None:
        self._context = context
        self._journal = journal
        self._report = report
        self._submit = submit
        self._active: dict[str, _Transfer] = {}
        self._unrecorded: list[tuple[int, PartRecord]] = []
        self._abandoned: list[Abort] = []
        self._kept: list[Abort] = []  # failed, and left for a resume
        self._earlier: dict[str, TransferRecord] = {}
        self._reported: queue.SimpleQueue[tuple[str, PartDone]] = queue.SimpleQueue()  # on other threads
        context.stores.answers[PART_DONE] = self._reported.put
        for record in [] if context.read_only else journal.transfers(context.job.id):
            usable = record.partial and context.options.resume
            displaced = self._earlier.pop(record.path, None) if usable else record
            if usable:
                self._earlier[record.path] = record
            if displaced:
                self._abandon_record(displaced)

    def _abandon_record(self, record: TransferRecord) -> None:
        above, name = split(record.path)
        token = record.partial and record.partial.token
        self._abandoned.append(Abort(Directory.at(above), name, token, record.id, record.started))

    def _path(self, unit: LargeUnit) -> str:
        return join(unit.directory.place.path, unit.name)

    def _abort_of(self, transfer: _Transfer) -> Abort:
        directory = Directory.at(transfer.directory.place.path)  # by then, its stage has been published
        return Abort(directory, transfer.name, transfer.partial and transfer.partial.token, transfer.row)

    def prepare(self, unit: Begin) -> Begin:
        """Call just before a Begin is sent."""
        path = self._path(unit)
        transfer = self._active.setdefault(path, _Transfer(unit.directory, unit.name, unit.entry))
        if not transfer.intent:
            transfer.intended_at, transfer.intent = (
                time.time(),
                self._journal.intend(self._context.job.id, path),
            )
        unit = unit._replace(intended_at=transfer.intended_at)
        record = self._earlier.pop(path, None)
        if record is None or record.partial is None:
            return unit
        transfer.row, transfer.partial = record.id, record.partial
        return unit._replace(earlier=Earlier(record.version, record.partial, self._journal.parts(record.id)))

    def is_doomed(self, unit: Part) -> bool:
        return self._active[self._path(unit)].error is not None

    def without_sent(self, unit: AllParts) -> AllParts:
        """A worker that was lost may have sent some of the parts."""
        sent = self._active[self._path(unit)].parts
        return unit._replace(parts=[part for part in unit.parts if part.extent.number not in sent])

    def _note(self, transfer: _Transfer, done: PartDone) -> None:
        transfer.resumed += done.record.size * done.reused
        transfer.parts[done.record.number] = done.record
        self._unrecorded.append((transfer.row, done.record))

    def _count(self, transfer: _Transfer, done: PartDone) -> None:
        """For a part of an AllParts. It may come twice: in a report, and in the outcome."""
        if done.record.number not in transfer.parts:
            self._report.total.add_part(done)
            self._note(transfer, done)

    def _take_reported(self) -> None:
        while not self._reported.empty():
            token, done = self._reported.get()
            for transfer in self._active.values():
                if transfer.partial and transfer.partial.token == token:
                    self._count(transfer, done)

    def returned(self, unit: LargeUnit, out: Outcome) -> None:
        transfer = self._active[self._path(unit)]
        transfer.error = transfer.error or out.error
        transfer.outstanding -= isinstance(unit, PartsUnit)
        if isinstance(unit, AllParts):
            self._take_reported()
        if isinstance(result := out.result, PartDone):
            self._note(transfer, result)
        elif isinstance(result, AllPartsDone):
            transfer.sha256 = result.sha256
            for done in result.parts:
                self._count(transfer, done)
        elif isinstance(result, Begun):
            self._begun(transfer, *result)
        elif isinstance(result, Committed):
            self.record()
            self._journal.drop_transfer(transfer.row)
            del self._active[self._path(unit)]
            return
        if out.incomplete and not out.error and not transfer.error:  # the run is stopping
            transfer.outstanding += 1
        if not transfer.outstanding:
            self._advance(self._path(unit), transfer)

    def _begun(self, transfer: _Transfer, entry: Entry, resumed: Resumed) -> None:
        partial, continued = (
            resumed.partial,
            transfer.partial and transfer.partial.token == resumed.partial.token,
        )
        transfer.row, spent = (
            (transfer.row, transfer.intent) if continued else (transfer.intent, transfer.row)
        )
        self._journal.record_begun(transfer.row, entry.version, partial)
        if spent:
            self.record()
            self._journal.drop_transfer(spent)
        transfer.entry, transfer.partial, transfer.intent = entry, partial, 0
        transfer.parts = {part.number: part for part in resumed.kept}
        transfer.resumed = sum(part.size for part in resumed.kept)
        self._report.total.resumed += transfer.resumed
        units = self._units_for(transfer, resumed)
        transfer.outstanding += len(units)
        for unit in units:
            self._submit(unit)

    def _units_for(self, transfer: _Transfer, resumed: Resumed) -> Sequence[PartsUnit]:
        """Those that send what the destination lacks."""
        context, partial, growing = self._context, resumed.partial, transfer.growing
        file = transfer.directory, transfer.name, transfer.entry, partial
        claimed, parts = {part.number: part for part in resumed.doubtful}, []
        for number in range(1, partial.part_count + 1):
            if number not in transfer.parts:
                extent, claim = partial.extent(number), claimed.get(number)
                memory = context.memory_for(extent.length, is_part=True)
                parts.append(Part(*file, extent, claim, 0 if claim else extent.length, memory, growing))
        if not context.hashes_reads:
            return parts
        # Towards a file system a part is read as it is written, so one thread copies while another flushes.
        most = 2 if context.destination.traits.is_file_system else _THREADS_A_FILE
        options, memory = context.options, context.memory_for(partial.part_size, is_part=True)
        fitting = 1 if options.bwlimit else options.max_memory // (2 * memory or 1)
        threads = max(1, min(most, options.threads or most, fitting, len(parts)))
        return [AllParts(*file, parts, threads, sum(part.size for part in parts), threads * memory, growing)]

    def _advance(self, path: str, transfer: _Transfer) -> None:
        error, partial = transfer.error, transfer.partial
        if error is None:
            assert partial
            parts = [transfer.parts[number] for number in sorted(transfer.parts)]
            file = transfer.directory, transfer.name, transfer.entry, partial
            self._submit(Commit(*file, parts, transfer.growing, transfer.sha256))
        elif isinstance(error, _START_AGAIN) and transfer.tries < TRIES:
            self._report.warn(f"{error}; starting it again", path)
            transfer.growing |= isinstance(error, SourceChanged)
            self._report.total.resumed -= transfer.resumed
            transfer.tries, transfer.error, transfer.resumed = transfer.tries + 1, None, 0
            # An entry with no ETag is looked up afresh.
            self._submit(
                Begin(
                    transfer.directory,
                    transfer.name,
                    transfer.entry._replace(etag=""),
                    partial and Earlier("", partial),
                )
            )
        else:
            self._give_up(path, transfer, error)

    def _give_up(self, path: str, transfer: _Transfer, error: EfsyncError) -> None:
        del self._active[path]
        abort = self._abort_of(transfer)
        if transfer.intent and isinstance(error, (Denied, Vanished, *_START_AGAIN)):
            self._journal.drop_transfer(transfer.intent)
        elif transfer.intent or not transfer.partial:
            self._abandoned.append(abort._replace(token=None, row=transfer.intent))
        if transfer.partial:
            hopeless = isinstance(error, (Vanished, AlreadyThere, *_START_AGAIN))
            (self._abandoned if hopeless else self._kept).append(abort)
        out = Outcome()
        if isinstance(error, AlreadyThere):
            out.counts.skipped = 1
            out.rows.append(Row(shown(path), "skipped", transfer.entry.size, transfer.entry.mtime_ns))
        elif not self._report.fatal:
            out.fail(join(transfer.directory.place.path, transfer.entry.name), error)
        self._report.absorb(out)

    def aborted(self, unit: Abort, out: Outcome) -> None:
        if isinstance(out.result, Aborted):
            self._journal.drop_transfer(unit.row)
        elif isinstance(out.error, ItemError):
            self._report.warn(f"its unfinished transfer could not be dropped: {out.error}", unit.name)

    def record(self) -> None:
        self._take_reported()
        if self._unrecorded:
            total = self._report.total
            parts, self._unrecorded = self._unrecorded, []
            self._journal.record_progress(self._context.job.id, total.moved + total.resumed, parts)

    def tokens_to_keep(self, clean: bool) -> list[str]:
        earlier = (
            [] if clean else [record.partial.token for record in self._earlier.values() if record.partial]
        )
        return earlier + [abort.token for abort in self._kept if abort.token]

    def take_abandoned(self, clean: bool = False) -> list[Abort]:
        """What must be aborted now. A `clean` end adds the earlier transfers that nothing claimed."""
        while clean and self._earlier:
            self._abandon_record(self._earlier.popitem()[1])
        abandoned, self._abandoned = self._abandoned, []
        return abandoned

    def take_unjournalled(self) -> list[Abort]:
        """With no journal nothing can resume, and what is left open would leak."""
        if self._journal.database.usable:
            return []
        active = [self._abort_of(transfer) for transfer in self._active.values()]
        return self._kept + self._abandoned + active
