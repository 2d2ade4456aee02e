"""The doctor command."""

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
    It shows what to mend; -v also shows what is fine. The exit code is 1 if there is a problem,
    and 0 if there is only advice.

    \b
    Examples:
      efsync doctor
      efsync doctor /mnt/efs s3://bucket/data
    """
    from efsync.cli.findings import print_findings
    from efsync.doctor.findings import Finding
    from efsync.doctor.run import diagnose

    output = Output(flags)
    findings: list[Finding] = []
    with output.session():
        diagnosis = diagnose(
            targets or [], library_keywords(flags), output if output.json else findings.append
        )
        if output.json:
            output(diagnosis)
        else:
            print_findings(output, findings, diagnosis)
        output.exit_code = diagnosis.exit_code
