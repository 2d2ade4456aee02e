"""gc and status."""

from typing import Any

from efsync.cli import flags as groups
from efsync.cli.flags import Flag, argument, library_keywords, takes

_GC = (
    Flag("--older-than", str, "DURATION", "How long it must have been idle. Default: 7d."),
    Flag("--set-lifecycle", int, "DAYS", "Also add a bucket rule that aborts uploads at this age."),
)
_STATUS = (Flag("--forget", str, "ID", "Drop this job and abort its uploads."),)
_SHARED = (groups.DRY_RUN, groups.OUTPUT, groups.STATE, groups.CONNECTION)


@takes(argument("target", "[TARGET]"), _GC, *_SHARED)
def gc(target: str | None, **flags: Any) -> None:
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
    from efsync.core.results import GcResult

    output, keywords = Output(flags), library_keywords(flags)
    with output.session(GcResult()):
        result = api.gc(target, on_event=output, **keywords)
    output.exit(result.exit_code)


@takes(_STATUS, *_SHARED)
def status(forget: str | None, **flags: Any) -> None:
    """List unfinished jobs. Needs no network.

    \b
    Examples:
      efsync status
      efsync status --forget 3f2a9c1b77d0
    """
    from efsync.cli.output import Output
    from efsync.config.options import read_options
    from efsync.core.text import counted
    from efsync.housekeeping import jobs
    from efsync.journal.journal import Journal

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
