"""Finds out whether two folders are one directory, which no comparison of their addresses can.

An export can be mounted twice, a server can have two names, and a bucket can be mounted as a file
system. So a hidden empty file is put into one folder and looked for in the other.
"""

import stat
import time
from collections.abc import Callable
from contextlib import suppress

from efsync.core import hidden
from efsync.core.errors import ItemError, explain
from efsync.core.model import Entry, Kind
from efsync.stores.base import Folder
from efsync.stores.context import Pace
from efsync.stores.memory import MemoryReader
from efsync.stores.transactions import Transactional


def are_one_directory(source: Folder, destination: Folder) -> bool:
    """Raises ItemError if it cannot tell."""
    one, other = source.store, destination.store
    if isinstance(one, Transactional) and isinstance(
        other, Transactional
    ):  # it shows no file before the commit
        return one.directory_id(source.place.path) == other.directory_id(destination.place.path)
    if isinstance(one, Transactional) or isinstance(other, Transactional):
        return False
    # From each file system, since an overlay shows its lower layer's files but never writes to it.
    # A bucket is written to only if nothing else works: there a probe costs a version and a permission.
    ways = sorted([(destination, source), (source, destination)], key=lambda way: not _on_disk(way[0]))
    answered, problem = False, ""
    for written, searched in ways:
        if answered and not _on_disk(written):
            break
        try:
            if _shows_in(written, searched):
                return True
            answered = True
        except (OSError, ItemError) as error:
            problem = explain(error)
    if not answered:
        raise ItemError(f"cannot check that the destination is another place than the source: {problem}")
    return False


def ignores_case(folder: Folder) -> bool:
    return _shows_in(folder, folder, str.upper)


def _on_disk(folder: Folder) -> bool:
    return folder.store.traits.is_file_system


def _shows_in(written: Folder, searched: Folder, spelled: Callable[[str], str] = str) -> bool:
    context, writer = written.store.context, written.store.writer(written)
    probe = Entry(hidden.temporary_name(context.job), Kind.FILE, 0, time.time_ns(), stat.S_IFREG | 0o600)
    unchecked = written.remarks.unchecked
    try:
        writer.put(probe.name, MemoryReader(probe, written, b""), None, Pace(context))
        if searched.stat(spelled(probe.name)):
            return True
        if not written.stat(probe.name):
            raise ItemError("the file that was to show it has been removed")
        return False
    finally:
        written.remarks.unchecked = unchecked
        with suppress(OSError, ItemError):
            if writer.remove([probe]):  # once more, as no later run sweeps after a move that has ended
                writer.remove([probe])
