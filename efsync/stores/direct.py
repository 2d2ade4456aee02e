"""Direct I/O: large ranges go between a buffer and the disk, past the page cache.

The cache costs a copy and a page for each 4 KiB, and its writers take turns on one file. A range that is
moved once gains nothing from it.
"""

import errno
import fcntl
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from efsync.core.quantities import KIB, MIB

_ALIGNMENT = max(4 * KIB, mmap.PAGESIZE)
_LEAST = 4 * MIB  # a direct call waits for the disk, so shorter ranges do better with the cache's read-ahead
_EXT4, _XFS, _NFS, _OVERLAY, _FUSE = 0xEF53, 0x58465342, 0x6969, 0x794C7630, 0x65735546
_WORTH_IT = {_EXT4, _XFS, _NFS, _OVERLAY}  # tmpfs and FUSE may take the flag, but are no faster with it


@cache
def _libc() -> Any:
    import ctypes  # late, as only large files need it

    return ctypes.CDLL(None)


def _file_system(file: int) -> int:
    """The magic number of its type, or 0."""
    import ctypes

    answer = (ctypes.c_long * 32)()  # larger than struct statfs, whose first field this is
    return answer[0] if sys.platform == "linux" and _libc().fstatfs(file, answer) == 0 else 0


def each_write_waits(file: int) -> bool:
    """FUSE passes each write on to its server, so writes must be long there even through the cache."""
    return _file_system(file) == _FUSE


def _set_direct(file: int, is_on: bool) -> None:
    flags = fcntl.fcntl(file, fcntl.F_GETFL)
    fcntl.fcntl(file, fcntl.F_SETFL, flags | os.O_DIRECT if is_on else flags & ~os.O_DIRECT)


class DirectWriter:
    """Writes one range in order. It changes the descriptor's flags, so no other thread may share that."""

    def __init__(self, file: int) -> None:
        self._file = file
        self._is_direct = True

    def write(self, data: memoryview, offset: int) -> None:
        """The cache takes the file's odd tail, and all that follows a refusal."""
        done = 0
        while done < len(data):
            length = len(data) - done
            if self._is_direct and length < _ALIGNMENT:
                self.use_cache()
            try:
                end = done + (length - length % _ALIGNMENT if self._is_direct else length)
                done += os.pwrite(self._file, data[done:end], offset + done)
            except OSError as error:
                if not (self._is_direct and error.errno == errno.EINVAL):
                    raise
                self.use_cache()

    def use_cache(self) -> None:
        if self._is_direct:
            self._is_direct = False
            _set_direct(self._file, False)


@contextmanager
def writing(file: int, offset: int, end: int, size: int) -> Iterator[DirectWriter | None]:
    """For a range that will be filled whole, of a file of `size` bytes. None where the cache does better."""
    # Ranges are written side by side. No page may be written directly by one and through the cache by another.
    is_aligned = offset % _ALIGNMENT == 0 and (end % _ALIGNMENT == 0 or end == size)
    kind = _file_system(file) if is_aligned and end - offset >= _LEAST else 0
    if kind not in _WORTH_IT or not _try_direct(file):
        yield None
        return
    if kind == _EXT4:
        _allocate(file, offset, end - offset)
    writer = DirectWriter(file)
    try:
        yield writer
    finally:
        writer.use_cache()


def _try_direct(file: int) -> bool:
    try:
        _set_direct(file, True)
    except OSError:
        return False
    return True


def _allocate(file: int, offset: int, length: int) -> None:
    """ext4 lets direct writers work side by side only on blocks that exist. A write reports any failure.

    os.posix_fallocate would not do: where the call is missing, it writes to each block.
    """
    import ctypes

    _libc().fallocate(file, 0, ctypes.c_int64(offset), ctypes.c_int64(length))


def read_uncached(file: int, view: memoryview, offset: int) -> int:
    """Fills the start of `view` if the range is long and not in the cache. Returns how much, which may be 0."""
    if len(view) < _LEAST or offset % _ALIGNMENT or _file_system(file) not in _WORTH_IT:
        return 0
    if _is_cached(file, offset + len(view) // 2) or not _try_direct(file):
        return 0
    try:
        return os.preadv(file, [view[: len(view) - len(view) % _ALIGNMENT]], offset)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return 0
    finally:
        _set_direct(file, False)


def _is_cached(file: int, offset: int) -> bool:
    """False too where the kernel will not say, as on NFS."""
    with suppress(OSError):
        return os.preadv(file, [bytearray(1)], offset, os.RWF_NOWAIT) > 0
    return False
