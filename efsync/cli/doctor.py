"""doctor."""

from typing import Annotated, Any

from typer import Argument

from efsync.cli.flags import library_keywords, takes
from efsync.cli.output import Output
from efsync.config.flags import CONNECTING


@takes(CONNECTING)
def doctor(
    targets: Annotated[list[str] | None, Argument(metavar="[TARGET]...")] = None, **flags: Any
) -> None:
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
    from efsync.doctor.run import diagnose

    output = Output(flags)
    show = output if output.json else FindingPrinter(output, output.verbose, output.quiet)
    with output.session():
        diagnosis = diagnose(targets or [], library_keywords(flags), show)
        show(diagnosis)
        output.exit_code = diagnosis.exit_code
