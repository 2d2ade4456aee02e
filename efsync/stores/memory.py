"""A reader of bytes that are already in memory: a symlink's target, or a piece of a stream."""

from efsync.core.checksums import Bytes
from efsync.core.model import Entry
from efsync.stores.base import Folder, Reader


class MemoryReader(Reader):
    def __init__(self, entry: Entry, folder: Folder, data: Bytes, start: int = 0) -> None:
        """`start` is the offset in the file at which `data` lies."""
        super().__init__(entry, folder)
        self.held = memoryview(data)
        self.held_from = start

    def fill(self, view: memoryview, offset: int) -> int:
        return 0  # there is nothing beyond what is held
