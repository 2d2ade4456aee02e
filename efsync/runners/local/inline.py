"""Runs units on threads of this process: for a small job, starting workers would take longer."""

import queue

from efsync.runners.base import Done, Runner
from efsync.runners.local.threads import ThreadPool
from efsync.work.context import Context
from efsync.work.units import Unit


class InlineRunner(Runner):
    processes = 1

    def __init__(self) -> None:
        self._done: queue.SimpleQueue[Done] = queue.SimpleQueue()
        self._context: Context | None = None

    def start(self, context: Context) -> None:
        self._context = Context.in_worker(context.job)  # its own, so that stopping it spares the caller's
        self._pool = ThreadPool(self._context, lambda ticket, outcome, _: self._done.put((ticket, outcome)))

    def submit(self, ticket: int, unit: Unit) -> None:
        self._pool.add([(ticket, unit)], self.threads)

    def collect(self, timeout: float) -> list[Done]:
        try:
            return [self._done.get(timeout=timeout)]
        except queue.Empty:
            return []

    def stop(self) -> None:
        if self._context:
            self._context.stores.stop.set()

    def close(self) -> None:
        self.stop()
        if self._context:
            self._pool.dismiss()
            self._context.close()
            self._context = None
