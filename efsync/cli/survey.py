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
from efsync.config.locations import S3, Location, parse_location
from efsync.config.options import flags_in
from efsync.core.errors import UsageError
from efsync.core.events import Event, Progress
from efsync.core.quantities import format_size
from efsync.core.results import RemoveResult, UsageResult
from efsync.core.text import counted, printable
from efsync.core.wording import listing_line
from efsync.engine.sources import may_be_pattern

Targets = Annotated[list[str] | None, Argument(metavar="[TARGET...]")]


class _NobodyReads(BaseException):
    """Ends a listing, as after `| head`."""


@takes(LISTING)
def ls(
    targets: Targets = None,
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
            targets or ".",
            recursive=recursive,
            versions=versions,
            on_event=show,
            control=output.control,
            **library_keywords(flags),
        )


@takes(LISTING)
def du(
    targets: Targets = None,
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
        efsync.du(
            targets or ".", depth=depth, on_event=output, control=output.control, **library_keywords(flags)
        )


@takes(REMOVING)
def rm(
    targets: Annotated[list[str], Argument(metavar="TARGET...")],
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
            _refuse_without_terminal()
            locations = list(map(parse_location, targets))
            matched = None
            if any(map(may_be_pattern, locations)):
                looking: dict[str, Any] = {**keywords, "dry_run": True, "log_file": None}
                matched = efsync.rm(targets, recursive=recursive, force=force, **looking)
            _ask(locations, recursive, flags, matched)
        efsync.rm(
            targets, recursive=recursive, force=force, on_event=show, control=output.control, **keywords
        )


def _refuse_without_terminal() -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError("there is no terminal to ask on; add --yes to remove, or --dry-run to look first")


def _ask(
    targets: list[Location], recursive: bool, flags: dict[str, Any], matched: RemoveResult | None
) -> None:
    named = ", ".join(map(str, targets[:3])) + f" and {len(targets) - 3:,} more" * (len(targets) > 3)
    if matched:
        what = f"the {counted(matched.deleted, 'file')} ({format_size(matched.bytes)}) matching {named}"
    elif flags.keys() & flags_in([Group.SELECTION]).keys():
        what = f"what the filters select in {named}"
    else:
        what = named + f" and all below {'them' if targets[1:] else 'it'}" * recursive
    if flags.keys() & {"min_age", "max_age"}:
        by = {"upload time" if target.scheme == S3 else "mtime" for target in targets}
        what += f", with ages by {' and '.join(sorted(by))}"
    sys.stderr.write(printable(f"Remove {what}? [y/N] "))
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        raise UsageError("nothing was removed, as the answer was not yes")
