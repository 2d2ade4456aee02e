"""Runs the tickets that reach one Dask worker in child processes, each as far down as its time allows."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from itertools import count

from efsync.runners.base import Done, Runner
from efsync.work.backlog import Backlog
from efsync.work.context import Context
from efsync.work.descent import Descent
from efsync.work.units import Enter, Scan, Unit

_THROTTLE_SECONDS = 0.1


class Task:
    """The tickets of one Dask task."""

    def __init__(self, key: str, tickets: Sequence[tuple[int, Unit]], seconds: float) -> None:
        self.key = key
        self.tickets = tickets
        self.seconds = seconds  # for each ticket's descent
        self.started = threading.Event()  # the host has room for more
        self.done = threading.Event()

    def end(self) -> None:
        self.done.set()
        self.started.set()


class Host:
    def __init__(self, context: Context, runner: Runner) -> None:
        self.memory = 0
        self.done: list[Done] = []
        self.running: dict[int, tuple[Unit, Descent]] = {}
        self._runner = runner
        target = context.destination.traits
        self._backlog = Backlog(4 if context.waits else 1, makes_wait=target.waits and target.is_file_system)
        self._limit = self._most = runner.processes * runner.threads
        self._limit_set_at = 0.0
        self._memory_used = 0
        self._numbers = count()
        self._subtrees: deque[tuple[Unit, Descent]] = deque()
        self._descents: dict[int, Descent] = {}  # by the id of each unit in the backlog
        self._tickets: dict[Descent, tuple[int, Task]] = {}
        self._deadlines: dict[Descent, float] = {}
        self._tasks: dict[Task, int] = {}  # and how many of their tickets are not done

    @property
    def has_room(self) -> bool:
        return not (self._backlog.size or self._subtrees) and len(self.running) < self._limit

    def add(self, task: Task) -> None:
        self._tasks[task] = len(task.tickets)
        for ticket, unit in task.tickets:
            descent = Descent(unit, goes_on=task.seconds > 0)
            self._tickets[descent] = ticket, task
            if isinstance(unit, Enter | Scan):
                self._subtrees.append((unit, descent))
            else:
                self._queue(unit, descent)

    def _queue(self, unit: Unit, descent: Descent) -> None:
        self._descents[id(unit)] = descent
        self._backlog.add(unit)

    def _take(self) -> Unit | None:
        if self._subtrees and not self._backlog.size:  # so that those under way end within their time
            self._queue(*self._subtrees.popleft())
        return self._backlog.take(self._fits)

    def _fits(self, unit: Unit) -> bool:
        return not self._memory_used or self._memory_used + getattr(unit, "memory", 0) <= self.memory

    def step(self, timeout: float) -> list[Task]:
        """Starts what it can, and waits for an outcome. Returns the tasks whose tickets are all in `done`."""
        now = time.monotonic()
        while len(self.running) < self._limit and (unit := self._take()):
            descent = self._descents.pop(id(unit))
            if descent.start(unit):
                self._deadlines.setdefault(descent, now + self._tickets[descent][1].seconds)
                self._memory_used += getattr(unit, "memory", 0)
                self.running[number := next(self._numbers)] = unit, descent
                self._runner.submit(number, unit)
            else:
                self._backlog.returned(unit)
        for task in self._tasks if self.has_room else ():
            task.started.set()
        for number, out in self._runner.collect(timeout):
            unit, descent = self.running.pop(number)
            self._backlog.returned(unit)
            self._memory_used -= getattr(unit, "memory", 0)
            self._adjust_limit(now, bool(out and out.throttled))
            for following in descent.take_in(unit, out):
                self._queue(following, descent)
        for descent, deadline in list(self._deadlines.items()):
            if now > deadline:
                descent.hand_back()
            if descent.is_over:
                del self._deadlines[descent]
                ticket, task = self._tickets.pop(descent)
                self.done.append((ticket, descent.outcome))
                self._tasks[task] -= 1
        finished = [task for task, left in self._tasks.items() if not left]
        self._tasks = {task: left for task, left in self._tasks.items() if left}
        return finished

    def _adjust_limit(self, now: float, throttled: bool) -> None:
        """Sheds operations when the server asks for less, and takes them up again one by one."""
        if (throttled or self._limit < self._most) and now - self._limit_set_at > _THROTTLE_SECONDS:
            self._limit, self._limit_set_at = max(1, self._limit // 2) if throttled else self._limit + 1, now
