"""--incremental: compares a scan of the source with the catalogue, and records what the pass made of it."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from efsync.config.flags import Group
from efsync.config.locations import PATH, S3
from efsync.config.options import flags_in, stored_options
from efsync.core.errors import EfsyncError, UsageError, explain
from efsync.core.events import Aside, Difference, Event, Failure, Progress
from efsync.core.model import SECOND, WHOLE, Place, split
from efsync.engine import plan
from efsync.engine.control import Control
from efsync.engine.report import Report
from efsync.engine.walking import job_for, walk
from efsync.host.mounts import is_within
from efsync.journal.catalogue import About, Catalogue, CatalogueFile, Scanned, TooNew
from efsync.journal.database import is_damage
from efsync.journal.journal import Journal
from efsync.runners.base import Runner
from efsync.stores import open_store
from efsync.stores.base import Remarks, Store
from efsync.work.changes import Changes
from efsync.work.context import Context
from efsync.work.job import Command, store_context
from efsync.work.outcome import Outcome
from efsync.work.units import Enter

_TICK_NS = 50_000_000  # two changes this close together may get one ctime
_COARSE_NS = 2 * SECOND  # the same for a clock that counts seconds, or that is another host's
_FIRST_LEVEL_STATS = 1000
_RULES = (Group.COMPARISON, Group.METADATA, Group.OBJECTS, "delete")
_OF_CONTENT = {"content", "size", "kind", "target"}


def _refuse_unfit(sides: plan.Sides) -> None:
    source, destination = sides.source.location, sides.destination.location
    if source.scheme != PATH or sides.single_name:
        raise UsageError(f"--incremental and --watch need a directory on a file system as SRC, not {source}")
    if destination.scheme not in (PATH, S3):
        raise UsageError(f"--incremental and --watch need a file system or S3 as DST, not {destination}")


def catalogue_name(sides: plan.Sides, command: Command) -> str:
    """A catalogue holds for one job under one set of rules. Root's rules differ, as it keeps owners."""
    rules = {name: value for name, value in stored_options(sides.options).items() if name in flags_in(_RULES)}
    return plan.job_id(sides.job_id, command, rules, os.geteuid())


class Incremental:
    """One pass. Call `plan`, run the job with the changes, and call `record`.

    If the catalogue fails at any step, the pass goes on as a plain run.
    """

    def __init__(self, sides: plan.Sides, command: Command, journal: Journal, report: Report) -> None:
        _refuse_unfit(sides)
        self._sides = sides
        self._journal = journal
        self._report = report
        self._verifies = command == "verify"
        self._file = CatalogueFile(journal.database.directory, catalogue_name(sides, command))
        self._catalogue: Catalogue | None = None
        self._about = About(command, *sides.addresses)
        self._started_ns = time.time_ns()
        self._with_extras: set[str] = set()
        self._restless: dict[str, int] = {}
        self._errors_before = len(report.errors)
        self.changes: Changes | None = None

    def close(self) -> None:
        if self._catalogue:
            self._catalogue.close()
            self._catalogue = None
        self._file.lock.release()

    @contextmanager
    def _or_give_up(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, TooNew) as error:
            cause = explain(error) if isinstance(error, OSError) else str(error)
            self._report.warn(f"the catalogue {self._file.path} cannot be used ({cause}), so passes are full")
            if is_damage(error):
                with suppress(OSError):
                    self._file.remove()
            self.close()

    def plan(self, scanner: Runner, control: Control, whole: bool) -> bool:
        """`whole` asks for a pass over every directory. False if the run was stopped."""
        with self._or_give_up():
            self._open()
        if not self._catalogue:
            return True
        own = Report(self._hear_scan)
        with own.observed_by(self._take_in_scan):
            finished = _scan_source(self._sides, scanner, self._journal, own, control)
        if own.fatal:
            raise own.fatal
        with self._or_give_up():
            if finished and self._catalogue:
                self._compare(self._catalogue, whole)
        return finished

    def _open(self) -> None:
        if self._sides.options.dry_run and not os.path.exists(self._file.path):
            return
        if not self._file.lock.acquire():
            raise UsageError(f"another run is using the catalogue {self._file.name}; see `efsync status`")
        try:
            self._catalogue = Catalogue(self._file)
        except sqlite3.Error as error:
            if self._sides.options.dry_run or not is_damage(error):
                raise
            self._report.warn(f"the catalogue {self._file.path} was damaged, and is begun again")
            self._file.remove()
            self._catalogue = Catalogue(self._file)

    def _hear_scan(self, event: Event) -> None:
        """The pass itself meets each failure again, and reports it."""
        if isinstance(event, Progress) and event.scanning:
            self._report.emit(event)

    def _take_in_scan(self, out: Outcome) -> None:
        failed = [_path(event) for event in out.events if isinstance(event, Failure)]
        unread = [(each, 0, 0, None, 0, 0, 0) for path in failed for each in (path, split(path)[0])]
        with self._or_give_up():
            if self._catalogue:
                self._catalogue.add_scan([*out.digests, *unread], out.linked)

    def _compare(self, catalogue: Catalogue, whole: bool) -> None:
        before, top = catalogue.about, self._top()
        doubt = self._doubt(before, top)
        if doubt and self._sides.old:
            self._report.emit(Aside(f"this pass is a full one: {doubt}"))
        slack = _COARSE_NS if self._sides.source.traits.crosses_network else _TICK_NS
        changes = Changes(self._started_ns - slack, whole or self._verifies or bool(doubt))
        catalogue.add_pending(self._pending(catalogue, changes, bool(doubt)))
        for path in catalogue.linked_to_pending() if not changes.whole else ():
            changes.add(path, changes.scanned_ns)  # links are made only among the names that a run sees
        for path in catalogue.suspects():
            changes.add(path, None)
        checked_ns = before.checked_ns if before and not doubt else 0
        self._about = self._about._replace(top=top, checked_ns=checked_ns)
        if not self._sides.options.dry_run:
            catalogue.begin_pass(self._about if self._verifies else self._about._replace(top=""))
        self.changes = changes

    def _pending(
        self, catalogue: Catalogue, changes: Changes, all_: bool
    ) -> Iterator[tuple[Scanned, int, int]]:
        """Adds the changed directories to `changes`, and gives the rows that this pass is to confirm."""
        files = 0
        for found in catalogue.scanned():
            files += found.files
            if found.is_same and not all_:
                continue
            since_ns = found.since_ns
            if catalogue.about is None and not self._verifies:
                since_ns = changes.scanned_ns  # the first pass goes by size and mtime, as a plain run does
            elif not found.is_same:
                changes.add(found.path, since_ns)
            # A file may change again within the tick of its ctime, or after the scan has passed it.
            settled_ns = changes.scanned_ns - (0 if found.newest_ns % SECOND else _COARSE_NS)
            if found.newest_ns >= settled_ns:
                found = found._replace(digest=None)
            yield found, since_ns or 0, min(found.newest_ns + 1, settled_ns)
        self._about = self._about._replace(files=files)

    def _doubt(self, before: About | None, top: str) -> str:
        """Why the catalogue may no longer describe the destination, if there is a reason."""
        if before is None:
            return "there is no catalogue yet for these paths and flags"
        if not before.top:
            return "the last pass was cut short"
        if top != before.top:
            return "DST, or its first level, has changed since the last pass"
        for run in self._journal.history.runs() if not self._verifies else ():
            changed = [run.destination, *[run.source] * (run.command == "move")]
            ours = before.destination
            if run.started > before.updated and any(
                is_within(ours, at) or is_within(at, ours) for at in changed
            ):
                return f"another {run.command} has changed DST since the last pass"
        return ""

    def _top(self) -> str:
        """A digest of what is mounted at the destination, and of its first level. Empty if that is unknown."""
        store, old = self._sides.destination, self._sides.old
        try:
            # verify looks at every entry anyway, and copies may change them between its runs.
            facts = (old and old.inode) if self._verifies else _first_level(store)
        except (OSError, EfsyncError):
            return ""
        return hashlib.sha256(ascii((store.identity().mount, facts)).encode()).hexdigest()

    def narrowed(self, root: Enter) -> Enter:
        """A root that only leads to the changes is not listed."""
        if self.changes is None or self.changes.must_list(""):
            return root
        return root._replace(only=dict.fromkeys(self.changes.ways.get("", ())))

    def rechecks_since(self, since_ns: int | None) -> int | None:
        """The destination's ctime from which files are read. `since_ns` is that of a plain run."""
        if not (self._verifies and self.changes):
            return since_ns
        return min(self._about.checked_ns, self._about.checked_ns if since_ns is None else since_ns)

    def take_in(self, out: Outcome) -> None:
        self._with_extras.update(out.with_extras)
        self._restless.update(out.restless)

    def record(self, finished: bool) -> None:
        """Call after the flush."""
        report, changes, about = self._report, self.changes, self._about
        if changes is None:
            return
        total = report.total
        if finished and not changes.whole:  # the files of the directories that were passed over
            passed_over = max(0, about.files - total.found_files)
            total.found_files += passed_over
            total.skipped += passed_over
        if self._catalogue is None or self._sides.options.dry_run:
            return
        if not self._verifies and (changes.whole or changes.changed or changes.unknown):
            about = about._replace(top="" if report.fatal or report.waiting else self._top())
        failed = [_path(error) for error in report.errors[self._errors_before :]]
        with self._or_give_up():
            # The pass has copied from another directory than the scan saw, which may yet be renamed back.
            suspects = self._catalogue.replaced(self._restless)
            if not finished or "" in failed:
                self._catalogue.end_pass(about, suspects)
                return
            unsettled = {split(path)[0] for path in failed + suspects}
            if self._verifies:
                slack = _COARSE_NS if self._sides.destination.traits.crosses_network else _TICK_NS
                about = about._replace(checked_ns=self._started_ns - slack)
                suspects += [_path(each) for each in report.differences if _is_unproven(each)]
            elif total.failed > total.only_changing:  # then nothing was deleted
                unsettled |= self._with_extras
            self._catalogue.confirm_pass(about, unsettled, failed + suspects)


def _scan_source(
    sides: plan.Sides, runner: Runner, journal: Journal, report: Report, control: Control
) -> bool:
    """The first half of an incremental pass: a walk of the source alone, for its directories' digests."""
    location = sides.source.location
    options = replace(sides.options, manifest=None, hash=None, verify=False, backup_dir=None)
    shared = store_context("digest", location, location, options, sides.source.context.umask)
    with closing(open_store(location, shared, True, sides.source.handover(True))) as store:
        alone = plan.Sides(store, store, sides.entry, None, None, options)
        context = Context(job_for("digest", alone, runner), store, store)
        runner.start(context)
        return walk(context, plan.first_unit(alone), None, runner, journal, report, control)


def _path(event: Failure | Difference) -> str:
    """The root's, for a failure of the whole run."""
    return "" if event.path in (None, ".") else str(event.path).rstrip("/")


def _is_unproven(difference: Difference) -> bool:
    return difference.kind == "missing" or not _OF_CONTENT.isdisjoint(difference.detail.split(", "))


def _first_level(store: Store) -> object:
    """No ctimes: a backup or a new SELinux label moves those."""
    with store.folder(Place("", ""), Remarks()) as folder:
        listing = folder.scan(WHOLE)
        entries = folder.entries(listing._replace(keys=listing.keys[:_FIRST_LEVEL_STATS]))
    return listing.keys, [(e.size, e.mtime_ns, e.mode, e.uid, e.gid, e.inode, e.etag) for e in entries]
