"""Reports what became of a file: in the counts, the listing, the manifest, and for move in a receipt."""

from efsync.core.model import Entry, Kind, Times
from efsync.stores.unmendable import Unmendable
from efsync.work.content import checksum_of
from efsync.work.outcome import FEW_FILES
from efsync.work.removing import count_kept
from efsync.work.results import Receipt
from efsync.work.visit import ARRIVED, Visit


def origin_scope(visit: Visit) -> str:
    """The index's notes in this scope say which version of an object each file was made from.

    An object with no stored mtime can be overwritten within the second, and then only its ETag tells.
    """
    return f"origin {visit.context.job.destination_address}/{visit.path}"


def count_copied(visit: Visit, source: Entry, action: str = "copied", whole: bool = True) -> None:
    """Unless `whole`, the file has grown since, and only its first bytes were copied."""
    context = visit.context
    if context.options.verify and action == "copied" and not context.read_only:
        from efsync.work.copy.readback import read_back

        if not read_back(visit, source):
            return
    visit.counts.copied += 1
    if not visit.path and len(visit.out.written) < FEW_FILES:
        visit.out.written += (visit.name_for(source, None),)
    visit.list_file(action, source.name, source.size if action == "copied" else 0)
    if source.etag:
        if source.times is Times.UPLOADED:
            visit.out.notes.append((origin_scope(visit), source.name, source.etag))
    elif source.kind is Kind.SYMLINK and not context.destination.traits.has_inodes:
        visit.counts.symlinks += 1
    if context.options.manifest and action == "copied" and not (context.read_only or context.options.hash):
        _find_checksum(visit, source)
    if whole:
        _arrived(visit, source, action)
    else:
        visit.warn(source.name, "it changed while it was read; its copy holds what it had at the start")
        visit.record(source, "growing")


def _find_checksum(visit: Visit, source: Entry) -> None:
    """Copies are made inside the kernel or the server, so this reads the file again, from the cache."""
    if source.checksum or source.name in visit.checksums:
        return
    folder, entry = visit.source, source
    if not visit.context.source.traits.is_file_system:
        folder = visit.destination
        entry = visit.retry(folder.stat, visit.name_for(source, None)) or source
    if checksum := checksum_of(folder, entry, read=folder.store.traits.is_file_system):
        visit.checksums[source.name] = checksum


def count_unchanged(visit: Visit, source: Entry, result: str = "unchanged") -> None:
    visit.counts.skipped += 1
    _arrived(visit, source, result)


def count_unmended(visit: Visit, source: Entry, old: Entry) -> None:
    """The copy has the right content, and stays as it is. A move must not lose who may read the file."""
    folder = visit.destination
    if (
        visit.context.job.command == "move"
        and isinstance(folder, Unmendable)
        and {"mode", "owner"}.intersection(folder.metadata_differences(source, old))
    ):
        visit.warn(source.name, "it stays, because its copy keeps another mode or owner")
        count_kept(visit, source, "with another mode or owner in DST")
    else:
        count_unchanged(visit, source)


def count_skipped(visit: Visit, source: Entry) -> None:
    """The flags say to leave the destination's file alone, although it may differ."""
    visit.counts.skipped += 1
    visit.record(source, "skipped")


def _arrived(visit: Visit, source: Entry, result: str) -> None:
    if visit.context.job.command != "move":
        visit.record(source, result)
        return
    if visit.context.options.hash:
        visit.record(source, ARRIVED)
    if checksum := visit.checksums.get(source.name):
        source = source._replace(checksum=checksum)
    visit.out.receipts.append(Receipt(visit.path, source))
