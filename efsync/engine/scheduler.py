"""The loop that hands units to the runner and takes their outcomes in."""

import time
from itertools import count

from efsync.core.errors import FatalError, ItemError, PartialLost
from efsync.engine.backlog import Backlog
from efsync.engine.control import Control
from efsync.engine.governor import Governor
from efsync.engine.large import LargeFiles
from efsync.engine.links import LinkGroups, group_key
from efsync.engine.report import Report
from efsync.engine.tree import Node, Tree
from efsync.journal.index import save_notes
from efsync.journal.journal import Journal
from efsync.runners.base import Runner
from efsync.work.context import Context
from efsync.work.outcome import Outcome, shown
from efsync.work.units import (
    Abort,
    Begin,
    Check,
    Commit,
    Delete,
    Directory,
    Enter,
    Finish,
    Part,
    Scan,
    Unit,
    for_another_try,
)

_GRACE_SECONDS = 2.0
_SAVE_SECONDS = 1.0
_MOST_LOSSES = 4  # of one unit: after that, it is what kills the workers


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
        self._backlog = Backlog(4 if context.waits else 1, makes_wait=target.waits and target.is_file_system)
        self._tickets = count()
        self._in_flight: dict[int, Unit] = {}
        self._losses: dict[int, int] = {}  # by the identity of the unit that runs again
        self._scans = 0
        self._notes: list[tuple[str, str, str]] = []
        self._saved_at = time.monotonic()
        self.tree = Tree(root, self.submit, lambda message, path: report.fail(message, shown(path)))
        self.large = LargeFiles(context, journal, report, self.submit)
        # What waits for a later phase. Each holds its node.
        self.links = LinkGroups()
        self.deletes: list[Delete] = []
        self.extra_directories: list[Node] = []
        self.to_sweep: set[Node] = set()
        self.aborted: set[Abort] = set()

    @property
    def stopping(self) -> bool:
        return bool(self._control.signal or self._report.fatal)

    def _node_of(self, unit: Unit) -> Node:
        if isinstance(unit, Abort) or (
            isinstance(unit, Enter | Finish) and unit.entry and not unit.entry.name
        ):
            return self.tree.top
        return self.tree.node_of(unit.directory)

    def submit(self, unit: Unit, node: Node | None = None) -> None:
        node = node or self._node_of(unit)
        node.holds += 1
        node.touched |= not isinstance(unit, Enter | Scan | Check | Finish)
        self._scans += isinstance(unit, Enter | Scan)
        self._backlog.add(unit)

    def drain(self) -> None:
        """Runs until nothing is left, or the run must stop."""
        while (self._backlog.size or self._in_flight) and not self.stopping:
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
                losses = self._losses.pop(id(unit), 0)
                unit = self.large.prepare(unit)
                self._losses.update({id(unit): losses} if losses else {})
            ticket = next(self._tickets)
            self._in_flight[ticket] = unit
            governor.sent(unit)
            self._runner.submit(ticket, unit)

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
            losses = self._losses.pop(id(unit), 0)
            if out is None:
                self._lost(unit, losses + 1)
            else:
                self._take_in(unit, out)
        self.large.record()
        if len(self._notes) > 5000 or time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        self._saved_at, total = time.monotonic(), self._report.total
        notes, self._notes = self._notes, []
        if self._context.options.dry_run:
            return
        if notes:
            save_notes(self._journal.database, notes)
        if not self._context.reads_only:
            self.large.record()
            self._journal.record_progress(self._context.job.id, total.moved + total.resumed)

    def _lost(self, unit: Unit, losses: int) -> None:
        node, destination = self._node_of(unit), self._context.destination.traits
        if destination.is_file_system and node.parent and not self._context.reads_only:
            self._hold_for_sweep(node)
        out = Outcome()
        if isinstance(unit, Part) and not (self._runner.on_this_host or destination.late_parts_are_safe):
            # It may yet write through an open descriptor, so that file must never be published.
            out.incomplete, out.error = True, PartialLost("a worker was lost while it wrote to it")
        elif losses >= _MOST_LOSSES:
            out.incomplete = out.unconfirmed = True
            out.error = FatalError(
                f"{shown(unit.directory.place.path)}: workers keep dying here; is memory short?"
            )
        else:
            again = for_another_try(unit)
            self._losses[id(again)] = losses
            self._backlog.add(again)
            return
        self._take_in(unit, out)

    def _hold_for_sweep(self, node: Node) -> None:
        if node not in self.to_sweep:
            self.to_sweep.add(node)
            node.holds += 1

    def _take_in(self, unit: Unit, out: Outcome) -> None:
        report, node = self._report, self._node_of(unit)
        self._scans -= isinstance(unit, Enter | Scan)
        self._notes += out.notes
        report.absorb(out)
        if isinstance(out.error, FatalError):
            report.fatal = report.fatal or out.error
        inner = self.tree.open(out.opened, node) if out.opened else node
        self._mark(unit, out, node, inner)
        if isinstance(unit, Begin | Part | Commit):
            self.large.returned(unit, out)
        elif isinstance(unit, Abort):
            self.aborted.update(() if out.incomplete else (unit,))
            if isinstance(out.error, ItemError):
                report.warn(f"its unfinished transfer could not be dropped: {out.error}", unit.name)
        elif isinstance(out.error, ItemError):
            report.fail(str(out.error), shown(unit.directory.place.path))
        self._queue_follow_ups(out)
        if out.opened:
            self.tree.release(inner)
        self.tree.release(node)

    def _mark(self, unit: Unit, out: Outcome, node: Node, inner: Node) -> None:
        node.touched |= out.touched
        if out.opened or not isinstance(unit, Enter):
            inner.touched |= out.touched_inside
        if out.made:
            (inner if inner.unmade else node).mark_made()
        if out.spared or (out.failed and inner.directory.extra):
            inner.spare()
        if out.unconfirmed or (out.incomplete and _needs_confirming(unit, inner)):
            inner.taint()
        if out.opened:
            if out.leftovers:
                self._hold_for_sweep(inner)
            if inner.directory.extra:
                inner.holds += 1
                self.extra_directories.append(inner)
                if out.opened.entry and out.opened.entry.links > 1:
                    self.links.postponed.add(group_key(node.directory, out.opened.entry))

    def _queue_follow_ups(self, out: Outcome) -> None:
        for member in out.members:
            self.tree.node_of(member.directory).holds += 1
            self.links.add(member)
        for unit in out.follow:
            if isinstance(unit, Delete):
                self.tree.node_of(unit.directory).holds += 1
                self.deletes.append(unit)
            else:
                self.submit(unit)

    def wind_down(self) -> list[Unit]:
        """Stops the workers. Returns the units that publish the stages which hold only complete files."""
        self._runner.stop()
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._in_flight and time.monotonic() < deadline:
            self._collect(0.05)
        self._runner.close()
        unfinished = [*self._backlog, *map(for_another_try, self._in_flight.values())]
        for unit in unfinished:
            if _needs_confirming(unit, self._node_of(unit)):
                self._node_of(unit).taint()
        stages = [self.tree.closing_unit(node) for node in self.tree.stages() if not node.tainted]
        queued = [unit for unit in unfinished if isinstance(unit, Finish) and not unit.directory.place.staged]
        return [unit for unit in (*queued, *stages) if isinstance(unit, Finish) and unit.place.staged]


def _needs_confirming(unit: Unit, node: Node) -> bool:
    """Whether leaving the unit undone can leave an incomplete file under its final name in a stage."""
    if isinstance(unit, Begin | Part | Commit | Finish):
        return False
    return any(place.staged and not place.new for place in (unit.directory.place, node.directory.place))
