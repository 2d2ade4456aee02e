"""A bare `--resume`: finishes the journal's interrupted jobs with the options they were started with."""

from functools import partial

from efsync.config.flags import DURATION, Group
from efsync.config.locations import S3, parse_location
from efsync.config.options import FLAGS, Options, flag, flags_in
from efsync.config.stored import merge_options
from efsync.core.errors import EfsyncError, UsageError
from efsync.core.text import shell_word
from efsync.engine.control import Control
from efsync.engine.report import Report
from efsync.engine.run import run_job
from efsync.host.mounts import same_mount
from efsync.journal.journal import JobRecord, Journal

_DELETING = flags_in([Group.DELETION])


def resume_all(direction: str, given: Options, report: Report, control: Control) -> None:
    for name in (*flags_in([Group.SELECTION]), "delete"):
        if name in given.given and (getattr(given, name) or name == "files_from"):
            raise UsageError(f"{flag(name)} needs SRC and DST; a bare --resume uses each job's own")
    with Journal.existing(given.state_dir) as journal:
        jobs = [job for job in journal.jobs() if _goes(job, direction)]
        running = {job.id for job in jobs if journal.lock(job.id).is_held()}
        journal.insist()
    for job in jobs:
        name = f"{job.id} ({job.source} -> {job.destination})"
        if job.id in running:
            report.warn(f"job {name} is still running")
            continue
        if job.settings.get("command") == "move":
            report.warn(f"--resume never removes from SRC. To finish job {job.id}, run: {command_of(job)}")
            continue
        try:
            _resume(job, given, report, control)
        except EfsyncError as error:
            report.fail(f"passed over job {name}: {error}. `efsync status --forget {job.id}` drops it")
        if report.fatal:
            report.fail(str(report.fatal))
            report.fatal = None
        if control.signal:
            break


def _goes(job: JobRecord, direction: str) -> bool:
    side = {"upload": job.destination, "download": job.source}.get(direction)
    return side is None or parse_location(side).is_remote


def _resume(job: JobRecord, given: Options, report: Report, control: Control) -> None:
    if job.settings.get("obstacle"):
        raise UsageError(job.settings["obstacle"])
    if job.overwritten_by:
        raise UsageError(f"a later job has overwritten its destination from {job.overwritten_by}")
    stored = job.settings.get("options", {})
    source, destination = parse_location(job.source), parse_location(job.destination)
    harmless = {name: value for name, value in stored.items() if name not in _DELETING}
    options = merge_options(harmless, given, to_bucket=destination.scheme == S3)
    run_job(source, destination, options, report, control, approve=partial(_approve, job))
    if stored.get("delete"):
        report.warn(f"--resume never deletes. To delete as this job would have, run: {command_of(job)}")


def _approve(stored: JobRecord, now: JobRecord) -> None:
    for before, after in zip(stored.settings.get("mounts", ()), now.settings["mounts"], strict=False):
        if not same_mount(before, after):
            raise UsageError(f"its mounts have changed, from {before} to {after}")
    if now.id != stored.id:
        raise UsageError("its paths or endpoint now lead somewhere else")
    now.settings["options"] |= {
        name: value for name, value in stored.settings["options"].items() if name in _DELETING
    }


def command_of(job: JobRecord) -> str:
    words = ["efsync", job.settings.get("command", "copy"), job.source, job.destination]
    for name, value in job.settings.get("options", {}).items():
        if isinstance(value, bool):
            words.append(flag(name if value else "no_" + name))
        elif isinstance(value, dict):
            words += [word for key, text in value.items() for word in (flag(name), f"{key}={text}")]
        else:
            unit = "s" * (FLAGS[name].value is DURATION)
            items = value if isinstance(value, list) else [value]
            items = [item for item in items if name != "exclude" or not item.startswith("#")]
            words += [word for item in items for word in (flag(name), f"{item}{unit}")]
    return " ".join(map(shell_word, words))
