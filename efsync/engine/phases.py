"""The order of a run: scan and transfer, link, sweep, delete, and last the directories themselves."""

from collections.abc import Callable

from efsync.core.errors import explain
from efsync.core.events import Difference
from efsync.core.model import split
from efsync.core.text import counted
from efsync.engine.links import path_of, strays
from efsync.engine.plan import Plan
from efsync.engine.report import Report
from efsync.engine.scheduler import Scheduler
from efsync.journal.journal import Journal
from efsync.stores.compare import Verdict
from efsync.work.context import Folders
from efsync.work.execute import execute
from efsync.work.outcome import Outcome, shown
from efsync.work.sorter import Sorter
from efsync.work.units import Abort, Link, Member, Sweep


class Phases:
    def __init__(self, plan: Plan, scheduler: Scheduler, journal: Journal, report: Report) -> None:
        self._plan = plan
        self._context = plan.context
        self._scheduler = scheduler
        self._journal = journal
        self._report = report
        self._tree = scheduler.tree

    def run(self) -> None:
        scheduler = self._scheduler
        anchors = self._anchors()
        steps: tuple[Callable[[], None], ...] = (
            self._abort_abandoned,
            lambda: scheduler.submit(self._plan.first_unit),
            lambda: self._link(all_=False),
            self._sweep,
            lambda: self._delete(anchors),
            lambda: self._link(all_=True),
            self._sweep,
            lambda: self._abort_abandoned(clean=not self._report.total.failed),
        )
        for step in steps:
            step()
            scheduler.drain()
            if scheduler.stopping:
                for finish in scheduler.wind_down():
                    self._report.absorb(execute(self._context, finish))
                return

    def abort_what_would_leak(self) -> None:
        """Call last, with the workers gone."""
        for _, abort in self._scheduler.large.take_unjournalled():
            out = execute(self._context, abort)
            if out.error:
                self._report.warn(f"its upload could not be aborted ({out.error}); see efsync gc", abort.name)

    def _anchors(self) -> tuple[object, object]:
        return self._context.source.anchor(), self._context.destination.anchor()

    def _abort_abandoned(self, clean: bool = False) -> None:
        abandoned: list[tuple[int, Abort]] = self._scheduler.large.take_abandoned(clean)
        for _, abort in abandoned:
            self._scheduler.submit(abort)
        self._scheduler.drain()
        for row, abort in abandoned:
            if abort in self._scheduler.aborted:
                self._journal.drop_transfer(row)

    def _link(self, all_: bool) -> None:
        scheduler = self._scheduler
        groups = scheduler.links.take(all_)
        if self._context.job.verifying:
            self._report_strays(groups)
        elif groups:
            self._copy_leaders([group[0] for group in groups if group[0].verdict is Verdict.COPY])
            for group in groups if not scheduler.stopping else ():
                self._submit_link(group)
            scheduler.drain()
        for member in (member for group in groups for member in group if not scheduler.stopping):
            self._tree.release(self._tree.node_of(member.directory))

    def _copy_leaders(self, leaders: list[Member]) -> None:
        """One name of each file goes the usual way, in batches or in parts."""
        by_directory: dict[str, list[Member]] = {}
        for leader in leaders:
            by_directory.setdefault(leader.directory.place.path, []).append(leader)
        for members in by_directory.values():
            out, directory = Outcome(), members[0].directory
            sorter = Sorter(self._context, directory, Folders(self._context, directory.place, out), out)
            for member in members:
                sorter.copy(member.entry, member.old)
            sorter.flush()
            self._report.absorb(out)
            for unit in out.follow:
                self._scheduler.submit(unit)
        self._scheduler.drain()

    def _submit_link(self, group: list[Member]) -> None:
        led = group[0].verdict is Verdict.COPY
        if led and path_of(group[0]) in self._report.not_copied:
            group, led = group[1:], False
        elif not led and self._is_right(group):
            self._report.total.skipped += len(group)
            return
        if len(group) > led:
            for member in group:
                self._tree.node_of(member.directory).touched = True
            self._scheduler.submit(Link(group[0].directory, group, led))

    def _is_right(self, group: list[Member]) -> bool:
        first = group[0]
        if first.old is None or any(
            m.verdict is not Verdict.SAME or (m.old or first.entry).inode != first.old.inode for m in group
        ):
            return False
        folder = self._context.destination.folder(first.directory.place, Outcome())
        return not folder.differences(first.entry, first.old)

    def _report_strays(self, groups: list[list[Member]]) -> None:
        for member in (member for group in groups for member in strays(group)):
            self._report.total.matched -= 1
            self._report.emit(Difference(shown(path_of(member)), "differs", "hard link"))

    def _sweep(self) -> None:
        scheduler, clean = self._scheduler, not self._report.total.failed
        live_stages = [split(node.directory.place.at)[1] for node in self._tree.stages()]
        keep = scheduler.large.tokens_to_keep(clean) + live_stages
        while scheduler.to_sweep:
            node = scheduler.to_sweep.pop()
            scheduler.submit(Sweep(node.directory, keep, stages=clean), node)
            self._tree.release(node)

    def _delete(self, anchors: tuple[object, object]) -> None:
        scheduler = self._scheduler
        allowed = bool(scheduler.deletes or scheduler.extra_directories) and self._may_delete(anchors)
        for unit in scheduler.deletes:
            if allowed:
                scheduler.submit(unit)
            self._tree.release(self._tree.node_of(unit.directory))
        for node in scheduler.extra_directories if not allowed else ():
            node.spared = True
        for node in scheduler.extra_directories:
            self._tree.release(node)

    def _may_delete(self, anchors: tuple[object, object]) -> bool:
        """The gate: nothing is deleted unless the run saw all of the source and its copies are safe."""
        context, report, scheduler = self._context, self._report, self._scheduler
        if context.job.verifying:
            return False
        if report.total.failed > report.total.only_changing:
            report.warn("nothing was deleted, because of the errors above")
            return False
        if self._anchors() != anchors:
            report.fail(
                "nothing was deleted: the source or the destination was replaced or unmounted during the run"
            )
            return False
        real = [
            node
            for node in scheduler.extra_directories
            if not node.spared and node.opened.old and node.opened.old.mode
        ]
        doomed, limit = sum(unit.files for unit in scheduler.deletes) + len(real), context.options.max_delete
        if limit is not None and doomed > limit:
            report.fail(
                f"nothing was deleted: {counted(doomed, 'entry', 'entries')} would be, over --max-delete {limit}"
            )
            return False
        try:
            if not context.reads_only:
                context.destination.flush()
        except OSError as error:
            report.fail(f"nothing was deleted: the destination could not be flushed: {explain(error)}")
            return False
        return True
