"""Makes the names of one source file into hard links of one file in the destination."""

from collections import Counter

from efsync.core.errors import EfsyncError
from efsync.core.model import join
from efsync.stores.capabilities import HardLinks
from efsync.stores.compare import Verdict
from efsync.work.copy.backup import keep
from efsync.work.copy.counting import count_copied, count_unchanged
from efsync.work.copy.transfer import Copier
from efsync.work.units import Link, Member
from efsync.work.visit import Visit

EFS_LINK_LIMIT = 177
"""The lowest limit in common use. A run that cannot try a link takes a file with this many names as full."""


def link(first: Visit, unit: Link) -> None:
    """Members that are up to date come first, and of those the largest set that shares one file."""
    sharing = Counter(
        m.destination.inode for m in unit.members if m.destination and m.verdict is Verdict.SAME
    )
    leader = unit.members[0] if unit.led else None
    standing: set[int] = set()  # files of the destination that are right as they are
    for member in unit.members[unit.led :]:
        first.context.stores.checkpoint()
        source, current = member.source, member.destination if member.verdict is Verdict.SAME else None
        with first.other(member.directory) as visit:
            if current and current.inode in standing:
                count_unchanged(visit, source)
                continue
            copier = Copier(visit)
            try:
                if leader and _link_to(leader, visit, member):
                    count_copied(visit, source, "linked")
                    continue
                if current and not visit.destination.differences(source, current):
                    count_unchanged(visit, source)
                    standing.add(current.inode)
                elif current and copier.mend(source, current, sharing[current.inode]):
                    standing.add(current.inode)
                else:
                    copier.copy(source, member.destination, whole=True)
                leader = member
            except (OSError, EfsyncError) as error:
                copier.report(source, error)


def _link_to(leader: Member, visit: Visit, member: Member) -> bool:
    if not isinstance(visit.writer, HardLinks):  # a dry run
        stays = leader.destination if leader.verdict is Verdict.SAME else None
        return not (stays and stays.links >= EFS_LINK_LIMIT)
    existing = join(leader.directory.place.at, leader.source.name)
    name = visit.name_for(member.source, member.destination)
    if member.destination:
        keep(visit, name, member.source)
    return visit.retry(visit.writer.link, name, existing, member.destination is not None)
