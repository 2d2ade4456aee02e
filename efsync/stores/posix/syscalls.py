"""Linux calls that Python's os module lacks."""

import os
from functools import cache
from typing import Any

_AT_EMPTY_PATH, _AT_STATX_FORCE_SYNC, _STATX_BASIC_STATS = 0x1000, 0x2000, 0x7FF


@cache
def _libc(name: str) -> Any:
    import ctypes

    return getattr(ctypes.CDLL(None, use_errno=True), name, None)


def revalidate(descriptor: int) -> None:
    """Makes the next fstat show what the server has, not what this client has cached."""
    statx = _libc("statx")
    if statx:
        import ctypes

        flags = _AT_EMPTY_PATH | _AT_STATX_FORCE_SYNC
        statx(descriptor, b"", flags, _STATX_BASIC_STATS, ctypes.create_string_buffer(256))


def sync_file_system(descriptor: int) -> None:
    syncfs = _libc("syncfs")
    if not syncfs:
        os.sync()
    elif syncfs(descriptor):
        import ctypes

        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def close_unwritten(descriptor: int) -> None:
    """An error here says nothing about the data, and must not make finished work run again."""
    try:  # noqa: SIM105 (this runs for each file, and suppress is slower)
        os.close(descriptor)
    except OSError:
        pass
