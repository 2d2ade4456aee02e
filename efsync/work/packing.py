"""Packs entries for the trip through the orchestrator, which never looks inside."""

import pickle
from collections.abc import Sequence

from efsync.core.model import Entry

Item = tuple[Entry, Entry | None, bool]
"""A source entry, what the destination has, and whether mending is enough."""


def pack_items(items: Sequence[Item]) -> bytes:
    # Plain tuples pickle several times faster than named ones.
    return pickle.dumps(
        [(source[:], destination and destination[:], mend) for source, destination, mend in items]
    )


def unpack_items(packed: bytes) -> list[Item]:
    make = tuple.__new__
    return [
        (make(Entry, source), destination and make(Entry, destination), mend)
        for source, destination, mend in pickle.loads(packed)
    ]


def pack_names(entries: Sequence[Entry]) -> bytes:
    return pickle.dumps([entry[:2] for entry in entries])


def unpack_names(packed: bytes) -> list[Entry]:
    return [Entry(name, kind) for name, kind in pickle.loads(packed)]
