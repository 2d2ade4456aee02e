"""Runs the journal's jobs again, with the options they were started with: --resume and --retry-failed."""

from dataclasses import replace
from functools import partial

from efsync.config.flags import DURATION, RATE, Group
from efsync.config.locations import S3, STREAM, Location, parse_location
from efsync.config.options import FLAGS, Options, flag, flags_in
from efsync.config.stored import merge_options
from efsync.core.errors import EfsyncError, UsageError
from efsync.core.text import shell_word
from efsync.engine.control import Control
from efsync.engine.report import Report
from efsync.engine.run import run_job
from efsync.host.mounts import same_mount
from efsync.journal.journal import JobRecord, Journal
from efsync.work.job import Command

_DELETING = flags_in([Group.DELETION])


def resume_all(direction: str, given: Options, report: Report, control: Control) -> None:
    for name in (*flags_in([Group.SELECTION]), "delete"):
        if name in given.given and (getattr(given, name) or name == "files_from"):
            raise UsageError(f"{flag(name)} needs SRC and DST; a bare --resume uses each job's own")
    with Journal.existing(given.state_dir) as journal:
        jobs = [
            job for job in journal.jobs() if _goes(job, direction) and (job.failed or not given.retry_failed)
        ]
        running = {job.id for job in jobs if journal.lock(job.id).is_held()}
        journal.insist()
    for job in jobs:
        name = f"{job.id} ({job.source} -> {job.destination})"
        if job.id in running:
            report.warn(f"job {name} is still running")
            continue
        if job.command == "move":
            command = command_of(job) + " --retry-failed" * given.retry_failed
            report.warn(f"a move goes on only with its SRC and DST. To finish job {job.id}, run: {command}")
            continue
        own = Report(report.emit)  # whether a job may delete, or is done, depends on its own failures
        own.has_manifest = report.has_manifest
        try:
            _resume(job, given, own, control)
        except EfsyncError as error:
            own.fail(f"passed over job {name}: {error}. `efsync status --forget {job.id}` drops it")
        if own.fatal:
            own.fail(str(own.fatal))
        report.total.add(own.total)
        report.has_manifest = own.has_manifest
        if control.signal:
            break


class _Resolved(Exception):
    """Carries the record of a job that was started only to learn what its SRC and DST stand for."""


def record_only(
    source: Location, destination: Location, given: Options, control: Control, command: Command
) -> JobRecord | None:
    """Resolves a job and meets its refusals, but changes nothing. None if it has nothing left to do."""

    def stop(record: JobRecord) -> None:
        raise _Resolved(record)

    silent = Report(lambda event: None)
    try:
        run_job(source, destination, replace(given, scheduler="inline"), silent, control, command, stop)
    except _Resolved as resolved:
        record: JobRecord = resolved.args[0]
        return record
    return None


def retry_failed(
    source: Location,
    destination: Location,
    given: Options,
    report: Report,
    control: Control,
    command: Command,
) -> None:
    """Finds the failed job by its two ends, so that none of its flags need be typed again."""
    if STREAM in (source.scheme, destination.scheme):
        raise UsageError("--retry-failed needs a directory as the source")
    if wanted := record_only(source, destination, given, control, command):
        _run_again(_failed_job(wanted, given), source, destination, given, report, control)


def _failed_job(wanted: JobRecord, given: Options) -> JobRecord:
    def ends(job: JobRecord) -> tuple[object, ...]:
        return job.command, _source_of(job), job.destination, job.settings.get("service")

    with Journal.existing(given.state_dir) as journal:
        jobs = [job for job in journal.jobs() if ends(job) == ends(wanted)]
    if exact := [job for job in jobs if job.id == wanted.id]:
        jobs = exact
    elif jobs and given.given & flags_in([Group.SELECTION]).keys():
        raise UsageError("the job with this SRC and DST has other filters; --retry-failed needs none")
    if len(jobs) > 1:
        commands = "; ".join(f"{command_of(job)} --retry-failed" for job in jobs)
        raise UsageError(f"several jobs have this SRC and DST; add the filters of one: {commands}")
    if not jobs:
        raise UsageError(f"no {wanted.command} with this SRC and DST has failures; see `efsync status`")
    if not jobs[0].failed:
        raise UsageError("this job did not run to its end, so more is left to do; leave out --retry-failed")
    return jobs[0]


def _goes(job: JobRecord, direction: str) -> bool:
    if direction == "move":
        return job.command == "move"
    side = {"upload": job.destination, "download": job.source}.get(direction)
    return side is None or parse_location(side).is_remote


def _source_of(job: JobRecord) -> Location:
    names, wildcard = job.settings.get("names", ()), job.settings.get("wildcard", "")
    return parse_location(job.source)._replace(names=tuple(names), wildcard=wildcard)


def _resume(job: JobRecord, given: Options, report: Report, control: Control) -> None:
    if job.settings.get("obstacle"):
        raise UsageError(job.settings["obstacle"])
    _run_again(job, _source_of(job), parse_location(job.destination), given, report, control)


def _run_again(
    job: JobRecord, source: Location, destination: Location, given: Options, report: Report, control: Control
) -> None:
    if job.overwritten_by:
        raise UsageError(f"a later job has overwritten its destination from {job.overwritten_by}")
    stored = job.settings.get("options", {})
    harmless = {name: value for name, value in stored.items() if name not in _DELETING}
    options = merge_options(harmless, given, to_bucket=destination.unpacked.scheme == S3)
    command: Command = "move" if job.command == "move" else "copy"
    run_job(source, destination, options, report, control, command, partial(_approve, job))
    if stored.get("delete"):
        asked = "--retry-failed" if given.retry_failed else "--resume"
        report.warn(f"{asked} never deletes. To delete as this job would have, run: {command_of(job)}")


def _approve(stored: JobRecord, now: JobRecord) -> None:
    for before, after in zip(stored.settings.get("mounts", ()), now.settings["mounts"], strict=False):
        if not same_mount(before, after):
            raise UsageError(f"its mounts have changed, from {before} to {after}")
    if now.id != stored.id:
        raise UsageError("its paths, endpoint or filters are no longer the same")
    if "batch" in stored.settings:
        now.settings["batch"] = stored.settings["batch"]
    now.settings["options"] |= {
        name: value for name, value in stored.settings["options"].items() if name in _DELETING
    }


def command_of(job: JobRecord) -> str:
    source = _source_of(job)
    named = [*(str(source.below(name)) for name in source.names), "-t"] if source.names else [job.source]
    words = ["efsync", job.command, *([source.as_typed] if source.wildcard else named), job.destination]
    for name, value in job.settings.get("options", {}).items():
        if name == "files_from":
            words += [flag(name), "LIST"]  # only its names were stored
        elif isinstance(value, bool):
            words.append(flag(name if value else "no_" + name))
        elif isinstance(value, dict):
            words += [word for key, text in value.items() for word in (flag(name), f"{key}={text}")]
        else:
            unit = {DURATION: "s", RATE: "B"}.get(FLAGS[name].value, "")
            items = value if isinstance(value, list) else [value]
            items = [item for item in items if name != "exclude" or not item.startswith("#")]
            words += [word for item in items for word in (flag(name), f"{item}{unit}")]
    return " ".join(map(shell_word, words))
