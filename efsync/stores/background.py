"""Runs a store's requests on other threads, such as a file's parts while the caller reads the next."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from efsync.core.threads import ThreadPool
from efsync.stores.context import StoreContext

T = TypeVar("T")
_GRACE_SECONDS = 2.0


class Background:
    def __init__(self, threads: int, context: StoreContext) -> None:
        self._pool = ThreadPool(threads)
        self._context = context

    def submit(self, action: Callable[..., T], *arguments: object) -> Future[T]:
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(action(*arguments))
            except BaseException as error:
                future.set_exception(error)

        self._pool.submit(run)
        return future

    def end(self) -> None:
        """Ends the threads, but lets other work in the context go on. Every future must be done."""
        self._pool.close(0)

    def close(self) -> None:
        """Stops all that runs in the context, and then leaves the store fit for the caller's clearing up."""
        self._context.stop.set()
        try:
            self._pool.close(_GRACE_SECONDS)
        finally:
            self._context.stop.clear()
