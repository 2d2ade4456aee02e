"""The bench command."""

from typing import Annotated, Any

from typer import Argument, Option

from efsync.cli.flags import library_keywords, takes
from efsync.cli.output import Output
from efsync.config.flags import Group


@takes((Group.CONNECTION, Group.OUTPUT))
def bench(
    targets: Annotated[list[str], Argument(metavar="TARGET...")],
    quick: Annotated[
        bool, Option("--quick", help="Less data and fewer steps: about 20 seconds a target.")
    ] = False,
    source: Annotated[
        str | None, Option(metavar="DIR", help="Measure with this tree instead of generated small files.")
    ] = None,
    files: Annotated[
        int | None, Option(metavar="N", help="Small files. Default: 2000, or 320 with --quick.")
    ] = None,
    size: Annotated[
        str | None,
        Option("--size", metavar="SIZE", help="The large file. Default: 512M, or 48M with --quick."),
    ] = None,
    repeats: Annotated[int | None, Option(metavar="N", help="Runs of each measurement. Default: 3.")] = None,
    scratch: Annotated[
        str | None, Option(metavar="DIR", help="Where data is written from and read into. Default: memory.")
    ] = None,
    drop_caches: Annotated[
        bool, Option("--drop-caches", help="As root: empty the whole host's cache of names before reading.")
    ] = False,
    prices: Annotated[
        str | None, Option(metavar="FILE", help="A TOML file of prices to use instead of the list prices.")
    ] = None,
    compare: Annotated[
        str | None, Option(metavar="FILE", help="Show the change since the run that wrote this with --json.")
    ] = None,
    report: Annotated[str | None, Option(metavar="FILE", help="Also write an HTML page with charts.")] = None,
    **flags: Any,
) -> None:
    """Measure EBS, EFS and S3 side by side.

    A TARGET is [LABEL=]DIRECTORY or [LABEL=]s3://bucket[/prefix]. bench first says how much it will
    write, works in a fresh folder or prefix there, and removes it at the end.

    \b
    Examples:
      efsync bench ebs=/data efs=/mnt/efs s3=s3://bucket/tmp --report out.html
      efsync bench --quick efs=/mnt/efs --json > before.json
      efsync bench --quick efs=/mnt/efs --compare before.json
    """
    from efsync.bench.report import write_report
    from efsync.bench.run import Request, run_bench
    from efsync.cli.measurements import MeasurementPrinter

    output = Output(flags)
    show = MeasurementPrinter(output, output.quiet)
    request = Request(
        targets,
        library_keywords(flags),
        quick=quick,
        source=source,
        files=files,
        size=size,
        repeats=repeats,
        scratch=scratch,
        drop_caches=drop_caches,
        prices=prices,
        compare=compare,
        report=report,
    )
    with output.session():
        try:
            results = run_bench(request, output.control, show)
        finally:
            show.clear_progress()
        try:
            if report:
                write_report(results, report)
        finally:
            show(results)
        if report:
            output.say(f"Wrote {report}.")
