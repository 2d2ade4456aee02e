"""Compares and sums up the content of files. A side is read only where stored checksums cannot answer."""

from contextlib import suppress

from efsync.core.checksums import WIDTHS, Tally, crc
from efsync.core.errors import Corrupted, ItemError, SourceChanged, Vanished
from efsync.core.model import Checksum, Entry, Extent, Kind
from efsync.stores.base import Folder, Reader
from efsync.stores.context import Pace
from efsync.work.visit import Visit

ALGORITHM = "crc32c"
"""For the checksums that efsync computes only to show them or to compare two reads."""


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
        if our_sum:
            visit.checksums[source.name] = our_sum
        if our_sum and their_sum and our_sum[::2] == their_sum[::2]:
            if our_sum == their_sum or not our_sum.part_size:
                return our_sum == their_sum
        elif stored := their_sum or our_sum:
            if _matches(ours if their_sum else theirs, stored, pace):
                visit.checksums.setdefault(source.name, stored)
                return True
            if not stored.part_size:  # a checksum of parts also differs if the parts were uneven
                return False
        return _same_bytes(visit, ours, theirs, pace)


def _matches(reader: Reader, stored: Checksum, pace: Pace) -> bool:
    tally, offset = Tally(stored), 0
    for chunk in reader.chunks(0, reader.entry.size):
        pace(len(chunk))
        tally.add(offset, chunk)
        offset += len(chunk)
    reader.confirm()
    return tally.matches()


def _same_bytes(visit: Visit, ours: Reader, theirs: Reader, pace: Pace) -> bool:
    size, value, sums = ours.entry.size, 0, bool(visit.context.options.manifest)
    step = max(reader.folder.store.traits.read_buffer for reader in (ours, theirs))
    for offset in range(0, size, step):
        length = min(step, size - offset)
        pace(length)
        with ours.piece(offset, length) as left, theirs.piece(offset, length) as right:
            if not left.tobytes().startswith(right):  # memcmp; == on views goes byte by byte
                ours.confirm_version()
                return False
            value = crc(ALGORITHM, left, value) if sums else 0
    ours.confirm()
    if sums:
        visit.checksums.setdefault(ours.entry.name, Checksum(ALGORITHM, value))
    try:
        theirs.confirm()
    except Corrupted:
        return False
    return True


def crc_of(reader: Reader, extent: Extent) -> int:
    value = 0
    for chunk in reader.chunks(extent.offset, extent.length):
        value = crc(ALGORITHM, chunk, value)
    return value


def checksum_of(folder: Folder, entry: Entry, read: bool) -> Checksum | None:
    """The checksum that the store has or, with `read`, one that is computed. None if there is neither."""
    if entry.checksum or entry.kind is not Kind.FILE:
        return entry.checksum
    with suppress(OSError, ItemError), folder.open(entry, whole=False) as reader:
        if (stored := reader.stored_checksum()) or not read:
            return stored
        value = crc_of(reader, Extent(1, 0, entry.size))
        reader.confirm_version()
        return Checksum(ALGORITHM, value)
    return None


def format_checksum(checksum: Checksum | None) -> str:
    """Such as crc32c:0a1b2c3d. A CRC of the parts' CRCs ends in a slash and the size of the parts."""
    if checksum is None:
        return ""
    algorithm, value, part_size = checksum
    return f"{algorithm}:{value:0{2 * WIDTHS[algorithm]}x}" + (f"/{part_size}" if part_size else "")
