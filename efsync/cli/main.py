"""The `efsync` command."""

import gc
import sys
from typing import Annotated

import typer

from efsync.cli import bench, doctor, housekeeping, survey, transfer
from efsync.cli.flags import Command
from efsync.cli.standard_streams import prepare_standard_streams
from efsync.host import process
from efsync.version import __version__

COMMANDS = {
    **{name: transfer.copy_command(name) for name in transfer.SPELLINGS},
    "move": transfer.move,
    "mv": transfer.move,
    "verify": transfer.verify,
    "ls": survey.ls,
    "du": survey.du,
    "rm": survey.rm,
    "status": housekeeping.status,
    "gc": housekeeping.gc,
    "bench": bench.bench,
    "doctor": doctor.doctor,
}


def _show_version(wanted: bool) -> None:
    if wanted:
        from efsync.native import NOTE

        print(f"efsync {__version__}")
        if NOTE:
            print(f"efsync: note: {NOTE}", file=sys.stderr)
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version)
    ] = False,
) -> None:
    """Move data between EBS, EFS/NFS and S3: parallel, resumable and checked.

    \b
    Examples:
      efsync copy /usr /mnt/efs -P 16
      efsync upload /data s3://bucket/data
      efsync upload --resume
      efsync gc
      efsync bench ebs=/data efs=/mnt/efs s3=s3://bucket/tmp
    """


def build(wanted: str = "") -> typer.Typer:
    """Setting up a command takes milliseconds, so if `wanted` names one, the others are left out."""
    app = typer.Typer(
        callback=_overview,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        rich_markup_mode=None,  # loading rich would double the time that --help takes
        pretty_exceptions_enable=False,
    )
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        summary = "The same as move." if name == "mv" else None
        settings = {"help_option_names": ["--help"]} if name in ("ls", "du") else None  # as in `du -sh`
        app.command(name, cls=Command, short_help=summary, context_settings=settings)(COMMANDS[name])
    return app


def main() -> None:
    process.claim()
    gc.set_threshold(20_000)  # a run makes many objects and next to no cycles
    prepare_standard_streams()
    try:
        build("".join(sys.argv[1:2]))(prog_name="efsync")
    finally:
        gc.freeze()  # spares the interpreter a last collection as it exits
