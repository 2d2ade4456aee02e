"""Groups the names of hard-linked files over the whole tree.

They wait until the scan is over, because only then is it known whether the destination already has
the file under one of its names.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from efsync.core.model import Entry, join
from efsync.stores.compare import Verdict
from efsync.work.copy.links import EFS_LINK_LIMIT
from efsync.work.units import Directory, Member


def group_key(directory: Directory, entry: Entry) -> Hashable:
    """On overlayfs, files from two layers can have one inode number. Only their devices differ."""
    return directory.volume, entry.device, entry.inode, entry.size, entry.mtime_ns


def path_of(member: Member) -> str:
    return join(member.directory.place.path, member.source.name)


class LinkGroups:
    def __init__(self) -> None:
        self._groups: dict[Hashable, list[Member]] = {}
        self.postponed: set[Hashable] = set()  # one of their names replaces a directory, after --delete

    def add(self, member: Member) -> None:
        self._groups.setdefault(group_key(member.directory, member.source), []).append(member)

    def take(self, all_: bool) -> list[list[Member]]:
        keys = [key for key in self._groups if all_ or key not in self.postponed]
        return [_best_first(self._groups.pop(key)) for key in keys]


def _best_first(members: list[Member]) -> list[Member]:
    def file_of(member: Member) -> int | None:
        return member.destination.inode if member.destination and member.verdict is Verdict.SAME else None

    sharing = Counter(map(file_of, members))
    sharing[None] = 0
    return sorted(
        members, key=lambda member: (-sharing[file_of(member)], file_of(member) or 0, path_of(member))
    )


def strays(members: Sequence[Member]) -> Iterator[Member]:
    """For verify: the names that are another file, although the one before them had room."""
    leader = members[0].destination
    for member in members:
        if leader and member.destination and member.destination.inode != leader.inode:
            if leader.links >= EFS_LINK_LIMIT:
                leader = member.destination
            else:
                yield member
