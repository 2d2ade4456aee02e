"""The paths below the roots that are not what they seem: mounts, missing mounts and efsync's own files."""

import os
from collections.abc import Iterator, Mapping
from enum import Flag, auto
from weakref import WeakKeyDictionary

from efsync.host.mounts import mounts, paths_to, relative_to, unmounted_fstab_points
from efsync.work.context import Context
from efsync.work.job import ONE_SIDED

_JOURNAL_FILES = ("journal.sqlite3", "journal.sqlite3-wal", "journal.sqlite3-shm", "locks")


class Guard(Flag):
    NONE = 0
    SOURCE_MOUNT = auto()
    DESTINATION_MOUNT = auto()
    SOURCE_UNMOUNTED = auto()  # /etc/fstab lists it
    DESTINATION_UNMOUNTED = auto()
    OWN_IN_SOURCE = auto()  # this run's journal, log or manifest, on a side that the run changes
    OWN_IN_DESTINATION = auto()
    SHARED = auto()  # in the destination, a bind mount makes it another path of the source


_known = WeakKeyDictionary[Context, Mapping[str, Guard]]()


def guards(context: Context) -> Mapping[str, Guard]:
    """By path, relative to the roots. Each process reads the mount table once."""
    if (found := _known.get(context)) is None:
        table: dict[str, Guard] = {}
        for path, guard in _find(context):
            if path:
                table[path] = table.get(path, Guard.NONE) | guard
        found = _known[context] = table
    return found


def guarded_paths(context: Context) -> frozenset[str]:
    """The paths that a bulk operation must leave to the general walk."""
    return frozenset(guards(context))


def _find(context: Context) -> Iterator[tuple[str | None, Guard]]:
    command = context.job.command
    source, destination = (
        store.address() if store.traits.is_file_system else None
        for store in (context.source, context.destination)
    )
    if command in ONE_SIDED:
        destination = None
    if context.job.single_name or not (source or destination):
        return
    table, unmounted = mounts(), unmounted_fstab_points()
    for root, is_mounted, is_missing in (
        (source, Guard.SOURCE_MOUNT, Guard.SOURCE_UNMOUNTED),
        (destination, Guard.DESTINATION_MOUNT, Guard.DESTINATION_UNMOUNTED),
    ):
        if root:
            yield from ((relative_to(mount.point, root), is_mounted) for mount in table)
            yield from ((relative_to(point, root), is_missing) for point in unmounted)
    for root, is_own, commands in (
        (source, Guard.OWN_IN_SOURCE, ("move", "rm")),
        (destination, Guard.OWN_IN_DESTINATION, ("move", "copy")),
    ):
        if root and command in commands:
            for record in _records(context):
                yield from ((path, is_own) for path in paths_to(record, root, table))
    if source and destination and command != "verify":
        for mount in table:
            if ours := relative_to(mount.point, source):
                paths = paths_to(mount.point, destination, table)
                yield from ((path, Guard.SHARED) for path in paths if path != ours)
            if theirs := relative_to(mount.point, destination):
                paths = paths_to(mount.point, source, table)
                yield from ((theirs, Guard.SHARED) for path in paths if path != theirs)


def _records(context: Context) -> list[str]:
    options = context.options
    paths = [options.state_dir, options.log_file, options.manifest]
    if options.state_dir and context.job.command != "rm":  # the directory may be a root itself
        paths += [os.path.join(options.state_dir, name) for name in _JOURNAL_FILES]
    return [os.path.realpath(path) for path in paths if path]
