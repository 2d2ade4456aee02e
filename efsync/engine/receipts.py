"""A move's list of what has arrived, from which the source is cleared once the copies are durable."""

import pickle
from collections.abc import Iterator
from itertools import groupby

from efsync.core.model import Entry, Kind, split
from efsync.core.quantities import MIB
from efsync.engine.scratch import SortedRows, decoded, encoded
from efsync.work.context import Context
from efsync.work.outcome import Outcome
from efsync.work.packing import Item, pack_items
from efsync.work.units import Directory, Remove

_FILES = 0  # the rank of their rows. A directory's rank is its depth
_MOST_COMPARED_BYTES = 32 * MIB


class Receipts:
    def __init__(self, context: Context) -> None:
        source, destination = context.source.traits, context.destination.traits
        self._rows = SortedRows()
        self._depth = 0
        self._batch_size = 16 if context.between_file_systems and source.waits else 64
        # Other stores have no checksums, so every copy there is read back.
        self._never_checked = not (destination.has_inodes or destination.keeps_markers)
        self.files = 0
        self.close = self._rows.close

    def take_in(self, out: Outcome) -> None:
        if not out.receipts:
            return
        unchecked = self._never_checked or bool(out.unchecked)
        files = [
            (_FILES, encoded(directory), encoded(entry.name), pickle.dumps((entry[:], unchecked)))
            for directory, entry in out.receipts
            if entry
        ]
        self._rows.add(files)
        self.files += len(files)
        for path in {receipt.directory for receipt in out.receipts}:
            self._add_directory(path)

    def _add_directory(self, path: str) -> None:
        if path:
            depth = path.count("/") + 1
            self._depth = max(self._depth, depth)
            above, name = split(path)
            self._rows.add([(depth, encoded(above), encoded(name), None)])

    def rounds(self) -> Iterator[Iterator[Remove]]:
        """The files, and then the directories from the deepest up. Each round must end before the next."""
        for rank in (_FILES, *range(self._depth, 0, -1)):
            yield self._units(rank)

    def _units(self, rank: int) -> Iterator[Remove]:
        for raw, rows in groupby(self._rows.ranked(rank), key=lambda row: row[0]):
            path = decoded(raw)
            if rank != _FILES:
                self._add_directory(path)
            batch: list[Item] = []
            compared = 0
            for _, name, value in rows:
                fields, unchecked = pickle.loads(value) if value else ((decoded(name), Kind.DIRECTORY), False)
                batch.append((Entry(*fields), None, unchecked))
                compared += unchecked and batch[-1][0].size
                if len(batch) == self._batch_size or compared > _MOST_COMPARED_BYTES:
                    yield Remove(Directory.at(path), pack_items(batch), len(batch))
                    batch, compared = [], 0
            if batch:
                yield Remove(Directory.at(path), pack_items(batch), len(batch))
