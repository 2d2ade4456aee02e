"""Gathers the files of one directory that need a copy or a mend into units of a useful size."""

from efsync.core.model import Entry, Kind
from efsync.core.quantities import KIB
from efsync.work.packing import Item, pack_items
from efsync.work.units import Begin, Transfer
from efsync.work.walk.visitor import Visitor

_SMALL = 128 * KIB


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
        """The items, if they are too few to be worth a trip through the orchestrator."""
        context, items = self._context, self.items
        if items and not context.read_only:
            most, size = context.batch_limits(len(items))
            if len(items) > most or context.options.bwlimit or (context.waits and self._visit.result.follow):
                return []
            if sum(item[0].size for item in items) > (size // 16 if context.waits else size):
                return []
        self.items = []
        return items

    def flush(self) -> None:
        items, self.items = self.items, []
        if items and (width := self._context.fan_out()) > 1:
            small = [item for item in items if item[0].size <= _SMALL and not item[2]]
            items = [item for item in items if item[0].size > _SMALL or item[2]]
            for start in range(0, len(small), width):
                batch = small[start : start + width]
                size = sum(item[0].size for item in batch)
                self._add(batch, size, size, side_by_side=True)
        for batch, size in self._batches(items) if items else ():
            self._add(batch, size, self._context.memory_for(max(item[0].size for item in batch)))

    def _add(self, batch: list[Item], size: int, memory: int, side_by_side: bool = False) -> None:
        unit = Transfer(self._visit.directory, pack_items(batch), len(batch), size, memory, side_by_side)
        self._visit.result.follow.append(unit)
