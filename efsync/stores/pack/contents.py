"""Reads ranges of packs, and reads ahead where many neighbours are wanted."""

import threading
from collections import Counter, OrderedDict
from concurrent.futures import Future

from efsync.core.errors import Corrupted, SourceChanged, Vanished
from efsync.core.model import Entry
from efsync.core.quantities import MIB
from efsync.stores.base import Remarks
from efsync.stores.capabilities import Archive
from efsync.stores.pack.layout import PACKS
from efsync.stores.pack.repository import Repository

_WINDOW = MIB
_MOST_AHEAD = 4  # times what was asked for, so that a few files never cost much more than their size
_HEADERS = 1536  # lie between two neighbours
_WASTE_FINE = 12 * _WINDOW  # the credit that a window costs if it is dropped with most of it unused


class Contents:
    """One for each process. Any thread may use it."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._packs: dict[str, Entry | None] = {}
        self._thawed: dict[str, bool] = {}
        self._windows: OrderedDict[tuple[str, int], Future[memoryview]] = OrderedDict()
        self._used = Counter[tuple[str, int]]()  # bytes of each window
        self._most_windows = min(32, repository.context.options.max_memory // 8 // _WINDOW)
        self._credit = 0  # the bytes that may still be read ahead
        self._lock = threading.Lock()
        self._thawing = threading.Lock()

    def pack(self, name: str) -> Entry:
        if name not in self._packs:
            self._packs[name] = self._repository.stat(PACKS, name)
        if found := self._packs[name]:
            return found
        raise Corrupted(f"its pack {name} is missing")

    def may_be_archived(self, name: str) -> bool:
        with self._repository.folder(PACKS) as folder:
            return isinstance(folder, Archive) and folder.may_be_archived(self.pack(name))

    def restore(self, name: str, remarks: Remarks) -> bool:
        """As `Archive.restore`. It asks once for each pack, however many of its files are wanted."""
        with self._thawing:
            if name not in self._thawed:
                with self._repository.folder(PACKS, remarks) as folder:
                    if isinstance(folder, Archive) and folder.may_be_archived(self.pack(name)):
                        self._thawed[name] = folder.restore(self.pack(name))
                    else:
                        self._thawed[name] = True
        return self._thawed[name]

    def check_range(self, name: str, offset: int, length: int) -> Entry:
        pack = self.pack(name)
        if offset + length > pack.size:
            raise Corrupted(f"its pack {name} is cut short")
        return pack

    def fill(self, name: str, view: memoryview, offset: int) -> None:
        """Reads just this range."""
        try:
            self._repository.fill(PACKS, self.check_range(name, offset, len(view)), view, offset)
        except (Vanished, SourceChanged):  # these would tell the user that the file itself has changed
            self._packs.pop(name, None)
            raise Corrupted(f"its pack {name} was changed or removed during the run") from None

    def read(self, name: str, offset: int, length: int) -> memoryview:
        pack, end = self.check_range(name, offset, length), offset + length
        with self._lock:
            self._credit += _MOST_AHEAD * (length + _HEADERS)
        if length >= 2 * _WINDOW:
            return self._fetch(name, offset, end)
        pieces = []
        for start in range(offset - offset % _WINDOW, end, _WINDOW):
            low, high = max(offset, start), min(end, start + _WINDOW)
            window = self._window(pack, start, high - low + _HEADERS)
            pieces.append(window[low - start : high - start] if window else self._fetch(name, low, high))
        return pieces[0] if len(pieces) == 1 else memoryview(b"".join(pieces))

    def forget(self) -> None:
        """After a damaged read, so that the next try asks the server again."""
        with self._lock:
            self._windows.clear()
            self._used.clear()
            self._credit = 0

    def _fetch(self, name: str, start: int, end: int) -> memoryview:
        view = memoryview(bytearray(end - start))
        self.fill(name, view, start)
        return view

    def _drop_oldest(self) -> None:
        """Frees the window that was used longest ago. If most of it went unused, fewer are read ahead.

        That happens when many threads take directories in no order. Exact ranges then cost less.
        """
        key, _ = self._windows.popitem(last=False)
        if self._used.pop(key) < _WINDOW // 3:
            self._credit -= _WASTE_FINE

    def _window(self, pack: Entry, start: int, wanted: int) -> memoryview | None:
        key, size = (pack.name, start), min(_WINDOW, pack.size - start)
        with self._lock:
            if window := self._windows.get(key):
                self._windows.move_to_end(key)
            elif self._credit < _WINDOW or not self._most_windows:
                return None
            else:
                self._credit -= size
                ours = self._windows[key] = Future()
                if len(self._windows) > self._most_windows:
                    self._drop_oldest()
            self._used[key] += wanted
        if window:
            return window.result()
        try:
            ours.set_result(self._fetch(pack.name, start, start + size))
        except BaseException as error:
            ours.set_exception(error)  # for the threads that wait for it
            self.forget()
        return ours.result()
