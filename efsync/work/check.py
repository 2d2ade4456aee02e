"""Comparisons that need more than a listing: stored metadata, content, and all of `verify`."""

from contextlib import suppress
from functools import partial

from efsync.config.options import Options
from efsync.core.checksums import Tally
from efsync.core.errors import Corrupted, EfsyncError, Vanished
from efsync.core.model import Checksum, Entry, Kind, Times, join
from efsync.stores.base import Reader
from efsync.stores.compare import Verdict, decide
from efsync.stores.context import Pace
from efsync.work.context import Context, Folders, retry_recoverable
from efsync.work.outcome import Outcome
from efsync.work.sorter import Sorter
from efsync.work.transfer import Mover
from efsync.work.units import Check, Directory, Member

_BY_CONTENT = Options(checksum=True)


def run_check(context: Context, unit: Check, out: Outcome) -> None:
    directory, pace = unit.directory, Pace(context.stores)
    with Folders(context, directory.place, out) as folders:
        sorter = Sorter(context, directory, folders, out)
        for new, listed in unit.pairs:
            context.stores.checkpoint()
            try:
                new, old = folders.source.describe(new), None
                with suppress(Vanished):
                    old = listed and folders.destination.describe(listed)
                if context.job.verifying:
                    _verify(context, directory, folders, new, old, pace, out)
                    continue
                verdict = Verdict.COPY if old is None else sorter.verdict(new, old)
                if old and verdict is Verdict.READ:
                    same = retry_recoverable(folders, partial(same_content, folders, new, old, pace))
                    verdict = Verdict.SAME if same else Verdict.COPY
                sorter.settle(new, old, verdict)
            except (OSError, EfsyncError) as error:
                out.fail(join(directory.place.path, new.name), error)
        if context.reads_only:
            Mover(context, directory, folders, out).move(sorter.take_own_batch())
        sorter.flush()


def _verify(
    context: Context,
    directory: Directory,
    folders: Folders,
    new: Entry,
    old: Entry | None,
    pace: Pace,
    out: Outcome,
) -> None:
    path = join(directory.place.path, new.name)
    out.moved += new.size
    if old is None:
        out.differs(path, "missing")
        return
    verdict = decide(new, old, _BY_CONTENT)
    if new.kind is not old.kind:
        found = ["kind"]
    elif new.kind is Kind.FILE and new.size != old.size:
        found = ["size"]
    else:
        same = verdict is Verdict.SAME or (
            verdict is Verdict.READ
            and retry_recoverable(folders, partial(same_content, folders, new, old, pace))
        )
        found = [] if same else ["target" if new.kind is Kind.SYMLINK else "content"]
        found += [
            what
            for what in folders.destination.differences(new, old)
            if what != "mtime" or new.times is Times.EXACT
        ]
    if found:
        out.differs(path, "differs", ", ".join(found))
        return
    out.matched += 1
    if new.links > 1 and context.destination.traits.is_file_system:
        out.members.append(Member(directory, new, old, Verdict.SAME))


def same_content(folders: Folders, new: Entry, old: Entry, pace: Pace) -> bool:
    """Of two entries of one size. A side is read only where stored checksums cannot answer."""
    with folders.source.open(new, False) as ours, folders.destination.open(old, False) as theirs:
        our_sum, their_sum = ours.stored_checksum(), theirs.stored_checksum()
        if our_sum and their_sum and our_sum[::2] == their_sum[::2]:
            if our_sum == their_sum or not our_sum.part_size:
                return our_sum == their_sum
        elif stored := their_sum or our_sum:
            same = _matches(ours if their_sum else theirs, stored, pace)
            if same or not stored.part_size:  # a checksum of parts also differs if the parts were uneven
                return same
        return _same_bytes(ours, theirs, pace)


def _matches(reader: Reader, stored: Checksum, pace: Pace) -> bool:
    tally, offset = Tally(stored), 0
    for chunk in reader.chunks(0, reader.entry.size):
        pace(len(chunk))
        tally.add(offset, chunk)
        offset += len(chunk)
    reader.confirm()
    return tally.matches()


def _same_bytes(ours: Reader, theirs: Reader, pace: Pace) -> bool:
    size = ours.entry.size
    step = max(reader.folder.store.traits.read_buffer for reader in (ours, theirs))
    for offset in range(0, size, step):
        length = min(step, size - offset)
        pace(length)
        with ours.piece(offset, length) as left, theirs.piece(offset, length) as right:
            if not left.tobytes().startswith(right):  # memcmp; == on views goes byte by byte
                ours.confirm_version()
                return False
    ours.confirm()
    try:
        theirs.confirm()
    except Corrupted:
        return False
    return True
