"""copy in its four spellings, and verify."""

from collections.abc import Callable
from typing import Any

from efsync.cli import flags as groups
from efsync.cli.flags import argument, library_keywords, takes

_SHARED = (groups.PARALLEL, groups.SELECTION)
_REMOTE = (groups.CONNECTION, groups.TWO_SIDES)


def copy_command(spelling: str) -> Callable[..., None]:
    @takes(
        argument("src", "[SRC]"),
        argument("dst", "[DST]"),
        groups.DRY_RUN,
        groups.OUTPUT,
        *_SHARED,
        groups.COPYING,
        groups.STATE,
        *_REMOTE,
        groups.OBJECTS,
    )
    def command(src: str | None, dst: str | None, **flags: Any) -> None:
        _copy(spelling, src, dst, flags)

    return command


def _copy(spelling: str, src: str | None, dst: str | None, flags: dict[str, Any]) -> None:
    from efsync.cli.output import Output
    from efsync.config.locations import parse_location
    from efsync.config.options import read_options
    from efsync.core.errors import UsageError
    from efsync.core.results import CopyResult
    from efsync.engine.report import Report
    from efsync.engine.run import run_job

    output, keywords, dry_run = (
        Output(flags, data_on_stdout=dst == "-"),
        library_keywords(flags),
        bool(flags["dry_run"]),
    )
    report = Report(output)
    bare = f"efsync {spelling if spelling != 'sync' else 'copy'} --resume"
    advice = f"Interrupted. To resume, run the same command again, or: {bare}"
    if "-" in (src, dst) or dry_run:
        advice = "Interrupted." + " A stream cannot be resumed; run the command again." * (not dry_run)
    with output.session(CopyResult(dry_run=dry_run), advice):
        if src is None and flags["resume"]:
            from efsync.engine.resume import resume_all

            if not resume_all(spelling, keywords, report, output.control) and not output.json:
                output.say("Nothing to resume.")
                output.exit(0)
        elif src is None or dst is None:
            raise UsageError(f"give SRC and DST, or --resume alone; see `efsync {spelling} --help`")
        else:
            source, destination = parse_location(src), parse_location(dst)
            if spelling == "upload" and not destination.is_remote:
                raise UsageError(
                    f"upload needs a remote DST such as s3://bucket/prefix; for {dst} use `efsync copy`"
                )
            if spelling == "download" and not source.is_remote:
                raise UsageError(
                    f"download needs a remote SRC such as s3://bucket/prefix; for {src} use `efsync copy`"
                )
            if dst == "-" and output.json:
                raise UsageError("--json and the data cannot both go to standard output")
            run_job(source, destination, read_options(keywords), report, output.control)
    result = report.copy_result(output.control.signal, dry_run)
    output(result)
    output.exit(result.exit_code, advice)


@takes(argument("src", "SRC"), argument("dst", "DST"), groups.OUTPUT, *_SHARED, groups.STATE, *_REMOTE)
def verify(src: str, dst: str, **flags: Any) -> None:
    """Compare content and metadata, and list each difference.

    Changes nothing. Exits 3 if anything is missing, extra or different. Stored checksums are used where
    they can be, so objects are downloaded only where they must be.

    \b
    Examples:
      efsync verify /data /mnt/efs/data
      efsync verify /data s3://bucket/backup --exclude '*.tmp'
    """
    from efsync.cli.output import Output
    from efsync.config.locations import parse_location
    from efsync.config.options import read_options
    from efsync.core.results import VerifyResult
    from efsync.engine.report import Report
    from efsync.engine.run import run_job

    output = Output(flags)
    report = Report(output)
    with output.session(VerifyResult()):
        options = read_options(library_keywords(flags))
        run_job(parse_location(src), parse_location(dst), options, report, output.control, verifying=True)
    result = report.verify_result(output.control.signal)
    output(result)
    output.exit(result.exit_code)
