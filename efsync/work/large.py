"""The steps of a large file. They raise their errors: the orchestrator decides what follows."""

from functools import partial

from efsync.core.errors import PartialLost
from efsync.core.model import Entry, PartRecord, join
from efsync.stores.capabilities import Resumed
from efsync.stores.context import Pace
from efsync.work.context import Context, Folders, retry_recoverable
from efsync.work.outcome import Outcome
from efsync.work.transfer import count_copied, restat
from efsync.work.units import Abort, Begin, Commit, Part


def run_begin(context: Context, unit: Begin, out: Outcome) -> None:
    with Folders(context, unit.directory.place, out) as folders:
        out.value = retry_recoverable(folders, partial(_begin, context, unit, folders, out))


def _begin(context: Context, unit: Begin, folders: Folders, out: Outcome) -> tuple[Entry, Resumed]:
    name, earlier, destination = context.name_for(unit.entry), unit.earlier, folders.multipart
    # It may have waited long in the queue. An object is pinned by its ETag instead.
    entry = restat(folders, unit.entry) if earlier or not unit.entry.etag else unit.entry
    with folders.source.open(entry, whole=False) as reader:
        entry = reader.load()
        if earlier:
            try:
                if earlier.version == entry.version:
                    return entry, destination.resume(name, earlier.partial, earlier.parts)
                reason = "it has changed since its transfer began"
            except PartialLost as error:
                reason = str(error)
            if earlier.version:
                out.warn(join(unit.directory.place.path, entry.name), f"{reason}; starting it again")
            destination.abort(name, earlier.partial.token)
        if unit.again:
            destination.abort(name, None)
        return entry, destination.begin(name, reader)


def run_part(context: Context, unit: Part, out: Outcome) -> None:
    name = context.name_for(unit.entry)

    def attempt() -> PartRecord:
        with folders.source.open(unit.entry, whole=False) as reader:
            kept = unit.claimed and folders.multipart.check_part(name, unit.partial, unit.claimed, reader)
            if kept:
                out.resumed = kept.size
                return kept
            record = folders.multipart.put_part(name, unit.partial, unit.extent, reader, Pace(context.stores))
            out.moved = record.size
            return record

    with Folders(context, unit.directory.place, out) as folders:
        out.value = retry_recoverable(folders, attempt)


def run_commit(context: Context, unit: Commit, out: Outcome) -> None:
    def attempt() -> None:
        with folders.source.open(unit.entry, whole=False) as reader:
            reader.confirm(tuple(piece for part in unit.parts for piece in part.sums))
            folders.multipart.commit(context.name_for(unit.entry), unit.partial, unit.parts, reader)

    with Folders(context, unit.directory.place, out) as folders:
        retry_recoverable(folders, attempt)
    count_copied(context, unit.directory, unit.entry, out)


def run_abort(context: Context, unit: Abort, out: Outcome) -> None:
    with Folders(context, unit.directory.place, out) as folders:
        retry_recoverable(folders, partial(folders.multipart.abort, unit.name, unit.token))
