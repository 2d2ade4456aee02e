"""Compares directories and copies small files in batches."""

from collections.abc import Sequence

from efsync.core.model import Entry
from efsync.stores.base import Folder
from efsync.stores.capabilities import BatchResult, Changes
from efsync.stores.posix.directory import Directory


def put_batch(
    target: Directory, source: Directory | Folder, entries: Sequence[Entry]
) -> Sequence[BatchResult]:
    return [None] * len(entries)


def compare(target: Directory, source: Directory) -> Changes | None:
    return None
