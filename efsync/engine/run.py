"""Runs one copy, move or verify from its arguments to its result."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from efsync.config.locations import PACK, PATH, STREAM, Location, parse_location
from efsync.config.options import Options, flag
from efsync.core.errors import FatalError, SourceNotFoundError, UsageError
from efsync.core.events import Start
from efsync.core.quantities import MIB
from efsync.engine import guards, move_guards, plan, registry
from efsync.engine.control import Control
from efsync.engine.flushing import Flushing
from efsync.engine.pauses import Pauses
from efsync.engine.phases import Phases
from efsync.engine.report import Report
from efsync.engine.scheduler import Scheduler
from efsync.engine.waiting import Rounds
from efsync.host.limits import current_umask, usable_cpus
from efsync.journal.index import IndexReader
from efsync.journal.journal import JobRecord, Journal
from efsync.journal.unflushed import Unflushed
from efsync.runners.base import Runner
from efsync.stores import open_store
from efsync.stores.context import StoreContext
from efsync.stores.defaults import with_configured_limits
from efsync.work.context import Command, Context, Job, backup_context, store_context
from efsync.work.outcome import Outcome
from efsync.work.units import Enter

_MOST_PROCESSES = 16


def choose_runner(source: Location, destination: Location, options: Options, report: Report) -> Runner:
    if options.scheduler not in (None, "inline"):
        from efsync.runners.dask.runner import DaskRunner

        return DaskRunner(options, (source, destination), report.warn)
    one_small_file = (
        source.scheme == PATH and os.path.isfile(source.path) and os.path.getsize(source.path) <= 8 * MIB
    )
    if options.scheduler or one_small_file:
        from efsync.runners.local.inline import InlineRunner

        return InlineRunner()
    from efsync.runners.local.processes import WORKER_MODULES, ProcessRunner

    modules = WORKER_MODULES[source.scheme] + WORKER_MODULES[destination.scheme]
    return ProcessRunner(options.processes or min(usable_cpus(), _MOST_PROCESSES), modules)


def run_job(
    source: Location,
    destination: Location,
    options: Options,
    report: Report,
    control: Control,
    command: Command = "copy",
    approve: Callable[[JobRecord], None] = lambda record: None,
) -> None:
    """Raises if the job cannot start. All that happens after that is in the report.

    `approve` sees the resolved job before anything is changed, and may refuse it by raising.
    """
    if STREAM in (source.scheme, destination.scheme):
        _refuse_for_stream(command, options)
        if destination.scheme == PACK:
            raise UsageError("a stream cannot go into an archive, as tar needs each file's size first")
        from efsync.engine.streams import run_stream

        run_stream(source, destination, with_configured_limits(options, source, destination), report)
        return
    rounds = Rounds(options, report, control)
    while _run_once(source, destination, options, report, control, command, approve, rounds):
        pass


def _run_once(
    source: Location,
    destination: Location,
    options: Options,
    report: Report,
    control: Control,
    command: Command,
    approve: Callable[[JobRecord], None],
    rounds: Rounds,
) -> bool:
    """True if --wait calls for another round."""
    with ExitStack() as stack:
        runner = stack.enter_context(closing(choose_runner(source, destination, options, report)))
        options = with_configured_limits(options, source, destination)
        shared = store_context(command, source, destination, options, current_umask())
        shared.on_pause = Pauses(report.announce_pause)
        sides = _open_sides(stack, command, source, destination, shared)
        if sides is None:
            return False
        record = registry.record_of(sides, command)
        approve(record)
        changes = not shared.read_only
        journal = stack.enter_context(Journal(options.state_dir, report.warn, create=changes))
        if changes:
            stack.enter_context(registry.running(journal, record))
        sides = registry.narrowed(journal, record, sides)
        shared.job = record.id
        if sides.backup:
            sides.backup.context.job = record.id
        shared.recall = stack.enter_context(closing(IndexReader(journal.database.path))).recall
        if command == "move":
            move_guards.refuse_unsafe_move(sides)
        if options.manifest:
            stack.enter_context(_keeping_manifest(options.manifest, command, options, report))
        stack.callback(runner.close)  # the workers are gone before the lock is let go
        _carry_out(command, sides, record, runner, journal, report, control, stack)
        return rounds.wait_for_next()  # with the job's lock held, so that it shows as running


@contextmanager
def _keeping_manifest(path: str, command: Command, options: Options, report: Report) -> Iterator[None]:
    from efsync.engine.manifest import Manifest, refuse_other_file

    refuse_other_file(path)
    if options.dry_run:
        report.warn(f"a dry run does not write the manifest {path}")
        yield
        return
    # The files that an earlier run moved or copied do not come up again in these runs.
    append = command == "move" or options.retry_failed or report.has_manifest
    with closing(Manifest(path, append)) as manifest, report.observed_by(manifest.take_in):
        report.has_manifest = True
        yield
        try:
            manifest.flush()
        except FatalError as error:
            report.fatal = report.fatal or error


def _refuse_for_stream(command: Command, options: Options) -> None:
    if command != "copy":
        raise UsageError(f"{command} cannot take a stream")
    for name in ("manifest", "backup_dir", "min_age", "max_age", "min_size", "max_size", "restore"):
        if getattr(options, name) is not None:
            raise UsageError(f"{flag(name)} cannot go with a stream")
    for name in ("watch", "incremental", "verify"):
        if getattr(options, name):
            raise UsageError(f"{flag(name)} cannot go with a stream")


def _open_sides(
    stack: ExitStack, command: Command, source: Location, destination: Location, shared: StoreContext
) -> plan.Sides | None:
    """None if this is a move that has nothing left to do."""
    options = shared.options
    ours = stack.enter_context(closing(open_store(source, shared, True)))
    theirs = stack.enter_context(closing(open_store(destination, shared, False)))
    try:
        sides = plan.resolve(ours, theirs, options, command)
    except SourceNotFoundError:
        if command == "move" and not options.dry_run:
            with Journal(options.state_dir, lambda warning: None, create=False) as journal:
                if move_guards.finish_if_moved(ours, theirs, journal):
                    return None
        raise
    if options.verify and theirs.traits.keeps_snapshots:
        raise UsageError(
            "--verify cannot read a pack that is still being filled; run efsync verify afterwards"
        )
    if options.backup_dir is None:
        return sides
    location = parse_location(options.backup_dir)
    if location.scheme != destination.scheme:
        raise UsageError(f"--backup-dir {location} must be on the same storage as {theirs.address()}")
    backup = stack.enter_context(closing(open_store(location, backup_context(shared), False)))
    guards.refuse_misplaced_backup(ours, theirs, backup, is_tree=not sides.renamed)
    if location.scheme == PATH:  # a later --resume may start in another directory
        sides = sides._replace(options=dataclasses.replace(sides.options, backup_dir=backup.address()))
    return sides._replace(backup=backup)


def job_for(command: Command, sides: plan.Sides, runner: Runner) -> Job:
    """As it is for a run with no journal."""
    source, destination, options = sides.source, sides.destination, sides.options
    traits, local = destination.traits, runner.on_this_host
    # A stage is confirmed from its listing, and a unit on another host may write into it too late.
    can_stage = traits.is_file_system and traits.waits and local and command in ("copy", "move")
    return Job(
        id=destination.context.job,
        source=source.location,
        destination=destination.location,
        destination_address=destination.address(),
        options=dataclasses.replace(options, scheduler=None, files_from=None),
        command=command,
        renamed=sides.renamed,
        staging=can_stage and options.stage_dirs and options.files_from is None and not sides.renamed,
        rerun=False,
        umask=destination.context.umask,
        processes=runner.processes,
        index=None,
        handovers=(source.handover(local), destination.handover(local)),
        on_cluster=not local,
        backup=(sides.backup.location, sides.backup.handover(local)) if sides.backup else None,
    )


def _carry_out(
    command: Command,
    sides: plan.Sides,
    record: JobRecord,
    runner: Runner,
    journal: Journal,
    report: Report,
    control: Control,
    stack: ExitStack,
) -> None:
    source, destination = sides.source, sides.destination
    first, changes = plan.first_unit(sides), not destination.context.read_only
    unflushed = Unflushed(journal.database, record.id, record.destination, destination.cache_identity())
    recheck_since_ns, incremental = unflushed.doubt.recheck_since_ns, None
    if sides.options.incremental:
        from efsync.engine.incremental import Incremental

        incremental = stack.enter_context(closing(Incremental(sides, command, journal, report)))
        whole = recheck_since_ns is not None or sides.options.manifest is not None
        if not incremental.plan(lambda own: _scan_source(sides, journal, own, control), whole):
            return
        stack.enter_context(report.observed_by(incremental.take_in))
        first, recheck_since_ns = incremental.narrowed(first), incremental.rechecks_since(recheck_since_ns)
    if changes:
        destination.create_root(None if sides.renamed else sides.entry)
        if sides.old:
            destination.adopt_root(sides.entry, remarks := Outcome())
            report.absorb(remarks)
        if sides.backup:
            sides.backup.create_root(sides.old)
    job = dataclasses.replace(
        job_for(command, sides, runner),
        rerun=changes and any(job.id == record.id for job in journal.jobs()),
        index=journal.database.path if runner.on_this_host and journal.database.usable else None,
        recheck_since_ns=recheck_since_ns,
        changes=incremental.changes if incremental else None,
    )
    context = Context(job, source, destination, sides.backup)
    runner.start(context)
    if changes:
        registry.mark_overwritten(journal, record, sides)
        journal.start_job(record)
        unflushed.mark()
    finished = walk(context, first, sides.addresses, runner, journal, report, control, unflushed)
    if incremental:
        incremental.record(finished)
    if changes:
        registry.record_end(journal, record, report, finished)


def _scan_source(sides: plan.Sides, journal: Journal, report: Report, control: Control) -> bool:
    """The first half of an incremental pass: a walk of the source alone, for its directories' digests."""
    location = sides.source.location
    options = dataclasses.replace(sides.options, manifest=None, hash=None, backup_dir=None)
    with ExitStack() as stack:
        runner = stack.enter_context(closing(choose_runner(location, location, options, report)))
        shared = store_context("digest", location, location, options, sides.source.context.umask)
        store = stack.enter_context(closing(open_store(location, shared, True, sides.source.handover(True))))
        alone = plan.Sides(store, store, sides.entry, None, None, options)
        context = Context(job_for("digest", alone, runner), store, store)
        runner.start(context)
        return walk(context, plan.first_unit(alone), None, runner, journal, report, control)


def walk(
    context: Context,
    first: Enter,
    addresses: tuple[str, str] | None,
    runner: Runner,
    journal: Journal,
    report: Report,
    control: Control,
    unflushed: Unflushed | None = None,
) -> bool:
    """Runs all the phases on a runner that has started. False if the run was stopped on the way."""
    job, options = context.job, context.options
    scheduler = Scheduler(context, runner, journal, report, control, first.directory)
    flushing = Flushing(context, unflushed)
    phases = Phases(context, scheduler, report, flushing)
    if addresses:
        report.emit(_start_event(context, runner, *addresses))
    was_polled, control.is_polled = control.is_polled, True
    try:
        with report.observed_by(flushing.take_in), report.observed_by(phases.commits.take_in):
            phases.run(first)
    finally:
        control.is_polled = was_polled
        runner.close()
        scheduler.save()
        phases.abort_what_would_leak()
    report.progress(scanning=False, final=True)
    finished = not scheduler.stopping
    if finished:
        selects = options.include or report.total.left_out or (first.only is not None and not job.renamed)
        report.conclude(bool(selects) and (job.changes is None or job.changes.whole), options.dry_run)
    return finished


def _start_event(context: Context, runner: Runner, source: str, destination: str) -> Start:
    return Start(
        job=context.job.id,
        source=source,
        destination=destination,
        source_kind=context.source.traits.label,
        destination_kind=context.destination.traits.label if destination else "",
        processes=runner.processes,
        threads=runner.threads,
        staging=context.job.staging,
        dry_run=context.options.dry_run,
        as_of=context.options.as_of,
    )
