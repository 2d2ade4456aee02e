"""The steps of a large file. They raise their errors, and engine/large.py decides what follows."""

from efsync.core.errors import PartialLost
from efsync.work.copy.transfer import count_copied
from efsync.work.results import Aborted, Begun, Committed, PartDone
from efsync.work.units import Abort, Begin, Commit, Part
from efsync.work.visit import Visit


def begin(visit: Visit, unit: Begin) -> Begun:
    name, earlier, multipart = unit.name, unit.earlier, visit.multipart
    # A file may have changed while it waited in the queue. An object is pinned by its ETag instead.
    entry = visit.restat(unit.entry) if earlier or not unit.entry.etag else unit.entry
    with visit.source.open(entry, whole=False) as reader:
        entry = reader.load()
        if earlier:
            try:
                if earlier.version == entry.version:
                    return Begun(entry, multipart.resume(name, earlier.partial, earlier.parts))
                reason = "it has changed since its transfer began"
            except PartialLost as error:
                reason = str(error)
            if earlier.version:
                visit.warn(entry.name, f"{reason}; starting it again")
            multipart.abort(name, earlier.partial.token)
        if unit.losses:
            abort(visit, Abort(unit.directory, name, None, 0, unit.intended_at))
        return Begun(entry, multipart.begin(name, reader))


def send_part(visit: Visit, unit: Part) -> PartDone:
    with visit.source.open(unit.entry, whole=False) as reader:
        if kept := unit.claimed and visit.multipart.check_part(unit.name, unit.partial, unit.claimed, reader):
            visit.counts.resumed += kept.size
            return PartDone(kept, reused=True)
        record = visit.multipart.put_part(unit.name, unit.partial, unit.extent, reader, visit.pace())
    visit.counts.moved += record.size
    return PartDone(record, reused=False)


def commit(visit: Visit, unit: Commit) -> Committed:
    with visit.source.open(unit.entry, whole=False) as reader:
        reader.confirm(tuple(piece for part in unit.parts for piece in part.sums))
        visit.multipart.commit(unit.name, unit.partial, unit.parts, reader)
    count_copied(visit, unit.entry)
    return Committed()


def abort(visit: Visit, unit: Abort) -> Aborted:
    visit.multipart.abort(unit.name, unit.token)
    if unit.token is None and unit.intended_at:
        visit.multipart.abort_unrecorded(unit.name, unit.intended_at)
    return Aborted()
