"""A job's entry in the journal: its lock, what a later `--resume` needs, its failures, and who overwrote whom."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager

from efsync.config.locations import URL, mask_secrets
from efsync.config.options import stored_options
from efsync.core.errors import ItemError, UsageError
from efsync.core.model import NAMELESS, split
from efsync.engine.guards import look_up
from efsync.engine.plan import Sides
from efsync.engine.report import Report
from efsync.host.mounts import is_within
from efsync.journal.history import WHOLE_JOB
from efsync.journal.journal import JobRecord, Journal, Settings
from efsync.work.job import Command


def record_of(sides: Sides, command: Command) -> JobRecord:
    stores = (sides.source, sides.destination)
    urls = [store.location.path for store in stores if store.location.scheme == URL]
    secret = sides.options.storage_options or any(mask_secrets(url) != url for url in urls)
    settings: Settings = {
        "options": stored_options(sides.options)
        | dict(sides.source.identity().pinned_options)
        | dict(sides.destination.identity().pinned_options),
        "command": command,
        "mounts": [store.identity().mount for store in stores],
        "service": sides.destination.identity().service,
        "single": sides.single_name is not None,
        "obstacle": "its password or storage options were not stored; run its own command again"
        if secret
        else "",
    }
    if (location := sides.source.location).is_gathered:
        settings["names"], settings["wildcard"] = list(location.names), location.wildcard
    return JobRecord(sides.job_id, *sides.addresses, settings)


@contextmanager
def running(journal: Journal, record: JobRecord) -> Iterator[None]:
    lock = journal.lock(record.id)
    try:
        if not lock.acquire():
            raise UsageError(f"this job ({record.id}) is already running; see `efsync status`")
    except OSError as error:
        journal.database.give_up(error)
    try:
        yield
    finally:
        lock.release()


def narrowed(journal: Journal, record: JobRecord, sides: Sides) -> Sides:
    """For --retry-failed: the same job, with only the files that it failed on."""
    if not sides.options.retry_failed:
        if not sides.destination.context.read_only:
            journal.history.set_failures(record.id, 0, ())  # if this run is cut short, the list is not all
        return sides
    failed = {each.path or WHOLE_JOB for each in journal.history.failures(record.id)}
    if not failed:
        raise UsageError("--retry-failed: this job has no failures on record; see `efsync status`")
    if sides.single_name or WHOLE_JOB in failed:
        return sides
    # A path is a key as it is: a//b has a directory with no name. Only a directory's own object ends in a slash.
    failed = {"/".join(name or NAMELESS for name in path.rstrip("/").split("/")) for path in failed}
    listed = sides.options.files_from
    names = {name for name in failed if failed.isdisjoint(_parents(name))}
    if listed is not None:
        # The retry keeps to the job's list, which may name only a part of a directory that failed.
        below = {name for name in listed if not failed.isdisjoint(_parents(name))}
        names = below | (names if sides.whole_directories else names.intersection(listed))
        if not sides.whole_directories and not names:
            return sides
    options = dataclasses.replace(sides.options, files_from=tuple(sorted(names)))
    return sides._replace(options=options, whole_directories=sides.whole_directories or listed is None)


def _parents(path: str) -> Iterator[str]:
    while path := split(path)[0]:
        yield path


def record_end(journal: Journal, record: JobRecord, report: Report, finished: bool) -> None:
    total = report.total
    failed = total.failed + bool(report.fatal)
    outcome = "interrupted" if not (finished or report.fatal) else "failed" if failed else "done"
    if outcome == "done" and total.pending:
        outcome = "pending"  # the job stays, so that --resume can finish it once the objects are restored
    journal.history.end_run(record.id, outcome, total.copied, failed, total.moved)
    if finished and failed:
        journal.history.set_failures(record.id, failed, report.errors)
    elif outcome == "done":
        journal.drop_job(record.id)


def mark_overwritten(journal: Journal, record: JobRecord, sides: Sides) -> None:
    """An unfinished job that writes to the same place from another source must not resume unasked."""
    overwritten = []
    for other in journal.jobs(record.settings.get("batch")):  # one command's sources never land on one name
        if other.source == record.source or other.settings.get("service") != record.settings["service"]:
            continue
        ours, theirs = record.destination.rstrip("/"), other.destination.rstrip("/")
        try:
            if is_within(ours, theirs) or (
                is_within(theirs, ours)
                and not sides.single_name
                and look_up(sides.source, theirs[len(ours) + 1 :])
            ):
                overwritten.append(other.id)
        except (OSError, ItemError):
            overwritten.append(other.id)
    if overwritten:
        journal.mark_overwritten(overwritten, record.source)
