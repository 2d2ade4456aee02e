"""Removes what a move has copied. Each file is first looked at again, on both sides."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from efsync.core.errors import EfsyncError, SourceChanged, Vanished, explain, is_fatal
from efsync.core.model import Entry, Kind, Span, Times
from efsync.stores.capabilities import ConditionalRemover
from efsync.stores.compare import same_time
from efsync.work.content import same_content
from efsync.work.packing import Item
from efsync.work.removing import count_removed, remove_directory
from efsync.work.visit import Visit

_WORTH_A_LISTING = 4


def remove_moved(visit: Visit, items: Sequence[Item]) -> None:
    """An item's flag says that no checksum vouched for its copy, so that the content must be compared."""
    files = [(entry, unchecked) for entry, _, unchecked in items if entry.kind is not Kind.DIRECTORY]
    if visit.context.read_only:
        _report(visit, [entry for entry, _ in files], {})
        return
    writer, listed = visit.context.source.writer(visit.source), _list_copies(visit, files)
    safe = []
    for entry, unchecked in files:
        visit.context.stores.checkpoint()
        try:
            if not _has_copy(visit, entry, listed.get(entry.name), unchecked):
                visit.fail(entry.name, "it stays, because its copy is missing or differs; run again")
            elif isinstance(writer, ConditionalRemover):
                safe.append(entry)
            else:  # at once, to leave a writer as little time as possible
                _confirm_version(visit, entry)
                _report(visit, [entry], writer.remove([entry]))
        except (OSError, EfsyncError) as error:
            _report(visit, [entry], {entry.name: error})
    if safe and isinstance(writer, ConditionalRemover):
        _report(visit, safe, writer.remove_unchanged(safe))
    for entry, _, _ in items:
        if entry.kind is Kind.DIRECTORY:
            _remove_emptied(visit, entry)


def _list_copies(visit: Visit, files: Sequence[tuple[Entry, bool]]) -> dict[str, Entry]:
    """In a bucket, one listing stands for a request for each file. The files are in order."""
    if len(files) < _WORTH_A_LISTING or not visit.context.destination.traits.keeps_markers:
        return {}
    listing = visit.destination.scan(Span(files[0][0].name[:-1], files[-1][0].name))
    return {
        entry.name: entry for entry in visit.destination.entries(listing) if entry.kind is not Kind.DIRECTORY
    }


def _has_copy(visit: Visit, source: Entry, listed: Entry | None, unchecked: bool) -> bool:
    copy = listed or visit.retry(visit.destination.stat, visit.name_for(source, None))
    if copy is None or copy.kind is Kind.DIRECTORY or copy.size != source.size:
        return False
    if Kind.SPECIAL in (source.kind, copy.kind):
        return source.kind is copy.kind
    if source.target is not None and copy.target is not None:
        return source.target == copy.target
    resolution = visit.context.destination.time_resolution()
    if not unchecked and (copy.times is not Times.EXACT or same_time(source, copy, resolution)):
        return True
    return bool(same_content(visit, _with_fresh_ctime(visit, source), copy))


def _with_fresh_ctime(visit: Visit, entry: Entry) -> Entry:
    """Removing one name of a file changes the ctime of its other names."""
    return entry._replace(ctime_ns=visit.restat(entry).ctime_ns) if entry.links > 1 else entry


def _confirm_version(visit: Visit, entry: Entry) -> None:
    traits = visit.context.source.traits
    if traits.waits and traits.is_file_system and entry.kind is Kind.FILE:
        with suppress(SourceChanged), visit.source.open(entry, whole=False) as reader:
            reader.confirm_version()  # makes this host forget the attributes that it has cached
    now = visit.restat(entry)
    if now.version == entry.version:
        return
    # With other names, a new ctime may mean only that one of them went. Then the content must tell.
    if entry.links == 1 or now._replace(ctime_ns=entry.ctime_ns).version != entry.version:
        raise SourceChanged
    if (now.mode, now.uid, now.gid) != (entry.mode, entry.uid, entry.gid):
        raise SourceChanged
    for tries_left in reversed(range(entry.links)):  # other workers may be removing those names just now
        try:
            if _has_copy(visit, entry, None, unchecked=True):
                return
            break
        except SourceChanged:
            if not tries_left:
                raise
    raise SourceChanged


def _report(visit: Visit, entries: Sequence[Entry], errors: Mapping[str, Exception]) -> None:
    for entry in entries:
        error = errors.get(entry.name)
        if error is None or isinstance(error, Vanished):
            count_removed(visit, entry, "removed")
            visit.record(entry, "moved")
        elif isinstance(error, SourceChanged):
            visit.warn(entry.name, "it changed after it was copied, so it stays; the next run moves it")
            visit.record(entry, "kept")
        elif is_fatal(error):
            visit.fail(entry.name, error)
        else:
            visit.fail(entry.name, f"it was copied, but cannot be removed: {explain(error)}")


def _remove_emptied(visit: Visit, entry: Entry) -> None:
    ending = "/" if visit.context.destination.traits.keeps_markers else ""
    try:
        copy = visit.retry(visit.destination.stat, entry.name + ending)
        if copy and copy.kind is Kind.DIRECTORY:
            remove_directory(visit, entry.name)
    except (OSError, EfsyncError) as error:
        visit.fail(entry.name, error)
