"""How much may be in flight: operations, buffer memory, and bytes a second."""

import time

from efsync.host.limits import address_space, idle_cpu_seconds, most_threads, usable_cpus
from efsync.runners.base import Runner
from efsync.work.context import Context
from efsync.work.outcome import Outcome
from efsync.work.units import AllParts, Begin, EnterMany, Part, Transfer, Unit

_REVIEW_SECONDS = 0.1
_PART_WEIGHT = 4  # a part keeps a connection full, where a small file mostly waits
_BATCH_WIDTH = 16  # the files of a batch beyond these wait their turn, and so add no load
_OPEN_AHEAD = 8  # large files being begun at once


def starting_range(context: Context, processes: int) -> tuple[int, int]:
    """Operations in flight over all processes: where to start, and the most that can help."""
    if not context.crosses_network:
        return min(processes, usable_cpus()), max(processes, 32)
    if context.between_file_systems:
        return max(processes, 96), max(processes, 128)  # an NFS mount has 64 slots
    start = 64 if context.surveys_objects else 16  # a page of a listing takes a server long, and us little
    return max(processes, start), max(256, 64 * min(processes, usable_cpus()))


class Governor:
    """Adds operations while CPUs sit idle, and sheds them when the server asks for less."""

    def __init__(self, context: Context, runner: Runner) -> None:
        options = context.options
        self._runner = runner
        self._fixed = options.threads or (0 if runner.on_this_host else runner.threads)
        self._floor, self._ceiling = starting_range(context, runner.processes)
        self._ceiling = min(self._ceiling, runner.processes * most_threads())
        self._limit = self._floor = min(self._floor, self._ceiling)
        self._throttle = 0  # a lower limit, while the server wants one
        self._part_weight = _PART_WEIGHT if context.crosses_network and not self._fixed else 1
        # A batch's requests are out for about half of its time, and for less beside a network mount.
        self._files_a_request = (
            4 if context.source.traits.crosses_network and context.destination.traits.crosses_network else 2
        )
        self._cpus = min(usable_cpus(), runner.processes)
        self._is_quick = runner.on_this_host and not context.crosses_network
        self._memory_free = self._memory = min(options.max_memory, (address_space() or 1 << 62) // 4)
        self._rate = options.bwlimit
        self._next_bytes_at = self._next_unit_at = 0.0
        self._sent_at: dict[int, float] = {}  # by the id of each unit, under --bwlimit
        self._units = self._load = self._begins = 0
        self._reviewed = (time.monotonic(), idle_cpu_seconds())
        self._cpu_seconds = 0.0
        self._was_full = self._was_throttled = self._was_starved = False
        self._tell_runner()

    def _wanted(self) -> int:
        wanted = self._fixed * self._runner.processes or self._limit
        return min(wanted, self._throttle) if self._throttle else wanted

    def _tell_runner(self) -> None:
        if self._runner.on_this_host:
            # Where calls return at once, processes beyond the CPUs only evict each other's caches.
            self._runner.working = min(self._runner.processes, self._wanted())
            self._runner.threads = -(-self._wanted() // self._runner.working)

    def has_room(self) -> bool:
        if self._rate and time.monotonic() < self._next_unit_at:
            return False
        if (window := self._runner.window) is not None:
            return self._units < window
        self._was_full |= not self.has_idle_thread()
        # Where a unit may take only a millisecond, each thread needs the next one at hand.
        return self._load < self._wanted() * (2 if self._is_quick else 1)

    def has_idle_thread(self) -> bool:
        return self._load < self._wanted()

    def fits(self, unit: Unit) -> bool:
        window = self._runner.window
        if isinstance(unit, Begin):
            return self._begins < max(_OPEN_AHEAD, (window or 0) // 16)
        if self._rate and getattr(unit, "size", 0) and time.monotonic() < self._next_bytes_at:
            return False
        if window is not None:
            return True  # such a runner's workers keep to the memory budget themselves
        if (
            self._fixed
            and self._load
            and self._load + self._weight(unit) > max(self._wanted(), self._load + 1)
        ):
            return False
        # One unit may always run, however small the budget.
        return getattr(unit, "memory", 0) <= self._memory_free or self._memory_free == self._memory

    def sent(self, unit: Unit) -> None:
        self._count(unit, 1)
        if self._rate:
            self._sent_at[id(unit)] = now = time.monotonic()
            self._debit(getattr(unit, "size", 0), now - 0.05)

    def returned(self, unit: Unit, out: Outcome | None) -> None:
        self._count(unit, -1)
        sent_at = self._sent_at.pop(id(unit), 0.0)
        if out and self._rate and (unplanned := out.counts.moved - getattr(unit, "size", 0)) > 0:
            # A shard moved these by itself. Any further unit might do the same, so all must wait.
            self._debit(unplanned, sent_at)
            self._next_unit_at = self._next_bytes_at
        if out:
            self._cpu_seconds += out.cpu_seconds
            self._was_throttled |= out.throttled

    def _debit(self, size: int, since: float) -> None:
        if size:
            self._next_bytes_at = max(self._next_bytes_at, since) + size / self._rate

    def _count(self, unit: Unit, sign: int) -> None:
        self._units += sign
        self._load += sign * self._weight(unit)
        self._begins += sign * isinstance(unit, Begin)
        self._memory_free -= sign * getattr(unit, "memory", 0)

    def _weight(self, unit: Unit) -> int:
        if isinstance(unit, Transfer) and unit.side_by_side:
            return self._batch_weight(unit.files)
        if isinstance(unit, EnterMany) and unit.memory:
            return self._batch_weight(_BATCH_WIDTH)
        if isinstance(unit, AllParts):
            return self._part_weight * unit.threads
        return self._part_weight if isinstance(unit, Part) else 1

    def _batch_weight(self, files: int) -> int:
        requests = min(files, _BATCH_WIDTH)
        return min(requests, self._fixed) if self._fixed else -(-requests // self._files_a_request)

    def patience(self) -> float:
        """How long the orchestrator may wait before it must look again."""
        until_bytes = self._next_bytes_at - time.monotonic()
        return until_bytes if 0 < until_bytes < _REVIEW_SECONDS else _REVIEW_SECONDS

    def review(self) -> None:
        now = time.monotonic()
        elapsed = now - self._reviewed[0]
        if elapsed < _REVIEW_SECONDS:
            return
        idle, idle_before = idle_cpu_seconds(), self._reviewed[1]
        host_has_room = (
            idle is None or idle_before is None or idle - idle_before > 0.25 * elapsed * self._cpus
        )
        busy = self._cpu_seconds / (elapsed * self._cpus)
        queued = self._was_full or not self.has_idle_thread()
        starved = queued and host_has_room and busy < 0.7
        if self._was_throttled:
            self._throttle = max(2, self._wanted() // 2)
        elif self._throttle:
            self._throttle = self._throttle + 1 if self._wanted() == self._throttle else 0
        elif starved and (self._was_starved or not self._is_quick):  # on a local disk, once may be chance
            self._limit = min(self._ceiling, 2 * self._limit)
        elif busy > 0.7:
            self._limit = max(self._floor, self._limit * 7 // 8)
        self._reviewed, self._cpu_seconds, self._was_starved = (now, idle), 0.0, starved
        self._was_full = self._was_throttled = False
        self._tell_runner()
