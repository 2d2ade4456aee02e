"""Follows jobs that other processes run, through what they write to the journal."""

import time
from collections import deque
from collections.abc import Callable, Iterator

from efsync.core.events import JobStatus

_LOOK_SECONDS = 0.5
_RATE_SECONDS = 20.0  # the rate is the average over this long


class Pace:
    """One job's recent readings."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, int, int]] = deque()

    def measure(self, job: JobStatus, now: float) -> None:
        """Fills in the job's rate and time left, once there are two readings."""
        readings = self._readings
        if readings and job.bytes_done < readings[-1][1]:  # it has been started again
            readings.clear()
        # The job's own time for its figures keeps the rate steady. If it has gone quiet, the rate must fall.
        at = now - job.idle_seconds if job.idle_seconds < _RATE_SECONDS / 4 else now
        readings.append((at, job.bytes_done, job.files_done))
        while len(readings) > 2 and at - readings[1][0] >= _RATE_SECONDS:
            readings.popleft()
        then, bytes_then, files_then = readings[0]
        if at - then < _LOOK_SECONDS:
            return
        job.bytes_per_second = round((job.bytes_done - bytes_then) / (at - then))
        if job.bytes_total and job.bytes_per_second:
            job.seconds_left = round((job.bytes_total - job.bytes_done) / job.bytes_per_second, 1)
        elif job.files_total and job.files_done > files_then:
            left = job.files_total - job.files_done
            job.seconds_left = round(left * (at - then) / (job.files_done - files_then), 1)


def follow(look: Callable[[], list[JobStatus]]) -> Iterator[list[JobStatus]]:
    """The running jobs, twice a second, until there are none."""
    paces: dict[str, Pace] = {}
    while running := [job for job in look() if job.state == "running"]:
        for job in running:
            paces.setdefault(job.id, Pace()).measure(job, time.monotonic())
        yield running
        time.sleep(_LOOK_SECONDS)
