"""The directories that have work under way. Each is finished once all in it and below it is done."""

from collections.abc import Callable, Iterator

from efsync.engine.links import LinkGroups, group_key
from efsync.work.results import DirectoryResult, Opened
from efsync.work.units import (
    Abort,
    Check,
    Delete,
    Directory,
    Enter,
    Finish,
    LargeUnit,
    Prune,
    Remove,
    Scan,
    Sweep,
    Unit,
)


class _Node:
    __slots__ = ("holds", "opened", "parent", "spared", "tainted", "touched", "unmade")

    def __init__(self, opened: Opened, parent: "_Node | None") -> None:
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

    def lineage(self) -> Iterator["_Node"]:
        node: _Node | None = self
        while node:
            yield node
            node = node.parent


class Tree:
    """It counts what holds each directory open, and keeps the work that must wait for a later phase."""

    def __init__(
        self, root: Directory, submit: Callable[[Unit], None], fail: Callable[[str, str], None]
    ) -> None:
        """`submit` gets each unit that is ready, and must call `hold` for it."""
        self._top = _Node(Opened(root, None, None), None)  # stands above the root
        self._nodes: dict[str, _Node] = {}
        self._submit = submit
        self._fail = fail
        self._to_sweep: set[_Node] = set()
        self._deletes: list[Delete] = []
        self._extra: list[_Node] = []
        self.links = LinkGroups()

    def _node_of(self, unit: Unit) -> _Node:
        is_root = isinstance(unit, Enter | Finish) and unit.source and not unit.source.name
        if is_root or isinstance(unit, Abort) or (isinstance(unit, Remove) and not self._nodes):
            return self._top  # a move removes its files when the walk is over
        return self._nodes[unit.directory.place.path]

    def hold(self, unit: Unit) -> None:
        node = self._node_of(unit)
        node.holds += 1
        node.touched |= not isinstance(unit, Enter | Scan | Check | Finish)

    def release(self, unit: Unit) -> None:
        self._release(self._node_of(unit))

    def release_link(self, directory: Directory) -> None:
        """Call once for each member that was taken from `links`."""
        self._release(self._nodes[directory.place.path])

    def touch(self, directory: Directory) -> None:
        self._nodes[directory.place.path].touched = True

    def take_in(
        self, unit: Unit, result: DirectoryResult | None, incomplete: bool, unconfirmed: bool
    ) -> None:
        """Call before `release`. `unconfirmed` says that a file may be incomplete under its final name."""
        node = self._node_of(unit)
        if unconfirmed or (incomplete and _may_leave_partial_file(unit, node)):
            _taint(node)
        if result:
            self._absorb(node, result, incomplete, unconfirmed)

    def _absorb(self, node: _Node, result: DirectoryResult, incomplete: bool, unconfirmed: bool) -> None:
        node.touched |= result.touched
        for above in node.lineage() if result.spared else ():
            above.spared = True
        for above in node.lineage() if result.made else ():
            above.touched, was_unmade, above.unmade = True, above.unmade, False
            if not was_unmade:
                break
        if result.leftovers:
            self._hold_for_sweep(node)
        for member in result.members:
            node.holds += 1
            self.links.add(member)
        for unit in result.follow:
            if isinstance(unit, Delete):
                node.holds += 1
                self._deletes.append(unit)
            else:
                self._submit(unit)
        for opened, inner in result.below:
            child, place = self._open(opened, node), opened.directory.place
            if unconfirmed or (incomplete and place.staged and not place.new):
                _taint(child)
            self._absorb(child, inner, incomplete, unconfirmed)
            self._release(child)

    def _open(self, opened: Opened, parent: _Node) -> _Node:
        node = self._nodes[opened.directory.place.path] = _Node(opened, parent)
        node.holds = 1
        parent.holds += 1
        if opened.directory.extra:
            node.holds += 1
            self._extra.append(node)
            if opened.source and opened.source.links > 1:
                self.links.postponed.add(group_key(parent.directory, opened.source))
        return node

    def _release(self, node: _Node) -> None:
        node.holds -= 1
        while not node.holds and node.parent:
            del self._nodes[node.directory.place.path]
            if closing := self._closing_unit(node):
                self._submit(closing)
            node = node.parent
            node.holds -= 1

    def _closing_unit(self, node: _Node) -> Unit | None:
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

    def _hold_for_sweep(self, node: _Node) -> None:
        if node.parent and node not in self._to_sweep:
            self._to_sweep.add(node)
            node.holds += 1

    def note_lost(self, unit: Unit) -> None:
        """Its worker died, and may have left temporaries."""
        self._hold_for_sweep(self._node_of(unit))

    def sweep(self, tokens: list[str], stages: bool) -> None:
        """Submits a Sweep for each directory with temporaries. It spares `tokens` and the open stages."""
        keep = tokens + [node.directory.place.at.rpartition("/")[2] for node in self._stages()]
        while self._to_sweep:
            node = self._to_sweep.pop()
            self._submit(Sweep(node.directory, keep, stages))
            self._release(node)

    @property
    def has_extras(self) -> bool:
        return bool(self._deletes or self._extra)

    def count_extra_files(self) -> int:
        return sum(unit.files for unit in self._deletes)

    def count_extras(self) -> int:
        """The entries that --delete would remove. A bucket's prefix with no marker is none."""
        directories = [node.opened.destination for node in self._extra if not node.spared]
        return self.count_extra_files() + sum(bool(entry and entry.mode) for entry in directories)

    def release_extras(self, delete: bool) -> None:
        deletes, extra, self._deletes, self._extra = self._deletes, self._extra, [], []
        for node in extra if not delete else ():
            node.spared = True
        for unit in deletes:
            if delete:
                self._submit(unit)
            self.release(unit)
        for node in extra:
            self._release(node)

    def _stages(self) -> list[_Node]:
        return [node for node in self._nodes.values() if node.is_stage]

    def publishable(self, unfinished: list[Unit]) -> list[Finish]:
        """When a run stops: the units that publish each stage which holds only complete files."""
        for unit in unfinished:
            self.take_in(unit, None, incomplete=True, unconfirmed=False)
        stages = [self._closing_unit(node) for node in self._stages() if not node.tainted]
        queued = [unit for unit in unfinished if isinstance(unit, Finish) and not unit.directory.place.staged]
        return [unit for unit in (*queued, *stages) if isinstance(unit, Finish) and unit.place.staged]


def _taint(node: _Node) -> None:
    for above in node.lineage():
        above.tainted = True


def _may_leave_partial_file(unit: Unit, node: _Node) -> bool:
    """Whether leaving the unit undone can leave an incomplete file under its final name in a stage."""
    if isinstance(unit, LargeUnit | Finish):
        return False
    return any(place.staged and not place.new for place in (unit.directory.place, node.directory.place))
