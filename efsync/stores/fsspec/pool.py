"""Lends each connection to one thread at a time, and turns a driver's errors into efsync's."""

import errno
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from efsync.core.errors import EfsyncError, FatalError, ItemError, Stopped, UsageError
from efsync.core.model import Entry
from efsync.stores.context import StoreContext
from efsync.stores.fsspec.drivers.base import Cursor, Driver

LOST = errno.ECONNRESET
"""Marks an error after which a new connection is worth a try."""

_OPEN_FILES = 8
_CONNECT_WAITS = (0.3, 1.0, 3.0)
_CODES = {
    FileNotFoundError: errno.ENOENT,
    NotADirectoryError: errno.ENOTDIR,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
}


class Pool:
    def __init__(
        self,
        connect: Callable[[], Driver],
        limit: int,
        context: StoreContext,
        redact: Callable[[str], str],
        name: str,
    ) -> None:
        self._connect = connect
        self._free = limit
        self._context = context
        self._redact = redact
        self._name = name
        self._idle: list[Driver] = []
        self._cursors: dict[Driver, dict[tuple[str, str], Cursor]] = {}
        self._queue: list[int] = []
        self._changed = threading.Condition()
        self._connecting = threading.Lock()
        self.reached = False  # some process of this run has connected

    @contextmanager
    def lend(self, rank: int = 0) -> Iterator[Driver]:
        """Waiting threads are served by `rank`, the lowest first."""
        driver = self._take(rank)
        try:
            driver = driver or self._new()
            yield driver
        except (EfsyncError, Stopped):
            raise
        except Exception as error:
            if driver and driver.is_lost(error):
                self._drop(driver)
                self.close()  # the idle ones have most likely gone the same way
                raise OSError(LOST, self._worded(error)) from None
            raise self._translated(error) from None
        finally:
            with self._changed:
                self._free += 1
                if driver in self._cursors:
                    self._idle.append(driver)
                self._changed.notify_all()

    def _take(self, rank: int) -> Driver | None:
        with self._changed:
            self._queue.append(rank)
            try:
                while not self._free or rank > min(self._queue):
                    self._changed.wait(0.2)
                    self._context.checkpoint()
            finally:
                self._queue.remove(rank)
                self._changed.notify_all()
            self._free -= 1
            return self._idle.pop() if self._idle else None

    def _new(self) -> Driver:
        # One login at a time, and patience once one has worked: sshd turns away a crowd of them.
        with self._connecting:
            waits = list(_CONNECT_WAITS) if self.reached else []
            while True:
                try:
                    driver = self._connect()
                    break
                except UsageError:
                    raise
                except Exception as error:
                    if not waits:
                        raise FatalError(f"cannot open {self._name}: {self._worded(error)}") from None
                self._context.wait(waits.pop(0))
            self.reached = True
            self._cursors[driver] = {}
            return driver

    def read(self, path: str, entry: Entry, view: memoryview, offset: int) -> int:
        """Returns the bytes read, plus one if the file goes on past its stated size.

        Earlier offsets go first, so that a file that cannot seek is rarely started again.
        """
        with self.lend(rank=offset) as driver:
            cursors, key = self._cursors[driver], (path, entry.version)
            cursor = cursors.pop(key, None) or driver.open(path, entry.size)
            try:
                filled = cursor.read_into(view, offset)
                if filled == len(view) and offset + filled < entry.size:
                    cursors[key] = cursor
                elif filled == len(view):
                    filled += cursor.read_into(memoryview(bytearray(1)), offset + filled)
            finally:
                if key not in cursors:
                    _close(cursor)
            if len(cursors) > _OPEN_FILES:
                _close(cursors.pop(next(iter(cursors))))
            if filled < len(view) and driver.connections > 1:
                self._drop(driver)  # replies to requests beyond the end may still be on their way
            return filled

    def _worded(self, error: Exception) -> str:
        text = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return self._redact(" ".join(str(text).split()))[:400]

    def _translated(self, error: Exception) -> Exception:
        if isinstance(error, NotImplementedError):
            return FatalError(f"the driver for {self._name} lacks a call that this needs; is it read-only?")
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)
        code = code or (error.errno if isinstance(error, OSError) else None)
        if code and code in errno.errorcode:
            return OSError(code, os.strerror(code))
        text = self._worded(error)
        return ItemError(
            "the server failed without a reason; is its disk full?" if text == "Failure" else text
        )

    def _drop(self, driver: Driver) -> None:
        _close(driver)  # first, so that closing its files does not wait for a dead server
        for cursor in self._cursors.pop(driver, {}).values():
            _close(cursor)

    def close(self) -> None:
        with self._changed:
            idle, self._idle = self._idle, []
        for driver in idle:
            self._drop(driver)


def _close(thing: Driver | Cursor) -> None:
    with suppress(Exception):
        thing.close()
