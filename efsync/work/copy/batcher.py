"""Gathers the files of one directory that need a copy or a mend into units of a useful size."""

from typing import NamedTuple

from efsync.core.model import Entry, Kind
from efsync.work.context import Context
from efsync.work.copy.transfer import Copier
from efsync.work.packing import Item, pack_items
from efsync.work.units import Begin, Transfer
from efsync.work.visit import Visit
from efsync.work.walk.visitor import batches

_SIDE_BY_SIDE = 128
_SIDE_BY_SIDE_ON_A_MOUNT = 16  # there, the files of a batch wait for one another
_COPIES = 2  # a batch's buffer is rounded up to a power of two


class SideBySide(NamedTuple):
    """The limits of a batch whose requests one thread sends all at once."""

    below: int  # the size of each file
    files: int
    size: int

    @property
    def memory(self) -> int:
        return _COPIES * self.size


def side_by_side(context: Context) -> SideBySide | None:
    """Such batches go between a file system and a store that takes them."""
    source, destination = context.source.traits, context.destination.traits
    below = source.batches_below or destination.batches_below
    if not below or context.read_only or source.is_file_system == destination.is_file_system:
        return None
    files = (
        _SIDE_BY_SIDE_ON_A_MOUNT if source.crosses_network and destination.crosses_network else _SIDE_BY_SIDE
    )
    return SideBySide(below, files, 8 * below)


class Batcher:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._context = visit.context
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

    def flush(self) -> None:
        items, self.items = self.items, []
        if items and self._context.read_only:  # a dry run only counts them
            Copier(self._visit).run(items)
            return
        if items and (limits := side_by_side(self._context)):
            small = [item for item in items if item[0].size < limits.below and not item[2]]
            items = [item for item in items if item[0].size >= limits.below or item[2]]
            start = size = 0
            for end, item in enumerate(small, 1):
                size += item[0].size
                if (
                    end == len(small)
                    or end - start == limits.files
                    or size + small[end][0].size > limits.size
                ):
                    self._add(small[start:end], size, _COPIES * size, side_by_side=True)
                    start, size = end, 0
        for batch, size in batches(self._context, items) if items else ():
            self._add(batch, size, self._context.memory_for(max(item[0].size for item in batch)))

    def _add(self, batch: list[Item], size: int, memory: int, side_by_side: bool = False) -> None:
        unit = Transfer(self._visit.directory, pack_items(batch), len(batch), size, memory, side_by_side)
        self._visit.result.follow.append(unit)
