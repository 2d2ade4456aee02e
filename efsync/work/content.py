"""Compares and sums up the content of files. A side is read only where stored checksums cannot answer.

A 32-bit CRC can show that two files differ, but never that they are equal: all files of one size that end
in their own CRC, as log segments and table blocks do, have the same one.
"""

from contextlib import suppress

from efsync.core.checksums import MD5, WIDTHS, crc, digest, tally_for
from efsync.core.errors import Corrupted, ItemError, SourceChanged, Vanished
from efsync.core.model import Checksum, Entry, Extent, Kind
from efsync.stores.base import Folder, Reader
from efsync.stores.context import Pace
from efsync.work.visit import Visit

ALGORITHM = "crc32c"
"""For the checksums that efsync computes only to show them."""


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
    with (
        visit.hashed(visit.source.open(source, False)) as ours,
        visit.destination.open(destination, False) as theirs,
    ):
        our_sum, their_sum = ours.stored_checksum(), theirs.stored_checksum()
        if our_sum:
            visit.checksums[source.name] = our_sum
        if _differ(our_sum, their_sum):
            return False
        our_proof, their_proof = ours.strong_checksum(), theirs.strong_checksum()
        if our_proof and our_proof == their_proof:
            return True
        if proof := their_proof or our_proof:
            other, stored = (ours, their_sum) if their_proof else (theirs, our_sum)
            verdict = _matches(other, proof, stored or proof, pace)
            if verdict:
                visit.checksums.setdefault(source.name, stored or proof)
            if verdict is not None:
                return verdict
        return _same_bytes(visit, ours, theirs, pace)


def _can_refute(checksum: Checksum) -> bool:
    """An ETag may be no MD5, and a checksum of parts also differs if the parts were uneven."""
    return checksum.algorithm != MD5 and not checksum.part_size


def _differ(ours: Checksum | None, theirs: Checksum | None) -> bool:
    return bool(ours and theirs and ours[::2] == theirs[::2] and _can_refute(ours) and ours != theirs)


def _matches(reader: Reader, proof: Checksum, stored: Checksum, pace: Pace) -> bool | None:
    """Reads one side, and holds it against the other's checksums. None if they cannot tell."""
    tallies, offset = {each: tally_for(each, reader.entry.size) for each in (proof, stored)}, 0
    for chunk in reader.chunks(0, reader.entry.size):
        pace(len(chunk))
        for tally in tallies.values():
            tally.add(offset, chunk)
        offset += len(chunk)
    reader.confirm()
    if _can_refute(stored) and not tallies[stored].matches():
        return False
    return tallies[proof].matches() or None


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


def crc_of(reader: Reader, extent: Extent, algorithm: str = ALGORITHM) -> int:
    return digest(algorithm, reader.chunks(extent.offset, extent.length))


def checksum_of(folder: Folder, entry: Entry, read: bool) -> Checksum | None:
    """The checksum that the store has or, with `read`, one that is computed. None if there is neither."""
    if entry.checksum or entry.kind is not Kind.FILE:
        return entry.checksum
    with suppress(OSError, ItemError), folder.open(entry, whole=False) as reader:
        stored = reader.stored_checksum()
        if not read or (stored and stored.algorithm != MD5):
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
    # Not every ETag that looks like an MD5 is one, so it goes by the name that is always true.
    label, digits = ("etag", 32) if algorithm == MD5 else (algorithm, 2 * WIDTHS[algorithm])
    return f"{label}:{value:0{digits}x}" + (f"/{part_size}" if part_size else "")
