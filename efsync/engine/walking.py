"""What every command that walks a tree does: choose a runner, describe the job, and run its phases."""

import dataclasses
import os

from efsync.config.locations import PATH, Location
from efsync.config.options import Options
from efsync.core.events import Start
from efsync.core.quantities import MIB
from efsync.engine import plan
from efsync.engine.control import Control
from efsync.engine.flushing import Flushing
from efsync.engine.phases import Phases
from efsync.engine.report import Report
from efsync.engine.scheduler import Scheduler
from efsync.host.limits import usable_cpus
from efsync.journal.journal import Journal
from efsync.journal.unflushed import Unflushed
from efsync.runners.base import Runner
from efsync.work.context import Context
from efsync.work.job import Command, Job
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


def job_for(command: Command, sides: plan.Sides, runner: Runner) -> Job:
    """As it is for a run with no journal."""
    source, destination, options = sides.source, sides.destination, sides.options
    traits, local = destination.traits, runner.on_this_host
    # A stage is confirmed from its listing, and a unit on another host may write into it too late.
    can_stage = traits.is_file_system and traits.crosses_network and local and command in ("copy", "move")
    return Job(
        id=destination.context.job,
        source=source.location,
        destination=destination.location,
        destination_address=destination.address(),
        options=dataclasses.replace(options, scheduler=None, files_from=None),
        command=command,
        single_name=sides.single_name,
        staging=can_stage and options.stage_dirs and options.files_from is None and not sides.single_name,
        rerun=False,
        umask=destination.context.umask,
        processes=runner.processes,
        index=None,
        handovers=(source.handover(local), destination.handover(local)),
        on_cluster=not local,
        backup=(sides.backup.location, sides.backup.handover(local)) if sides.backup else None,
    )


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
        selects = options.include or report.total.left_out or (first.only is not None and not job.single_name)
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
