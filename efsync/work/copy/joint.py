"""Sends the small files of several directories as one batch, as a bucket may hold only one in each prefix."""

from collections.abc import Sequence
from contextlib import suppress

from efsync.stores.joint import JoinsBatches
from efsync.work.copy.transfer import Copier
from efsync.work.packing import unpack_items
from efsync.work.units import Transfer
from efsync.work.visit import Visit


def send_ahead(transfers: Sequence[tuple[Visit, Transfer]]) -> None:
    """Each unit must then run in its visit. It finds the replies there, or meets the same trouble again."""
    batches = []
    with suppress(Exception):
        for visit, unit in transfers:
            side = visit.source if isinstance(visit.source, JoinsBatches) else visit.writer
            if isinstance(side, JoinsBatches):
                side.batch.prepare(visit.source, Copier(visit).batchable(unpack_items(unit.packed)))
                batches.append(side.batch)
                if side is not visit.source:
                    visit.source.close()  # so many directories could use up the descriptors
        if batches:
            batches[0].send(batches)
