"""--hash: a file's SHA-256, taken from a read that happens anyway wherever that can be done."""

import hashlib

from efsync.core.model import Checksum, Entry, Sums
from efsync.stores.base import Folder, Reader
from efsync.stores.context import Pace


class HashingReader(Reader):
    """Puts the digest in `digests` once the whole file has been read in order.

    It has no descriptor, because a copy inside the kernel would pass it by.
    """

    def __init__(self, reader: Reader, digests: dict[str, bytes]) -> None:
        super().__init__(reader.entry, reader.folder)
        self._reader = reader
        self._digests = digests
        self._hash, self._reached = hashlib.sha256(), 0
        digests.pop(self.entry.name, None)  # that of an earlier try
        self._add(b"")

    def _add(self, data: bytes | memoryview) -> None:
        self._hash.update(data)
        self._reached += len(data)
        if self._reached == self.entry.size:
            self._digests[self.entry.name] = self._hash.digest()

    def fill(self, view: memoryview, offset: int) -> int:
        filled = self._reader.fill(view, offset)
        if offset == self._reached:
            self._add(view[:filled])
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
