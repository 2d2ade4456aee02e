"""Events as lines for people."""

import stat

from efsync.core.events import (
    CatalogueStatus,
    Difference,
    Estimate,
    Event,
    Failure,
    File,
    Files,
    JobStatus,
    Listed,
    Notice,
    Pack,
    Pass,
    PastRun,
    Progress,
    Snapshot,
    Start,
    Temporary,
    Upload,
    Usage,
)
from efsync.core.quantities import format_duration, format_size
from efsync.core.results import CopyResult, GcResult, MoveResult, RemoveResult, UsageResult, VerifyResult
from efsync.core.text import counted, printable

_WOULD = {
    "copied": "copy",
    "linked": "link",
    "mended": "mend",
    "deleted": "delete",
    "aborted": "abort",
    "removed": "remove",
    "dropped": "drop",
    "pending": "restore",
}


def _action(action: str, dry_run: bool) -> str:
    return f"would {_WOULD[action]}" if dry_run and action in _WOULD else action


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.005 or not amount else "under $0.01"


def lines_for(event: Event, dry_run: bool) -> list[str]:
    match event:
        case Start():
            return [_opening(event)]
        case File():
            return [file_line(event, dry_run)]
        case Difference():
            return [_difference(event)]
        case Upload():
            facts = f"{format_size(event.bytes)}, {_dollars(event.monthly_cost)} a month"
            return [
                f"{_action(event.action, dry_run)} s3://{event.bucket}/{event.key}: {event.reason} ({facts})"
            ]
        case Temporary():
            return [
                f"{_action(event.action, dry_run)} {event.path}: {event.reason} ({format_size(event.bytes)})"
            ]
        case Snapshot():
            return [_snapshot(event, dry_run)]
        case Pack():
            fee = f", early-deletion fee {_dollars(event.early_deletion_fee)}" * bool(
                event.early_deletion_fee
            )
            return [f"{_action(event.action, dry_run)} {event.path} ({format_size(event.bytes)}{fee})"]
        case JobStatus():
            return _job(event)
        case CatalogueStatus():
            return _catalogue(event)
        case Pass():
            return [_pass(event)]
        case PastRun():
            return _past_run(event)
        case Estimate():
            return _estimate(event)
        case Usage():
            return [] if event.path == "." else [_usage_line(event.bytes, event.files, event.path)]
        case UsageResult():
            classes = sorted(event.storage_classes.items())
            return [
                *(_usage_line(each["bytes"], each["files"], f"in {name}") for name, each in classes),
                _usage_line(event.bytes, event.files, "in all" if event.ok else "in all that was read"),
            ]
        case RemoveResult():
            counts = {"to delete" if event.dry_run else "deleted": event.deleted, "failed": event.failed}
            line = f"{_counts(counts, 1)}; {format_size(event.bytes)}"
            return [f"Dry run: {line}" if event.dry_run else f"{line} in {format_duration(event.seconds)}"]
        case CopyResult():
            return [_copy_summary(event)]
        case VerifyResult():
            counts = {
                "match": event.matched,
                "differ": event.differing,
                "missing": event.missing,
                "extra": event.extra,
            }
            return [f"{_counts(counts | {'failed': event.failed}, 2)} in {format_duration(event.seconds)}"]
        case GcResult():
            hint = "A shorter --older-than, such as 0, also collects what was kept for its age."
            return [_gc_summary(event), *[hint] * bool(event.kept)]
    return []


def file_line(event: File, dry_run: bool) -> str:
    return f"{_action(event.action, True) if dry_run else event.action} {event.path}"


def file_lines(event: Files, dry_run: bool, prefix: str = "") -> str:
    """Printable, and each ends in a newline."""
    start, paths = f"{prefix}{_action(event.action, dry_run)} ", event.paths
    if not "".join(paths).isprintable():
        paths = list(map(printable, paths))
    return start + f"\n{start}".join(paths) + "\n" if paths else ""


def _opening(event: Start) -> str:
    from efsync.native import NOTE

    line = f"{event.source} ({event.source_kind})"
    if event.as_of:
        line += f" as of {event.as_of[:19]}Z"
    if event.destination:
        line += f" -> {event.destination} ({event.destination_kind})"
    return f"{line}; {NOTE}" if NOTE else line


def complaint(event: Failure | Notice) -> str:
    return f"{event.event}: {event.path + ': ' if event.path else ''}{event.message}"


def _job(job: JobStatus) -> list[str]:
    state = f"failed ({counted(job.failed, 'error')})" if job.state == "failed" else job.state
    idle = "" if job.state == "running" else f", idle {format_duration(job.idle_seconds)}"
    return [
        f"{job.id}  {job.command} {state}{idle}",
        f"  {job.source} -> {job.destination}",
        f"  {job_progress(job)}",
        *[f"  a lifecycle rule aborts it at {job.lifecycle_deadline}"] * bool(job.lifecycle_deadline),
        *(f"  {path}: {message}" for path, message in job.failures.items()),
    ]


def job_progress(job: JobStatus) -> str:
    done = format_size(job.bytes_done)
    if job.files_total is not None and job.bytes_total is not None:
        done = f"{job.files_done:,} of {counted(job.files_total, 'file')}, {done} of {format_size(job.bytes_total)}"
    elif job.files_done:
        done = f"{counted(job.files_done, 'file')}, {done}"
    if job.bytes_per_second is None:
        return f"{done} done"
    left = "still scanning" if job.files_total is None else "time left unknown"
    if job.seconds_left is not None:
        left = f"{format_duration(job.seconds_left)} left"
    return f"{done} done, {format_size(job.bytes_per_second)}/s, {left}"


def _catalogue(event: CatalogueStatus) -> list[str]:
    facts = f"{format_size(event.bytes)}, idle {format_duration(event.idle_seconds)}"
    if not event.command:
        return [f"{event.id}  unreadable catalogue, {facts}"]
    return [
        f"{event.id}  catalogue of {counted(event.files, 'file')} for {event.command} --incremental, {facts}",
        f"  {event.source} -> {event.destination}",
    ]


def _pass(event: Pass) -> str:
    counts = {name: getattr(event, name) for name in ("copied", "mended", "deleted", "verified", "failed")}
    changes = f"{_counts(counts, 0)}; {format_size(event.bytes)}" if any(counts.values()) else "no change"
    return f"Pass {event.number}: {changes} in {format_duration(event.seconds)}"


def _snapshot(event: Snapshot, dry_run: bool) -> str:
    if event.action != "kept":
        return f"{_action(event.action, dry_run)} snapshot {event.number} ({event.taken or 'damaged'})"
    changes = f"{event.written:,} written ({format_size(event.written_bytes)}), {event.removed:,} removed"
    tree = _usage_line(event.bytes, event.files, f" {event.command}: {changes}")
    return f"{event.number:>5}  {event.taken:<27} {tree}"


def _past_run(run: PastRun) -> list[str]:
    line = f"{run.started}  {run.command} {run.outcome}"
    if run.seconds is not None:
        counts = _counts({"copied": run.copied, "failed": run.failed}, 1)
        line += f": {counts}; {format_size(run.bytes)} in {format_duration(run.seconds)}"
    return [line, f"  {run.source} -> {run.destination}"]


def _estimate(event: Estimate) -> list[str]:
    unknown = [f"  It leaves out {what}" for what in event.left_out]
    if not event.priced_as:
        return ["Estimate: no prices are known for this storage.", *unknown]
    requests = f"about {counted(event.requests, 'S3 request')}; " if event.requests else ""
    lines = [
        f"Estimate: {requests}{_dollars(event.cost)} once, {_dollars(event.monthly_cost)} a month",
        f"  at the list prices of {' and '.join(event.priced_as)} in us-east-1",
        *unknown,
    ]
    if event.least_seconds:
        where = "DST itself" if event.fullest_directory == "." else event.fullest_directory
        lines.append(f"  On EFS, at least {format_duration(event.least_seconds)} for the files in {where}")
    return lines


def _difference(event: Difference) -> str:
    aspects = [aspect for aspect in event.detail.split(", ") if aspect and aspect not in event.source]
    aspects += [f"{name} {ours} -> {event.destination.get(name)}" for name, ours in event.source.items()]
    return f"{event.kind} {event.path}" + (f" ({', '.join(aspects)})" if aspects else "")


def listing_line(entry: Listed, long: bool, human: bool) -> str:
    name = entry.path + "/" if entry.kind == "directory" else entry.path
    if not long:
        return name
    mode = entry.storage_class or "-" if entry.mode is None else stat.filemode(entry.mode)
    link = f" -> {entry.target}" if entry.target else ""
    size = format_size(entry.size) if human else entry.size
    return f"{mode:<12} {size:>13} {entry.mtime[:19] + 'Z' if entry.mtime else '-':<20} {name}{link}"


def _usage_line(size: int, files: int, what: str) -> str:
    return f"{format_size(size):>10} {files:>11,} {'file ' if files == 1 else 'files'} {what}"


def _counts(counts: dict[str, int], always: int) -> str:
    return ", ".join(f"{n:,} {word}" for at, (word, n) in enumerate(counts.items()) if n or at < always)


def _copy_summary(result: CopyResult) -> str:
    will = result.dry_run
    same = "already in DST" if isinstance(result, MoveResult) else "unchanged"
    counts = {
        "to copy" if will else "copied": result.copied,
        same: result.skipped - result.mended - result.unsupported,
        "to mend" if will else "mended": result.mended,
        "to delete" if will else "deleted": result.deleted,
        "verified": result.verified,
        "unsupported": result.unsupported,
        "pending": result.pending,
        "failed": result.failed,
        "without a checksum": result.unchecked,
    }
    if isinstance(result, MoveResult):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in result.kept_because.items())
        kept = f"kept ({reasons})" if reasons else "kept"
        counts |= {"to remove from SRC" if will else "removed from SRC": result.removed, kept: result.kept}
    if will:
        return f"Dry run: {_counts(counts, 2)}; {format_size(result.bytes)} to send"
    rate = f" ({format_size(result.bytes / result.seconds)}/s)" if result.bytes and result.seconds else ""
    saved = f"; resuming saved {format_size(result.bytes_resumed)}" if result.bytes_resumed else ""
    return (
        f"{_counts(counts, 2)}; {format_size(result.bytes)} in {format_duration(result.seconds)}{rate}{saved}"
    )


def _gc_summary(result: GcResult) -> str:
    is_pruned = result.snapshots_dropped or result.packs_removed
    if not (result.aborted or result.removed or result.kept or result.failed or is_pruned):
        return "Nothing to collect."
    deeds = []
    if is_pruned:
        deeds.append(f"{_action('dropped', result.dry_run)} {counted(result.snapshots_dropped, 'snapshot')}")
        deeds.append(f"{_action('removed', result.dry_run)} {counted(result.packs_removed, 'pack')}")
    if result.aborted or not (result.temporaries or is_pruned):
        deeds.append(f"{_action('aborted', result.dry_run)} {counted(result.aborted, 'upload')}")
    if result.temporaries:
        removed = counted(result.removed, "temporary", "temporaries")
        deeds.append(f"{_action('removed', result.dry_run)} {removed}")
    cost = f", {_dollars(result.monthly_cost)} a month" if result.aborted else ""
    cost += f", early-deletion fee {_dollars(result.early_deletion_fee)}" * bool(result.early_deletion_fee)
    failed = f", {result.failed:,} failed" if result.failed else ""
    done = " and ".join(deeds).capitalize()
    return f"{done} ({format_size(result.bytes)}{cost}); {result.kept:,} kept{failed}"


def progress_line(event: Progress, of: str = " of ") -> str:
    if event.phase == "linking":  # the counts are those of the copying, which is over
        return "linking..."
    counts = f"{event.files:,}{of}{event.files_total:,}{'+' * event.scanning} files"  # +: more may be found
    if event.phase == "deleting":
        return f"deleting: {counts}" if event.files_total else "deleting..."
    if event.bytes_total:
        counts += f", {format_size(event.bytes)}" + f"{of}{format_size(event.bytes_total)}" * (
            not event.scanning
        )
    return counts if event.phase == "copying" and not event.scanning else f"{event.phase}: {counts}"
