"""Runs one copy or verify from its arguments to its result."""

import dataclasses
import os
from collections.abc import Callable
from contextlib import ExitStack, closing

from efsync.config.locations import PATH, STREAM, Location
from efsync.config.options import Options
from efsync.core.errors import UsageError
from efsync.core.events import Start
from efsync.core.quantities import MIB
from efsync.engine import plan, registry
from efsync.engine.control import Control
from efsync.engine.pauses import Pauses
from efsync.engine.phases import Phases
from efsync.engine.report import Report
from efsync.engine.scheduler import Scheduler
from efsync.host.limits import current_umask, usable_cpus
from efsync.journal.index import IndexReader
from efsync.journal.journal import JobRecord, Journal
from efsync.runners.base import Runner
from efsync.stores import open_store
from efsync.work.context import Command, Context, Job, store_context

_MOST_PROCESSES = 16


def choose_runner(source: Location, destination: Location, options: Options) -> Runner:
    if options.scheduler not in (None, "inline"):
        from efsync.runners.dask.runner import DaskRunner

        return DaskRunner(options, (source, destination))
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
        if command != "copy":
            raise UsageError(f"{command} cannot take a stream")
        from efsync.engine.streams import run_stream

        run_stream(source, destination, options, report)
        return
    with ExitStack() as stack:
        runner = stack.enter_context(closing(choose_runner(source, destination, options)))
        shared = store_context(command, source, destination, options, current_umask())
        shared.on_pause = Pauses(report.announce_pause)
        stores = [open_store(source, shared, True), open_store(destination, shared, False)]
        for store in stores:
            stack.callback(store.close)
        sides = plan.resolve(stores[0], stores[1], options, command)
        record = registry.record_of(sides, command)
        approve(record)
        changes = not shared.read_only
        journal = stack.enter_context(Journal(options.state_dir, report.warn, create=changes))
        if changes:
            stack.enter_context(registry.running(journal, record))
        sides = registry.narrowed(journal, record, sides)
        shared.job = record.id
        shared.recall = stack.enter_context(closing(IndexReader(journal.database.path))).recall
        stack.callback(runner.close)  # the workers are gone before the lock is let go
        _carry_out(command, sides, record, runner, journal, report, control)


def _job_for(command: Command, sides: plan.Sides, record: JobRecord, runner: Runner, journal: Journal) -> Job:
    source, destination, options = sides.source, sides.destination, sides.options
    traits, local = destination.traits, runner.on_this_host
    # A stage is confirmed from its listing, and a unit on another host may write into it too late.
    staging = traits.is_file_system and traits.waits and options.stage_dirs and local
    return Job(
        record.id,
        source.location,
        destination.location,
        destination.address(),
        dataclasses.replace(options, scheduler=None, files_from=None),
        command,
        sides.renamed,
        staging and options.files_from is None and not sides.renamed and command != "verify",
        any(job.id == record.id for job in journal.jobs()) and not destination.context.read_only,
        destination.context.umask,
        runner.processes,
        journal.database.path if local and journal.database.usable else None,
        (source.handover(local), destination.handover(local)),
        on_cluster=not local,
    )


def _carry_out(
    command: Command,
    sides: plan.Sides,
    record: JobRecord,
    runner: Runner,
    journal: Journal,
    report: Report,
    control: Control,
) -> None:
    source, destination, options = sides.source, sides.destination, sides.options
    first = plan.first_unit(sides)
    if not destination.context.read_only:
        destination.create_root(None if sides.renamed else sides.entry)
    context = Context(_job_for(command, sides, record, runner, journal), source, destination)
    runner.start(context)
    scheduler = Scheduler(context, runner, journal, report, control, first.directory)
    phases = Phases(context, scheduler, report)
    if not context.read_only:
        registry.mark_overwritten(journal, record, sides)
        journal.start_job(record)
    labels = source.traits.label, destination.traits.label
    staging = context.job.staging
    report.emit(
        Start(
            record.id,
            *sides.addresses,
            *labels,
            runner.processes,
            runner.threads,
            staging,
            options.dry_run,
            options.as_of,
        )
    )
    control.is_polled = True
    try:
        phases.run(first)
    finally:
        control.is_polled = False
        runner.close()
        scheduler.save()
        phases.abort_what_would_leak()
    report.progress(scanning=False, final=True)
    if not scheduler.stopping:
        report.conclude(
            filtered=bool(options.include or report.total.left_out) or options.files_from is not None
        )
    if not context.read_only:
        registry.record_end(journal, record, report, finished=not scheduler.stopping)
