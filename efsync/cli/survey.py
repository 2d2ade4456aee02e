"""ls, du and rm."""

import sys
from contextlib import suppress
from typing import Annotated, Any

from typer import Argument, Option

import efsync
from efsync.cli.flags import library_keywords, takes
from efsync.cli.output import Output
from efsync.config.commands import LISTING, REMOVING
from efsync.config.flags import Group
from efsync.config.locations import parse_location
from efsync.config.options import flags_in
from efsync.core.errors import UsageError
from efsync.core.events import Event, Progress
from efsync.core.results import RemoveResult, UsageResult
from efsync.core.text import printable
from efsync.core.wording import listing_line

Target = Annotated[str, Argument(metavar="TARGET")]


class _NobodyReads(BaseException):
    """Ends a listing, as after `| head`."""


@takes(LISTING)
def ls(
    target: Target = ".",
    recursive: Annotated[bool, Option("--recursive", "-r", "-R", help="List all that is below it.")] = False,
    long: Annotated[bool, Option("--long", "-l", help="Also show mode, size and time, in UTC.")] = False,
    human: Annotated[
        bool, Option("--human-readable", "-h", help="Show sizes in KiB, MiB and so on.")
    ] = False,
    versions: Annotated[
        bool, Option("--versions", help="Show each object's history, with times for --as-of.")
    ] = False,
    always_on: Annotated[bool, Option("-a", "-A", "-1", hidden=True)] = False,
    **flags: Any,
) -> None:
    """List a directory or a prefix, or with s3:// the buckets.

    Names are sorted, but with -r they come as they are found. Characters that a terminal would act on
    are escaped; --json has the exact names.

    \b
    Examples:
      efsync ls s3://bucket/data
      efsync ls -rl /mnt/efs/logs --min-age 90d
      efsync ls -r s3://bucket/data --as-of 1d --json
      efsync ls --versions s3://bucket/data/model.bin
    """
    output = Output(flags)
    output.row_line = lambda entry: listing_line(entry, long, human)
    if versions:
        from efsync.cli.viewing import version_line

        output.row_line = lambda entry: version_line(entry, human)

    def show(event: Event) -> None:
        if isinstance(event, Progress):
            output.flush()
        elif event.event == "version":
            output.add_row(event)
        elif isinstance(event, UsageResult):
            output.conclude(event, silently=True)
        else:
            output(event)
        if not output.is_read:
            raise _NobodyReads

    with output.session(UsageResult()), suppress(_NobodyReads):
        efsync.ls(
            target,
            recursive=recursive,
            versions=versions,
            on_event=show,
            control=output.control,
            **library_keywords(flags),
        )


@takes(LISTING)
def du(
    target: Target = ".",
    depth: Annotated[
        int, Option("--depth", "-d", metavar="N", help="Also show directories down to this depth.")
    ] = 0,
    always_on: Annotated[bool, Option("-s", "-h", hidden=True)] = False,
    **flags: Any,
) -> None:
    """Count the files and bytes below a directory or a prefix.

    It adds up the files' lengths, not their blocks. On S3 it also counts by storage class.

    \b
    Examples:
      efsync du /mnt/efs --depth 1
      efsync du s3://bucket/logs --min-age 90d --json
    """
    output = Output(flags)
    with output.session(UsageResult()):
        efsync.du(target, depth=depth, on_event=output, control=output.control, **library_keywords(flags))


@takes(REMOVING)
def rm(
    target: Target,
    recursive: Annotated[
        bool, Option("--recursive", "-r", "-R", help="Remove all that is below it.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask. Needed without a terminal.")] = False,
    force: Annotated[bool, Option("--force", help="Allow /, a mount's root or a whole bucket.")] = False,
    **flags: Any,
) -> None:
    """Remove a file or an object, or with -r a directory or a prefix.

    It stays on one file system, and never removes an object's old versions.

    \b
    Examples:
      efsync rm -r /mnt/efs/tmp --dry-run
      efsync rm -r s3://bucket/logs --min-age 365d --yes
    """
    output, keywords = Output(flags), library_keywords(flags)
    output.advice = "To remove the rest, run the same command again."

    def show(event: Event) -> None:
        if isinstance(event, Progress) and event.phase == "scanning" and not output.dry_run:
            event.phase = "deleting"  # files go as they are found
        output(event)

    with output.session(RemoveResult(dry_run=output.dry_run)):
        if not (yes or output.dry_run):
            filtered = bool(flags.keys() & flags_in([Group.SELECTION]).keys())
            _ask(
                str(parse_location(target)), recursive, filtered, bool(flags.keys() & {"min_age", "max_age"})
            )
        efsync.rm(target, recursive=recursive, force=force, on_event=show, control=output.control, **keywords)


def _ask(target: str, recursive: bool, filtered: bool, by_age: bool) -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError("there is no terminal to ask on; add --yes to remove, or --dry-run to look first")
    what = f"what the filters select in {target}" if filtered else target + " and all below it" * recursive
    if by_age:
        what += f", with ages by {'upload time' if target.startswith('s3://') else 'mtime'}"
    sys.stderr.write(printable(f"Remove {what}? [y/N] "))
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        raise UsageError("nothing was removed, as the answer was not yes")
