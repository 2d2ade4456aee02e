"""A pool of threads that start as the work needs them.

ThreadPoolExecutor does not fit. Its size is fixed, and Python waits for its threads at exit, so one that hangs on
a silent server would keep the process alive.
"""

import queue
import threading
import time
from collections.abc import Callable
from functools import partial


class ThreadPool:
    def __init__(self, size: int) -> None:
        self.size = size  # the most threads; it may be changed at any time
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished = 0
        self._lock = threading.Lock()

    def submit(self, action: Callable[..., None], *arguments: object) -> None:
        """Does not wait. The action must deliver its own result, and must not raise."""
        self._queue.put(partial(action, *arguments))
        with self._lock:
            self._unfinished += 1
            while len(self._threads) < min(self.size, self._unfinished):
                self._threads.append(threading.Thread(target=self._serve, name="efsync", daemon=True))
                self._threads[-1].start()

    def _serve(self) -> None:
        while action := self._queue.get():
            action()
            del action  # an idle thread must not keep a buffer alive
            with self._lock:
                self._unfinished -= 1
                if len(self._threads) > self.size:  # surplus threads would only compete for the GIL
                    self._threads.remove(threading.current_thread())
                    return

    def close(self, patience: float) -> None:
        """Ends the threads once all that was submitted has run. Waits at most `patience` seconds for that."""
        deadline = time.monotonic() + patience
        with self._lock:
            threads, self._threads = self._threads, []
        for _ in threads:
            self._queue.put(None)
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
