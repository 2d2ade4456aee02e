"""bench."""

from typing import Any

from efsync.cli import flags as groups
from efsync.cli.flags import Flag, argument, library_keywords, takes

MEASURING = (
    Flag("--quick", bool, "", "Less data and fewer steps: under a minute."),
    Flag("--source", str, "DIR", "Measure with this tree instead of generated small files."),
    Flag("--files", int, "N", "Small files. Default: 2000, or 320 with --quick."),
    Flag("--size", str, "SIZE", "The large file. Default: 512M, or 48M with --quick."),
    Flag("--repeats", int, "N", "Runs of each measurement. Default: 3, or 2 with --quick."),
    Flag("--scratch", str, "DIR", "Where data is written from and read into. Default: memory."),
    Flag("--drop-caches", bool, "", "As root: empty the whole host's cache of names before reading."),
    Flag("--prices", str, "FILE", "A TOML file of prices to use instead of the list prices."),
    Flag("--compare", str, "FILE", "Show the change since the run that wrote this with --json."),
    Flag("--report", str, "FILE", "Also write an HTML page with charts."),
)


@takes(argument("targets", "TARGET..."), MEASURING, groups.OUTPUT, groups.CONNECTION)
def bench(targets: tuple[str, ...], **flags: Any) -> None:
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
    from efsync.cli.output import Output

    output = Output(flags)
    show = MeasurementPrinter(output, bool(flags["quiet"]))
    own = {flag.name: value for flag in MEASURING if (value := flags.pop(flag.name)) is not None}
    request = Request(list(targets), library_keywords(flags), **own)
    with output.session():
        try:
            results = run_bench(request, output.control, show)
        finally:
            show.clear_progress()
        try:
            if request.report:
                write_report(results, request.report)
        finally:
            show(results)
        if request.report:
            output.say(f"Wrote {request.report}.")
