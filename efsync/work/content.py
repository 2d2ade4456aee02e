"""Compares the content of two files. A side is read only where stored checksums cannot answer."""

from efsync.core.checksums import Tally
from efsync.core.errors import Corrupted, SourceChanged, Vanished
from efsync.core.model import Checksum, Entry
from efsync.stores.base import Reader
from efsync.stores.context import Pace
from efsync.work.visit import Visit


def same_content(visit: Visit, source: Entry, destination: Entry) -> bool | None:
    """For two files of one size. None if the destination's has gone since it was listed."""
    try:
        return visit.retry(_compare, visit, source, destination)
    except (Vanished, SourceChanged):
        # Readers raise these for either side, and the user must hear of the right one.
        now = visit.retry(visit.destination.stat, destination.name)
        if now is None:
            return None
        if now.version != destination.version:
            return False
        raise


def _compare(visit: Visit, source: Entry, destination: Entry) -> bool:
    pace = visit.pace()
    with visit.source.open(source, False) as ours, visit.destination.open(destination, False) as theirs:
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
