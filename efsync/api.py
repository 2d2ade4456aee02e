"""What Python programs and the command call. Nothing here prints, or touches signals or the umask."""

import os
from collections.abc import Callable, Sequence
from typing import Literal, Unpack

from efsync.call import Call
from efsync.config.commands import (
    AUDITING,
    COLLECTING,
    COPYING,
    FORGETTING,
    LISTING,
    MOVING,
    REMOVING,
    RESUMING,
    SNAPSHOTS,
    VERIFYING,
)
from efsync.config.keywords import (
    ConnectionOptions,
    CopyOptions,
    GcOptions,
    ListOptions,
    MoveOptions,
    RemoveOptions,
    ResumeOptions,
    SnapshotsOptions,
    StrPath,
    VerifyOptions,
    check_keywords,
    check_type,
)
from efsync.config.locations import locate, parse_location
from efsync.core.errors import UsageError
from efsync.core.events import CatalogueStatus, Failure, JobStatus, Listener, PastRun
from efsync.core.quantities import parse_duration
from efsync.core.results import (
    CopyResult,
    GcResult,
    MoveResult,
    RemoveResult,
    SnapshotsResult,
    UsageResult,
    VerifyResult,
)
from efsync.engine.control import Control
from efsync.engine.iteration import Scan
from efsync.journal.database import state_directory
from efsync.journal.journal import Journal
from efsync.work.job import Command

Sources = StrPath | Sequence[StrPath]


def copy(
    src: Sources,
    dst: StrPath,
    *,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[CopyOptions],
) -> CopyResult:
    """Makes `dst` hold what `src` holds, resuming an interrupted run of the same job.

    With a list of sources, each lands in `dst` under its own name. A file that fails does not raise: see
    `result.ok` and `result.errors`. Raises UsageError for bad arguments or a refusal, and FatalError for a fault
    that stops the run.
    """
    check_keywords("copy", options, COPYING)
    with Call(options, on_event, control, lists_changes=True, estimates=True) as call:
        if call.options.watch is not None:
            return call.deliver(_watch(call, src, dst, options))
        _transfer(call, src, dst, "copy")
        return call.deliver(call.report.copy_result(call.control.signal, call.options.dry_run))


def copy_from_command(
    command: str | Sequence[str],
    dst: StrPath,
    *,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[CopyOptions],
) -> CopyResult:
    """Makes the file `dst` of a command's output, and publishes it only if the command exits 0.

    Text is run by the shell, and a list as a program with its arguments.
    """
    from efsync.engine.streams import run_command

    check_keywords("copy", options, COPYING)
    with Call(options, on_event, control, lists_changes=True) as call:
        run_command(command, locate(dst), call.options, call.report)
        return call.deliver(call.report.copy_result(call.control.signal, call.options.dry_run))


def move(
    src: Sources,
    dst: StrPath,
    *,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[MoveOptions],
) -> MoveResult:
    """Copies, and removes each file from `src` once its copy is checked and durable."""
    check_keywords("move", options, MOVING)
    with Call(options, on_event, control, lists_changes=True, estimates=True) as call:
        _transfer(call, src, dst, "move")
        return call.deliver(call.report.move_result(call.control.signal, call.options.dry_run))


def _watch(call: Call, src: Sources, dst: StrPath, keywords: CopyOptions) -> CopyResult:
    from efsync.engine.watch import watch

    if not isinstance(src, str | os.PathLike):
        raise UsageError("--watch needs one source with no wildcard")
    ages = {name: keywords.get(name) for name in ("min_age", "max_age")}
    return watch(locate(src), locate(dst), call.options, ages, call.report, call.control)


def _each(targets: Sources) -> Sequence[StrPath]:
    if isinstance(targets, str | os.PathLike):
        return [targets]
    if not (targets := list(targets)):
        raise UsageError("the list of sources is empty")
    return targets


def _transfer(call: Call, src: Sources, dst: StrPath, command: Command) -> None:
    is_one = isinstance(src, str | os.PathLike)
    sources = list(map(locate if is_one else parse_location, _each(src)))
    if is_one and sources[0].is_remote:
        from efsync.engine.sources import expanded

        sources = [expanded(sources[0], call.options)]
    if not is_one or sources[0].wildcard:
        from efsync.engine.gathering import gather

        gather(sources, locate(dst), call.options, call.report, call.control, command)
        return
    if call.options.retry_failed:
        from efsync.engine.resume import retry_failed as run
    else:
        from efsync.engine.run import run_job as run  # type: ignore[assignment]
    run(sources[0], locate(dst), call.options, call.report, call.control, command)


def resume(
    direction: Literal["all", "upload", "download", "move"] = "all",
    *,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[ResumeOptions],
) -> CopyResult:
    """Finishes the journal's interrupted jobs. `options` outrank the stored ones.

    It removes nothing: for a move, or a copy with `delete`, a warning gives the command that would.
    """
    from efsync.engine.resume import resume_all

    check_keywords("resume", options, RESUMING)
    if direction not in ("all", "upload", "download", "move"):
        raise UsageError(f"the direction must be 'all', 'upload', 'download' or 'move', not {direction!r}")
    with Call(options, on_event, control, lists_changes=True, estimates=True) as call:
        if call.options.incremental:
            raise UsageError("--incremental and --watch need SRC and DST")
        resume_all(direction, call.options, call.report, call.control)
        return call.deliver(call.report.copy_result(call.control.signal, call.options.dry_run))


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
    with Call(options, on_event, control) as call:
        _transfer(call, src, dst, "verify")
        return call.deliver(call.report.verify_result(call.control.signal))


def verify_against(
    proof: StrPath,
    dst: StrPath,
    *,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[VerifyOptions],
) -> VerifyResult:
    """As `verify`, with a manifest or the output of sha256sum in place of the source."""
    from efsync.engine.audit import run_audit

    check_keywords("verify_against", options, AUDITING)
    with Call(options, on_event, control) as call:
        run_audit(os.fspath(proof), locate(dst), call.options, call.report, call.control)
        return call.deliver(call.report.verify_result(call.control.signal))


def ls(
    target: Sources,
    *,
    recursive: bool = False,
    versions: bool = False,
    on_event: Listener | None = None,
    control: Control | None = None,
    **options: Unpack[ListOptions],
) -> UsageResult:
    """Gives `on_event` a Listed for each entry, or with `versions` a Version, and returns the totals.

    The entries of "s3://" are the buckets.
    """
    from efsync.engine.survey import list_entries

    check_keywords("ls", options, LISTING)
    check_type("recursive", recursive, bool)
    check_type("versions", versions, bool)
    with Call(options, on_event, control) as call:
        targets = _each(target)
        if not versions and "s3://" not in targets:
            locations = list(map(parse_location, targets))
            return call.deliver(list_entries(locations, recursive, call.options, call.report, call.control))
        from efsync.engine.viewing import list_buckets, list_versions

        if len(targets) > 1:
            raise UsageError(f"{'--versions' if versions else 's3://'} goes with one target only")
        if not versions:
            return call.deliver(list_buckets(call.options, call.report, call.control))
        location = parse_location(targets[0])
        return call.deliver(list_versions(location, recursive, call.options, call.report, call.control))


def scan(
    location: Sources,
    *,
    recursive: bool = True,
    on_error: Callable[[Failure], object] | None = None,
    **options: Unpack[ListOptions],
) -> Scan:
    """Iterates over the entries below `location`, which are listed only a little ahead of the caller.

    What cannot be read goes to `on_error`. Without that, the iterator raises EfsyncError at its end.
    """
    check_keywords("scan", options, LISTING)
    check_type("recursive", recursive, bool)
    return Scan(lambda listener: ls(location, recursive=recursive, on_event=listener, **options), on_error)


def du(
    target: Sources,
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
    with Call(options, on_event, control) as call:
        return call.deliver(
            disk_usage(
                list(map(parse_location, _each(target))), depth, call.options, call.report, call.control
            )
        )


def rm(
    target: Sources,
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
    with Call(keywords, on_event, control, lists_changes=True) as call:
        return call.deliver(
            remove(
                list(map(parse_location, _each(target))), recursive, call.options, call.report, call.control
            )
        )


def gc(
    target: StrPath | None = None,
    *,
    older_than: float | str = "7d",
    keep: float | str | None = None,
    set_lifecycle: int | None = None,
    dry_run: bool = False,
    on_event: Listener | None = None,
    **options: Unpack[GcOptions],
) -> GcResult:
    """Aborts stale uploads, in the journal or below an s3:// target, or removes a path's temporaries.

    In a pack: archive, it drops the snapshots from before `keep` ago, and the packs that only they need.
    """
    from efsync.housekeeping.gc import collect_garbage

    keywords = {**options, "dry_run": dry_run}
    check_keywords("gc", keywords, COLLECTING)
    check_type("set_lifecycle", set_lifecycle, int)
    with Call(keywords, on_event) as call:
        location, age = None if target is None else parse_location(target), parse_duration(older_than)
        period = None if keep is None else parse_duration(keep)
        return call.deliver(
            collect_garbage(location, age, set_lifecycle, call.options, call.report.emit, period)
        )


def snapshots(
    archive: StrPath,
    *,
    rebuild: bool = False,
    on_event: Listener | None = None,
    **options: Unpack[SnapshotsOptions],
) -> SnapshotsResult:
    """Lists a pack: archive's snapshots, the oldest first. `rebuild` adds one by reading all the packs."""
    from efsync.housekeeping.archives import list_snapshots

    check_keywords("snapshots", options, SNAPSHOTS)
    check_type("rebuild", rebuild, bool)
    with Call(options, on_event) as call:
        return call.deliver(list_snapshots(parse_location(archive), rebuild, call.options, call.report.emit))


def status(*, state_dir: StrPath | None = None, verbose: bool = False) -> list[JobStatus]:
    """The unfinished jobs; with `verbose`, also what each failed on. Needs no network."""
    from efsync.housekeeping import jobs

    with Call({"state_dir": state_dir}) as call, Journal.existing(call.options.state_dir) as journal:
        return jobs.statuses(journal, verbose)


def catalogues(*, state_dir: StrPath | None = None) -> list[CatalogueStatus]:
    """What `incremental` keeps in the state directory."""
    from efsync.housekeeping.catalogues import statuses

    with Call({"state_dir": state_dir}) as call:
        return statuses(state_directory(call.options.state_dir))


def history(*, state_dir: StrPath | None = None) -> list[PastRun]:
    """The last runs of copy and move, the oldest first."""
    from efsync.housekeeping import jobs

    with Call({"state_dir": state_dir}) as call, Journal.existing(call.options.state_dir) as journal:
        return jobs.history(journal)


def forget(job: str, *, dry_run: bool = False, **options: Unpack[ConnectionOptions]) -> JobStatus:
    """Aborts the open transfers of the job whose id starts with `job`, and drops it. Returns what it was."""
    from efsync.housekeeping import jobs

    keywords = {**options, "dry_run": dry_run}
    check_keywords("forget", keywords, FORGETTING)
    with Call(keywords) as call, Journal.existing(call.options.state_dir) as journal:
        return jobs.forget(journal, jobs.find(journal, job), call.options)
