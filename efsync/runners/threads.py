"""The threads of one process, started as the work needs them."""

import queue
import threading
from collections.abc import Callable

from efsync.work.context import Context
from efsync.work.execute import execute
from efsync.work.outcome import Outcome
from efsync.work.units import Unit


class Crew:
    def __init__(self, context: Context, deliver: Callable[[int, Outcome], None]) -> None:
        self._context = context
        self._deliver = deliver
        self._queue: queue.SimpleQueue[tuple[int, Unit] | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished: set[int] = set()

    def add(self, ticket: int, unit: Unit, most_threads: int) -> None:
        self._unfinished.add(ticket)
        self._queue.put((ticket, unit))
        if len(self._threads) < min(most_threads, len(self._unfinished)):
            self._threads.append(threading.Thread(target=self._serve, name="efsync", daemon=True))
            self._threads[-1].start()

    def _serve(self) -> None:
        while task := self._queue.get():
            ticket, unit = task
            outcome = execute(self._context, unit)
            self._unfinished.discard(ticket)
            self._deliver(ticket, outcome)

    def dismiss(self) -> None:
        threads, self._threads = self._threads, []
        for _ in threads:
            self._queue.put(None)
        for thread in threads if not self._unfinished else ():
            thread.join()
