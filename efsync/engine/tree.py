"""The orchestrator's open directories, and the work in them that waits for a later phase of the run."""

from collections.abc import Callable

from efsync.engine.links import LinkGroups, group_key
from efsync.work.open_directories import Node, OpenDirectories
from efsync.work.results import DirectoryResult, Opened
from efsync.work.units import Delete, Directory, Finish, Sweep, Unit


class RunDirectories(OpenDirectories):
    def __init__(
        self, root: Directory, submit: Callable[[Unit], None], fail: Callable[[str, str], None]
    ) -> None:
        super().__init__(root)
        self._schedule, self._report = submit, fail
        self._to_sweep: set[Node] = set()
        self._deletes: list[Delete] = []
        self._extra: list[Node] = []
        self.links = LinkGroups()

    def _submit(self, unit: Unit) -> None:
        self._schedule(unit)

    def _fail(self, message: str, path: str) -> None:
        self._report(message, path)

    def release_link(self, directory: Directory) -> None:
        """Call once for each member that was taken from `links`."""
        self._release(self._nodes[directory.place.path])

    def touch(self, directory: Directory) -> None:
        self._nodes[directory.place.path].touched = True

    def _postpone(self, node: Node, result: DirectoryResult, deletes: list[Delete]) -> None:
        if result.leftovers:
            self._hold_for_sweep(node)
        node.holds += len(result.members) + len(deletes)
        self._deletes += deletes
        for member in result.members:
            self.links.add(member)

    def _open(self, opened: Opened, parent: Node) -> Node:
        node = super()._open(opened, parent)
        if opened.directory.extra:
            self._extra.append(node)
            if opened.source and opened.source.links > 1:
                self.links.postponed.add(group_key(parent.directory, opened.source))
        return node

    def _hold_for_sweep(self, node: Node) -> None:
        if node.parent and node not in self._to_sweep:
            self._to_sweep.add(node)
            node.holds += 1

    def note_lost(self, unit: Unit) -> None:
        """Its worker died, and may have left temporaries."""
        # Nothing is written to an extra directory. Holding it would put off the file that is to take its name.
        if not unit.directory.extra:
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

    def _stages(self) -> list[Node]:
        return [node for node in self._nodes.values() if node.is_stage]

    def publishable(self, unfinished: list[Unit]) -> list[Finish]:
        """When a run stops: the units that publish each stage which holds only complete files."""
        for unit in unfinished:
            self.take_in(unit, None, incomplete=True, unconfirmed=False)
        stages = [self._closing_unit(node) for node in self._stages() if not node.tainted]
        queued = [unit for unit in unfinished if isinstance(unit, Finish) and not unit.directory.place.staged]
        return [unit for unit in (*queued, *stages) if isinstance(unit, Finish) and unit.place.staged]
