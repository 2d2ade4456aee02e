"""copy in its several spellings, move and verify."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from typer import Argument, Option

import efsync
from efsync.cli.flags import library_keywords, takes
from efsync.cli.habits import ALWAYS_ON
from efsync.cli.output import Output
from efsync.config.commands import AUDITING, COPYING, MOVING, VERIFYING
from efsync.config.locations import STREAM, locate
from efsync.config.options import flag
from efsync.core.errors import UsageError
from efsync.core.results import CopyResult, MoveResult, VerifyResult

_PATHS = """A directory's contents go into DST, with or without a trailing slash. Of several
sources, each lands under its own name. A remote SRC may have wildcards. Each side is a path,
s3://bucket/prefix, another fsspec URL, or - for stdin or stdout. Running the same command again resumes."""
Paths = Annotated[list[str] | None, Argument(metavar="[SRC... DST]")]
Into = Annotated[
    str | None,
    Option("--target-directory", "-t", metavar="DIR", help="Put each SRC into DIR, under its own name."),
]
_STREAM_ADVICE = "A stream cannot be resumed; run the command again."
_SPELLINGS = {
    "copy": (
        "Make DST hold what SRC holds, skipping what is equal.",
        ["/usr /mnt/efs -P 16", "/mnt/efs/data s3://bucket/data --exclude '*.tmp'", "--resume"],
    ),
    "cp": ("The same as copy.", ["report.pdf s3://bucket/reports/"]),
    "sync": ("The same as copy. Add --delete to mirror.", ["/data /mnt/efs/data --delete --dry-run"]),
    "upload": (
        "Copy to a remote DST, or finish interrupted uploads.",
        ["big.tar s3://bucket/", "--from-command 'pg_dump db' s3://bucket/dump.sql", "--resume"],
    ),
    "download": (
        "Copy from a remote SRC, or finish interrupted downloads.",
        ["s3://bucket/data /mnt/efs/data", "s3://bucket/dump.sql - | psql", "--resume"],
    ),
}


def _copy_command(spelling: str) -> Callable[..., None]:
    def command(
        paths: Paths = None,
        into: Into = None,
        always_on: Annotated[bool, Option(*ALWAYS_ON, hidden=True)] = False,
        from_command: Annotated[
            str | None,
            Option(metavar="COMMAND", help="In place of SRC: copy its output, if it exits 0."),
        ] = None,
        **flags: Any,
    ) -> None:
        if from_command is None:
            _run(spelling, paths or [], into, flags)
        else:
            _copy_from_command(from_command, [] if into else paths or [], flags)

    purpose, examples = _SPELLINGS[spelling]
    shown = "".join(f"\n  efsync {spelling} {example}" for example in examples)
    command.__doc__ = f"{purpose}\n\n{_PATHS}\n\n\b\nExamples:{shown}"
    return takes(COPYING)(command)


copy, cp, sync, upload, download = map(_copy_command, _SPELLINGS)


def _run(spelling: str, paths: list[str], into: str | None, flags: dict[str, Any]) -> None:
    src: str | list[str] = paths if into is not None else paths[0] if len(paths) == 2 else paths[:-1]
    dst = into if into is not None or len(paths) < 2 else paths[-1]
    output = Output(flags, data_on_stdout=_is_stdout(dst))
    with output.session((MoveResult if spelling == "move" else CopyResult)(dry_run=output.dry_run)):
        if not paths and into is None and (flags.get("resume") or flags.get("retry_failed")):
            _resume(spelling, flags, output)
        elif not paths or dst is None:
            raise UsageError(f"give SRC and DST, or --resume alone; see `efsync {spelling} --help`")
        elif spelling == "move":
            output.advice = "To finish the move, run the same command again."
            efsync.move(src, dst, on_event=output, control=output.control, **library_keywords(flags))
        else:
            _copy(spelling, src, dst, flags, output)


def _copy_from_command(command: str, paths: list[str], flags: dict[str, Any]) -> None:
    output = Output(flags)
    with output.session(CopyResult(dry_run=output.dry_run)):
        output.advice = _STREAM_ADVICE
        if len(paths) != 1:
            raise UsageError(
                "--from-command takes the place of SRC, so give DST alone, and quote the command"
            )
        efsync.copy_from_command(
            command, paths[0], on_event=output, control=output.control, **library_keywords(flags)
        )


def _is_stdout(dst: str | None) -> bool:
    with suppress(OSError, UsageError):
        return dst == "-" or (
            dst is not None and locate(dst).scheme == STREAM and os.path.samestat(os.stat(dst), os.fstat(1))
        )
    return False


def _how_to_resume(spelling: str) -> str:
    bare = spelling if spelling in ("upload", "download") else "copy"
    return f"To resume, run the same command again, or: efsync {bare} --resume"


def _copy(spelling: str, src: str | list[str], dst: str, flags: dict[str, Any], output: Output) -> None:
    sources, destination = [locate(one) for one in ([src] if isinstance(src, str) else src)], locate(dst)
    for name, side, location in (("upload", "DST", destination), *(("download", "SRC", s) for s in sources)):
        if spelling == name and not location.is_remote:
            raise UsageError(
                f"{name} needs a remote {side} such as s3://bucket/prefix; for {location} use `efsync copy`"
            )
    if output.json and _is_stdout(dst):
        raise UsageError("--json and the data cannot both go to standard output")
    is_stream = STREAM in (sources[0].scheme, destination.scheme)
    output.advice = _STREAM_ADVICE if is_stream else _how_to_resume(spelling)
    efsync.copy(src, dst, on_event=output, control=output.control, **library_keywords(flags))


def _resume(spelling: str, flags: dict[str, Any], output: Output) -> None:
    def show(event: efsync.Event) -> None:
        if isinstance(event, CopyResult) and not (output.events or output.json):
            output.say("Nothing to retry." if flags.get("retry_failed") else "Nothing to resume.")
        else:
            output(event)

    direction: Any = spelling if spelling in ("upload", "download", "move") else "all"
    output.advice = _how_to_resume(spelling)
    efsync.resume(direction, on_event=show, control=output.control, **library_keywords(flags))


@takes(MOVING)
def move(
    paths: Paths = None,
    into: Into = None,
    always_on: Annotated[bool, Option(*ALWAYS_ON, hidden=True)] = False,
    **flags: Any,
) -> None:
    """Copy, and remove each file from SRC once it is safe in DST.

    A directory's contents go into DST, and SRC itself stays. So does whatever was left out, skipped,
    failed or is still changing. Running the same command again finishes an interrupted move.

    \b
    Examples:
      efsync move /mnt/efs/logs s3://bucket/logs --min-age 90d
      efsync move /data /mnt/efs/data --manifest moved.csv
    """
    _run("move", paths or [], into, flags)


mv = move


@takes(VERIFYING)
def verify(
    src: Annotated[str | None, Argument(metavar="[SRC]")] = None,
    dst: Annotated[str | None, Argument(metavar="DST")] = None,
    against: Annotated[
        str | None, Option(metavar="FILE", help="A manifest, or sha256sum's output, in place of SRC.")
    ] = None,
    **flags: Any,
) -> None:
    """Compare content and metadata, and list each difference.

    Changes nothing. Exits 3 if anything is missing, extra or different. Stored checksums are used where
    they can be, so objects are downloaded only where they must be.

    \b
    Examples:
      efsync verify /data /mnt/efs/data
      efsync verify /data s3://bucket/backup --exclude '*.tmp'
      efsync verify --against proof.csv /mnt/efs/data
    """
    output = Output(flags)
    with output.session(VerifyResult()):
        keywords, paths = library_keywords(flags), [path for path in (src, dst) if path is not None]
        if len(paths) != (2 if against is None else 1):
            raise UsageError("give SRC and DST, or --against FILE and DST; see `efsync verify --help`")
        if against is None:
            efsync.verify(paths[0], paths[1], on_event=output, control=output.control, **keywords)
        elif unfit := [name for name in keywords if name not in AUDITING]:
            raise UsageError(f"{flag(unfit[0])} cannot go with --against")
        else:
            efsync.verify_against(against, paths[0], on_event=output, control=output.control, **keywords)
