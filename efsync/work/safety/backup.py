"""--backup-dir: keeps a file of the destination before it is replaced or deleted.

The old file is linked or copied, never moved, so its name does not go missing even for a moment.
The newest backup has the file's own path. An earlier one gets its mtime added to its name.
"""

import os
import time
from itertools import count
from weakref import WeakKeyDictionary

from efsync.core import acl
from efsync.core.errors import ItemError, SourceChanged, Vanished, explain, is_fatal
from efsync.core.model import SECOND, Entry, Kind, Place, join, split
from efsync.core.quantities import GIB
from efsync.stores.base import Folder
from efsync.stores.capabilities import Archive, HardLinks, MultipartStore
from efsync.work.content import same_content
from efsync.work.context import Context
from efsync.work.visit import Visit

_LARGEST_WHOLE = 5 * GIB  # that S3 copies with one request
_LONGEST_STEM = 225  # bytes, which leaves room for the date in a name of 255

_ready = WeakKeyDictionary[Context, set[str]]()
"""The directories of the backup that this process has made or checked."""


def keep(visit: Visit, name: str, replacement: Entry | None = None) -> Entry | None:
    """Keeps whatever file has the name now, and returns its entry. Raises if it cannot: then that file must stay."""
    context = visit.context
    if not context.job.backup or context.read_only or visit.directory.place.staged:
        return None
    try:
        old = visit.retry(visit.destination.stat, name)
        if old is None or old.kind is Kind.DIRECTORY:
            return old
        if not (replacement and _is_replaced_already(visit, old, replacement)):
            _make_directories(visit)
            with context.backup.folder(Place(visit.path, visit.path), visit.out) as folder:
                _store(visit, old, folder)
    except (OSError, ItemError) as error:
        if is_fatal(error) or isinstance(error, SourceChanged | Vanished):
            raise
        raise ItemError(
            f"it stays as it was, because --backup-dir cannot take it: {explain(error)}"
        ) from None
    return old


def _is_replaced_already(visit: Visit, old: Entry, replacement: Entry) -> bool:
    """An earlier attempt may have published the new file, which needs no backup."""
    if (old.kind, old.size, old.mode) != (replacement.kind, replacement.size, replacement.mode or old.mode):
        return False
    if abs(old.mtime_ns - replacement.mtime_ns) >= 2 * SECOND:
        return False
    return old.kind is Kind.SPECIAL or bool(same_content(visit, replacement, old))


def _store(visit: Visit, old: Entry, folder: Folder) -> None:
    name, earlier = old.name, folder.stat(old.name)
    if earlier and earlier.kind is Kind.DIRECTORY and folder.store.traits.is_object_store:
        earlier = None  # a bucket can hold both
    if earlier and _is_same_file(earlier, old):
        return
    if earlier and (
        earlier.kind is Kind.DIRECTORY or (isinstance(folder, Archive) and folder.may_be_archived(earlier))
    ):
        name, earlier = _dated_name(folder, old), None  # the earlier one cannot make way
    elif earlier:
        _set_aside(visit, folder, earlier)
    writer = folder.store.writer(folder)
    if not (name == old.name and isinstance(writer, HardLinks) and writer.link_from(visit.destination, name)):
        _copy(visit, visit.destination, old, folder, name, earlier)


def _is_same_file(one: Entry, other: Entry) -> bool:
    """As after an attempt that was killed between the backup and the write."""
    is_one_inode = one.inode and one.links > 1 and one.version == other.version
    return bool(is_one_inode or (one.etag and (one.etag, one.size) == (other.etag, other.size)))


def _set_aside(visit: Visit, folder: Folder, earlier: Entry) -> None:
    """Gives an earlier backup a second name, so that its first one can be used again."""
    name, writer = _dated_name(folder, earlier), folder.store.writer(folder)
    if not (isinstance(writer, HardLinks) and writer.link(name, join(folder.place.at, earlier.name))):
        _copy(visit, folder, folder.stat(earlier.name) or earlier, folder, name, None)


def _dated_name(folder: Folder, entry: Entry) -> str:
    stem = os.fsencode(entry.name)[:_LONGEST_STEM].decode(errors="ignore")
    date = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(entry.mtime_ns // SECOND))
    names = (f"{stem}.~{date}{f'-{number}' * (number > 1)}~" for number in count(1))
    return next(name for name in names if not folder.stat(name))


def _copy(visit: Visit, origin: Folder, entry: Entry, folder: Folder, name: str, old: Entry | None) -> None:
    store = folder.store
    in_parts = store.traits.is_object_store and entry.size > _LARGEST_WHOLE
    with origin.open(entry, whole=not in_parts) as reader:
        if in_parts and isinstance(store, MultipartStore):
            from efsync.stores.uploading import copy_in_parts

            copy_in_parts(folder, name, reader, visit.pace())
        else:
            store.writer(folder).put(name, reader, old, visit.pace())


def _make_directories(visit: Visit) -> None:
    """Readies the visited directory in the backup, and those above it that are not ready yet."""
    if visit.context.backup.traits.is_object_store:
        return
    ready, missing, path = _ready.setdefault(visit.context, set()), [], visit.path
    while path not in ready:
        missing.append(path)
        if not path:
            break
        path = split(path)[0]
    for path in reversed(missing):
        _make_directory(visit, path)
        ready.add(path)


def _make_directory(visit: Visit, path: str) -> None:
    """It lets in nobody whom the destination's directory keeps out."""
    context, (above, name) = visit.context, split(path)
    if not (name or context.backup.traits.is_file_system):
        return
    with (
        context.destination.folder(Place(above, above), visit.out) as ours,
        context.backup.folder(Place(above, above), visit.out) as theirs,
    ):
        original = ours.stat(name or ".") or Entry(name, Kind.DIRECTORY)
        writer, found = context.backup.writer(theirs), theirs.stat(name or ".")
        place, has_modes = Place(path, path), context.backup.traits.is_file_system
        if found is None or found.kind is not Kind.DIRECTORY:
            if found:
                _set_aside(visit, theirs, found)
            writable = original._replace(mode=original.mode and original.mode | 0o700)
            is_new = writer.make_directory(writable, found, None).new
            if has_modes and is_new:
                writer.finish_directory(place, writable, None)
            found = theirs.stat(name)
        if has_modes and found and (narrowed := _no_wider(found, original)).mode != found.mode:
            writer.finish_directory(place, narrowed, None)


def _no_wider(directory: Entry, original: Entry) -> Entry:
    """An existing directory of the backup, less the access that the original does not give."""
    if directory.mode is None or original.mode is None:
        return directory
    allowed = acl.narrowed(original.mode, original.xattrs) & 0o077
    ours, theirs = ((entry.xattrs or {}).get(acl.ACCESS) for entry in (directory, original))
    if (ours, directory.gid) == (theirs, original.gid):
        allowed = original.mode & 0o077
    elif ours or directory.gid != original.gid:  # its group bits are for other people than the original's
        allowed = (allowed & allowed >> 3) * 0o011
    mode = directory.mode & ~(0o077 & ~allowed)
    if mode != directory.mode and directory.mode & 0o1000:
        raise ItemError("it is a shared directory, which would expose the file; name a directory inside it")
    return directory._replace(mode=mode, xattrs=None)
