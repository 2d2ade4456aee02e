"""The threads of one process, started as the work needs them."""

import queue
import threading
from collections.abc import Callable, Sequence

from efsync.work.context import Context
from efsync.work.execute import execute
from efsync.work.outcome import Outcome
from efsync.work.units import Enter, Finish, Scan, Transfer, Unit

_RESERVE = 3  # units to keep busy with while the orchestrator sends more


class ThreadPool:
    def __init__(self, context: Context, deliver: Callable[[int, Outcome, bool], None]) -> None:
        """`deliver` is also told if another outcome will follow at once."""
        self._context = context
        self._deliver = deliver
        self._queue: queue.SimpleQueue[tuple[int, Unit] | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished: set[int] = set()
        self._most_threads = 1
        self._lock = threading.Lock()

    def add(self, tasks: Sequence[tuple[int, Unit]], most_threads: int) -> None:
        self._context.stores.threads = self._most_threads = most_threads
        for task in tasks:
            self._unfinished.add(task[0])
            self._queue.put(task)
        with self._lock:
            while len(self._threads) < min(most_threads, len(self._unfinished)):
                self._threads.append(threading.Thread(target=self._serve, name="efsync", daemon=True))
                self._threads[-1].start()

    def _retire(self) -> bool:
        """Threads that do not wait only fight over the GIL, so a surplus one leaves."""
        with self._lock:
            if len(self._threads) <= self._most_threads:
                return False
            self._threads.remove(threading.current_thread())
            return True

    def _serve(self) -> None:
        while not self._retire() and (task := self._queue.get()):
            ticket, unit = task
            outcome = execute(self._context, unit)
            self._unfinished.discard(ticket)
            quick = not self._context.waits and isinstance(unit, Enter | Scan | Finish | Transfer)
            self._deliver(
                ticket, outcome, quick and len(self._threads) == 1 and self._queue.qsize() > _RESERVE
            )

    def dismiss(self) -> None:
        with self._lock:
            threads, self._threads = self._threads, []
        for _ in threads:
            self._queue.put(None)
        for thread in threads if not self._unfinished else ():
            thread.join()
