"""Runs units on threads of this process: for a small job, starting workers would take longer."""

import queue

from efsync.runners.base import Done, Runner
from efsync.runners.local.link import Pause
from efsync.runners.local.threads import ThreadPool
from efsync.work.context import Context
from efsync.work.units import Unit


class InlineRunner(Runner):
    processes = 1

    def __init__(self) -> None:
        self._done: queue.SimpleQueue[Done | Pause] = queue.SimpleQueue()
        self._context: Context | None = None

    def start(self, context: Context) -> None:
        self._context = Context.in_worker(context.job)  # its own, so that stopping it spares the caller's
        self._stores = context.stores
        self._context.stores.ask = lambda topic, argument: context.stores.answers[topic](argument)
        # Through the queue, so that the caller's listener is only ever called on the caller's thread.
        self._context.stores.on_pause = lambda who, reason: self._done.put(Pause(who, reason))
        self._pool = ThreadPool(self._context, lambda ticket, outcome, _: self._done.put((ticket, outcome)))

    def submit(self, ticket: int, unit: Unit) -> None:
        self._pool.add([(ticket, unit)], self.threads)

    def collect(self, timeout: float) -> list[Done]:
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
            self._pool.dismiss()
            self._context.close()
            self._context = None
