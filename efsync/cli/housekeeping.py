"""gc and status."""

from typing import Annotated, Any

import typer

from efsync.cli import flags as groups
from efsync.cli.flags import takes
from efsync.cli.transfer import library_keywords


@takes(groups.DRY_RUN, groups.OUTPUT, groups.STATE, groups.CONNECTION)
def gc(
    target: Annotated[str | None, typer.Argument(metavar="[TARGET]", show_default=False)] = None,
    older_than: Annotated[
        str, typer.Option(metavar="DURATION", help="How long it must have been idle.")
    ] = "7d",
    set_lifecycle: Annotated[
        int | None,
        typer.Option(metavar="DAYS", help="Also add a bucket rule that aborts uploads at this age."),
    ] = None,
    **flags: Any,
) -> None:
    """Abort stale multipart uploads; remove stale temporaries.

    With no TARGET it looks at the uploads in the journal. With s3://bucket[/prefix] it looks at every
    upload there, whoever began it. With a path it looks at efsync's hidden temporaries.

    Jobs that this journal shows running are spared. For other people's uploads, only the age protects
    them: keep --older-than above their longest pause.

    \b
    Examples:
      efsync gc
      efsync gc s3://bucket --dry-run
      efsync gc s3://bucket/tmp --older-than 36h --set-lifecycle 7
      efsync gc /mnt/efs
    """
    from efsync import api
    from efsync.cli.output import Output
    from efsync.results import GcResult

    output, keywords = Output(flags), library_keywords(flags)
    with output.session(GcResult()):
        result = api.gc(
            target, older_than=older_than, set_lifecycle=set_lifecycle, on_event=output, **keywords
        )
    output.exit(result.exit_code)


@takes(groups.DRY_RUN, groups.OUTPUT, groups.STATE, groups.CONNECTION)
def status(
    forget: Annotated[
        str | None, typer.Option(metavar="ID", help="Drop this job and abort its uploads.")
    ] = None,
    **flags: Any,
) -> None:
    """List unfinished jobs. Needs no network.

    \b
    Examples:
      efsync status
      efsync status --forget 3f2a9c1b77d0
    """
    from efsync.cli.output import Output
    from efsync.housekeeping import jobs
    from efsync.journal.journal import Journal
    from efsync.options import read_options
    from efsync.text import counted

    output = Output(flags)
    with output.session():
        options = read_options(library_keywords(flags))
        with Journal.existing(options.state_dir) as journal:
            if forget is not None:
                job, dropped = jobs.forget(journal, forget, options, options.dry_run)
                verb = "Would forget" if options.dry_run else "Forgot"
                output.say(f"{verb} job {job.id} and its {counted(dropped, 'open transfer')}.")
            found = jobs.statuses(journal)
        for each in found if forget is None or output.json else ():
            output(each)
        if output.json:
            output.record({"event": "summary", "jobs": len(found)})
        elif forget is None:
            idle = any(each.state == "interrupted" for each in found)
            output.say("To finish them: efsync copy --resume" if idle else "No interrupted jobs.")
