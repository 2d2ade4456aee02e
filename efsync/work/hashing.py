"""--hash: a file's SHA-256, taken from a read that happens anyway wherever that can be done."""

import hashlib
import threading
from collections.abc import Callable

from efsync.core.errors import Stopped
from efsync.core.model import Checksum, Entry, Sums
from efsync.stores.base import Folder, Reader
from efsync.stores.context import Pace


class RunningHash:
    """Calls `deliver` with the digest once it has been given all of a file in order."""

    def __init__(self, size: int, deliver: Callable[[bytes], object]) -> None:
        self.reached = 0
        self._size = size
        self._deliver = deliver
        self._hash = hashlib.sha256()
        if not size:
            deliver(self._hash.digest())

    def add(self, offset: int, data: memoryview) -> None:
        """It passes over bytes that it has had before."""
        if offset <= self.reached < offset + len(data):
            self._hash.update(data[self.reached - offset :])
            self.reached = offset + len(data)
            if self.reached == self._size:
                self._deliver(self._hash.digest())


class SharedHash(RunningHash):
    """For threads that each read a part. Each waits until the bytes before its own have been added."""

    def __init__(self, size: int, deliver: Callable[[bytes], object]) -> None:
        super().__init__(size, deliver)
        self.is_abandoned = False
        self._turn = threading.Condition()

    def add(self, offset: int, data: memoryview) -> None:
        with self._turn:
            self._turn.wait_for(lambda: self.reached >= offset or self.is_abandoned)
            if self.is_abandoned:
                raise Stopped
            super().add(offset, data)
            self._turn.notify_all()

    def abandon(self) -> None:
        with self._turn:
            self.is_abandoned = True
            self._turn.notify_all()


class HashingReader(Reader):
    """Hashes the bytes as they are read. It offers no descriptor, or the kernel would copy them unhashed."""

    def __init__(self, reader: Reader, running: RunningHash) -> None:
        super().__init__(reader.entry, reader.folder)
        self._reader = reader
        self._running = running

    def fill(self, view: memoryview, offset: int) -> int:
        filled = self._reader.fill(view, offset)
        self._running.add(offset, view[:filled])
        return filled

    def load(self) -> Entry:
        self.entry = self._reader.load()
        return self.entry

    def stored_checksum(self) -> Checksum | None:
        return self._reader.stored_checksum()

    def sums(self) -> Sums:
        return self._reader.sums()

    def confirm_version(self) -> None:
        self._reader.confirm_version()

    def confirm(self, sums: Sums | None = None) -> None:
        self._reader.confirm(sums)

    def close(self) -> None:
        self._reader.close()


def sha256_of(folder: Folder, entry: Entry, pace: Pace, whole: bool = True) -> bytes:
    """Reads the file for it. Unless `whole`, the file has grown, and its first `entry.size` bytes are meant."""
    digest = hashlib.sha256()
    with folder.open(entry) as reader:
        for chunk in reader.chunks(0, entry.size):
            pace(len(chunk))
            digest.update(chunk)
        if whole:
            reader.confirm()
    return digest.digest()
