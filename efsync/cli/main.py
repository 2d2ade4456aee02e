"""The `efsync` command."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from efsync.cli import transfer
from efsync.version import __version__

_ABOUT = """Move data between EBS, EFS/NFS and S3: parallel, resumable and checked.

\b
Examples:
  efsync copy /usr /mnt/efs -P 16
  efsync upload /data s3://bucket/data
  efsync upload --resume
  efsync gc
  efsync bench ebs=/data efs=/mnt/efs s3=s3://bucket/tmp
"""
_PATHS = """A directory's contents go into DST, with or without a trailing slash. Each side is a path,
s3://bucket/prefix, another fsspec URL, or - for stdin or stdout. Running the same command again resumes."""
_SPELLINGS = {
    "copy": (
        "Make DST hold what SRC holds, skipping what is equal.",
        ["/usr /mnt/efs -P 16", "/mnt/efs/data s3://bucket/data --exclude '*.tmp'", "--resume"],
    ),
    "sync": ("The same as copy. Add --delete to mirror.", ["/data /mnt/efs/data --delete --dry-run"]),
    "upload": (
        "Copy to a remote DST, or finish interrupted uploads.",
        ["big.tar s3://bucket/", "- s3://bucket/dump.sql < dump.sql", "--resume"],
    ),
    "download": (
        "Copy from a remote SRC, or finish interrupted downloads.",
        ["s3://bucket/data /mnt/efs/data", "s3://bucket/dump.sql - | psql", "--resume"],
    ),
}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"efsync {__version__}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def build(only: str | None = None) -> typer.Typer:
    """With `only`, the other commands are left out: declaring them all takes most of a short run."""
    app = typer.Typer(
        help=_ABOUT,
        callback=_top,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, (purpose, examples) in _SPELLINGS.items():
        if only in (None, name):
            shown = "".join(f"\n  efsync {name} {example}" for example in examples)
            app.command(name, help=f"{purpose}\n\n{_PATHS}\n\n\b\nExamples:{shown}")(
                transfer.copy_command(name)
            )
    for name, module in _OTHERS.items():
        if only in (None, name):
            app.command(name)(getattr(import_module(f"efsync.cli.{module}"), name))
    return app


_OTHERS = {"verify": "transfer", "status": "housekeeping", "gc": "housekeeping"}


def main() -> None:
    wanted = sys.argv[1] if len(sys.argv) > 1 else None
    build(wanted if wanted in (*_SPELLINGS, *_OTHERS) else None)(prog_name="efsync")
