"""Which jobs have written files that they did not get to flush, or to read back for --verify."""

import os
import time

from efsync.core.model import SECOND
from efsync.host.mounts import is_within
from efsync.journal.database import Database

# A stored format: `unflushed_in` is the identity of a cache or _LOST, and may end in _UNVERIFIED.
_LOST = "lost"
_UNVERIFIED = " unverified"
_CTIME_STEP = 2 * SECOND  # the coarsest clock of a file system


class Unflushed:
    """What earlier runs left in a destination, and this job's own mark. The mark goes with the job's row."""

    def __init__(self, database: Database, job: str, destination: str, cache: str, verifies: bool) -> None:
        """`cache` is the destination's `cache_identity`."""
        self._database = database
        self._job = job
        self._cache = cache
        self._suffix = _UNVERIFIED * verifies
        self._is_kept = bool(cache or verifies)
        query = "SELECT id, destination, unflushed_since, unflushed_in FROM jobs WHERE unflushed_in NOT NULL"
        marks = [
            (other, since, theirs)
            for other, path, since, theirs in (database.read(query) if self._is_kept else ())
            if is_within(destination, os.fsdecode(path)) or is_within(os.fsdecode(path), destination)
        ]
        lost = {other for other, _, theirs in marks if cache and theirs.removesuffix(_UNVERIFIED) != cache}
        self._was_lost = job in lost
        self.is_left_over = bool(marks)
        self.after_crash = bool(lost)
        self.recheck_since_ns: int | None = min(
            (
                since
                for other, since, theirs in marks
                if other in lost or (verifies and other == job and theirs.endswith(_UNVERIFIED))
            ),
            default=None,
        )

    def mark(self) -> None:
        """Call before the first write."""
        if self._is_kept:
            query = "UPDATE jobs SET unflushed_since = coalesce(unflushed_since, ?), unflushed_in = ? WHERE id = ?"
            cache = _LOST if self._was_lost else self._cache
            row = time.time_ns() - _CTIME_STEP, cache + self._suffix, self._job
            self._database.write((query, [row]), durable=True)

    def flush_failed(self) -> None:
        if self._cache:
            self._was_lost = True
            self.mark()

    def flushed(self) -> None:
        """After a crash, the mark stays until the job ends without a failure: only then is all checked."""
        if self._is_kept and not self._was_lost:
            query = "UPDATE jobs SET unflushed_since = NULL, unflushed_in = NULL WHERE id = ?"
            self._database.write((query, [(self._job,)]))
