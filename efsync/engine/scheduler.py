"""The loop that hands units to the runner and takes their outcomes in."""

import time
from collections.abc import Iterable
from itertools import count

from efsync.core.errors import FatalError, PartialLost
from efsync.engine.control import Control
from efsync.engine.governor import Governor
from efsync.engine.large import LargeFiles
from efsync.engine.report import Report
from efsync.engine.tree import RunDirectories
from efsync.journal.index import save_notes
from efsync.journal.journal import Journal
from efsync.runners.base import Runner
from efsync.work.backlog import Backlog
from efsync.work.context import Context
from efsync.work.outcome import Outcome, shown
from efsync.work.results import DirectoryResult
from efsync.work.units import (
    Abort,
    AllParts,
    Begin,
    Directory,
    Finish,
    LargeUnit,
    Part,
    PartsUnit,
    Unit,
    WalkUnit,
    for_another_try,
)

_GRACE_SECONDS = 2.0
_SAVE_SECONDS = 1.0
_FED_AT_ONCE = 256
_MOST_LOSSES = 4  # a unit that is lost this often is what kills the workers


class Scheduler:
    def __init__(
        self,
        context: Context,
        runner: Runner,
        journal: Journal,
        report: Report,
        control: Control,
        root: Directory,
    ) -> None:
        self._context = context
        self._runner = runner
        self._journal = journal
        self._report = report
        self._control = control
        self._governor = Governor(context, runner)
        target = context.destination.traits
        self._backlog = Backlog(
            4 if context.crosses_network else 1, makes_wait=target.crosses_network and target.is_file_system
        )
        self._tickets = count()
        self._in_flight: dict[int, Unit] = {}
        self._scans = 0
        self._notes: list[tuple[str, str, str]] = []
        self._saved_at = time.monotonic()
        self.tree = RunDirectories(root, self.submit, lambda message, path: report.fail(message, shown(path)))
        self.large = LargeFiles(context, journal, report, self.submit)

    @property
    def stopping(self) -> bool:
        return bool(self._control.signal or self._report.fatal)

    def submit(self, unit: Unit) -> None:
        self.tree.hold(unit)
        self._scans += isinstance(unit, WalkUnit)
        self._backlog.add(unit)

    def feed(self, units: Iterable[Unit]) -> None:
        """Runs units to their end, and takes only a few of them into memory at a time."""
        for unit in units:
            self.submit(unit)
            self.drain(leave=max(_FED_AT_ONCE, self._runner.window or 0))
            if self.stopping:
                return
        self.drain()

    def drain(self, leave: int = 0) -> None:
        """Runs until at most `leave` units are left, or the run must stop."""
        while self._backlog.size + len(self._in_flight) > leave and not self.stopping:
            self._dispatch()
            self._collect(self._governor.patience() if self._backlog.size or self._in_flight else 0)
            self._governor.review()
            self._report.progress(scanning=self._scans > 0)

    def _dispatch(self) -> None:
        governor = self._governor
        while self._backlog.size and governor.has_room() and (unit := self._backlog.take(governor.fits)):
            if isinstance(unit, Part) and self.large.is_doomed(unit):
                self._take_in(unit, Outcome())
                continue
            if isinstance(unit, Begin):
                unit = self.large.prepare(unit)
            elif isinstance(unit, AllParts):
                unit = self.large.without_sent(unit)
            ticket = next(self._tickets)
            self._in_flight[ticket] = unit
            governor.sent(unit)
            self._runner.submit(ticket, unit)
        self._runner.has_room = governor.has_idle_thread() and not self._backlog.size

    def _collect(self, timeout: float) -> None:
        try:
            results = self._runner.collect(timeout)
        except FatalError as error:
            self._report.fatal = self._report.fatal or error
            return
        for ticket, out in results:
            unit = self._in_flight.pop(ticket)
            self._governor.returned(unit, out)
            self._backlog.returned(unit)
            if out is None:
                self._lost(unit)
            else:
                self._take_in(unit, out)
        self.large.record()
        if len(self._notes) > 5000 or time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        self._saved_at, total = time.monotonic(), self._report.total
        notes, self._notes = self._notes, []
        if notes and not self._context.options.dry_run:
            save_notes(self._journal.database, notes)
        if not self._context.read_only:
            self.large.record()
            done = total.copied + total.skipped
            totals = (done, None, None) if self._scans else (done, total.found_files, total.found_bytes)
            self._journal.record_progress(self._context.job.id, total.moved + total.resumed, totals=totals)

    def _lost(self, unit: Unit) -> None:
        destination = self._context.destination.traits
        if destination.is_file_system and not (self._context.read_only or self._context.job.command == "rm"):
            self.tree.note_lost(unit)
        if isinstance(unit, PartsUnit) and not (self._runner.on_this_host or destination.late_parts_are_safe):
            # It may yet write through an open descriptor, so that file must never be published.
            self._take_in(unit, Outcome.failed(PartialLost("a worker was lost while it wrote to it")))
        elif unit.losses + 1 >= _MOST_LOSSES:
            where = shown(unit.directory.place.path)
            out = Outcome.failed(FatalError(f"{where}: workers keep dying here; is memory short?"))
            out.unconfirmed = True
            self._take_in(unit, out)
        else:
            self._backlog.add(for_another_try(unit))

    def report_on(self, out: Outcome) -> None:
        self._notes += out.notes
        self._report.absorb(out)

    def _take_in(self, unit: Unit, out: Outcome) -> None:
        report = self._report
        self._scans -= isinstance(unit, WalkUnit)
        self.report_on(out)
        if isinstance(out.error, FatalError):
            report.fatal = report.fatal or out.error
        result = out.result if isinstance(out.result, DirectoryResult) else None
        self.tree.take_in(unit, result, out.incomplete, out.unconfirmed)
        if isinstance(unit, LargeUnit):
            self.large.returned(unit, out)
        elif isinstance(unit, Abort):
            self.large.aborted(unit, out)
        self.tree.release(unit)

    def wind_down(self) -> list[Finish]:
        """Stops the workers. Returns the units that publish the stages which hold only complete files."""
        self._runner.stop()
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._in_flight and time.monotonic() < deadline:
            self._collect(0.05)
        self._runner.close()
        return self.tree.publishable([*self._backlog, *map(for_another_try, self._in_flight.values())])
