"""Writes a large file in parts within one call: begin, parts and commit, or else abort.

Streams, backups and packs use this. The files of a copy, which can be resumed, go through engine/large.py instead.
"""

import dataclasses
import mmap
import tempfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import IO, Self

from efsync.config.options import Options
from efsync.core.checksums import Bytes
from efsync.core.errors import EfsyncError
from efsync.core.model import Entry, Extent, OpenTransfer, PartRecord
from efsync.stores.background import Background
from efsync.stores.base import Folder, Reader
from efsync.stores.capabilities import Multipart, MultipartStore
from efsync.stores.context import Pace
from efsync.stores.memory import MemoryReader


class Upload:
    """One file in parts. Leaving the `with` block without a commit aborts it."""

    def __init__(self, folder: Folder, name: str) -> None:
        self.partial: OpenTransfer | None = None
        self.is_open = False  # the store may hold parts of it; stays set if the abort fails
        self._folder = folder
        self._name = name

    def begin(self, reader: Reader) -> OpenTransfer:
        """The reader gives the file's metadata."""
        self.is_open = True
        self.partial = _multipart(self._folder).begin(self._name, reader).partial
        return self.partial

    def put(self, extent: Extent, reader: Reader, pace: Pace) -> PartRecord:
        """May be called on several threads at once."""
        assert self.partial
        with self._folder.store.folder(self._folder.place, self._folder.remarks) as folder:
            return _multipart(folder).put_part(self._name, self.partial, extent, reader, pace)

    def commit(self, parts: list[PartRecord], reader: Reader) -> None:
        assert self.partial
        _multipart(self._folder).commit(self._name, self.partial, parts, reader)
        self.is_open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.is_open:
            with suppress(OSError, EfsyncError):
                _multipart(self._folder).abort(self._name, self.partial and self.partial.token)
                self.is_open = False


def _multipart(folder: Folder) -> Multipart:
    assert isinstance(folder.store, MultipartStore)
    return folder.store.multipart(folder)


def copy_in_parts(folder: Folder, name: str, reader: Reader, pace: Pace) -> None:
    with Upload(folder, name) as upload:
        partial = upload.begin(reader)
        extents = map(partial.extent, range(1, partial.part_count + 1))
        upload.commit([upload.put(extent, reader, pace) for extent in extents], reader)


class _Part:
    """Gathers one part: in a buffer, or in a temporary file if it may outgrow --max-memory."""

    def __init__(self, folder: Folder, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self.held = ExitStack()
        self._file: IO[bytes] | None = None
        context = folder.store.context
        if capacity > context.options.max_memory:
            self._file = self.held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        else:
            self._view = self.held.enter_context(context.buffers.borrow(capacity))

    def write(self, data: memoryview) -> memoryview:
        """Returns what did not fit."""
        taken = data[: self.capacity - self.size]
        if self._file:
            self._file.write(taken)
        else:
            self._view[self.size : self.size + len(taken)] = taken
        self.size += len(taken)
        return data[len(taken) :]

    def content(self) -> memoryview:
        if not self._file:
            return self._view[: self.size]
        self._file.flush()
        return memoryview(mmap.mmap(self._file.fileno(), 0) if self.size else b"")


class StreamWriter:
    """Writes a file whose size is not known yet. If it ends within its first part, that takes one request.

    Nothing shows under its name before `commit`, and leaving the `with` block without one aborts it.
    """

    def __init__(
        self,
        folder: Folder,
        entry: Entry,
        threads: int = 0,
        on_upload: Callable[[Upload], None] = lambda upload: None,
    ) -> None:
        """`entry` gives the name and the metadata. `on_upload` is called just before and after parts begin.

        `threads` send parts in the background. To abort they stop the store's whole context, so a worker has none.
        """
        self.size = 0  # so far
        self.sent = 0
        self._folder = folder
        self._entry = entry
        self._on_upload = on_upload
        self._context = context = folder.store.context
        self._threads = threads
        self._pace = Pace(context)
        self._unpaced = Pace(dataclasses.replace(context, options=Options()))  # for bytes that had their turn
        self._upload = Upload(folder, entry.name)
        self._background = Background(threads, context)
        self._sending: deque[Future[PartRecord]] = deque()
        self._sent: list[PartRecord] = []
        self._part = _Part(folder, self._capacity(1))

    def _capacity(self, number: int) -> int:
        store = self._folder.store
        return store.stream_part_size(number) if isinstance(store, MultipartStore) else 1 << 62

    def write(self, data: Bytes) -> None:
        rest = memoryview(data)
        while rest:
            self.size += min(len(rest), self._part.capacity - self._part.size)
            rest = self._part.write(rest)
            if self._part.size == self._part.capacity:
                capacity = self._capacity(self._send_part() + 1)
                self._wait_until(min(self._threads, self._context.options.max_memory // capacity - 1))
                self._part = _Part(self._folder, capacity)

    def _reader(self, data: Bytes = b"", start: int = 0) -> MemoryReader:
        return MemoryReader(self._entry, self._folder, data, start)

    def _send_part(self) -> int:
        """Returns the part's number."""
        if not self._upload.partial:
            self._on_upload(self._upload)
            self._upload.begin(self._reader())
            self._on_upload(self._upload)
        part = self._part
        extent = Extent(len(self._sent) + len(self._sending) + 1, self.size - part.size, part.size)
        self._pace(part.size)
        arguments = extent, self._reader(part.content(), extent.offset), part.held.pop_all()
        if self._threads:
            self._sending.append(self._background.submit(self._put, *arguments))
        else:
            self._note_sent(self._put(*arguments))
        return extent.number

    def _put(self, extent: Extent, reader: Reader, held: ExitStack) -> PartRecord:
        with held:
            return self._upload.put(extent, reader, self._unpaced)

    def _note_sent(self, part: PartRecord) -> None:
        self._sent.append(part)
        self.sent += part.size

    def _wait_until(self, sending: int) -> None:
        while self._sending and (len(self._sending) > sending or self._sending[0].done()):
            self._note_sent(self._sending.popleft().result())

    def commit(self) -> None:
        if self._upload.partial and self._part.size:
            self._send_part()
        self._wait_until(0)
        folder, entry = self._folder, self._entry._replace(size=self.size)
        if self._upload.partial:
            self._upload.commit(self._sent, MemoryReader(entry, folder, b""))
            return
        self._pace(self.size)
        reader, writer = MemoryReader(entry, folder, self._part.content()), folder.store.writer(folder)
        try:
            writer.put(entry.name, reader, None, self._unpaced)
        except OSError as error:
            if not folder.recover(error):  # as it can from a stale NFS handle
                raise
            writer.put(entry.name, reader, None, self._unpaced)
        self.sent = self.size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._upload, self._part.held:
            if self._threads:
                self._background.close()
