"""Copies and mends whole files."""

from collections.abc import Sequence

from efsync.core.errors import AlreadyThere, Corrupted, EfsyncError, SourceChanged, Unsupported, Vanished
from efsync.core.model import Entry, Kind, Times, join
from efsync.stores.capabilities import BatchResult, BatchWriter
from efsync.stores.context import Pace
from efsync.work.batches import Item, unpack_items
from efsync.work.context import TRIES, Context, Folders, retry_recoverable
from efsync.work.outcome import Outcome
from efsync.work.sorter import origin_scope
from efsync.work.units import Begin, Directory, Transfer


def run_transfer(context: Context, unit: Transfer, out: Outcome) -> None:
    with Folders(context, unit.directory.place, out) as folders:
        Mover(context, unit.directory, folders, out).move(unpack_items(unit.packed))


def restat(folders: Folders, entry: Entry) -> Entry:
    """The source's entry as it is now."""
    fresh = retry_recoverable(folders, lambda: folders.source.stat(entry.name))
    if fresh is None:
        raise Vanished
    if fresh.kind is Kind.DIRECTORY or fresh.problem:
        raise SourceChanged
    return fresh


def count_copied(context: Context, directory: Directory, entry: Entry, out: Outcome) -> None:
    out.copied += 1
    if context.lists_files:
        out.did("copied", join(directory.place.path, entry.name), entry.size)
    if entry.etag and entry.times is Times.UPLOADED:
        out.notes.append((origin_scope(context, directory.place.path), entry.name, entry.etag))
    if entry.kind is Kind.SYMLINK and not entry.etag and not context.destination.traits.is_file_system:
        out.symlinks += 1


class Mover:
    def __init__(self, context: Context, directory: Directory, folders: Folders, out: Outcome) -> None:
        self._context = context
        self._directory = directory
        self._folders = folders
        self._out = out
        self._pace = Pace(context.stores)

    def move(self, items: Sequence[Item]) -> None:
        context, out, writer = self._context, self._out, self._folders.writer
        results: dict[str, BatchResult] = {}
        if isinstance(writer, BatchWriter) and not context.job.renamed:
            entries = [entry for entry, _, mend in items if not mend]
            batch = writer.put_batch(self._folders.source, entries) if entries else ()
            results = {entry.name: result for entry, result in zip(entries, batch, strict=True)}
        for entry, old, mend in items:
            result = results.get(entry.name)
            try:
                if isinstance(result, Exception):
                    raise result
                if result:
                    out.moved += result.size
                    count_copied(context, self._directory, result, out)
                    continue
                context.stores.checkpoint()
                if not (mend and old and self.mend(entry, old)):
                    self.copy(entry, old, whole=False)
            except (OSError, EfsyncError) as error:
                self.report(entry, error)

    def report(self, entry: Entry, error: Exception) -> None:
        path = join(self._directory.place.path, entry.name)
        if isinstance(error, AlreadyThere | Unsupported):
            self._out.skipped += 1
            self._out.not_copied += (path,)
            if isinstance(error, Unsupported):
                self._out.warn(path, str(error))
        else:
            self._out.fail(path, error)

    def mend(self, entry: Entry, old: Entry, names: int = 1) -> bool:
        """False if it takes a copy."""
        context, out, folder = self._context, self._out, self._folders
        name = context.name_for(entry)
        changed = context.reads_only or retry_recoverable(
            folder, lambda: folder.writer.mend(name, entry, old, names)
        )
        if changed is None:
            out.found_bytes += entry.size
            return False
        out.skipped += 1
        out.mended += changed
        if changed and context.lists_files:
            out.did("mended", join(self._directory.place.path, entry.name))
        return True

    def copy(self, entry: Entry, old: Entry | None, whole: bool) -> None:
        """Unless `whole`, an entry that turns out to be large is handed on to go in parts."""
        context, folders, out = self._context, self._folders, self._out
        tries = 0
        while not context.reads_only:
            tries += 1
            if entry.size > context.threshold and entry.kind is Kind.FILE and not whole:
                out.follow.append(Begin(self._directory, entry))
                return
            try:
                with folders.source.open(entry) as reader:
                    folders.writer.put(context.name_for(entry), reader, old, self._pace)
                entry = reader.entry
                break
            except (SourceChanged, Corrupted):
                if tries == TRIES:
                    raise
                entry = restat(folders, entry)
            except OSError as error:
                if tries == TRIES or not folders.recover(error):
                    raise
        out.moved += entry.size
        count_copied(context, self._directory, entry, out)
