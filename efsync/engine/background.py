"""Threads for the parts of a stream.

Unlike ThreadPoolExecutor's they are daemons, so that one which waits on a silent server cannot hold up
the end of the process.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Self, TypeVar

from efsync.stores.context import StoreContext

T = TypeVar("T")
_GRACE_SECONDS = 2.0


class Background:
    def __init__(self, threads: int, context: StoreContext) -> None:
        self._turns = threading.Semaphore(threads)
        self._context = context
        self._unfinished: list[Future[Any]] = []

    def submit(self, action: Callable[..., T], *arguments: object) -> Future[T]:
        """Waits until a thread is free."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(action(*arguments))
            except BaseException as error:
                future.set_exception(error)
            finally:
                self._turns.release()

        self._turns.acquire()
        self._unfinished = [earlier for earlier in self._unfinished if not earlier.done()] + [future]
        threading.Thread(target=run, name="efsync", daemon=True).start()
        return future

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Stops what still runs, and leaves the store fit for the caller's clearing up."""
        self._context.stop.set()
        try:
            wait(self._unfinished, _GRACE_SECONDS)
        finally:
            self._context.stop.clear()
