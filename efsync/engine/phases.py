"""The order of a run: transfer, link, sweep, delete, finish directories, clear a move's source, flush."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from efsync.core.events import Difference
from efsync.core.text import counted
from efsync.engine.commits import Commits
from efsync.engine.flushing import Flushing
from efsync.engine.links import path_of, strays
from efsync.engine.report import Report
from efsync.engine.scheduler import Scheduler
from efsync.stores.compare import Verdict
from efsync.work.context import Context
from efsync.work.copy.counting import count_unchanged
from efsync.work.copy.planner import CopyPlanner
from efsync.work.execute import execute
from efsync.work.outcome import Outcome, shown
from efsync.work.units import Enter, Link, LinkGroup, Member
from efsync.work.visit import Visit

if TYPE_CHECKING:
    from efsync.engine.receipts import Receipts

_Step = tuple[str, Callable[[], None]]
"""The phase that the user is shown, and what submits its units."""


class Phases:
    def __init__(self, context: Context, scheduler: Scheduler, report: Report, flushing: Flushing) -> None:
        self._flushing = flushing
        self._context = context
        self._scheduler = scheduler
        self._report = report
        self._tree = scheduler.tree
        self._first_anchors = self._anchors()
        self.commits = Commits(context, report, lambda: scheduler.stopping)

    def run(self, root: Enter) -> None:
        if self._context.job.command != "move":
            self._run(root)
            return
        from efsync.engine.receipts import Receipts

        with closing(Receipts(self._context)) as receipts, self._report.observed_by(receipts.take_in):
            self._run(root, ("deleting", lambda: self._clear_source(receipts)))

    def _run(self, root: Enter, *last: _Step) -> None:
        scheduler, context = self._scheduler, self._context
        only_phase = "deleting" if context.job.command == "rm" else "comparing" if context.read_only else ""
        steps: list[_Step] = [
            ("copying", self._abort_abandoned),
            ("copying", lambda: scheduler.submit(root)),
            ("linking", lambda: self._link(all_=False)),
            ("copying", self._sweep),
            ("deleting", self._delete),
            ("linking", lambda: self._link(all_=True)),
            ("copying", self._sweep),
            ("copying", lambda: self._abort_abandoned(clean=not self._report.total.failed)),
            ("copying", self._commit),
            *last,
            ("copying", lambda: self.commits.commit(context.source)),
            ("copying", self._flush),
        ]
        for phase, step in steps:
            self._report.phase = only_phase or phase
            step()
            scheduler.drain()
            if scheduler.stopping:
                for finish in scheduler.wind_down():
                    self._report.absorb(execute(self._context, finish))
                return

    def abort_what_would_leak(self) -> None:
        """Call last, with the workers gone."""
        for abort in self._scheduler.large.take_unjournalled():
            if error := execute(self._context, abort).error:
                self._report.warn(f"its upload could not be aborted ({error}); see efsync gc", abort.name)

    def _anchors(self) -> tuple[object, object]:
        return self._context.source.anchor(), self._context.destination.anchor()

    def _abort_abandoned(self, clean: bool = False) -> None:
        for abort in self._scheduler.large.take_abandoned(clean):
            self._scheduler.submit(abort)

    def _link(self, all_: bool) -> None:
        scheduler = self._scheduler
        groups = self._tree.links.take(all_)
        if self._context.job.command == "verify":
            for member in (member for group in groups for member in strays(group)):
                self._report.total.matched -= 1
                self._report.emit(Difference(shown(path_of(member)), "differs", "hard link"))
        elif groups:
            if self._context.job.changes:
                groups = [_without_look_alikes(group) for group in groups]
            self._copy_leaders([group[0] for group in groups if group[0].verdict is Verdict.COPY])
            if not scheduler.stopping:
                self._submit_links([needed for group in groups if (needed := self._to_link(group))])
            scheduler.drain()
        for member in (member for group in groups for member in group if not scheduler.stopping):
            self._tree.release_link(member.directory)

    def _copy_leaders(self, leaders: list[Member]) -> None:
        """One name of each file goes the usual way, in batches or in parts."""
        by_directory: dict[str, list[Member]] = {}
        for leader in leaders:
            by_directory.setdefault(leader.directory.place.path, []).append(leader)
        for members in by_directory.values():
            with Visit(self._context, members[0].directory, Outcome()) as visit:
                batcher = CopyPlanner(visit).batcher
                for member in members:
                    batcher.copy(member.source, member.destination)
                batcher.flush()
            self._scheduler.report_on(visit.out)
            for unit in visit.result.follow:
                self._scheduler.submit(unit)
        self._scheduler.drain()

    def _submit_links(self, groups: list[LinkGroup]) -> None:
        """A trip to a worker costs more than a link, so the groups of a directory travel together."""
        by_directory: dict[str, list[LinkGroup]] = {}
        for group in groups:
            by_directory.setdefault(group.members[0].directory.place.path, []).append(group)
            for member in group.members:
                self._tree.touch(member.directory)
        for waiting in by_directory.values():
            directory = waiting[0].members[0].directory
            step = self._context.batch_limits(len(waiting))[0]
            for start in range(0, len(waiting), step):
                self._scheduler.submit(Link(directory, waiting[start : start + step]))

    def _to_link(self, group: list[Member]) -> LinkGroup | None:
        """None if nothing is left to do for these names."""
        led = group[0].verdict is Verdict.COPY
        if led and path_of(group[0]) in self._report.not_copied:
            group, led = group[1:], False
        elif not led and self._is_right(group):
            out = Outcome()
            for member in group:
                with Visit(self._context, member.directory, out) as visit:
                    count_unchanged(visit, member.source)
            self._scheduler.report_on(out)
            return None
        return LinkGroup(group, led) if len(group) > led else None

    def _is_right(self, group: list[Member]) -> bool:
        """Whether the destination already has all the names as one file that is up to date."""
        first = group[0]
        inodes = {m.destination.inode if m.destination and m.verdict is Verdict.SAME else None for m in group}
        if first.destination is None or inodes != {first.destination.inode}:
            return False
        with self._context.destination.folder(first.directory.place, Outcome()) as folder:
            return not folder.differences(first.source, first.destination)

    def _sweep(self) -> None:
        clean = not self._report.total.failed
        self._tree.sweep(self._scheduler.large.tokens_to_keep(clean), stages=clean)

    def _delete(self) -> None:
        copying = self._context.job.command != "verify"
        self._tree.release_extras(delete=copying and self._tree.has_extras and self._may_delete())

    def _may_delete(self) -> bool:
        """The gate: nothing is deleted unless the run saw all of the source and its copies are safe."""
        report, limit = self._report, self._context.options.max_delete
        if report.total.failed > report.total.only_changing:
            report.warn("nothing was deleted, because of the errors above")
            return False
        if report.total.pending:  # an extra file may be the only readable copy of one of them
            report.warn("nothing was deleted, because archived objects have not arrived yet")
            return False
        report.to_delete = report.total.deleted + self._tree.count_extra_files()
        if limit is not None and (extras := self._tree.count_extras()) > limit:
            problem = f"{counted(extras, 'entry', 'entries')} would be, over --max-delete {limit}"
        else:
            problem = self._why_copies_are_unsafe()
        if problem:
            report.fail(f"nothing was deleted: {problem}")
        return not problem

    def _clear_source(self, receipts: "Receipts") -> None:
        """The end of a move. By now every stage is published, and every hard link is made."""
        self._report.to_delete = receipts.files
        if problem := self._why_copies_are_unsafe():
            self._report.fail(f"nothing was removed from the source: {problem}")
            return
        for units in receipts.rounds():
            self._scheduler.feed(units)
            if self._scheduler.stopping:
                return

    def _commit(self) -> None:
        resumable = bool(self._scheduler.large.tokens_to_keep(clean=not self._report.total.failed))
        self.commits.commit(self._context.destination, resumable)

    def _flush(self) -> None:
        if self._context.job.command in ("copy", "move") and (problem := self._flushing.finish()):
            self._report.fail(problem)

    def _why_copies_are_unsafe(self) -> str:
        """Makes the copies durable. Returns "" if that worked."""
        if self.commits.left_out:
            return "the snapshot lacks the files named above"
        if self._anchors() != self._first_anchors:
            return "the source or the destination was replaced or unmounted during the run"
        return self._flushing.flush_all()


def _without_look_alikes(group: list[Member]) -> list[Member]:
    """An incremental pass may compare only some names of a file by content.

    If one of them differs despite its size and mtime, those prove nothing for the other names either.
    """
    for member in group:
        ours, theirs = member.source, member.destination
        is_alike = theirs is not None and (theirs.size, theirs.mtime_ns) == (ours.size, ours.mtime_ns)
        if is_alike and member.verdict is Verdict.COPY:
            return [each._replace(verdict=Verdict.COPY) for each in group]
    return group
