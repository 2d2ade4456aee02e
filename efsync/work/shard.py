"""A shard is one unit and the work that it leads to, done by one thread of a worker.

The thread goes down the subtree and finishes its directories. It hands back what is left when its time is up or
others are idle, and with that whatever only the orchestrator can do: large files, hard links and deletes.
"""

import time
from collections import defaultdict
from collections.abc import Iterator

from efsync.core.quantities import MIB
from efsync.work.context import Context
from efsync.work.open_directories import Node, OpenDirectories
from efsync.work.outcome import Outcome
from efsync.work.results import DirectoryResult
from efsync.work.units import Check, Delete, Enter, EnterMany, Finish, Remove, Scan, Transfer, Unit, WalkUnit

_MOST_BYTES = 32 * MIB  # a larger unit would keep the rest of the subtree from the others for too long
_MOST_LEVELS = 32  # the remainder is nested as deeply, and pickle recurses
_MOST_SIBLINGS = 128


class Shard(OpenDirectories):
    """Iterating gives the units to run. After each, call `take_in` and `release`. Last, call `remainder`."""

    def __init__(self, context: Context, first: Unit, out: Outcome) -> None:
        super().__init__(first.directory, self._add, lambda message, path: out.fail(path, message))
        self._context = context
        self._stores = stores = context.stores
        self._first = first
        self._began = time.monotonic()
        self._deepest = first.directory.place.path.count("/") + _MOST_LEVELS
        # The governor counts only the first unit's buffers. All shards together add at most an eighth.
        share = context.options.max_memory // (8 * context.job.processes * stores.threads)
        self._memory = max(share, getattr(first, "memory", 0))
        self._waiting: list[Unit] = []  # a stack, so that subtrees finish
        self._handed_back: list[Unit] = []
        self._left: defaultdict[Node, DirectoryResult] = defaultdict(DirectoryResult)

    def _add(self, unit: Unit) -> None:
        self.hold(unit)
        self._waiting.append(unit)

    def _postpone(self, node: Node, result: DirectoryResult, deletes: list[Delete]) -> None:
        node.holds += 1
        left = self._left[node]
        left.follow += deletes
        left.members += result.members
        left.leftovers |= result.leftovers

    def __iter__(self) -> Iterator[Unit]:
        self.hold(self._first)
        yield self._first
        while self._waiting and not self._stores.stop.is_set():
            unit = self._waiting.pop()
            if self._is_light(unit) and self._is_worth_keeping(unit):
                yield unit
            else:
                self._handed_back.append(unit)

    def _is_light(self, unit: Unit) -> bool:
        if isinstance(unit, Transfer | Check):
            is_wide = isinstance(unit, Transfer) and unit.side_by_side and unit.files > 2
            largest = 0 if self._context.options.bwlimit else _MOST_BYTES  # the governor spaces the others
            return unit.size <= largest and unit.memory <= self._memory and not is_wide
        if isinstance(unit, WalkUnit):
            return unit.directory.place.path.count("/") < self._deepest
        return isinstance(unit, Finish | Remove)

    def _is_worth_keeping(self, unit: Unit) -> bool:
        context, stores = self._context, self._stores
        if context.surveys_objects:  # adding up a listing costs less than sending it to another worker
            return _has_listing(unit)
        if time.monotonic() - self._began > stores.shard_seconds:
            return False
        if not (self._waiting or self._handed_back):  # there is nothing to share
            return True
        if stores.should_yield(self._began, to_threads=True):
            return False
        # On one host, the orchestrator is nearer than a server, and knows which directory is most urgent.
        return self._is_quick(unit) or context.job.on_cluster

    def _is_quick(self, unit: Unit) -> bool:
        return not self._context.waits

    def remainder(self) -> DirectoryResult:
        """The directories that are still open, each with the units that were not run."""
        siblings: defaultdict[Node, list[Enter]] = defaultdict(list)
        for unit in (*self._waiting, *reversed(self._handed_back)):
            if isinstance(unit, Enter) and self._is_quick(unit):
                siblings[self._node_of(unit)].append(unit)
            else:
                self._left[self._node_of(unit)].follow.append(unit)
        for node, units in siblings.items():
            self._left[node].follow += self._grouped(units)
        for node in (self._top, *self._nodes.values()):
            left = self._left[node]
            left.touched, left.spared, left.tainted = node.touched, node.spared, node.tainted
            left.made = bool(node.directory.unmade) and not node.unmade
            if node.parent:
                self._left[node.parent].below.append((node.opened, left))
        return self._left[self._top]

    def _grouped(self, units: list[Enter]) -> Iterator[EnterMany]:
        """A trip through the orchestrator costs more than a small directory, so siblings travel together."""
        size = min(_MOST_SIBLINGS, -(-len(units) // (2 * self._context.job.processes * self._stores.threads)))
        for start in range(0, len(units), size):
            yield EnterMany(units[start].directory, units[start : start + size])


def _has_listing(unit: Unit) -> bool:
    """Whether a bucket's earlier page has brought all that the unit would list."""
    if isinstance(unit, Enter):
        return isinstance(unit.hints[0], list)
    return isinstance(unit, Scan) and unit.source is not None and unit.only is None
