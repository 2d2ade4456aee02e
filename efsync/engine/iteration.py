"""Turns a listing, which calls back with each entry, into an iterator."""

import sys
import threading
from collections.abc import Callable, Generator
from queue import Queue
from typing import Self

from efsync.core.errors import EfsyncError
from efsync.core.events import Event, Failure, Listed, Listener
from efsync.core.text import counted

_BATCH = 256  # entries that cross between the threads at once
_BATCHES_AHEAD = 4

_Run = Callable[[Listener], object]
_OnError = Callable[[Failure], object] | None


class Scan:
    """An iterator of entries. Closing it, or dropping it, stops its workers."""

    def __init__(self, run: _Run, on_error: _OnError) -> None:
        self._entries = _entries(run, on_error)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Listed:
        return next(self._entries)

    def close(self) -> None:
        self._entries.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class _Closed(BaseException):
    """Unwinds the listing."""


class _Producer(threading.Thread):
    """Runs the listing, and waits whenever the reader is behind. None follows the last batch."""

    def __init__(self, run: _Run) -> None:
        super().__init__(name="efsync", daemon=True)
        self.batches: Queue[list[Listed | Failure] | None] = Queue(_BATCHES_AHEAD)
        self.error: BaseException | None = None
        self.is_closed = False
        self._run_listing = run
        self._batch: list[Listed | Failure] = []

    def run(self) -> None:
        try:
            self._run_listing(self._hear)
        except BaseException as error:
            self.error = error
        self.batches.put(None)

    def _hear(self, event: Event) -> None:
        if self.is_closed:
            raise _Closed
        if isinstance(event, (Listed, Failure)):
            self._batch.append(event)
            if len(self._batch) < _BATCH:
                return
        # Any other event, such as progress or the summary, sends on what has gathered.
        if self._batch and threading.current_thread() is self:
            self.batches.put(self._batch)
            self._batch = []


def _entries(run: _Run, on_error: _OnError) -> Generator[Listed, None, None]:
    producer = _Producer(run)
    producer.start()
    batches, failed, first = iter(producer.batches.get, None), 0, ""
    try:
        for batch in batches:
            for event in batch:
                if isinstance(event, Listed):
                    yield event
                elif on_error:
                    on_error(event)
                else:
                    failed, first = failed + 1, first or f"{event.path or '.'}: {event.message}"
    finally:
        producer.is_closed = True
        if not sys.is_finalizing():  # the thread no longer runs then, and the workers end with the process
            for _ in batches:
                pass
            producer.join()
    if producer.error:
        raise producer.error
    if failed:
        raise EfsyncError(f"the listing is incomplete, with {counted(failed, 'error')}; the first is {first}")
