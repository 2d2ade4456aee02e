"""The commands, as a typer application."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from efsync.cli.flags import Command, with_flags
from efsync.version import __version__

# Each command is the function of its name in one of these modules, which is imported only if it is needed.
COMMANDS = {
    **dict.fromkeys(("copy", "cp", "sync", "upload", "download", "move", "mv", "verify"), "transfer"),
    **dict.fromkeys(("ls", "du", "rm"), "survey"),
    **dict.fromkeys(("status", "snapshots", "gc"), "housekeeping"),
    **dict.fromkeys(("cat", "stat"), "viewing"),
    "bench": "bench",
    "doctor": "doctor",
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


def build(arguments: Sequence[str] = ()) -> typer.Typer:
    """Setting up a command takes milliseconds, so what these arguments cannot need is left out."""
    is_named = bool(arguments) and arguments[0] in COMMANDS
    app = typer.Typer(
        callback=_overview,
        no_args_is_help=True,
        add_completion=not is_named,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        rich_markup_mode=None,  # loading rich would double the time that --help takes
        pretty_exceptions_enable=False,
    )
    for name in arguments[:1] if is_named else COMMANDS:
        function = getattr(import_module(f"efsync.cli.{COMMANDS[name]}"), name)
        summary = "The same as move." if name == "mv" else None
        settings = {"help_option_names": ["--help"]} if name in ("ls", "du") else None  # as in `du -sh`
        register = app.command(name, cls=Command, short_help=summary, context_settings=settings)
        register(with_flags(function, arguments[1:] if is_named else None))
    return app
