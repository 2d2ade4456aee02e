"""Tells whether two hosts see the same storage at one address, without comparing devices or clocks."""

import os
from contextlib import suppress
from typing import NamedTuple

from efsync.config.locations import PATH
from efsync.core.errors import Denied
from efsync.core.model import WHOLE, Place
from efsync.host.limits import boot_id
from efsync.host.mounts import is_within, mount_of, mounts
from efsync.stores.base import Remarks, Store
from efsync.stores.posix.root import WALK
from efsync.stores.posix.syscalls import revalidate
from efsync.work.context import Context

# Cloned disks agree in every inode and time, so these count as shared only under one kernel.
_UNSHARED_TYPES = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay", "vfat"}


class RootFingerprint(NamedTuple):
    """What one host finds at a store's root."""

    found: str  # the root, or its nearest ancestor that exists; "" for no remote object
    inode: int = 0
    ctime_ns: int = 0  # set by the file server, so it reads the same on every host
    disk: tuple[str, int] | None = None  # kernel and device, of a file system that hosts cannot share
    mounts_below: frozenset[str] = frozenset()


def stores_of(context: Context) -> dict[str, Store]:
    """All that every host must see alike."""
    backup = {"backup directory": context.backup} if context.job.backup else {}
    return {"source": context.source, "destination": context.destination, **backup}


def sight(store: Store) -> RootFingerprint:
    if store.location.scheme != PATH:
        return RootFingerprint(store.address() if _is_within_reach(store) else "")
    path = root = store.address()
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    info = _fresh_stat(path)
    disk = (boot_id(), info.st_dev) if mount_of(path).type in _UNSHARED_TYPES else None
    below = frozenset(mount.point for mount in mounts() if is_within(mount.point, root)) - {root}
    return RootFingerprint(path, info.st_ino, info.st_ctime_ns, disk, below)


def _is_within_reach(store: Store) -> bool:
    if store.location.path:
        return store.inspect() is not None
    try:  # `inspect` takes a whole bucket on trust
        with store.folder(Place("", ""), Remarks()) as root:
            root.scan(WHOLE)
    except Denied:
        return False
    return True


def _fresh_stat(path: str) -> os.stat_result:
    """Asks the server, where a plain stat may answer from a cache that is a minute old."""
    opened = os.open(path, WALK)
    try:
        revalidate(opened)
        return os.fstat(opened)
    finally:
        os.close(opened)


def mark(store: Store) -> None:
    """Gives a directory a new ctime and nothing else, which tells it from any snapshot or replica."""
    if store.location.scheme == PATH:
        with suppress(OSError):
            info = _fresh_stat(store.address())
            os.utime(store.address(), ns=(info.st_atime_ns, info.st_mtime_ns))


def mismatch(before: RootFingerprint, theirs: RootFingerprint, after: RootFingerprint) -> str:
    """Why another host's sighting, made between two of ours, is of something else. "" if it is not."""
    if not before.inode:  # a remote store, which the run itself may be filling
        return "finds nothing there" if before.found and not theirs.found else ""
    if theirs.found != before.found:
        return (
            "finds nothing there" if len(theirs.found) < len(before.found) else "finds something else there"
        )
    if before.disk and theirs.disk and before.disk != theirs.disk:
        return "has a disk of its own there"
    earliest, latest = sorted((before.ctime_ns, after.ctime_ns))
    if theirs.inode != before.inode or not earliest <= theirs.ctime_ns <= latest:
        return "finds another directory there"
    if differing := before.mounts_below ^ theirs.mounts_below:
        point = min(differing)
        return f"has {'no' if point in before.mounts_below else 'a further'} mount at {point}"
    return ""
