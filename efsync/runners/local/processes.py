"""Runs units in worker processes on this host, and replaces a worker that dies."""

import selectors
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe

from efsync.config.locations import PACK, PATH, S3, URL
from efsync.config.options import MAX_PARALLEL
from efsync.core.threads import ThreadPool
from efsync.runners.base import Done, Runner
from efsync.runners.local.launching import Launcher
from efsync.runners.local.link import Demand, Pause, Question, answer, locked
from efsync.work.context import Context
from efsync.work.units import Unit

_EXIT_SECONDS = 3.0
WORKER_MODULES = {
    PATH: ["efsync.stores.posix.store", "ctypes"],
    S3: ["efsync.stores.s3.store", "efsync.journal.index"],
    PACK: ["efsync.stores.pack.store"],
    URL: ["efsync.stores.fsspec.store"],
}


class _Worker:
    def __init__(self, channel: Connection) -> None:
        self.channel = channel
        self.send = locked(channel.send)
        self.tickets: set[int] = set()
        self.unsent: list[tuple[int, Unit]] = []
        self.demand: Demand | None = None  # the last that it was told
        self.pauses: set[Hashable] = set()  # every one that it has reported


class ProcessRunner(Runner):
    def __init__(self, processes: int, preload: Sequence[str]) -> None:
        """Starts the launcher at once, so that its imports overlap the caller's own preparations."""
        self.processes = processes
        self._preload = list(preload)
        self._workers: list[_Worker] = []
        self._selector = selectors.DefaultSelector()
        self._launchers = [Launcher(self._preload, may_fork=True)]
        self._lease = 0.0
        self._answering = ThreadPool(MAX_PARALLEL)

    def start(self, context: Context) -> None:
        self._job = context.job
        self._stores = context.stores

    def _add_worker(self) -> _Worker:
        ours, theirs = Pipe()
        worker = _Worker(ours)
        with theirs:
            if not self._launchers[-1].fork_worker(theirs.fileno()):
                self._launchers.append(Launcher(self._preload, may_fork=False))
                self._launchers[-1].fork_worker(theirs.fileno())  # a failure shows as the end of its channel
        self._workers.append(worker)
        self._selector.register(ours, selectors.EVENT_READ, worker)
        self._tell(worker, self._job)
        if self._lease:
            self._tell(worker, self._lease)
        return worker

    def lease(self, until: float) -> None:
        """The workers die at this time of the monotonic clock, unless a later call puts it off."""
        self._lease = until
        for worker in self._workers:
            self._tell(worker, until)

    def _tell(self, worker: _Worker, message: object) -> None:
        with suppress(OSError):  # its channel has ended, or was closed before an answer was ready
            worker.send(message)

    def submit(self, ticket: int, unit: Unit) -> None:
        working = self.working or self.processes
        worker = min(self._workers[:working], key=lambda worker: len(worker.tickets), default=None)
        if worker is None or (worker.tickets and len(self._workers) < working):
            worker = self._add_worker()
        worker.tickets.add(ticket)
        worker.unsent.append((ticket, unit))

    def collect(self, timeout: float) -> list[Done]:
        working = self.working or self.processes
        is_idle = sum(bool(worker.tickets) for worker in self._workers[:working]) < working
        demand = Demand(self.threads, self.shard_seconds, self.has_room, is_idle)
        for waiting in self._workers:
            if waiting.unsent or (waiting.tickets and waiting.demand != demand):
                self._tell(waiting, (demand, waiting.unsent))
                waiting.demand, waiting.unsent = demand, []
        done: list[Done] = []
        for key, _ in self._selector.select(timeout):
            worker: _Worker = key.data
            try:
                message = worker.channel.recv()
            except (EOFError, OSError):
                done += [(ticket, None) for ticket in worker.tickets]
                self._selector.unregister(worker.channel)
                self._workers.remove(worker)
                worker.channel.close()
                for who in worker.pauses:
                    self._report(worker, Pause(who, ""))
                continue
            if isinstance(message, Question):
                self._answering.submit(answer, self._stores, message, partial(self._tell, worker))
            elif isinstance(message, Pause):
                worker.pauses.add(message.who)
                self._report(worker, message)
            else:
                worker.tickets.remove(message[0])
                done.append(message)
        return done

    def _report(self, worker: _Worker, pause: Pause) -> None:
        if self._stores.on_pause:
            self._stores.on_pause((worker, pause.who), pause.reason)

    def stop(self) -> None:
        for worker in self._workers:
            self._tell(worker, None)

    def close(self) -> None:
        unused = not self._workers
        while self._workers:
            self._workers.pop().channel.close()
        self._selector.close()
        self._answering.close(0)
        while self._launchers:
            self._launchers.pop().close(0 if unused else _EXIT_SECONDS)
