"""Sends a large file under --hash. A SHA-256 cannot be joined from parts, so one worker reads them all.

Its threads still read and send parts side by side, and only take turns at the hash.
"""

from concurrent.futures import wait

from efsync.core.errors import Stopped
from efsync.core.model import Extent
from efsync.stores.background import Background
from efsync.work.copy.growing import open_source
from efsync.work.copy.large import send_from
from efsync.work.hashing import HashingReader, SharedHash
from efsync.work.results import PART_DONE, AllPartsDone, PartDone
from efsync.work.units import AllParts, Part
from efsync.work.visit import Visit


def send_all_parts(visit: Visit, unit: AllParts) -> AllPartsDone:
    digests: list[bytes] = []
    running, lacking = SharedHash(unit.entry.size, digests.append), {p.extent: p for p in unit.parts}

    def send(extent: Extent) -> PartDone | None:
        try:
            if running.is_abandoned:
                raise Stopped
            with visit.other(visit.directory) as own:
                return own.retry(_send_and_hash, own, unit, extent, lacking.get(extent), running)
        except BaseException:
            running.abandon()
            raise

    background = Background(unit.threads, visit.context.stores)
    extents = map(unit.partial.extent, range(1, unit.partial.part_count + 1))
    wait(futures := [background.submit(send, extent) for extent in extents])
    background.end()
    if errors := [error for future in futures if (error := future.exception())]:
        raise next((error for error in errors if not isinstance(error, Stopped)), errors[0])
    return AllPartsDone([done for future in futures if (done := future.result())], digests[0])


def _send_and_hash(
    visit: Visit, unit: AllParts, extent: Extent, part: Part | None, running: SharedHash
) -> PartDone | None:
    stores = visit.context.stores
    end = min(extent.offset + extent.length, unit.entry.size)  # a pack is a little longer than its file
    with HashingReader(open_source(visit.source, unit.entry, False, unit.growing), running) as reader:
        done = part and send_from(visit, part, reader)
        if done and stores.ask and not visit.context.job.on_cluster:
            stores.ask(PART_DONE, (unit.partial.token, done))  # for the journal and the progress bar
        start = max(extent.offset, running.reached)
        for _ in reader.chunks(start, end - start):  # what the destination had already
            pass
    return done
