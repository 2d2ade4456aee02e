"""Units that wait, and which of them goes next."""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import chain, count

from efsync.work.units import (
    Begin,
    Check,
    Delete,
    Enter,
    EnterMany,
    PartsUnit,
    Remove,
    Scan,
    Transfer,
    Unit,
    WalkUnit,
)

_MOST_WAITING_FILES = 20_000  # beyond this, scans are held back, which keeps memory flat
_FEW_SCANS = 64
_MOST_MAKING = 8
_LONG_LANE = 12  # batches


class _Lane:
    """The batches of one directory."""

    def __init__(self) -> None:
        self.waiting: deque[Transfer | Delete | Remove] = deque()
        self.running = 0
        self.stamp = -1  # of its one valid place in the heap


class _Scans:
    """Newest first, so that subtrees finish. But not too many that each make a directory in one parent:
    they would queue for its lock, and keep the threads from files that could be copied meanwhile."""

    def __init__(self, makes_wait: bool) -> None:
        self._makes_wait = makes_wait
        self._ready: list[Unit] = []
        self._held_back: dict[str, list[Unit]] = {}
        self._making: Counter[str] = Counter()
        self.size = 0

    def _parent_locked_by(self, unit: Unit) -> str | None:
        makes = self._makes_wait and isinstance(unit, Enter) and unit.destination is None
        return unit.directory.place.path if makes else None

    def add(self, unit: Unit) -> None:
        self.size += 1
        self._ready.append(unit)

    def take(self, even_if_crowded: bool) -> Unit | None:
        if even_if_crowded and self._held_back:
            self._release(next(iter(self._held_back)))
        while self._ready:
            unit = self._ready.pop()
            if (parent := self._parent_locked_by(unit)) is not None:
                if self._making[parent] >= _MOST_MAKING and not even_if_crowded:
                    self._held_back.setdefault(parent, []).append(unit)
                    continue
                self._making[parent] += 1
            self.size -= 1
            return unit
        return None

    def returned(self, unit: Unit) -> None:
        if (parent := self._parent_locked_by(unit)) is not None:
            self._making[parent] -= 1
            if not self._making[parent]:
                del self._making[parent]
            if parent in self._held_back:
                self._release(parent)

    def _release(self, parent: str) -> None:
        self._ready.append(self._held_back[parent].pop())
        if not self._held_back[parent]:
            del self._held_back[parent]

    def __iter__(self) -> Iterator[Unit]:
        return chain(self._ready, *self._held_back.values())


class Backlog:
    def __init__(self, per_directory: int, makes_wait: bool) -> None:
        """`per_directory` batches fill a directory: more would only queue for its lock."""
        self._per_directory = per_directory
        self._makes_wait = makes_wait
        self._closing: deque[Unit] = deque()
        self._next_pages: deque[Unit] = deque()
        self._scans = _Scans(makes_wait)
        self._groups: list[EnterMany] = []  # that send batches, and so must fit as a batch must
        self._parts: deque[Unit] = deque()
        self._begins: deque[Unit] = deque()
        self._checks: deque[Check] = deque()
        self._lanes: dict[str, _Lane] = {}
        self._heap: list[tuple[int, int, int, _Lane]] = []
        self._stamps = count()
        self._files = 0
        self.size = 0

    def add(self, unit: Unit) -> None:
        self.size += 1
        if isinstance(unit, Transfer | Delete | Remove):
            lane = self._lanes.get(unit.directory.place.path) or _Lane()
            self._lanes[unit.directory.place.path] = lane
            lane.waiting.append(unit)
            self._files += unit.files
            self._rank(lane)
        elif isinstance(unit, Scan) and None in (unit.source, unit.destination):
            self._next_pages.append(unit)
        elif isinstance(unit, EnterMany) and unit.memory:
            self._groups.append(unit)
        elif isinstance(unit, WalkUnit):
            self._scans.add(unit)
        elif isinstance(unit, Check):
            self._checks.append(unit)
            self._files += len(unit.pairs)
        elif isinstance(unit, Begin):
            self._begins.append(unit)
            self._files += 1
        else:
            (self._parts if isinstance(unit, PartsUnit) else self._closing).append(unit)

    def _rank(self, lane: _Lane) -> None:
        """Directories with room come first, and of those the one with the most left to do."""
        lane.stamp = next(self._stamps)
        if lane.waiting:
            crowding = -1 if self._is_urgent(lane) else lane.running // self._per_directory
            heapq.heappush(self._heap, (crowding, -len(lane.waiting), lane.stamp, lane))
        if len(self._heap) > 1000 + 4 * len(self._lanes):
            self._heap = sorted(item for item in self._heap if item[2] == item[3].stamp)

    def take(self, fits: Callable[[Unit], bool]) -> Unit | None:
        unit = self._pick(fits)
        self.size -= unit is not None
        return unit

    def _pick(self, fits: Callable[[Unit], bool]) -> Unit | None:
        if self._closing:
            return self._closing.popleft()
        while self._heap and self._heap[0][2] != self._heap[0][3].stamp:
            heapq.heappop(self._heap)
        if self._heap and self._is_urgent(self._heap[0][3]) and fits(self._heap[0][3].waiting[0]):
            return self._take_batch()
        if self._files < _MOST_WAITING_FILES:
            if self._next_pages and self._scans.size + len(self._groups) < _FEW_SCANS:
                return self._next_pages.popleft()
            if scan := self._scans.take(even_if_crowded=False):
                return scan
            if self._groups and fits(self._groups[-1]):
                return self._groups.pop()
        if self._parts:
            if fits(self._parts[0]):
                return self._parts.popleft()
        elif self._begins and fits(self._begins[0]):
            self._files -= 1
            return self._begins.popleft()
        if self._heap and fits(self._heap[0][3].waiting[0]):
            return self._take_batch()
        if self._checks and fits(self._checks[0]):
            self._files -= len(self._checks[0].pairs)
            return self._checks.popleft()
        return self._scans.take(even_if_crowded=True) if self._files < _MOST_WAITING_FILES else None

    def _is_urgent(self, lane: _Lane) -> bool:
        """NFS makes one directory's files in turn, so a long directory must never be idle: it would end last."""
        is_long = self._makes_wait and lane.running + len(lane.waiting) >= _LONG_LANE
        return is_long and lane.running < 2 * self._per_directory

    def _take_batch(self) -> Unit:
        lane = heapq.heappop(self._heap)[3]
        lane.running += 1
        batch = lane.waiting.popleft()
        self._files -= batch.files
        self._rank(lane)
        return batch

    def returned(self, unit: Unit) -> None:
        """Call when a unit that was taken has come back, or has been lost."""
        self._scans.returned(unit)
        if isinstance(unit, Transfer | Delete | Remove):
            lane = self._lanes[unit.directory.place.path]
            lane.running -= 1
            self._rank(lane)
            if not (lane.running or lane.waiting):
                del self._lanes[unit.directory.place.path]

    def __iter__(self) -> Iterator[Unit]:
        yield from chain(self._closing, self._next_pages, self._scans, self._groups)
        yield from chain(self._parts, self._begins, self._checks)
        for lane in self._lanes.values():
            yield from lane.waiting
