"""--verify: reads each copy back from the disk or the server, and compares it with its source."""

import errno

from efsync.core.errors import Corrupted, EfsyncError, ItemError, SourceChanged, Vanished, explain, is_fatal
from efsync.core.model import Entry, Kind
from efsync.stores.base import Reader
from efsync.stores.capabilities import Archive
from efsync.work.content import same_content
from efsync.work.copy.rechecking import drop_from_cache
from efsync.work.hashing import HashingReader, RunningHash
from efsync.work.visit import Visit


def read_back(visit: Visit, source: Entry) -> bool:
    """Says whether the copy is right. If not, this reports the failure."""
    try:
        written = visit.retry(visit.destination.stat, visit.name_for(source, None))
        if written is None:
            raise ItemError("its copy vanished before it could be read back; run again")
        if not visit.retry(_matches, visit, source, written):
            # With the right size and mtime, a later run would take it for a good copy.
            errors = visit.writer.remove([written])
            fate = f"could not be removed ({explain(errors[written.name])})" if errors else "was removed"
            raise ItemError(f"its copy did not read back as it was written, and {fate}; run again")
    except (OSError, EfsyncError) as error:
        visit.fail(source.name, error)
        return False
    visit.counts.verified += 1
    return True


def _matches(visit: Visit, source: Entry, written: Entry) -> bool:
    folder = visit.destination
    if source.kind is Kind.SPECIAL:
        return written.kind is Kind.SPECIAL and written.device == source.device
    if written.size != source.size:
        return False
    if isinstance(folder, Archive) and folder.may_be_archived(written):
        return bool(same_content(visit, source, written))  # it cannot be read, but has a stored checksum
    with folder.open(written) as copy:
        drop_from_cache(copy)
        if (digest := visit.digests.get(source.name)) is not None:
            found: list[bytes] = []
            hashing = HashingReader(copy, RunningHash(written.size, found.append))
            return _holds(visit, hashing, None) and found == [digest]
        with visit.source.open(source) as original:
            if _holds(visit, copy, visit.hashed(original)):
                return True
            original.confirm_version()  # if the source has changed, the copy is not to blame
            return False


def _holds(visit: Visit, copy: Reader, original: Reader | None) -> bool:
    """Whether all of the copy can be read, and is the same as `original`."""
    size, pace = copy.entry.size, visit.pace()
    step = max(visit.context.source.traits.read_buffer, visit.context.destination.traits.read_buffer)
    for offset in range(0, size, step):
        length = min(step, size - offset)
        pace(length)
        try:
            with copy.piece(offset, length) as piece:
                found = piece.tobytes()
        except (Corrupted, SourceChanged, Vanished):
            raise ItemError("its copy changed while it was read back; run again") from None
        except OSError as error:
            if error.errno != errno.EIO or is_fatal(error):
                raise
            return False
        if original:
            with original.piece(offset, length) as piece:
                if not found.startswith(piece):  # memcmp; == on views goes byte by byte
                    return False
    return True
