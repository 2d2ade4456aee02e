"""The `efsync` command."""

import gc
from functools import cache

import click

from efsync.cli import bench, doctor, housekeeping, transfer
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


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@cache  # click takes the declarations off a function as it makes the command
def build() -> click.Group:
    group = _InOrder("efsync", help=_ABOUT, context_settings={"help_option_names": ["-h", "--help"]})
    click.version_option(__version__, message="efsync %(version)s")(group)
    for name, (purpose, examples) in _SPELLINGS.items():
        shown = "".join(f"\n  efsync {name} {example}" for example in examples)
        text = f"{purpose}\n\n{_PATHS}\n\n\b\nExamples:{shown}"
        group.command(name, help=text)(transfer.copy_command(name))
    for command in (transfer.verify, housekeeping.status, housekeeping.gc, bench.bench, doctor.doctor):
        group.command(command.__name__)(command)
    return group


def main() -> None:
    gc.set_threshold(20_000)  # a run makes many objects and next to no cycles
    try:
        build()(prog_name="efsync")
    finally:
        gc.freeze()  # spares the interpreter a last collection as it exits
