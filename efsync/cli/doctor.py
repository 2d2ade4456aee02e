"""doctor."""

from typing import Any

from efsync.cli import flags as groups
from efsync.cli.flags import argument, library_keywords, takes


@takes(argument("targets", "[TARGET]..."), groups.OUTPUT, groups.STATE, groups.CONNECTION)
def doctor(targets: tuple[str, ...], **flags: Any) -> None:
    """Check mount, host and bucket settings, and say how to mend them.

    It only reads. A TARGET is a path or s3://bucket[/prefix]; with none, it looks at every NFS mount.
    -v gives the reason for the findings that are fine too. The exit code is 1 if there is a problem,
    and 0 if there is only advice.

    \b
    Examples:
      efsync doctor
      efsync doctor /mnt/efs s3://bucket/data
    """
    from efsync.cli.findings import FindingPrinter
    from efsync.cli.output import Output
    from efsync.doctor.run import diagnose

    output = Output(flags)
    show = output if output.json else FindingPrinter(output, bool(flags["verbose"]), bool(flags["quiet"]))
    with output.session():
        diagnosis = diagnose(list(targets), library_keywords(flags), show)
        show(diagnosis)
    output.exit(diagnosis.exit_code)
