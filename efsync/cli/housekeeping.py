"""gc, snapshots and status."""

from typing import Annotated, Any

from typer import Argument, Option

import efsync
from efsync.cli.flags import library_keywords, takes
from efsync.cli.output import Output
from efsync.config.commands import COLLECTING, FORGETTING, SNAPSHOTS
from efsync.core.errors import UsageError
from efsync.core.events import JobStatus
from efsync.core.results import GcResult, SnapshotsResult
from efsync.core.text import counted


@takes(COLLECTING)
def gc(
    target: Annotated[str | None, Argument(metavar="[TARGET]")] = None,
    older_than: Annotated[str, Option(metavar="DURATION", help="How long it must have been idle.")] = "7d",
    keep: Annotated[
        str | None, Option(metavar="DURATION", help="Drop an archive's snapshots from before this long ago.")
    ] = None,
    set_lifecycle: Annotated[
        int | None, Option(metavar="DAYS", help="Also add a bucket rule that aborts uploads at this age.")
    ] = None,
    **flags: Any,
) -> None:
    """Abort stale multipart uploads; remove stale temporaries and old snapshots.

    With no TARGET it looks at what the journal's jobs left behind: open uploads and hidden temporaries.
    With s3://bucket[/prefix] it looks at every upload there, whoever began it. With a path it looks at
    efsync's hidden temporaries. In a pack: archive, it also removes the packs that nothing needs.

    Jobs that this journal shows running are spared. For other people's uploads, only the age protects
    them: keep --older-than above their longest pause.

    \b
    Examples:
      efsync gc
      efsync gc s3://bucket --dry-run
      efsync gc s3://bucket/tmp --older-than 36h --set-lifecycle 7
      efsync gc /mnt/efs
      efsync gc pack:s3://bucket/home --keep 90d
    """
    output, keywords = Output(flags), library_keywords(flags)
    with output.session(GcResult()):
        efsync.gc(
            target, older_than=older_than, keep=keep, set_lifecycle=set_lifecycle, on_event=output, **keywords
        )


@takes(SNAPSHOTS)
def snapshots(
    archive: Annotated[str, Argument(metavar="ARCHIVE")],
    rebuild: Annotated[bool, Option("--rebuild", help="Make a new index by reading all the packs.")] = False,
    **flags: Any,
) -> None:
    """List the snapshots of a pack: archive.

    Each run that changed the archive is one. Give its time to --as-of to read the archive as it was then.

    \b
    Examples:
      efsync snapshots pack:s3://bucket/home
      efsync snapshots pack:/mnt/backup --rebuild
    """
    output = Output(flags)
    with output.session(SnapshotsResult()):
        efsync.snapshots(archive, rebuild=rebuild, on_event=output, **library_keywords(flags))


@takes(FORGETTING)
def status(
    more: Annotated[list[str] | None, Argument(metavar="[ID]...", hidden=True)] = None,
    history: Annotated[bool, Option("--history", help="List the last 100 runs instead.")] = False,
    watch: Annotated[
        bool, Option("--watch", help="Follow running jobs to their end, with rate and time left.")
    ] = False,
    forget: Annotated[
        list[str] | None, Option(metavar="ID...", help="Drop these jobs and abort their uploads.")
    ] = None,
    **flags: Any,
) -> None:
    """List running, interrupted and failed jobs.

    It needs no network. -v names the files that failed.

    \b
    Examples:
      efsync status -v
      efsync status --watch
      efsync status --history
      efsync status --forget 3f2a9c1b77d0 8be1
    """
    output, state_dir = Output(flags), flags.get("state_dir")
    with output.session():
        if (more and not (forget or watch)) or history + watch + bool(forget) > 1:
            raise UsageError(
                "give at most one of --history, --watch and --forget with ids; see `efsync status --help`"
            )
        if watch:
            from efsync.cli.watch import watch_jobs

            watch_jobs(more or [], state_dir, output)
            return
        if forget:
            _forget([*forget, *(more or ())], flags, output)
            if not output.json:
                return
        jobs = efsync.status(state_dir=state_dir, verbose=output.verbose and not history)
        runs = efsync.history(state_dir=state_dir) if history else []
        for each in runs if history else [*jobs, *efsync.catalogues(state_dir=state_dir)]:
            output(each)
        if output.json:
            output.record({"event": "summary", "jobs": len(jobs)} | ({"runs": len(runs)} if history else {}))
        for line in ["No runs yet."] * (not runs) if history else _next_steps(jobs):
            output.say(line)


def _forget(wanted: list[str], flags: dict[str, Any], output: Output) -> None:
    keywords = library_keywords(flags)
    # A mistyped id is refused before any job is dropped.
    trial: dict[str, Any] = keywords | {"dry_run": True}
    ids = {efsync.forget(each, **trial).id: None for each in wanted}
    for job in (efsync.forget(each, **keywords) for each in ids):
        transfers = f" and its {counted(job.open_transfers, 'open transfer')}" * bool(job.open_transfers)
        output.say(f"{'Would forget' if output.dry_run else 'Forgot'} job {job.id}{transfers}.")


def _next_steps(jobs: list[JobStatus]) -> list[str]:
    steps = {
        ("copy", "interrupted"): "To finish the copies: efsync copy --resume",
        ("copy", "failed"): "To try only the files that failed: efsync copy --retry-failed",
        ("move", "interrupted"): "For the commands that finish the moves: efsync move --resume",
        ("move", "failed"): "For the commands that retry the moves: efsync move --retry-failed",
    }
    present = {(job.command, job.state) for job in jobs}
    return [step for kind, step in steps.items() if kind in present] if jobs else ["No unfinished jobs."]
