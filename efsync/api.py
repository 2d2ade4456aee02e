"""What Python programs and the command call. Nothing here prints, or touches signals or the umask."""

from typing import Literal, TypeVar, Unpack

from efsync.config.keywords import ConnectionOptions, CopyOptions, StrPath, VerifyOptions, check_keywords
from efsync.config.locations import parse_location
from efsync.config.options import read_options
from efsync.core.errors import UsageError
from efsync.core.events import JobStatus, Listener
from efsync.core.quantities import parse_duration
from efsync.core.results import CopyResult, GcResult, Summary, VerifyResult
from efsync.engine.control import Control
from efsync.engine.report import Report
from efsync.engine.run import run_job

R = TypeVar("R", bound=Summary)


class _GcKeywords(ConnectionOptions, total=False):
    dry_run: bool
    set_lifecycle: int | None


def _ignore(event: object) -> None:
    pass


def _delivered(report: Report, result: R, listener: Listener | None) -> R:
    (listener or _ignore)(result)
    if report.fatal:
        raise report.fatal
    return result


def copy(
    src: StrPath, dst: StrPath, *, on_event: Listener | None = None, **options: Unpack[CopyOptions]
) -> CopyResult:
    """Makes `dst` hold what `src` holds, resuming an interrupted run of the same job.

    A file that fails does not raise: see `result.ok` and `result.errors`. Raises UsageError for bad
    arguments or a refusal, and FatalError for a fault that stops the run.
    """
    check_keywords("copy", options, CopyOptions)
    report, settings = Report(on_event or _ignore), read_options(options)
    run_job(parse_location(src), parse_location(dst), settings, report, Control())
    return _delivered(report, report.copy_result(0, settings.dry_run), on_event)


def resume(
    direction: Literal["all", "upload", "download"] = "all",
    *,
    on_event: Listener | None = None,
    **options: Unpack[CopyOptions],
) -> CopyResult:
    """Finishes the journal's interrupted jobs, without deleting. `options` outrank the stored ones."""
    from efsync.engine.resume import resume_all

    check_keywords("resume", options, CopyOptions)
    if direction not in ("all", "upload", "download"):
        raise UsageError(f"the direction must be 'all', 'upload' or 'download', not {direction!r}")
    report = Report(on_event or _ignore)
    resume_all(direction, options, report, Control())
    return _delivered(report, report.copy_result(0, bool(options.get("dry_run"))), on_event)


def verify(
    src: StrPath, dst: StrPath, *, on_event: Listener | None = None, **options: Unpack[VerifyOptions]
) -> VerifyResult:
    """Compares content and kept metadata, and changes nothing. See `result.differences`."""
    check_keywords("verify", options, VerifyOptions)
    report = Report(on_event or _ignore)
    run_job(
        parse_location(src), parse_location(dst), read_options(options), report, Control(), verifying=True
    )
    return _delivered(report, report.verify_result(0), on_event)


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

    check_keywords("gc", {**options, "dry_run": dry_run, "set_lifecycle": set_lifecycle}, _GcKeywords)
    settings, listener = read_options({**options, "dry_run": dry_run}), on_event or _ignore
    location = None if target is None else parse_location(target)
    result = collect_garbage(location, parse_duration(older_than), set_lifecycle, settings, listener)
    listener(result)
    return result


def status(*, state_dir: StrPath | None = None) -> list[JobStatus]:
    """The unfinished jobs. Needs no network."""
    from efsync.housekeeping.jobs import statuses
    from efsync.journal.journal import Journal

    with Journal.existing(read_options({"state_dir": state_dir}).state_dir) as journal:
        return statuses(journal)
