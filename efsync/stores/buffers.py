"""Transfer buffers that are used again, because page faults on fresh ones cost more than the copy."""

import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from efsync.core.quantities import KIB, MIB

_SMALL = 128 * KIB


class Buffers:
    def __init__(self, keep: int) -> None:
        """`keep` bounds the bytes that are kept while idle."""
        self._keep = keep
        self._idle_bytes = 0
        self._idle: dict[int, list[mmap.mmap]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def borrow(self, size: int) -> Iterator[memoryview]:
        if size <= _SMALL:
            yield memoryview(bytearray(size))
            return
        capacity = -(-size // MIB) * MIB
        block = self._take(capacity)
        yield memoryview(block)[:size]
        # Not after an error: an abandoned request may still write into it.
        self._give_back(block)

    def _take(self, capacity: int) -> mmap.mmap:
        with self._lock:
            if self._idle.get(capacity):
                self._idle_bytes -= capacity
                return self._idle[capacity].pop()
            for size, blocks in self._idle.items():  # idle blocks of other sizes make room
                if blocks:
                    blocks.pop()
                    self._idle_bytes -= size
        return mmap.mmap(-1, capacity, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)

    def _give_back(self, block: mmap.mmap) -> None:
        with self._lock:
            if self._idle_bytes + len(block) <= self._keep:
                self._idle_bytes += len(block)
                self._idle.setdefault(len(block), []).append(block)
