"""Makes the names of one source file into hard links of one file in the destination."""

from collections import Counter
from contextlib import suppress

from efsync.config.options import Options
from efsync.core.errors import EfsyncError, SourceChanged, Vanished
from efsync.core.model import Entry, join
from efsync.core.quantities import MIB
from efsync.stores.capabilities import HardLinks
from efsync.stores.compare import Verdict, decide, same_time
from efsync.work.content import same_content
from efsync.work.copy.counting import count_copied, count_unchanged
from efsync.work.copy.transfer import Copier
from efsync.work.safety.judge import before_replacing
from efsync.work.units import Link, LinkGroup, Member
from efsync.work.visit import Visit

EFS_LINK_LIMIT = 177
"""The lowest limit in common use. A run that cannot try a link takes a file with this many names as full."""
_COMPARED_UP_TO = MIB  # a larger copy is known by its size and mtime, as in any later run
_BY_CONTENT = Options(checksum=True)


def link(first: Visit, unit: Link) -> None:
    for group in unit.groups:
        _link_group(first, group)


def _link_group(first: Visit, group: LinkGroup) -> None:
    """Members that are up to date come first, and of those the largest set that shares one file."""
    sharing = Counter(
        m.destination.inode for m in group.members if m.destination and m.verdict is Verdict.SAME
    )
    leader: Member | None = None
    copied = group.members[0] if group.led else None  # it is checked when the next name needs it
    standing: set[int] = set()  # files of the destination that are right as they are
    for member in group.members[group.led :]:
        first.context.stores.checkpoint()
        source, current = member.source, member.destination if member.verdict is Verdict.SAME else None
        with first.other(member.directory) as visit:
            if current and current.inode in standing:
                count_unchanged(visit, source)
                continue
            copier = Copier(visit)
            try:
                if copied:
                    leader, copied = _just_copied(first, copied), None
                if leader and _link_to(leader, visit, member):
                    count_copied(visit, source, "linked")
                    continue
                if current and not visit.destination.differences(source, current):
                    count_unchanged(visit, source)
                    standing.add(current.inode)
                    leader = member
                elif current and copier.mend(source, current, sharing[current.inode]):
                    standing.add(current.inode)
                    leader = _just_mended(visit, member, current)
                else:
                    copier.copy(source, member.destination, whole=True)
                    copied = member
            except (OSError, EfsyncError) as error:
                copier.report(source, error)


def _just_copied(first: Visit, member: Member) -> Member | None:
    """The member with its new copy as `destination`. None if another writer has replaced that since."""
    if first.context.read_only:
        return member._replace(verdict=Verdict.COPY)
    if first.context.destination.traits.keeps_snapshots:  # no other writer can reach it before the commit
        return member
    with first.other(member.directory) as visit, suppress(SourceChanged, Vanished):
        source, name = member.source, visit.name_for(member.source, member.destination)
        visit.destination.forget(name)
        now = visit.retry(visit.destination.stat, name)
        verdict = decide(source, now, _BY_CONTENT) if now else Verdict.COPY
        if now and verdict is Verdict.READ:
            is_timed = same_time(source, now, visit.context.destination.time_resolution())
            if (is_timed and source.size > _COMPARED_UP_TO) or same_content(visit, source, now):
                verdict = Verdict.SAME
        if verdict is Verdict.SAME:
            return member._replace(destination=now)
    return None


def _just_mended(visit: Visit, member: Member, before: Entry) -> Member:
    """A mend keeps the inode and the size, but may have set the mtime."""
    now = visit.retry(visit.destination.stat, before.name)
    return member._replace(destination=before._replace(mtime_ns=now.mtime_ns)) if now else member


def _link_to(leader: Member, visit: Visit, member: Member) -> bool:
    """False if the leader's file takes no more names, or is no longer the one in `leader.destination`."""
    if not isinstance(visit.writer, HardLinks):  # a dry run
        stays = leader.destination if leader.verdict is Verdict.SAME else None
        return not (stays and stays.links >= EFS_LINK_LIMIT)
    existing = join(leader.directory.place.at, leader.source.name)
    name = visit.name_for(member.source, member.destination)
    if member.destination:
        before_replacing(visit, name, member.source)
    return visit.retry(visit.writer.link, name, existing, member.destination is not None, leader.destination)
