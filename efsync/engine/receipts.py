"""A move's list of what has arrived, from which the source is cleared once the copies are durable."""

import pickle
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import groupby, islice

from efsync.core.model import Entry, Kind, join, split
from efsync.core.quantities import MIB
from efsync.engine.scratch import SortedRows, decoded, encoded
from efsync.journal.index import save_notes
from efsync.journal.journal import Journal
from efsync.work.context import Context
from efsync.work.outcome import Outcome
from efsync.work.packing import Item, pack_items
from efsync.work.safety import copies
from efsync.work.units import Directory, Remove

# The ranks of the rows. A directory's rank is its depth.
_FILES = 0  # by directory and name
_LINKED = -1  # files with several names, by version and path
_MOST_COMPARED_BYTES = 32 * MIB
_NOTES_AT_ONCE = 10_000


class Receipts:
    def __init__(self, context: Context) -> None:
        source, destination = context.source.traits, context.destination.traits
        self._context = context
        self._rows = SortedRows()
        self._journal = Journal(context.options.state_dir, lambda warning: None, create=False)
        self._depth = 0
        self._is_clearing = False
        self._batch_size = 16 if context.between_file_systems and source.crosses_network else 64
        # Other stores have no checksums, so every copy there is read back.
        self._never_checked = not (destination.has_inodes or destination.is_object_store)
        self.files = 0

    def close(self) -> None:
        self._rows.close()
        self._journal.database.close()

    def take_in(self, out: Outcome) -> None:
        """While the source is being cleared, a receipt says that its file has stayed."""
        if not out.receipts:
            return
        files = [(directory, entry) for directory, entry in out.receipts if entry]
        self._note((directory, entry.name, copies.note_of(entry)) for directory, entry in files)
        if self._is_clearing:
            return
        unchecked = self._never_checked or bool(out.unchecked)
        self._rows.add(
            (*_key(directory, entry), pickle.dumps((entry[:], unchecked))) for directory, entry in files
        )
        self.files += len(files)
        for path in {receipt.directory for receipt in out.receipts}:
            self._add_directory(path)

    def _note(self, notes: Iterable[tuple[str, str, str]]) -> None:
        """Takes a directory, a name and a value for each. See work/safety/copies.py."""
        scope_of = lru_cache(maxsize=1)(partial(copies.scope_of, self._context))
        rows = ((scope_of(directory), name, value) for directory, name, value in notes)
        while not self._context.read_only and (some := list(islice(rows, _NOTES_AT_ONCE))):
            save_notes(self._journal.database, some)

    def _add_directory(self, path: str) -> None:
        if path:
            depth = path.count("/") + 1
            self._depth = max(self._depth, depth)
            above, name = split(path)
            self._rows.add([(depth, encoded(above), encoded(name), None)])

    def rounds(self) -> Iterator[Iterator[Remove]]:
        """The files, and then the directories from the deepest up. Each round must end before the next."""
        self._begin_clearing()
        yield self._units(_FILES)
        yield self._linked_units()
        for rank in range(self._depth, 0, -1):
            yield self._units(rank)

    def _begin_clearing(self) -> None:
        """From here on a copy may be the only one. The journal must know that first, even across a power cut."""
        self._is_clearing = True
        self._note((decoded(path), decoded(name), "") for path, name, _ in self._rows.ranked(_FILES))
        self._note((*split(decoded(path)), "") for _, path, _ in self._rows.ranked(_LINKED))
        if self.files and not self._context.read_only:
            query = "UPDATE jobs SET settings = json_set(settings, '$.clearing', 1) WHERE id = ?"
            self._journal.database.write((query, [(self._context.job.id,)]), durable=True)

    def _units(self, rank: int) -> Iterator[Remove]:
        for raw, rows in groupby(self._rows.ranked(rank), key=lambda row: row[0]):
            path = decoded(raw)
            if rank != _FILES:
                self._add_directory(path)
            yield from self._batches(path, ([_item(name, value)] for _, name, value in rows))

    def _linked_units(self) -> Iterator[Remove]:
        """One unit removes all the names of a file, and so knows who has changed its ctime."""
        files = groupby(self._rows.ranked(_LINKED), key=lambda row: row[0])
        return self._batches("", ([_item(path, value) for _, path, value in rows] for _, rows in files))

    def _batches(self, path: str, files: Iterable[list[Item]]) -> Iterator[Remove]:
        batch: list[Item] = []
        compared = 0
        for names in files:
            batch += names
            compared += sum(entry.size for entry, _, unchecked in names if unchecked)
            if len(batch) >= self._batch_size or compared > _MOST_COMPARED_BYTES:
                yield Remove(Directory.at(path), pack_items(batch), len(batch))
                batch, compared = [], 0
        if batch:
            yield Remove(Directory.at(path), pack_items(batch), len(batch))


def _key(directory: str, entry: Entry) -> tuple[int, bytes, bytes]:
    if entry.links > 1:
        return _LINKED, encoded(entry.version), encoded(join(directory, entry.name))
    return _FILES, encoded(directory), encoded(entry.name)


def _item(name: bytes, value: bytes | None) -> Item:
    if value is None:
        return Entry(decoded(name), Kind.DIRECTORY), None, False
    fields, unchecked = pickle.loads(value)
    return Entry(decoded(name), *fields[1:]), None, unchecked
