"""Follows one unit down its subtree on one host, and makes one outcome of all that was done there."""

from efsync.core.errors import ItemError
from efsync.work.outcome import Outcome
from efsync.work.results import DirectoryResult, Opened
from efsync.work.units import Check, Enter, Finish, Remove, Scan, Transfer, Unit

_MOST_BYTES = 64 << 20  # a larger unit would keep the rest of the subtree from the other hosts for too long


class _Node:
    def __init__(self, result: DirectoryResult, above: "tuple[_Node, Opened] | None" = None) -> None:
        self.result = result
        self.above = above  # its parent, and how it was opened there
        self.holds = 1  # its units and subdirectories that are under way here


class Descent:
    """It runs nothing itself. The caller runs `first`, and then whatever `take_in` returns."""

    def __init__(self, first: Unit, goes_on: bool) -> None:
        self.outcome: Outcome | None = None  # stays None, or becomes so, if a unit is lost
        self._first = first
        is_root = isinstance(first, Enter) and first.source and not first.source.name
        self._goes_on = goes_on and not is_root  # so that the other hosts start at once
        self._top = _Node(DirectoryResult())
        self._waiting: dict[int, tuple[Unit, _Node]] = {id(first): (first, self._top)}
        self._running: dict[int, _Node] = {}
        self._next: list[Unit] = []

    @property
    def is_over(self) -> bool:
        return not (self._waiting or self._running)

    def start(self, unit: Unit) -> bool:
        """Call before running a unit. False if it has been handed back, and must not run here."""
        if found := self._waiting.pop(id(unit), None):
            self._running[id(unit)] = found[1]
        return found is not None

    def hand_back(self) -> None:
        """Leaves all that has not started to the orchestrator."""
        self._goes_on = False
        while self._waiting:
            unit, node = self._waiting.popitem()[1]
            node.result.follow.append(unit)

    def take_in(self, unit: Unit, out: Outcome | None) -> list[Unit]:
        node = self._running.pop(id(unit))
        if unit is self._first:
            self.outcome = out
        if out is None or out.incomplete or out.unconfirmed:
            self.hand_back()
        if out is None or self.outcome is None:
            self.outcome = None
            return []
        result = out.result
        if unit is not self._first:
            _merge(self.outcome, unit, out)
        if isinstance(result, DirectoryResult):
            self.outcome.result = self._top.result
            self._absorb(node, result)
        self._release(node)
        found, self._next = self._next, []
        return found

    def _absorb(self, node: _Node, result: DirectoryResult) -> None:
        follow, below, result.follow, result.below = result.follow, result.below, [], []
        for name, value in vars(result).items():  # lists add up, and flags stay set
            old = getattr(node.result, name)
            setattr(node.result, name, old + value if isinstance(old, list) else old or value)
        for unit in follow:
            self._offer(unit, node, _is_light(unit))
        for opened, inner in below:
            child = _Node(DirectoryResult(), (node, opened))
            node.result.below.append((opened, child.result))
            node.holds += 1
            self._absorb(child, inner)
            self._release(child)

    def _offer(self, unit: Unit, node: _Node, suits: bool) -> None:
        if self._goes_on and suits:
            node.holds += 1
            self._waiting[id(unit)] = unit, node
            self._next.append(unit)
        else:
            node.result.follow.append(unit)

    def _release(self, node: _Node) -> None:
        node.holds -= 1
        while self._goes_on and not node.holds and node.above:
            result, (node, opened) = node.result, node.above
            directory, source = opened.directory, opened.source
            needs_orchestrator = result.spared or result.made or directory.extra or directory.unmade
            if source and result.is_done and not needs_orchestrator:
                node.result.below = [pair for pair in node.result.below if pair[1] is not result]
                if opened.stale or (opened.stale_if_touched and result.touched):
                    parent = node.above[1].directory if node.above else self._first.directory
                    self._offer(Finish(parent, directory.place, source, opened.destination), node, True)
            node.holds -= 1


def _is_light(unit: Unit) -> bool:
    return (
        isinstance(unit, Enter | Scan | Check | Transfer | Remove) and getattr(unit, "size", 0) <= _MOST_BYTES
    )


def _merge(total: Outcome, unit: Unit, out: Outcome) -> None:
    total.merge(out)
    if isinstance(out.error, ItemError):
        total.fail(unit.directory.place.path, str(out.error))
    else:
        total.error = total.error or out.error
        total.incomplete |= out.incomplete
