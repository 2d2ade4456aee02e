"""Hands the units that reach one Dask worker to its child processes, which run each as a shard."""

import threading
import time
from collections.abc import Sequence

from efsync.runners.base import Done, Runner
from efsync.work.backlog import Backlog
from efsync.work.context import Context
from efsync.work.units import Unit

_THROTTLE_SECONDS = 0.1


class Task:
    """The tickets of one Dask task."""

    def __init__(self, key: str, tickets: Sequence[tuple[int, Unit]], seconds: float) -> None:
        self.key = key
        self.tickets = tickets
        self.seconds = seconds  # for each shard
        self.unfinished = len(tickets)
        self.started = threading.Event()  # the host has room for more
        self.done = threading.Event()

    def end(self) -> None:
        self.done.set()
        self.started.set()


class Host:
    def __init__(self, context: Context, runner: Runner) -> None:
        self.memory = 0
        self.done: list[Done] = []
        self.running: dict[int, tuple[Unit, Task]] = {}  # by ticket
        self._runner = runner
        target = context.destination.traits
        self._backlog = Backlog(
            4 if context.crosses_network else 1, makes_wait=target.crosses_network and target.is_file_system
        )
        self._limit = self._most = runner.processes * runner.threads
        self._limit_set_at = 0.0
        self._memory_used = 0
        self._waiting: dict[int, tuple[int, Task]] = {}  # by the id of each unit in the backlog
        self._unstarted: list[Task] = []

    @property
    def has_room(self) -> bool:
        return not self._backlog.size and len(self.running) < self._limit

    def add(self, task: Task) -> None:
        self._runner.shard_seconds = task.seconds
        self._unstarted.append(task)
        for ticket, unit in task.tickets:
            self._waiting[id(unit)] = ticket, task
            self._backlog.add(unit)

    def _fits(self, unit: Unit) -> bool:
        return not self._memory_used or self._memory_used + getattr(unit, "memory", 0) <= self.memory

    def step(self, timeout: float) -> list[Task]:
        """Starts what it can, and waits for an outcome. Returns the tasks whose tickets are all in `done`."""
        while len(self.running) < self._limit and (unit := self._backlog.take(self._fits)):
            ticket, task = self._waiting.pop(id(unit))
            self._memory_used += getattr(unit, "memory", 0)
            self.running[ticket] = unit, task
            self._runner.submit(ticket, unit)
        self._runner.has_room = self.has_room
        while self.has_room and self._unstarted:
            self._unstarted.pop().started.set()
        finished = []
        for ticket, out in self._runner.collect(timeout):
            unit, task = self.running.pop(ticket)
            self._backlog.returned(unit)
            self._memory_used -= getattr(unit, "memory", 0)
            self._adjust_limit(time.monotonic(), bool(out and out.throttled))
            self.done.append((ticket, out))
            task.unfinished -= 1
            finished += [] if task.unfinished else [task]
        return finished

    def _adjust_limit(self, now: float, throttled: bool) -> None:
        """Sheds operations when the server asks for less, and takes them up again one by one."""
        if (throttled or self._limit < self._most) and now - self._limit_set_at > _THROTTLE_SECONDS:
            self._limit, self._limit_set_at = max(1, self._limit // 2) if throttled else self._limit + 1, now
