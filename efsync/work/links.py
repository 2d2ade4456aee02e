"""Makes the names of one source file into hard links of one file in the destination."""

from collections import Counter
from functools import partial

from efsync.core.errors import EfsyncError
from efsync.core.model import join
from efsync.stores.capabilities import HardLinks
from efsync.stores.compare import Verdict
from efsync.work.context import Context, Folders, retry_recoverable
from efsync.work.outcome import Outcome
from efsync.work.transfer import Mover
from efsync.work.units import Link, Member

EFS_LINK_LIMIT = 177
"""The lowest limit in common use. Where nothing may be written, a file with this many names is full."""


def run_link(context: Context, unit: Link, out: Outcome) -> None:
    """Members come with those that are up to date first, the largest set that shares a file at the front."""
    sharing = Counter(
        member.old.inode for member in unit.members if member.old and member.verdict is Verdict.SAME
    )
    leader = unit.members[0] if unit.led else None
    standing: set[int] = set()  # files of the destination that are right as they are
    for member in unit.members[unit.led :]:
        context.stores.checkpoint()
        entry, old = member.entry, member.old
        current = old if member.verdict is Verdict.SAME else None
        if current and current.inode in standing:
            out.skipped += 1
            continue
        with Folders(context, member.directory.place, out) as folders:
            mover = Mover(context, member.directory, folders, out)
            try:
                if leader and _link(context, folders, member, leader, out):
                    continue
                if current and not folders.destination.differences(entry, current):
                    out.skipped += 1
                    standing.add(current.inode)
                elif current and mover.mend(entry, current, sharing[current.inode]):
                    standing.add(current.inode)
                else:
                    mover.copy(entry, old, whole=True)
                leader = member
            except (OSError, EfsyncError) as error:
                mover.report(entry, error)


def _link(context: Context, folders: Folders, member: Member, leader: Member, out: Outcome) -> bool:
    if context.reads_only:
        linked = not (leader.old and leader.verdict is Verdict.SAME and leader.old.links >= EFS_LINK_LIMIT)
    else:
        existing = join(leader.directory.place.at, leader.entry.name)
        assert isinstance(folders.writer, HardLinks)
        linked = retry_recoverable(folders, partial(folders.writer.link, member.entry.name, existing))
    if linked:
        out.copied += 1
        if context.lists_files:
            out.did("linked", join(member.directory.place.path, member.entry.name))
    return linked
