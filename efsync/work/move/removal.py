"""Removes what a move has copied. Each file is first looked at again, on both sides."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from efsync.core.errors import EfsyncError, ItemError, SourceChanged, Vanished, explain, is_fatal
from efsync.core.model import Entry, Kind, Span, Times, split
from efsync.stores.capabilities import ConditionalRemover
from efsync.stores.compare import same_time
from efsync.work.content import same_content
from efsync.work.packing import Item
from efsync.work.removing import count_kept, count_removed, remove_directory
from efsync.work.results import Receipt
from efsync.work.safety import judge
from efsync.work.units import Directory
from efsync.work.visit import Visit

_WORTH_A_LISTING = 4


class _NoCopy(ItemError):
    pass


def remove_moved(visit: Visit, items: Sequence[Item]) -> None:
    """An item's flag says that no checksum vouched for its copy, so that the content must be compared.

    The names of a file that has several come together, in a unit of the root, with their whole paths.
    """
    files = [(entry, unchecked) for entry, _, unchecked in items if entry.kind is not Kind.DIRECTORY]
    _Removal().remove(visit, [file for file in files if file[0].links == 1])
    for _, names in groupby((file for file in files if file[0].links > 1), lambda file: file[0].version):
        removal = _Removal()
        for directory, group in groupby(names, lambda file: split(file[0].name)[0]):
            with visit.other(Directory.at(directory)) as below:
                removal.remove(below, [(one._replace(name=split(one.name)[1]), flag) for one, flag in group])
    for entry, _, _ in items:
        if entry.kind is Kind.DIRECTORY:
            _remove_emptied(visit, entry.name)


class _Removal:
    """Removes some files that each have one name, or the names of one file."""

    def __init__(self) -> None:
        self._has_unlinked = False
        self._compared: set[str] = set()  # versions of copies that have the content of the one file

    def remove(self, visit: Visit, files: Sequence[tuple[Entry, bool]]) -> None:
        if not files:
            return
        context = visit.context
        writer = context.source.writer(visit.source)
        listed = {} if context.read_only else _list_copies(visit, [entry for entry, _ in files])
        unchecked = {entry.name for entry, flag in files if flag}

        def confirm(entry: Entry) -> Entry:
            name = entry.name
            if not (context.read_only or self._has_copy(visit, entry, listed.get(name), name in unchecked)):
                raise _NoCopy("it stays, because its copy is missing or differs; run again")
            judge.confirm_movable(visit, entry)
            if not (context.read_only or isinstance(writer, ConditionalRemover)):
                self._confirm_version(visit, entry)
            return entry

        for entry, error in judge.remove_if(visit, writer, [entry for entry, _ in files], confirm):
            self._has_unlinked |= error is None and entry.links > 1
            _report(visit, entry, error)

    def _has_copy(self, visit: Visit, source: Entry, listed: Entry | None, unchecked: bool) -> bool:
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
        if source.links == 1:
            return bool(same_content(visit, source, copy))
        if not (copy.inode and copy.version in self._compared):
            if not same_content(visit, source._replace(ctime_ns=visit.restat(source).ctime_ns), copy):
                return False
            self._compared.add(copy.version)
        return True

    def _confirm_version(self, visit: Visit, entry: Entry) -> None:
        traits = visit.context.source.traits
        if traits.crosses_network and traits.is_file_system and entry.kind is Kind.FILE:
            with suppress(SourceChanged), visit.source.open(entry, whole=False) as reader:
                reader.confirm_version()  # makes this host forget the attributes that it has cached
        now = visit.restat(entry)
        if now.version == entry.version:
            return
        # Removing one name of a file changes the ctime of the others. All else must be as it was.
        if entry.links == 1 or _all_but_ctime(now) != _all_but_ctime(entry):
            raise SourceChanged
        if not (self._has_unlinked or self._has_copy(visit, entry, None, unchecked=True)):
            raise SourceChanged


def _all_but_ctime(entry: Entry) -> tuple[object, ...]:
    return entry.inode, entry.size, entry.mtime_ns, entry.mode, entry.uid, entry.gid, entry.xattrs or None


def _list_copies(visit: Visit, files: Sequence[Entry]) -> dict[str, Entry]:
    """In a bucket, one listing stands for a request for each file. The files are in order."""
    if len(files) < _WORTH_A_LISTING or not visit.context.destination.traits.is_object_store:
        return {}
    listing = visit.destination.scan(Span(files[0].name[:-1], files[-1].name))
    return {
        entry.name: entry for entry in visit.destination.entries(listing) if entry.kind is not Kind.DIRECTORY
    }


def _report(visit: Visit, entry: Entry, error: Exception | None) -> None:
    if error is None or isinstance(error, Vanished):
        count_removed(visit, entry, "removed")
        visit.record(entry, "moved")
        return
    visit.out.receipts.append(Receipt(visit.path, entry))  # so that the next run may replace the copy
    if isinstance(error, SourceChanged):
        visit.warn(entry.name, "it changed after it was copied, so it stays; the next run moves it")
        count_kept(visit, entry, "still changing")
    elif isinstance(error, judge.Stays):
        visit.warn(entry.name, str(error))
        count_kept(visit, entry, error.reason)
    elif is_fatal(error) or isinstance(error, _NoCopy):
        visit.fail(entry.name, error)
    else:
        visit.fail(entry.name, f"it was copied, but cannot be removed: {explain(error)}")


def _remove_emptied(visit: Visit, name: str) -> None:
    ending = "/" if visit.context.destination.traits.is_object_store else ""
    try:
        copy = visit.retry(visit.destination.stat, name + ending)
        if not copy or copy.kind is not Kind.DIRECTORY:
            return
        if visit.context.source.traits.is_file_system and (source := visit.retry(visit.source.stat, name)):
            judge.confirm_nothing_is_lost(visit, source, name)
        remove_directory(visit, name)
    except judge.Stays as error:
        visit.warn(name, str(error))
    except (OSError, EfsyncError) as error:
        visit.fail(name, error)
