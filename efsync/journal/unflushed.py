"""Which jobs have written to a local disk without flushing it, and so what a crash may have damaged."""

import os
import time
from typing import NamedTuple

from efsync.core.model import SECOND
from efsync.host.mounts import is_within
from efsync.journal.database import Database

_LOST = ""  # in place of a cache's identity
_CTIME_STEP = 2 * SECOND  # the coarsest clock of a local file system


class Doubt(NamedTuple):
    """What earlier runs left in a destination."""

    unflushed: bool = False
    recheck_since_ns: int | None = None  # what they wrote from then on may be damaged


class Unflushed:
    """One job's mark in the journal. It goes with the job's row."""

    def __init__(self, database: Database, job: str, destination: str, cache: str) -> None:
        """`cache` is the destination's `cache_identity`."""
        self._database = database
        self._job = job
        self._cache = cache
        query = (
            "SELECT id, destination, unflushed_since, unflushed_in FROM jobs WHERE unflushed_since NOT NULL"
        )
        marks = [
            (other, since, theirs)
            for other, path, since, theirs in (database.read(query) if cache else ())
            if is_within(destination, os.fsdecode(path)) or is_within(os.fsdecode(path), destination)
        ]
        lost = {other: since for other, since, theirs in marks if theirs != cache}
        self._was_lost = job in lost
        self.doubt = Doubt(bool(marks), min(lost.values(), default=None))

    def mark(self) -> None:
        """Call before the first write."""
        if self._cache:
            query = "UPDATE jobs SET unflushed_since = coalesce(unflushed_since, ?), unflushed_in = ? WHERE id = ?"
            row = time.time_ns() - _CTIME_STEP, _LOST if self._was_lost else self._cache, self._job
            self._database.write((query, [row]), durable=True)

    def flush_failed(self) -> None:
        if self._cache:
            self._was_lost = True
            self.mark()

    def flushed(self) -> None:
        """A job that has files to check again keeps its mark until it ends without a failure."""
        if self._cache and not self._was_lost:
            self._database.write(("UPDATE jobs SET unflushed_since = NULL WHERE id = ?", [(self._job,)]))
