"""The directories that have work under way. Each is finished once all in it and below it is done."""

from collections.abc import Callable, Iterator

from efsync.work.outcome import Opened
from efsync.work.units import Directory, Finish, Prune, Unit


class Node:
    __slots__ = ("holds", "opened", "parent", "spared", "tainted", "touched", "unmade")

    def __init__(self, opened: Opened, parent: "Node | None") -> None:
        self.opened = opened
        self.parent = parent
        self.holds = 0  # units, subdirectories and later phases that still need it
        self.touched = self.spared = self.tainted = False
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

    def taint(self) -> None:
        """Its stage may hold an incomplete file, and so is left hidden for the next run."""
        for node in self.lineage():
            node.tainted = True

    def spare(self) -> None:
        for node in self.lineage():
            node.spared = True

    def mark_made(self) -> None:
        for node in self.lineage():
            node.touched = True
            if not node.unmade:
                return
            node.unmade = False


class Tree:
    def __init__(
        self, root: Directory, submit: Callable[[Unit, Node], None], fail: Callable[[str, str], None]
    ):
        self.top = Node(Opened(root, None, None), None)  # stands above the root
        self._nodes: dict[str, Node] = {}
        self._submit = submit
        self._fail = fail

    def node_of(self, directory: Directory) -> Node:
        return self._nodes[directory.place.path]

    def open(self, opened: Opened, parent: Node) -> Node:
        """The new node has one hold, which the caller must release."""
        node = self._nodes[opened.directory.place.path] = Node(opened, parent)
        node.holds = 1
        parent.holds += 1
        return node

    def release(self, node: Node) -> None:
        node.holds -= 1
        while not node.holds and node.parent:
            del self._nodes[node.directory.place.path]
            closing = self.closing_unit(node)
            if closing:
                self._submit(closing, node.parent)
            node = node.parent
            node.holds -= 1

    def closing_unit(self, node: Node) -> Unit | None:
        directory, entry, old, stale, stale_if_touched = node.opened
        assert node.parent
        if directory.extra:
            if old and not node.spared:
                return Prune(node.parent.directory, old, entry)
            if entry:  # the file that was to take its name
                self._fail(
                    "the destination has a directory of this name, which could not be deleted",
                    directory.place.path,
                )
        elif node.is_stage and node.tainted:
            self._fail(
                "it stays hidden, as not all in it could be confirmed; run again", directory.place.path
            )
        elif entry and not node.unmade and (stale or (stale_if_touched and node.touched)):
            return Finish(node.parent.directory, directory.place, entry, old)
        return None

    def stages(self) -> list[Node]:
        return [node for node in self._nodes.values() if node.is_stage]
