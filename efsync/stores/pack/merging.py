"""Fits a run's changes onto the latest snapshot, which another run may have written meanwhile.

The result is always a tree: each entry has a directory as its parent, and a directory goes only if it is empty.
"""

from collections.abc import Collection, Iterator

from efsync.core.model import split
from efsync.stores.pack.index import Index, Line
from efsync.stores.pack.pending import DIRECTORY, REMOVAL, Change, Pending
from efsync.stores.pack.rows import Row, key_of, path_of

_CHANGED = "another run changed it in the archive at the same time, and that one's stays; run again"
_NO_PARENT = "the archive has a file where its directory should be"
_NOT_EMPTY = "the archive has a directory of this name that is not empty"


class Merge:
    def __init__(self, pending: Pending, base: Index, latest: Index, may_replace: bool) -> None:
        """`may_replace` allows a file to take the place of one that another run has just written."""
        self.refused: dict[str, str] = {}  # by path: why a file is left out
        self.replaced: list[str] = []  # the paths at which this run outdid another
        self.files = self.bytes = 0  # the change in the archive's totals
        self.written = self.written_bytes = self.removed = 0
        self._pending = pending
        self._base = base
        self._latest = latest
        self._may_replace = may_replace
        self._dropped: set[str] = set()  # the paths whose change does not apply
        self._parents: dict[str, Row] = {}  # directories that only have to be there for what is in them
        self._has_room: dict[str, bool] = {}  # by directory: whether it exists in the result

    def plan(self, emptied: Collection[str]) -> None:
        """`emptied` has the directories that the run removed, perhaps to put a file there."""
        for change in self._pending if self._latest is not self._base else ():
            self._settle_conflict(change)
        for directory in self._pending.directories():
            self._make_room(directory)
        for path in sorted(emptied, key=key_of, reverse=True):  # each before its parent
            self._keep_if_in_use(path)

    def _settle_conflict(self, change: Change) -> None:
        path = path_of(change.key)
        theirs = self._latest.get(path)
        if change.size == REMOVAL and theirs is None:
            self._dropped.add(path)
        if theirs is None or theirs == self._base.get(path):
            return
        ours = change.row
        if change.size == REMOVAL:
            if not theirs.is_directory:
                self._dropped.add(path)
        elif ours.content == theirs.content:
            if ours.pack < theirs.pack:  # tar would end with theirs
                self._dropped.add(path)
        elif self._may_replace and not (ours.is_directory or theirs.is_directory):
            self.replaced.append(path)
        else:
            self._refuse(path, _CHANGED)

    def _refuse(self, path: str, reason: str) -> None:
        self._dropped.add(path)
        self.refused[path] = reason

    def _change(self, path: str) -> Change | None:
        return None if path in self._dropped else self._pending.get(path)

    def _make_room(self, directory: str) -> None:
        """Sees to it that a directory, into which the run has put something, exists with all its parents."""
        chain = [directory]
        while chain[-1] and chain[-1] not in self._has_room:
            chain.append(split(chain[-1])[0])
        has_room = True
        for path in reversed(chain):
            if path not in self._has_room:
                self._has_room[path] = has_room and self._keep_directory(path)
            has_room = self._has_room[path]

    def _keep_directory(self, path: str) -> bool:
        change, theirs = self._change(path), self._latest.get(path)
        if change and change.size != REMOVAL:
            return change.size == DIRECTORY
        if theirs and not theirs.is_directory and not change:
            return False
        self._dropped.add(path)
        if not (theirs and theirs.is_directory):
            earlier = self._base.get(path)  # another run may have removed it
            bare = Row(*split(path), "d")
            self._parents[path] = earlier._replace(pack="") if earlier and earlier.is_directory else bare
        return True

    def _keep_if_in_use(self, path: str) -> None:
        change = self._change(path)
        if change is None or change.size == DIRECTORY:
            return
        for row in self._latest.listing(path):
            inside = self._change(row.path)
            if inside is None or inside.size != REMOVAL:
                if change.size == REMOVAL:
                    self._dropped.add(path)
                else:
                    self._refuse(path, _NOT_EMPTY)
                return

    def lines(self) -> Iterator[Line]:
        """The rows of the new level, in order. The totals are complete when it ends."""
        parents = sorted((Change.of(row) for row in self._parents.values()), reverse=True)
        for change in self._pending:
            while parents and parents[-1].key <= change.key:
                yield self._counted(parents.pop())
            directory = change.key.partition("\0")[0]
            if self._dropped and path_of(change.key) in self._dropped:
                continue
            if change.size != REMOVAL and not self._has_room[directory]:
                self.refused[path_of(change.key)] = _NO_PARENT
                continue
            yield self._counted(change)
        yield from map(self._counted, reversed(parents))

    def _counted(self, change: Change) -> Line:
        old = self._latest.get(path_of(change.key)) if self._latest.levels else None
        if old and not old.is_directory:
            self.files -= 1
            self.bytes -= old.size
            self.removed += change.size < 0
        if change.size >= 0:
            self.files += 1
            self.bytes += change.size
            self.written += 1
            self.written_bytes += change.size
        return change.key, change.line, change.size == REMOVAL
