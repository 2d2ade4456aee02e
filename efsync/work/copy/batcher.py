"""Gathers the files of one directory that need a copy or a mend into units of a useful size."""

from efsync.core.model import Entry, Kind
from efsync.work.copy.transfer import Copier
from efsync.work.packing import Item, pack_items
from efsync.work.units import Begin, Transfer
from efsync.work.walk.visitor import Visitor

_SIDE_BY_SIDE = 128
_SIDE_BY_SIDE_ON_A_MOUNT = 16  # there, the files of a batch wait for one another


class Batcher:
    def __init__(self, visitor: Visitor) -> None:
        self._visit = visitor.visit
        self._context = visitor.context
        self._batches = visitor.batches
        self.items: list[Item] = []

    def copy(self, source: Entry, destination: Entry | None) -> None:
        visit = self._visit
        visit.counts.found_bytes += source.size
        if source.size > self._context.threshold and source.kind is Kind.FILE:
            visit.result.follow.append(Begin(visit.directory, visit.name_for(source, destination), source))
        else:
            self.items.append((source, destination, False))

    def mend(self, source: Entry, destination: Entry) -> None:
        self.items.append((source, destination, True))

    def take_if_few(self) -> list[Item]:
        return []

    def flush(self) -> None:
        items, self.items = self.items, []
        if items and self._context.read_only:  # a dry run only counts them
            Copier(self._visit).run(items)
            return
        if items and (limit := self._side_by_side_below()):
            small = [item for item in items if item[0].size < limit and not item[2]]
            items = [item for item in items if item[0].size >= limit or item[2]]
            both_wait = self._context.source.traits.waits and self._context.destination.traits.waits
            width = _SIDE_BY_SIDE_ON_A_MOUNT if both_wait else _SIDE_BY_SIDE
            for start in range(0, len(small), width):
                batch = small[start : start + width]
                size = sum(item[0].size for item in batch)
                self._add(batch, size, size, side_by_side=True)
        for batch, size in self._batches(items) if items else ():
            self._add(batch, size, self._context.memory_for(max(item[0].size for item in batch)))

    def _side_by_side_below(self) -> int:
        """Between a file system and a store that takes batches, one thread moves many small files at once."""
        source, destination = self._context.source.traits, self._context.destination.traits
        if not (source.is_file_system or destination.is_file_system):
            return 0
        return source.batches_below or destination.batches_below

    def _add(self, batch: list[Item], size: int, memory: int, side_by_side: bool = False) -> None:
        unit = Transfer(self._visit.directory, pack_items(batch), len(batch), size, memory, side_by_side)
        self._visit.result.follow.append(unit)
