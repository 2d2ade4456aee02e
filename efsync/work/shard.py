"""A shard is one unit and the work that it leads to, done by one thread of a worker.

The thread goes down the subtree and finishes its directories. It hands back what is left when its time is up or
others are idle, and with that whatever only the orchestrator can do: large files, hard links and deletes.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from efsync.core.quantities import MIB
from efsync.work.context import Context
from efsync.work.copy.batcher import side_by_side
from efsync.work.open_directories import Node, OpenDirectories
from efsync.work.outcome import Outcome
from efsync.work.results import DirectoryResult
from efsync.work.units import Check, Delete, Enter, EnterMany, Finish, Remove, Scan, Transfer, Unit, WalkUnit

_MOST_BYTES = 32 * MIB  # a larger unit would keep the rest of the subtree from the others for too long
_MOST_LEVELS = 32  # the remainder is nested as deeply, and pickle recurses
_MOST_SIBLINGS = 128


class Shard(OpenDirectories):
    """Iterating gives the units to run: one at a time, or several Transfers that are to go as one batch.

    After each unit, call `take_in` and `release`. Last, call `remainder`.
    """

    def __init__(self, context: Context, first: Unit, out: Outcome) -> None:
        super().__init__(first.directory)
        self._context = context
        self._stores = stores = context.stores
        self._first = first
        self._out = out
        self._began = time.monotonic()
        self._deepest = first.directory.place.path.count("/") + _MOST_LEVELS
        # The governor counts only the first unit's buffers. All shards together add at most an eighth.
        share = context.options.max_memory // (8 * context.job.processes * stores.threads)
        self._memory = max(share, getattr(first, "memory", 0))
        self._limits = side_by_side(context)
        self._joins = isinstance(first, EnterMany) and first.memory > 0
        self._joined: list[Transfer] = []
        self._joined_files = self._joined_memory = 0
        self._waiting: list[Unit] = []  # a stack, so that subtrees finish
        self._handed_back: list[Unit] = []
        self._left: defaultdict[Node, DirectoryResult] = defaultdict(DirectoryResult)

    def _submit(self, unit: Unit) -> None:
        self.hold(unit)
        self._waiting.append(unit)

    def _fail(self, message: str, path: str) -> None:
        self._out.fail(path, message)

    def _postpone(self, node: Node, result: DirectoryResult, deletes: list[Delete]) -> None:
        node.holds += 1
        left = self._left[node]
        left.follow += deletes
        left.members += result.members
        left.leftovers |= result.leftovers

    def __iter__(self) -> Iterator[Sequence[Unit]]:
        self.hold(self._first)
        yield [self._first]
        while (self._waiting or self._joined) and not self._stores.stop.is_set():
            unit = self._waiting.pop() if self._waiting else None
            if unit is None:
                yield self._take_joined()
            elif not (self._is_light(unit) and self._is_worth_keeping(unit)):
                self._handed_back.append(unit)
            elif self._joins and isinstance(unit, Transfer) and unit.side_by_side:
                yield from self._join(unit)
            else:
                self._context.allowance.spend(getattr(unit, "size", 0))
                yield [unit]

    def _join(self, unit: Transfer) -> Iterator[list[Transfer]]:
        assert self._limits
        is_full = self._joined_files + unit.files > self._limits.files
        if is_full or self._joined_memory + unit.memory > self._limits.memory:
            self._waiting.append(unit)  # it is judged again afterwards, as the time may be up by then
            yield self._take_joined()
        else:
            self._context.allowance.spend(unit.size)
            self._joined.append(unit)
            self._joined_files += unit.files
            self._joined_memory += unit.memory

    def _take_joined(self) -> list[Transfer]:
        joined, self._joined, self._joined_files, self._joined_memory = self._joined, [], 0, 0
        return joined

    def _is_light(self, unit: Unit) -> bool:
        if isinstance(unit, Transfer | Check):
            is_wide = isinstance(unit, Transfer) and unit.side_by_side and unit.files > 2 and not self._joins
            largest = min(_MOST_BYTES, self._context.allowance.left())
            return unit.size <= largest and unit.memory <= self._memory and not is_wide
        if isinstance(unit, WalkUnit):
            return unit.directory.place.path.count("/") < self._deepest
        return isinstance(unit, Finish | Remove)

    def _is_worth_keeping(self, unit: Unit) -> bool:
        context, stores = self._context, self._stores
        if context.surveys_objects:  # adding up a listing costs less than sending it to another worker
            return _has_listing(unit)
        if isinstance(unit, Finish) and not context.destination.traits.crosses_network:
            return True
        if time.monotonic() - self._began > stores.shard_seconds:
            return False
        if self._out.changes and sum(map(len, self._out.changes)) > context.most_carried():
            return False
        if not (self._waiting or self._handed_back or self._joined):  # there is nothing to share
            return True
        if stores.should_yield(self._began, to_threads=not self._joins):
            return False
        if self._joins:
            return self._is_quick(unit) or (isinstance(unit, Transfer) and unit.side_by_side)
        # On one host, the orchestrator is nearer than a server, and knows which directory is most urgent.
        return not context.crosses_network or context.job.on_cluster

    def _is_quick(self, unit: Unit) -> bool:
        """Whether it waits for no server."""
        source, destination = self._context.source.traits, self._context.destination.traits
        if not self._limits or (source.crosses_network and destination.crosses_network):
            return not self._context.crosses_network
        if isinstance(unit, Enter) and destination.crosses_network:
            return unit.only is None and (unit.destination is None or isinstance(unit.hints[1], list))
        return _has_listing(unit) and not (isinstance(unit, Scan) and unit.destination is None)

    def remainder(self) -> DirectoryResult:
        """The directories that are still open, each with the units that were not run."""
        siblings: defaultdict[Node, list[Enter]] = defaultdict(list)
        for unit in (*self._waiting, *self._joined, *reversed(self._handed_back)):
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
        sharers = self._context.job.processes * (1 if self._limits else self._stores.threads)
        size = min(_MOST_SIBLINGS, -(-len(units) // (2 * sharers)))
        memory = self._limits.memory if self._limits else 0
        for start in range(0, len(units), size):
            yield EnterMany(units[start].directory, units[start : start + size], memory)


def _has_listing(unit: Unit) -> bool:
    """Whether a bucket's earlier page has brought all that the unit would list."""
    if isinstance(unit, Enter):
        return isinstance(unit.hints[0], list)
    return isinstance(unit, Scan) and unit.source is not None and unit.only is None
