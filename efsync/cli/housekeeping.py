"""gc and status."""

from typing import Annotated, Any

from typer import Argument, Option

import efsync
from efsync.cli.flags import library_keywords, takes
from efsync.cli.output import Output
from efsync.config.commands import CLEANING
from efsync.core.results import GcResult
from efsync.core.text import counted


@takes(CLEANING)
def gc(
    target: Annotated[str | None, Argument(metavar="[TARGET]")] = None,
    older_than: Annotated[str, Option(metavar="DURATION", help="How long it must have been idle.")] = "7d",
    set_lifecycle: Annotated[
        int | None, Option(metavar="DAYS", help="Also add a bucket rule that aborts uploads at this age.")
    ] = None,
    **flags: Any,
) -> None:
    """Abort stale multipart uploads; remove stale temporaries.

    With no TARGET it looks at what the journal's jobs left behind: open uploads and hidden temporaries.
    With s3://bucket[/prefix] it looks at every upload there, whoever began it. With a path it looks at
    efsync's hidden temporaries.

    Jobs that this journal shows running are spared. For other people's uploads, only the age protects
    them: keep --older-than above their longest pause.

    \b
    Examples:
      efsync gc
      efsync gc s3://bucket --dry-run
      efsync gc s3://bucket/tmp --older-than 36h --set-lifecycle 7
      efsync gc /mnt/efs
    """
    output, keywords = Output(flags), library_keywords(flags)
    with output.session(GcResult()):
        efsync.gc(target, older_than=older_than, set_lifecycle=set_lifecycle, on_event=output, **keywords)


@takes(CLEANING)
def status(
    forget: Annotated[str | None, Option(metavar="ID", help="Drop this job and abort its uploads.")] = None,
    **flags: Any,
) -> None:
    """List unfinished jobs. Needs no network.

    \b
    Examples:
      efsync status
      efsync status --forget 3f2a9c1b77d0
    """
    output = Output(flags)
    with output.session():
        if forget is not None:
            job = efsync.forget(forget, **library_keywords(flags))
            verb = "Would forget" if output.dry_run else "Forgot"
            output.say(f"{verb} job {job.id} and its {counted(job.open_transfers, 'open transfer')}.")
        found = efsync.status(state_dir=flags.get("state_dir"))
        for each in found if forget is None or output.json else ():
            output(each)
        if output.json:
            output.record({"event": "summary", "jobs": len(found)})
        elif forget is None:
            idle = any(each.state == "interrupted" for each in found)
            output.say("To finish them: efsync copy --resume" if idle else "No interrupted jobs.")
