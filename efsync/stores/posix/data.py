"""Moves a range of bytes into a file by the cheapest means that works, and keeps holes."""

import errno
import os
import sys
from collections.abc import Iterator

from efsync.core.quantities import KIB, MIB
from efsync.stores import direct
from efsync.stores.base import Reader
from efsync.stores.context import BURSTS_A_SECOND, Pace, StoreContext

_CANNOT = {errno.EXDEV, errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EPERM, errno.EBADF}
_CANNOT |= {errno.ESPIPE, errno.EISDIR}  # the source has changed its kind, which a plain read reports
_BLOCK = 4 * KIB
_WRITE_BACK_STEP = 8 * MIB
_ZEROS = bytes(_BLOCK)


def _copy_file_range(source: int, target: int, offset: int, length: int) -> int:
    return os.copy_file_range(source, target, length, offset, offset)  # a reflink, where there is one


def _sendfile(source: int, target: int, offset: int, length: int) -> int:
    if offset:  # sendfile writes at the descriptor's own position
        os.lseek(target, offset, os.SEEK_SET)
    return os.sendfile(target, source, offset, length)


class Copier:
    def __init__(self, context: StoreContext) -> None:
        options = context.options
        self._make_holes = options.sparse
        burst = max(_BLOCK, options.bwlimit // BURSTS_A_SECOND)
        self._step = min(16 * MIB, burst) if options.bwlimit else 16 * MIB
        in_kernel = sys.platform == "linux" and hasattr(os, "copy_file_range") and not options.sparse
        self._calls = [_copy_file_range, _sendfile] if in_kernel else []

    def leaves_holes(self, reader: Reader) -> bool:
        """If so, the file may end short of its size."""
        return self._make_holes or reader.entry.has_holes

    def copy(
        self, reader: Reader, target: int, offset: int, length: int, pace: Pace, write_back: bool = False
    ) -> None:
        """`target` is freshly opened, and holds zeros or the same bytes in this range.

        `write_back` says that a flush follows. The range then goes past the page cache, or else the disk
        starts on each step at once, so that the flush has little to wait for.
        """
        if write_back and self._copy_directly(reader, target, offset, offset + length, pace):
            return
        stretches = [(offset, offset + length)]
        if reader.descriptor is not None and reader.entry.has_holes:
            stretches = list(_data_stretches(reader.descriptor, *stretches[0]))
        for start, end in stretches:
            # Another store is asked for the whole stretch, which it may fetch with one request.
            step = _WRITE_BACK_STEP if write_back and reader.descriptor is not None else end - start
            for at in range(start, end, step or 1):
                self._copy_data(reader, target, at, min(at + step, end), pace)
                if write_back and sys.platform == "linux":
                    os.posix_fadvise(target, at, min(step, end - at), os.POSIX_FADV_DONTNEED)

    def _copy_directly(self, reader: Reader, target: int, offset: int, end: int, pace: Pace) -> bool:
        """Between two files, the kernel's own copy is cheaper still, and may share blocks."""
        if reader.descriptor is not None or self.leaves_holes(reader):
            return False
        with direct.writing(target, offset, end, reader.entry.size) as writer:
            if not writer:
                return False
            for chunk in reader.chunks(offset, end - offset):
                pace(len(chunk))
                writer.write(chunk, offset)
                offset += len(chunk)
        return True

    def _copy_data(self, reader: Reader, target: int, offset: int, end: int, pace: Pace) -> None:
        while offset < end and reader.descriptor is not None and (calls := self._calls):
            length = min(end - offset, self._step)
            pace(length)
            try:
                moved = calls[0](reader.descriptor, target, offset, length)
            except OSError as error:
                if error.errno not in _CANNOT:
                    raise
                self._calls = calls[1:]
                continue
            if not moved:
                break  # the plain read below finds out why
            offset += moved
        make_holes = self._make_holes or (reader.entry.has_holes and reader.descriptor is None)
        if offset >= end:
            return
        # `write_to` writes the pieces as they arrive, however short.
        needs_chunks = make_holes or (end - offset > MIB and direct.each_write_waits(target))
        if not needs_chunks and reader.write_to(target, offset, end - offset, pace):
            return
        for chunk in reader.chunks(offset, end - offset):
            pace(len(chunk))
            for start, stop in _without_zeros(chunk) if make_holes else [(0, len(chunk))]:
                while start < stop:
                    start += os.pwrite(target, chunk[start:stop], offset + start)
            offset += len(chunk)


def _data_stretches(source: int, offset: int, end: int) -> Iterator[tuple[int, int]]:
    while offset < end:
        try:
            start = os.lseek(source, offset, os.SEEK_DATA)
            offset = os.lseek(source, start, os.SEEK_HOLE)
        except OSError as error:
            if error.errno == errno.ENXIO:  # only a hole is left
                return
            if error.errno not in _CANNOT:
                raise
            start, offset = offset, end
        if start < end:
            yield start, min(offset, end)


def _without_zeros(chunk: memoryview) -> Iterator[tuple[int, int]]:
    start = 0
    for at in range(0, len(chunk), _BLOCK):
        if _ZEROS.startswith(chunk[at : at + _BLOCK]):
            if start < at:
                yield start, at
            start = at + _BLOCK
    if start < len(chunk):
        yield start, len(chunk)
