"""What the calls of the native extension have in common: its settings, its plans, and what it leaves behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from efsync.core import hidden
from efsync.core.errors import ItemError
from efsync.core.model import Entry
from efsync.stores.posix import names
from efsync.stores.posix.directory import DirectoryHandle
from efsync.stores.posix.flushing import caches_entries

if TYPE_CHECKING:
    from efsync.native.files import _Plan


class Settings(NamedTuple):
    """How the extension writes to a destination."""

    stem: str  # six hex digits make it a temporary name
    is_remote: bool
    fsync: bool
    flushes_directories: bool  # a flush of the whole file system does not reach its renames
    spares_newcomers: bool  # a name that appears during the run must never be replaced unseen
    time_step: int  # of its mtimes, in nanoseconds
    kept_bits: int  # of the mode that a new directory inherits


def settings(target: DirectoryHandle) -> Settings:
    root, options, attributes = target.root, target.root.context.options, target.root.attributes
    spares_newcomers = options.no_overwrite or root.context.spares_new_names
    stem = hidden.stem_of(target.temporary_name())
    flushes = options.fsync, caches_entries(root.mount)
    return Settings(
        stem, root.crosses_network, *flushes, spares_newcomers, attributes.resolution, attributes.kept_bits
    )


def plan(target: DirectoryHandle, entry: Entry, old: Entry | None) -> "_Plan | None":
    """What a new entry should become. None if only the general path can tell."""
    found = target.root.attributes.plan(entry, target.remarks, old)
    if found is None:
        return None
    # An ACL can take away the write permission that the other xattrs need, so it goes last.
    wanted = (
        None if found[4] is None else sorted(found[4].items(), key=lambda pair: pair[0].startswith("system."))
    )
    return *found[:4], wanted


def drop_unfinished(directory: DirectoryHandle, name: str) -> bool:
    """Removes what the extension left under a working name. False if a temporary is still there."""
    if not hidden.is_hidden(name):
        directory.drop_working(name)
        return True
    try:
        names.remove_tree(directory.fd, name)
    except OSError:
        return False
    return True


@contextmanager
def panic_as_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as panic:
        raise ItemError(
            f"internal error in the native extension ({panic}); EFSYNC_PURE_PYTHON=1 does without it"
        ) from None
