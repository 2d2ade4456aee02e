"""Lets a worker move small files at full speed, for as long as that stays within --bwlimit."""

import threading
import time

from efsync.stores.context import BURSTS_A_SECOND
from efsync.work.job import Job

_UNLIMITED = 1 << 62


class Allowance:
    """A token bucket that holds one process's share of the limit.

    Nobody waits for it. While it is empty, files go back to the orchestrator, which spaces them out.
    """

    def __init__(self, job: Job) -> None:
        self._is_limited = bool(job.options.bwlimit) and not job.options.dry_run
        # A cluster's hosts come and go, so none of them knows its share.
        self._rate = 0 if job.on_cluster else job.options.bwlimit / job.processes
        self._left = self._capacity = self._rate / BURSTS_A_SECOND
        self._filled_at = time.monotonic()
        self._lock = threading.Lock()

    def spend(self, size: int) -> int:
        """Returns the bytes that are left, which may be below zero."""
        if not self._is_limited:
            return _UNLIMITED
        with self._lock:
            before, self._filled_at = self._filled_at, time.monotonic()
            self._left = min(self._capacity, self._left + (self._filled_at - before) * self._rate) - size
            return int(self._left)

    def left(self) -> int:
        return max(0, self.spend(0))

    def largest_file(self, threads: int) -> int:
        """The largest file that each thread of a walk may read at once.

        Zero while the bucket is under half full, because the walk would soon have to stop.
        """
        left = self.left()
        return left // threads if 2 * left >= self._capacity else 0
