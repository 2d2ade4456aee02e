"""Copies or moves several sources, or the matches of a wildcard, into one directory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from efsync.config.locations import STREAM, URL, Location, parse_location
from efsync.config.options import Options
from efsync.core.errors import EfsyncError, SourceNotFoundError, UsageError
from efsync.core.model import Kind
from efsync.engine import sources
from efsync.engine.collisions import refuse_collisions
from efsync.engine.control import Control
from efsync.engine.plan import job_id
from efsync.engine.report import Report
from efsync.engine.resume import record_only, retry_failed
from efsync.engine.run import run_job
from efsync.engine.scattered import merge_files
from efsync.engine.sources import Part
from efsync.journal.journal import JobRecord, Journal
from efsync.work.job import Command
from efsync.work.outcome import Outcome


def gather(
    given: Sequence[Location],
    into: Location,
    options: Options,
    report: Report,
    control: Control,
    command: Command,
) -> None:
    """Each source lands under its own name, and each match by its path below the last fixed directory."""
    if into.scheme == STREAM:
        raise UsageError(f"{into} is a stream, so it can take only one file; `efsync cat` shows several")
    parts = list(_placed(sources.parts_of(given, options), options, report))
    join_batch, is_alone = partial(_join_batch, job_id([*given, into])), len(parts) == 1
    queued: dict[Part, str] = {}
    if not is_alone:
        refuse_collisions(parts, into, options, control, command)
        if command == "copy":
            parts = merge_files(parts, into, options)
        parts, queued = _register(parts, into, options, report, control, command, join_batch)
    for part, its_options, own in sources.each_part(parts, options, report, control):
        if options.delete and (report.total.failed or options.max_delete is not None):
            its_options = _within_limit(its_options, report)
        run = retry_failed if options.retry_failed else partial(run_job, approve=join_batch)
        try:
            with own.observed_by(partial(_prefix_rows, part.prefix)):
                run(*_job(part, into, its_options), own, control, command)
        except EfsyncError as error:
            if is_alone:
                raise
            own.fail(str(error))  # earlier parts have changed something, so this is no refusal
            if isinstance(error, SourceNotFoundError) and part in queued:  # an earlier part may have moved it
                with Journal(options.state_dir, report.warn) as journal:
                    journal.drop_job(queued[part])
        if part.source.wildcard and not (
            own.total.found_files or own.total.failed or own.fatal or control.signal
        ):
            own.fail(str(sources.no_match(part.source)))


def _join_batch(batch: str, record: JobRecord) -> None:
    record.settings["batch"] = batch


def _placed(parts: Sequence[Part], options: Options, report: Report) -> Iterator[Part]:
    """A directory with a job of its own is copied to its name below the destination, which is its prefix."""
    for part in parts:
        if part.source.is_gathered:
            yield part
        elif (entry := sources.inspect(part.source, options)) is None:
            report.fail(f"the source {part.source} does not exist")
        else:
            yield part._replace(
                prefix=f"{sources.landing_name(part.source)}/" * (entry.kind is Kind.DIRECTORY)
            )


def _job(part: Part, into: Location, options: Options) -> tuple[Location, Location, Options]:
    if part.source.is_gathered:
        return part.source, into, options
    if options.backup_dir is not None and part.prefix:
        kept = parse_location(options.backup_dir).below(part.prefix)
        options = replace(options, backup_dir=kept.path if kept.scheme == URL else str(kept))
    # A file has no folder of its own for --delete to act in.
    return part.source, into.below(part.prefix), replace(options, delete=options.delete and bool(part.prefix))


def _within_limit(options: Options, report: Report) -> Options:
    """An error in an earlier part holds back the deletes of the later ones, and all share --max-delete."""
    if report.total.failed:
        report.warn("nothing more is deleted, because of the errors above")
        return replace(options, delete=False)
    return replace(options, max_delete=max(0, (options.max_delete or 0) - report.total.deleted))


def _prefix_rows(prefix: str, out: Outcome) -> None:
    if prefix:
        out.rows = [row._replace(path=prefix + row.path) for row in out.rows]


def _register(
    parts: Sequence[Part],
    into: Location,
    options: Options,
    report: Report,
    control: Control,
    command: Command,
    join_batch: Callable[[JobRecord], None],
) -> tuple[list[Part], dict[Part, str]]:
    """Meets every part's refusals first. Then journals them all, so that a bare --resume knows those not begun.

    Returns the parts to run, and the job ids of those that are new to the journal.
    """
    queued: dict[Part, str] = {}
    records: dict[Part, JobRecord] = {}
    for part in parts:
        try:
            if record := record_only(*_job(part, into, options), control, command):
                records[part] = record
        except SourceNotFoundError as error:
            report.fail(str(error))
    with Journal(options.state_dir, report.warn, create=not options.dry_run) as journal:
        known = {job.id: job for job in journal.jobs()}
        if options.retry_failed:
            return [
                part for part, record in records.items() if record.id in known and known[record.id].failed
            ], queued
        for part, record in records.items() if command != "verify" and not options.dry_run else ():
            if record.id not in known:
                join_batch(record)
                journal.queue_job(record)
                queued[part] = record.id
    return list(records), queued
