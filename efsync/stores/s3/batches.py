"""Gets and puts small objects in batches."""

from collections.abc import Sequence

from efsync.core.model import Entry
from efsync.stores.base import Folder
from efsync.stores.capabilities import BatchResult


def fetch_batch(folder: Folder, entries: Sequence[Entry]) -> Sequence[tuple[Entry, bytes] | None]:
    return [None] * len(entries)


def put_batch(folder: Folder, source: Folder, entries: Sequence[Entry]) -> Sequence[BatchResult]:
    return [None] * len(entries)
