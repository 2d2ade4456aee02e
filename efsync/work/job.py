"""A job as workers get it, and the settings of its stores."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from efsync.config.locations import S3, Location
from efsync.config.options import Options
from efsync.stores.context import StoreContext
from efsync.work.changes import Changes

Command = Literal["copy", "verify", "move", "ls", "du", "rm", "digest", "audit"]
"""`digest` is the scan of --incremental, and `audit` is verify --against."""
ONE_SIDED = ("ls", "du", "rm", "digest", "audit")
"""For these commands, the source also stands in as the destination. Nothing is written through that."""


@dataclass(frozen=True)
class Job:
    id: str
    source: Location
    destination: Location
    destination_address: str
    options: Options
    command: Command
    single_name: str | None  # the name in the destination, when the source is one file
    staging: bool
    rerun: bool  # an earlier run of this job did not finish
    umask: int
    processes: int
    index: str | None  # the database that `recall` reads, for workers on this host
    handovers: tuple[Any, Any]
    on_cluster: bool = False
    recursive: bool = True
    depth: int = 0  # down to which du shows directories
    backup: tuple[Location, Any] | None = None  # --backup-dir, and its handover
    recheck_since_ns: int | None = None  # the destination's files from this ctime on are compared by content
    changes: Changes | None = None  # for a pass of --incremental
    expected: str = ""  # for verify --against: the database of the manifest's rows
    lists_only_files: bool = False  # that manifest knows nothing of symlinks and special files


def store_context(
    command: Command, source: Location, destination: Location, options: Options, umask: int
) -> StoreContext:
    return StoreContext(
        options,
        umask=umask,
        from_objects=source.is_remote,
        verifying=command in ("verify", "audit"),
        surveying=command in ONE_SIDED,
        read_only=command in ("verify", "ls", "du", "digest", "audit") or options.dry_run,
        between_buckets=source.scheme == destination.scheme == S3,
        spares_new_names=options.backup_dir is not None or (command == "move" and not options.overwrite),
    )


def backup_context(stores: StoreContext) -> StoreContext:
    """A backup is the old file as it was, so the flags that shape new files do not apply to it."""
    acl = stores.options.acl
    options = replace(
        stores.options,
        no_overwrite=False,
        usermap=None,
        groupmap=None,
        chown=None,
        acl=acl if acl and acl.startswith("bucket-owner-") else None,  # any other would expose it
        metadata={},
        tagging={},
        content_type=None,
        content_encoding=None,
        cache_control=None,
    )
    return replace(stores, options=options, from_objects=False, between_buckets=True)
