"""Copies and mends whole files."""

from collections.abc import Sequence

from efsync.core.errors import AlreadyThere, Corrupted, EfsyncError, SourceChanged, Unsupported
from efsync.core.model import Entry, Kind, Times, join
from efsync.stores.capabilities import BatchResult, BatchWriter
from efsync.work.admission import skip_unsupported
from efsync.work.context import TRIES
from efsync.work.packing import Item, unpack_items
from efsync.work.units import Begin, Transfer
from efsync.work.visit import Visit


def transfer(visit: Visit, unit: Transfer) -> None:
    Copier(visit).run(unpack_items(unit.packed))


def origin_scope(visit: Visit) -> str:
    """The index's notes in this scope say which version of an object each file was made from.

    An object with no stored mtime can be overwritten within the second, and then only its ETag tells.
    """
    return f"origin {visit.context.job.destination_address}/{visit.path}"


def count_copied(visit: Visit, source: Entry, action: str = "copied") -> None:
    visit.counts.copied += 1
    visit.list_file(action, source.name, source.size if action == "copied" else 0)
    if source.etag:
        if source.times is Times.UPLOADED:
            visit.out.notes.append((origin_scope(visit), source.name, source.etag))
    elif source.kind is Kind.SYMLINK and not visit.context.destination.traits.is_file_system:
        visit.counts.symlinks += 1


def count_unchanged(visit: Visit, source: Entry) -> None:
    visit.counts.skipped += 1


class Copier:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._context = visit.context
        self._pace = visit.pace()

    def run(self, items: Sequence[Item]) -> None:
        visit = self._visit
        visit.result.touched = True
        results = self._run_as_batch(items)
        for source, destination, mend in items:
            result = results.get(source.name)
            if isinstance(result, Entry):
                visit.counts.moved += result.size
                count_copied(visit, result)
                continue
            try:
                if result:
                    raise result
                self._context.stores.checkpoint()
                if not (mend and destination and self.mend(source, destination)):
                    self.copy(source, destination, whole=False)
            except (OSError, EfsyncError) as error:
                self.report(source, error)

    def _run_as_batch(self, items: Sequence[Item]) -> dict[str, BatchResult]:
        writer = self._visit.writer
        if self._context.job.renamed or not isinstance(writer, BatchWriter):
            return {}
        entries = [
            ours for ours, theirs, mend in items if not (mend or (theirs and theirs.name != ours.name))
        ]
        existing = {theirs.name for _, theirs, _ in items if theirs}
        results = writer.put_batch(self._visit.source, entries, existing) if entries else ()
        return {entry.name: result for entry, result in zip(entries, results, strict=True)}

    def report(self, source: Entry, error: Exception) -> None:
        visit = self._visit
        if not isinstance(error, AlreadyThere | Unsupported):
            visit.fail(source.name, error)
            return
        visit.out.not_copied += (join(visit.path, source.name),)
        if isinstance(error, Unsupported):
            skip_unsupported(visit, source, str(error))
        else:
            visit.counts.skipped += 1

    def mend(self, source: Entry, destination: Entry, names: int = 1) -> bool:
        """False if it takes a copy."""
        visit = self._visit
        changed = visit.retry(
            visit.writer.mend, visit.name_for(source, destination), source, destination, names
        )
        if changed is None:
            visit.counts.found_bytes += source.size
            return False
        count_unchanged(visit, source)
        if changed:
            visit.counts.mended += 1
            visit.list_file("mended", source.name)
        return True

    def copy(self, source: Entry, destination: Entry | None, whole: bool) -> None:
        """Unless `whole`, a file that turns out to be large is handed on to go in parts."""
        visit, context = self._visit, self._context
        name, tries = visit.name_for(source, destination), 0
        while not context.read_only:  # a dry run opens no file
            tries += 1
            if source.size > context.threshold and source.kind is Kind.FILE and not whole:
                visit.result.follow.append(Begin(visit.directory, name, source))
                return
            try:
                with visit.source.open(source) as reader:
                    visit.writer.put(name, reader, destination, self._pace)
                source = reader.entry
                break
            except (SourceChanged, Corrupted):
                if tries == TRIES:
                    raise
                source = visit.restat(source)
            except OSError as error:
                if tries == TRIES or not visit.recover(error):
                    raise
        visit.counts.moved += source.size
        count_copied(visit, source)
