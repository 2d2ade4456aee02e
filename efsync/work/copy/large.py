"""The steps of a large file. They raise their errors, and engine/large.py decides what follows."""

from efsync.core.checksums import WIDTHS, combine
from efsync.core.errors import PartialLost
from efsync.core.model import Checksum
from efsync.stores.base import Reader
from efsync.work.content import ALGORITHM, crc_of
from efsync.work.copy.counting import count_copied
from efsync.work.copy.growing import has_grown, open_source
from efsync.work.results import Aborted, Begun, Committed, PartDone
from efsync.work.safety.judge import before_replacing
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
    with open_source(visit.source, unit.entry, False, unit.growing) as reader:
        done = send_from(visit, unit, reader)
    visit.counts.add_part(done)
    return done


def send_from(visit: Visit, unit: Part, reader: Reader) -> PartDone:
    if kept := unit.claimed and visit.multipart.check_part(unit.name, unit.partial, unit.claimed, reader):
        return PartDone(kept, reused=True)
    record = visit.multipart.put_part(unit.name, unit.partial, unit.extent, reader, visit.pace())
    options = visit.context.options
    if options.manifest and visit.context.between_file_systems and not options.hash:
        record = record._replace(crc=crc_of(reader, unit.extent))
    return PartDone(record, reused=False)


def commit(visit: Visit, unit: Commit) -> Committed:
    with open_source(visit.source, unit.entry, False, unit.growing) as reader:
        reader.confirm(tuple(piece for part in unit.parts for piece in part.sums))
        before_replacing(visit, unit.name, unit.entry)
        visit.multipart.commit(unit.name, unit.partial, unit.parts, reader)
    algorithm = unit.partial.algorithm or ALGORITHM
    pieces = [(part.size, part.crc) for part in unit.parts if part.crc is not None]
    if visit.context.options.manifest and algorithm in WIDTHS and len(pieces) == len(unit.parts):
        visit.checksums[unit.entry.name] = Checksum(algorithm, combine(algorithm, pieces))
    if unit.sha256:
        visit.digests[unit.entry.name] = unit.sha256
    count_copied(visit, unit.entry, whole=not has_grown(reader))
    return Committed()


def abort(visit: Visit, unit: Abort) -> Aborted:
    visit.multipart.abort(unit.name, unit.token)
    if unit.token is None and unit.intended_at:
        visit.multipart.abort_unrecorded(unit.name, unit.intended_at)
    return Aborted()
