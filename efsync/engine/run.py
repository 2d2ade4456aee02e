"""Runs one copy, move or verify from its arguments to its result."""

import dataclasses
from collections.abc import Callable
from contextlib import ExitStack, closing

from efsync.config.locations import PACK, PATH, STREAM, Location, parse_location
from efsync.config.options import Options
from efsync.core.errors import SourceNotFoundError, UsageError
from efsync.engine import guards, plan, registry
from efsync.engine.control import Control
from efsync.engine.pauses import Pauses
from efsync.engine.report import Report
from efsync.engine.waiting import Rounds
from efsync.engine.walking import choose_runner, job_for, walk
from efsync.host.limits import current_umask
from efsync.journal.index import IndexReader
from efsync.journal.journal import JobRecord, Journal
from efsync.journal.unflushed import Unflushed
from efsync.runners.base import Runner
from efsync.stores import open_store
from efsync.stores.context import StoreContext
from efsync.stores.defaults import with_configured_limits
from efsync.work.context import Context
from efsync.work.job import Command, backup_context, store_context
from efsync.work.outcome import Outcome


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
        if command != "copy":
            raise UsageError(f"{command} cannot take a stream")
        if destination.scheme == PACK:
            raise UsageError("a stream cannot go into an archive, as tar needs each file's size first")
        from efsync.engine.streams import run_stream

        run_stream(source, destination, options, report)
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
        scanner = None
        if options.incremental:  # a runner may fork, so this one too is made before any store is open
            scanner = stack.enter_context(closing(choose_runner(source, source, options, report)))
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
            from efsync.engine.move_guards import refuse_unsafe_move

            refuse_unsafe_move(sides)
        if options.manifest:
            from efsync.engine.manifest import keeping_manifest

            stack.enter_context(keeping_manifest(options.manifest, command, options, report))
        stack.callback(runner.close)  # the workers are gone before the lock is let go
        _carry_out(command, sides, record, (scanner, runner), journal, report, control, stack)
        return rounds.wait_for_next()  # with the job's lock held, so that it shows as running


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
            from efsync.engine.move_guards import finish_if_moved

            with Journal(options.state_dir, lambda warning: None, create=False) as journal:
                if finish_if_moved(ours, theirs, journal):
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
    guards.refuse_misplaced_backup(ours, theirs, backup, is_tree=not sides.single_name)
    if location.scheme == PATH:  # a later --resume may start in another directory
        sides = sides._replace(options=dataclasses.replace(sides.options, backup_dir=backup.address()))
    return sides._replace(backup=backup)


def _carry_out(
    command: Command,
    sides: plan.Sides,
    record: JobRecord,
    runners: tuple[Runner | None, Runner],
    journal: Journal,
    report: Report,
    control: Control,
    stack: ExitStack,
) -> None:
    source, destination, (scanner, runner) = sides.source, sides.destination, runners
    first, changes = plan.first_unit(sides), not destination.context.read_only
    cache = destination.cache_identity()
    unflushed = Unflushed(journal.database, record.id, record.destination, cache, sides.options.verify)
    recheck_since_ns, incremental = unflushed.recheck_since_ns, None
    if scanner:
        from efsync.engine.incremental import Incremental

        incremental = stack.enter_context(closing(Incremental(sides, command, journal, report)))
        whole = unflushed.after_crash or sides.options.manifest is not None
        if not incremental.plan(scanner, control, whole):
            return
        stack.enter_context(report.observed_by(incremental.take_in))
        first, recheck_since_ns = incremental.narrowed(first), incremental.rechecks_since(recheck_since_ns)
    if changes:
        is_mirror = not (sides.single_name or source.location.is_gathered)
        destination.create_root(sides.entry if is_mirror else None)
        if sides.old and is_mirror:
            destination.adopt_root(sides.entry, remarks := Outcome())
            report.absorb(remarks)
        if sides.backup:
            sides.backup.create_root(sides.old)
    job = dataclasses.replace(
        job_for(command, sides, runner),
        rerun=changes and journal.has_job(record.id),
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
