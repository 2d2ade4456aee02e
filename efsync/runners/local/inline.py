"""Runs units on threads of this process: for a small job, starting workers would take longer."""

import queue

from efsync.core.threads import ThreadPool
from efsync.runners.base import Done, Runner
from efsync.runners.local.link import Demand, Pause
from efsync.work.context import Context
from efsync.work.execute import execute
from efsync.work.units import Unit

_EXIT_SECONDS = 0.1  # the scheduler has already given running units their time


class InlineRunner(Runner):
    processes = 1

    def __init__(self) -> None:
        self._done: queue.SimpleQueue[Done | Pause] = queue.SimpleQueue()
        self._context: Context | None = None
        self._pool = ThreadPool(1)
        self._unsent: list[tuple[int, Unit]] = []

    def start(self, context: Context) -> None:
        self._context = Context.in_worker(context.job)  # its own, so that stopping it spares the caller's
        self._stores = context.stores
        self._context.stores.ask = lambda topic, argument: context.stores.answers[topic](argument)
        # Through the queue, so that the caller's listener is only ever called on the caller's thread.
        self._context.stores.on_pause = lambda who, reason: self._done.put(Pause(who, reason))

    def submit(self, ticket: int, unit: Unit) -> None:
        self._unsent.append((ticket, unit))

    def _run(self, context: Context, ticket: int, unit: Unit) -> None:
        self._done.put((ticket, execute(context, unit)))

    def collect(self, timeout: float) -> list[Done]:
        assert self._context
        Demand(self.threads, self.shard_seconds, self.has_room, False).apply(self._context.stores)
        self._pool.size = self.threads
        while self._unsent:
            self._pool.submit(self._run, self._context, *self._unsent.pop(0))
        try:
            message = self._done.get(timeout=timeout)
        except queue.Empty:
            return []
        if not isinstance(message, Pause):
            return [message]
        if self._stores.on_pause:
            self._stores.on_pause(*message)
        return []

    def stop(self) -> None:
        if self._context:
            self._context.stores.stop.set()

    def close(self) -> None:
        self.stop()
        if self._context:
            self._pool.close(_EXIT_SECONDS)
            self._context.close()
            self._context = None
