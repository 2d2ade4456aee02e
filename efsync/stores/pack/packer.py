"""Fills a run's packs from the workers' members, and sends the full ones side by side."""

import queue
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import count

from efsync.core.errors import FatalError, ItemError, Stopped, explain
from efsync.core.quantities import MIB
from efsync.core.threads import ThreadPool
from efsync.stores.base import Remarks
from efsync.stores.buffers import Buffers
from efsync.stores.pack import leases, members
from efsync.stores.pack.layout import DIRECTORIES, PACKS, SMALL_FILES, pack_name
from efsync.stores.pack.repository import Repository

_PACK_BYTES = 16 * MIB
_LARGEST_PACK = 256 * MIB
_MOST_IN_FLIGHT = 16
_POLL_SECONDS = 0.1


class Packer:
    def __init__(
        self, repository: Repository, writer: str, is_stopping: Callable[[], bool], reads_back: bool
    ) -> None:
        """With `reads_back`, a pack for which the server confirmed no checksum is fetched and compared."""
        options = repository.context.options
        self.names: list[str] = []
        self._repository = repository
        self._writer = writer
        self._is_stopping = is_stopping
        self._reads_back = reads_back
        self._size = min(options.part_size or _PACK_BYTES, _LARGEST_PACK, max(options.max_memory // 8, MIB))
        most = _MOST_IN_FLIGHT if repository.root.bucket else 2
        self._pool = ThreadPool(max(1, min(most, options.max_memory // 4 // self._size)))
        self._results: queue.SimpleQueue[Remarks | BaseException] = queue.SimpleQueue()
        self._in_flight = 0
        self._content = SMALL_FILES
        self._numbers = count()
        self._remarks = Remarks()
        self._buffers = Buffers(keep=2 * self._size)
        self._borrowed = ExitStack()
        self._open = memoryview(b"")
        self._filled = 0
        self.lines: list[str] = []  # the rows of the open pack, for a later run to resume from

    def append(self, data: bytes | bytearray) -> tuple[str, int]:
        """Takes whole members. Returns their pack and their offset in it."""
        if self._filled + len(data) + len(members.END) > len(self._open):
            self.seal()
            size = max(self._size, len(data) + len(members.END))
            self._open = self._borrowed.enter_context(self._buffers.borrow(size))
            self.names.append(pack_name(self._writer, self._content, next(self._numbers)))
        start, self._filled = self._filled, self._filled + len(data)
        self._open[start : self._filled] = data
        return self.names[-1], start

    def end_files(self) -> None:
        """All that follows goes into packs that sort after those of the files."""
        self.seal()
        self._content = DIRECTORIES

    def finish(self, remarks: Remarks) -> None:
        """Waits until every sealed pack is stored."""
        self._wait(leave=0)
        remarks.warnings |= self._remarks.warnings
        remarks.unchecked = self._remarks.unchecked

    def close(self) -> None:
        self._pool.close(0)

    def seal(self) -> None:
        """Ends the open pack, and starts to send it."""
        if self._filled:
            self._wait(leave=self._pool.size - 1)
            data = self._open[: self._filled + len(members.END)]
            data[self._filled :] = members.END
            self._pool.submit(self._send, self.names[-1], data, self.lines, self._borrowed.pop_all())
            self._in_flight += 1
            self._open, self._filled, self.lines = memoryview(b""), 0, []

    def _wait(self, leave: int) -> None:
        while self._in_flight > leave or not self._results.empty():
            if self._is_stopping():
                raise Stopped
            try:
                result = self._results.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            self._in_flight -= 1
            if isinstance(result, BaseException):
                raise result
            self._remarks.warnings |= result.warnings
            self._remarks.unchecked += result.unchecked

    def _send(self, name: str, data: memoryview, lines: Sequence[str], borrowed: ExitStack) -> None:
        try:
            with borrowed:
                if lines:
                    leases.write_rows(self._repository, self._writer, lines)
                remarks = self._repository.write(PACKS, name, data)
                if remarks.unchecked and self._reads_back:
                    self._compare(name, data)
                    remarks.unchecked = 0
            self._results.put(remarks)
        except BaseException as error:
            self._results.put(error)

    def _compare(self, name: str, data: memoryview) -> None:
        found = bytearray(len(data))
        try:
            if stored := self._repository.stat(PACKS, name):
                self._repository.fill(PACKS, stored, memoryview(found), 0)
        except ItemError as error:
            raise FatalError(
                f"the server gave no checksum of {name}, and it cannot be read back: {explain(error)}"
            ) from None
        if found != data:
            raise FatalError(f"the server stored other bytes than were sent, in {name}")
