"""Decides when a directory is finished: once all the work in it and below it is done.

A worker's shard and the orchestrator both keep count with this class. They differ only in what they do with work
that must wait for a later phase.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from efsync.work.results import DirectoryResult, Opened
from efsync.work.units import Abort, Check, Delete, Directory, Enter, Finish, LargeUnit, Prune, Unit, WalkUnit

_LEAVES_NAMES_ALONE = WalkUnit | Check | Finish


class Node:
    __slots__ = ("holds", "opened", "parent", "spared", "tainted", "touched", "unmade")

    def __init__(self, opened: Opened, parent: "Node | None") -> None:
        self.opened = opened
        self.parent = parent
        self.holds = 0  # the units, subdirectories and later phases that still need it
        self.touched = False
        self.spared = False  # it is extra, but holds something that must stay
        self.tainted = False  # it may hold an incomplete file, so its stage must stay hidden
        self.unmade = bool(opened.directory.unmade)

    @property
    def directory(self) -> Directory:
        return self.opened.directory

    @property
    def is_stage(self) -> bool:
        return self.directory.place.staged and not (self.parent and self.parent.directory.place.staged)

    def lineage(self) -> Iterator["Node"]:
        node: Node | None = self
        while node:
            yield node
            node = node.parent


class OpenDirectories(ABC):
    def __init__(self, above: Directory) -> None:
        """`above` holds the first unit, and is never finished here."""
        self._top = Node(Opened(above, None, None), None)
        self._nodes: dict[str, Node] = {}

    @abstractmethod
    def _submit(self, unit: Unit) -> None:
        """Gets each unit that is ready, and must see that `hold` is called for it."""

    @abstractmethod
    def _fail(self, message: str, path: str) -> None: ...

    @abstractmethod
    def _postpone(self, node: Node, result: DirectoryResult, deletes: list[Delete]) -> None:
        """Keeps the deletes, and the result's hard links and leftovers, and holds the node for them."""

    def _node_of(self, unit: Unit) -> Node:
        is_root = isinstance(unit, (Enter, Finish)) and unit.source and not unit.source.name
        if is_root or isinstance(unit, Abort):
            return self._top
        return self._nodes.get(unit.directory.place.path, self._top)

    def hold(self, unit: Unit) -> None:
        node = self._node_of(unit)
        node.holds += 1
        node.touched |= not isinstance(unit, _LEAVES_NAMES_ALONE)

    def release(self, unit: Unit) -> None:
        self._release(self._node_of(unit))

    def take_in(
        self, unit: Unit, result: DirectoryResult | None, incomplete: bool, unconfirmed: bool
    ) -> None:
        """Call before `release`. `unconfirmed` says that a file may be incomplete under its final name."""
        node = self._node_of(unit)
        if unconfirmed or (incomplete and _may_leave_partial_file(unit, node)):
            _taint(node)
        if result:
            self._absorb(node, result, incomplete, unconfirmed)

    def _absorb(self, node: Node, result: DirectoryResult, incomplete: bool, unconfirmed: bool) -> None:
        node.touched |= result.touched
        if result.tainted:
            _taint(node)
        for above in node.lineage() if result.spared else ():
            above.spared = True
        for above in node.lineage() if result.made else ():
            above.touched, was_unmade, above.unmade = True, above.unmade, False
            if not was_unmade:
                break
        deletes = [unit for unit in result.follow if isinstance(unit, Delete)]
        if deletes or result.members or result.leftovers:
            self._postpone(node, result, deletes)
        for unit in result.follow:
            if not isinstance(unit, Delete):
                self._submit(unit)
        for opened, inner in result.below:
            child, place = self._open(opened, node), opened.directory.place
            if unconfirmed or (incomplete and place.staged and not place.new):
                _taint(child)
            self._absorb(child, inner, incomplete, unconfirmed)
            self._release(child)

    def _open(self, opened: Opened, parent: Node) -> Node:
        node = self._nodes[opened.directory.place.path] = Node(opened, parent)
        node.holds = 1 + opened.directory.extra  # an extra directory also waits for the phase that deletes
        parent.holds += 1
        return node

    def _release(self, node: Node) -> None:
        node.holds -= 1
        while not node.holds and node.parent:
            del self._nodes[node.directory.place.path]
            if closing := self._closing_unit(node):
                self._submit(closing)
            node = node.parent
            node.holds -= 1

    def _closing_unit(self, node: Node) -> Unit | None:
        directory, source, destination, stale, stale_if_touched = node.opened
        assert node.parent
        if directory.extra:
            if destination and not node.spared:
                return Prune(node.parent.directory, destination, source)
            if source:  # the file that was to take its name
                self._fail(
                    "the destination has a directory of this name, which could not be deleted",
                    directory.place.path,
                )
        elif node.is_stage and node.tainted:
            self._fail(
                "it stays hidden, as not all in it could be confirmed; run again", directory.place.path
            )
        elif source and not node.unmade and (stale or (stale_if_touched and node.touched)):
            return Finish(node.parent.directory, directory.place, source, destination)
        return None


def _taint(node: Node) -> None:
    for above in node.lineage():
        above.tainted = True


def _may_leave_partial_file(unit: Unit, node: Node) -> bool:
    """Whether leaving the unit undone can leave an incomplete file under its final name in a stage."""
    if isinstance(unit, LargeUnit | Finish):
        return False
    return any(place.staged and not place.new for place in (unit.directory.place, node.directory.place))
