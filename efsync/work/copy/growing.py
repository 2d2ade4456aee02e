"""Copies a file that is being appended to, as far as it reached when its copy began.

Its times cannot show that those first bytes stayed the same. So they are read a second time, after all
of them have been copied, and the CRCs of the two reads must agree.
"""

from efsync.core.checksums import Tally, combine
from efsync.core.errors import SourceChanged
from efsync.core.model import Checksum, Entry, Extent, Sums
from efsync.stores.base import Folder, Reader
from efsync.work.content import crc_of

_ALGORITHM = "crc64nvme"  # a block that ends in its own CRC32C could be rewritten without changing that CRC
_WAVER_NS = 10_000_000
"""Replicas of one idle file may disagree on its times by this much. A real write moves them further,
because a store waits for longer than this before it reads a file that has just changed."""


class GrowingReader(Reader):
    def __init__(self, reader: Reader) -> None:
        super().__init__(reader.entry, reader.folder)
        self._reader = reader
        self._tally = Tally(Checksum(_ALGORITHM, 0))
        self.changed = False  # known after `confirm`

    def fill(self, view: memoryview, offset: int) -> int:
        filled = self._reader.fill(view, offset)
        self._tally.add(offset, view[:filled])
        return filled

    def sums(self) -> Sums:
        return self._tally.sums()

    def confirm(self, sums: Sums | None = None) -> None:
        try:
            self._reader.confirm_version()
        except SourceChanged:
            if not self._starts_the_same(self.sums() if sums is None else sums):
                raise
            self.changed = True

    def _starts_the_same(self, sums: Sums) -> bool:
        entry = self.entry
        if not _only_grew(entry, self.folder.stat(entry.name)):
            return False
        with self.folder.open(entry, whole=False) as again:
            # A stretch that the first read passed over, such as a resumed part, proves nothing.
            if sum(length for _, length, _ in sums) != entry.size:
                return False
            first = combine(_ALGORITHM, [(length, value) for _, length, value in sorted(sums)])
            return crc_of(again, Extent(1, 0, entry.size), _ALGORITHM) == first

    def close(self) -> None:
        self._reader.close()


def _only_grew(then: Entry, now: Entry | None) -> bool:
    if now is None or now.inode != then.inode or now.size < then.size:
        return False
    drift = max(abs(now.mtime_ns - then.mtime_ns), abs(now.ctime_ns - then.ctime_ns))
    return now.size > then.size or drift < _WAVER_NS


def open_source(folder: Folder, entry: Entry, whole: bool, growing: bool) -> Reader:
    """`growing` says that an earlier try saw the file change. Only a file system's files can be appended to."""
    reader = folder.open(entry, whole)
    return GrowingReader(reader) if growing and reader.descriptor is not None else reader


def has_grown(reader: Reader) -> bool:
    return isinstance(reader, GrowingReader) and reader.changed
