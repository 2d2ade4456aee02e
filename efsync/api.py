"""What Python programs and the command call. Nothing here prints, or touches signals or the umask."""

from typing import Any, Literal, TypeVar, Unpack

from efsync.config.commands import CLEANING, COPYING, LISTING, MOVING, REMOVING, VERIFYING
from efsync.config.keywords import (
    ConnectionOptions,
    CopyOptions,
    ListOptions,
    MoveOptions,
    RemoveOptions,
    StrPath,
    VerifyOptions,
    check_keywords,
    check_type,
)
from efsync.config.locations import locate, parse_location
from efsync.config.options import Options, read_options
from efsync.core.errors import UsageError
from efsync.core.events import JobStatus, Listener
from efsync.core.pipes import reserve_standard_descriptors
from efsync.core.quantities import parse_duration
from efsync.core.results import (
    CopyResult,
    GcResult,
    MoveResult,
    RemoveResult,
    Summary,
    UsageResult,
    VerifyResult,
)
from efsync.engine.control import Control
from efsync.engine.report import Report
from efsync.engine.run import run_job
from efsync.journal.journal import Journal
from efsync.selection.mistakes import futile_exceptions

R = TypeVar("R", bound=Summary)


def copy(
    src: StrPath,
    dst: StrPath,
    *,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[CopyOptions],
) -> CopyResult:
    """Makes `dst` hold what `src` holds, resuming an interrupted run of the same job.

    A file that fails does not raise: see `result.ok` and `result.errors`. Raises UsageError for bad
    arguments or a refusal, and FatalError for a fault that stops the run.
    """
    check_keywords("copy", options, COPYING)
    settings, report, control = _prepare(options, on_event, control)
    run_job(locate(src), locate(dst), settings, report, control)
    return _deliver(report, report.copy_result(control.signal, settings.dry_run))


def move(
    src: StrPath,
    dst: StrPath,
    *,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[MoveOptions],
) -> MoveResult:
    """Copies, and removes each file from `src` once its copy is checked and durable."""
    check_keywords("move", options, MOVING)
    settings, report, control = _prepare(options, on_event, control)
    run_job(locate(src), locate(dst), settings, report, control, "move")
    return _deliver(report, report.move_result(control.signal, settings.dry_run))


def resume(
    direction: Literal["all", "upload", "download"] = "all",
    *,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[CopyOptions],
) -> CopyResult:
    """Finishes the journal's interrupted jobs, without deleting. `options` outrank the stored ones."""
    from efsync.engine.resume import resume_all

    check_keywords("resume", options, COPYING)
    if direction not in ("all", "upload", "download"):
        raise UsageError(f"the direction must be 'all', 'upload' or 'download', not {direction!r}")
    settings, report, control = _prepare(options, on_event, control)
    resume_all(direction, settings, report, control)
    return _deliver(report, report.copy_result(control.signal, settings.dry_run))


def verify(
    src: StrPath,
    dst: StrPath,
    *,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[VerifyOptions],
) -> VerifyResult:
    """Compares content and kept metadata, and changes nothing. See `result.differences`."""
    check_keywords("verify", options, VERIFYING)
    settings, report, control = _prepare(options, on_event, control)
    run_job(locate(src), locate(dst), settings, report, control, "verify")
    return _deliver(report, report.verify_result(control.signal))


def ls(
    target: StrPath,
    *,
    recursive: bool = False,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[ListOptions],
) -> UsageResult:
    """Gives `on_event` a Listed for each entry, and returns the totals."""
    from efsync.engine.survey import list_entries

    check_keywords("ls", options, LISTING)
    check_type("recursive", recursive, bool)
    settings, report, control = _prepare(options, on_event, control)
    return _deliver(report, list_entries(parse_location(target), recursive, settings, report, control))


def du(
    target: StrPath,
    *,
    depth: int = 0,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[ListOptions],
) -> UsageResult:
    """Counts files and bytes. `on_event` gets a Usage for each directory down to `depth`."""
    from efsync.engine.survey import disk_usage

    check_keywords("du", options, LISTING)
    check_type("depth", depth, int)
    if depth < 0:
        raise UsageError(f"the depth must be 0 or more, not {depth}")
    settings, report, control = _prepare(options, on_event, control)
    return _deliver(report, disk_usage(parse_location(target), depth, settings, report, control))


def rm(
    target: StrPath,
    *,
    recursive: bool = False,
    force: bool = False,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[RemoveOptions],
) -> RemoveResult:
    """Removes without asking. `force` allows /, a mount's root or a whole bucket."""
    from efsync.engine.survey import remove

    keywords = {**options, "force": force}
    check_keywords("rm", keywords, (*REMOVING, "force"))
    check_type("recursive", recursive, bool)
    settings, report, control = _prepare(keywords, on_event, control)
    return _deliver(report, remove(parse_location(target), recursive, settings, report, control))


def gc(
    target: StrPath | None = None,
    *,
    older_than: float | str = "7d",
    set_lifecycle: int | None = None,
    dry_run: bool = False,
    on_event: Listener | None = None,
    **options: Unpack[ConnectionOptions],
) -> GcResult:
    """Aborts stale uploads, in the journal or below an s3:// target, or removes a path's temporaries."""
    from efsync.housekeeping.gc import collect_garbage

    keywords = {**options, "dry_run": dry_run}
    check_keywords("gc", keywords, CLEANING)
    check_type("set_lifecycle", set_lifecycle, int)
    settings, report, _ = _prepare(keywords, on_event)
    location = None if target is None else parse_location(target)
    result = collect_garbage(location, parse_duration(older_than), set_lifecycle, settings, report.emit)
    return _deliver(report, result)


def status(*, state_dir: StrPath | None = None) -> list[JobStatus]:
    """The unfinished jobs. Needs no network."""
    from efsync.housekeeping import jobs

    settings, _, _ = _prepare({"state_dir": state_dir})
    with Journal.existing(settings.state_dir) as journal:
        return jobs.statuses(journal)


def forget(job: str, *, dry_run: bool = False, **options: Unpack[ConnectionOptions]) -> JobStatus:
    """Aborts the open transfers of the job whose id starts with `job`, and drops it. Returns what it was."""
    from efsync.housekeeping import jobs

    keywords = {**options, "dry_run": dry_run}
    check_keywords("forget", keywords, CLEANING)
    settings, _, _ = _prepare(keywords)
    with Journal.existing(settings.state_dir) as journal:
        return jobs.forget(journal, job, settings)


def _prepare(
    keywords: Any, listener: Listener | None = None, control: Control | None = None
) -> tuple[Options, Report, Control]:
    reserve_standard_descriptors()
    options = read_options(keywords)
    report = Report(listener or (lambda event: None))
    for message in futile_exceptions(options.exclude, options.include):
        report.warn(message)
    return options, report, control or Control()


def _deliver(report: Report, result: R) -> R:
    """The listener gets the result even if a fault stopped the run."""
    report.emit(result)
    if report.fatal:
        raise report.fatal
    return result
