"""Hands batches of small downloaded files to the native extension, which writes them outside the GIL."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from efsync import native
from efsync.core.model import Entry, Kind
from efsync.stores.base import Folder, Reader
from efsync.stores.capabilities import BatchReader, BatchResult
from efsync.stores.posix import calls
from efsync.stores.posix.directory import DirectoryHandle

if TYPE_CHECKING:
    from efsync.native.files import _Download, _Plan

_TIME_LIMIT_NS = 2**63  # the extension counts in 64 bits


def put_batch(
    target: DirectoryHandle, source: Folder, entries: Sequence[Entry], existing: Collection[str]
) -> Sequence[BatchResult]:
    results: list[BatchResult] = [None] * len(entries)
    # The general path gains from this too, as `open` hands the same readers out.
    readers = source.fetch_batch(entries) if isinstance(source, BatchReader) else ()
    if not (native.AVAILABLE and any(readers)) or target.root.context.options.sparse:
        return results
    try:
        directory = target.fd
        if target.inherited:
            return results  # the modes then depend on that ACL
    except OSError:
        return results
    chosen = _choose(target, readers, existing)
    with calls.panic_as_error():
        downloads = [download for _, _, download in chosen]
        published, unfinished = native.files.put(
            directory, target.place.staged, downloads, calls.settings(target)
        )
    if unfinished:
        target.drop_working(downloads[published][0] if target.place.staged else unfinished)
    for index, reader, _ in chosen[:published]:
        with reader:  # a reader takes the end of its block to mean that its copy is published
            results[index] = reader.entry
    return results


def _choose(
    target: DirectoryHandle, readers: Sequence[Reader | None], existing: Collection[str]
) -> "list[tuple[int, Reader, _Download]]":
    """The ordinary files and symlinks, each with its place in the batch and its instructions."""
    plans: dict[object, _Plan | None] = {}
    chosen: list[tuple[int, Reader, _Download]] = []
    for index, reader in enumerate(readers):
        if reader is None:
            continue
        entry = reader.entry
        name, kind, _, mtime, mode, uid, gid = entry[:7]
        takes_from_old = target.root.attributes.heeds_old or None in (mode, uid)
        if name in existing and (target.place.staged or takes_from_old):
            continue  # only the general path looks at the old file, and removes one from a stage safely
        content = entry.target if kind is Kind.SYMLINK else reader.held
        if (key := (mode, uid, gid, (entry.xattrs and tuple(entry.xattrs.items())) or ())) not in plans:
            plans[key] = calls.plan(target, entry, None)
        if (plan := plans[key]) and content is not None and abs(mtime) < _TIME_LIMIT_NS:
            chosen.append((index, reader, (name, name in existing, mtime, plan, content)))
    return chosen
