"""Compares directories and copies small files in batches."""

from collections.abc import Sequence

from efsync.core.model import Entry
from efsync.stores.base import Folder
from efsync.stores.capabilities import BatchResult, Changes


def put_batch(target: Folder, source: Folder, entries: Sequence[Entry]) -> Sequence[BatchResult]:
    return [None] * len(entries)


def compare(target: Folder, source: Folder) -> Changes | None:
    return None
