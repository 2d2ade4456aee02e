"""Linux calls that Python's os module lacks."""

import errno
import fcntl
import os
import struct
import sys
from contextlib import suppress
from functools import cache
from typing import Any

_AT_EMPTY_PATH, _AT_STATX_FORCE_SYNC, _STATX_BASIC_STATS = 0x1000, 0x2000, 0x7FF
_OPENAT2, _RESOLVE_NO_SYMLINKS, _OPEN_HOW = 437, 0x04, struct.Struct("3Q")
_RENAME_NOREPLACE, _FLOCK = 1, struct.Struct("hhqqi4x")
_CAP_CHOWN, _CAP_FOWNER = 1 << 0, 1 << 3
_HAS_OPENAT2 = sys.platform == "linux" and os.uname().machine in ("x86_64", "aarch64")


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


def open_without_links(directory: int, path: str, flags: int) -> int:
    """Opens a whole path in one call, following no symlink. Negative on any failure, as on an old kernel."""
    call = _libc("syscall") if _HAS_OPENAT2 else None
    how = _OPEN_HOW.pack(flags | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
    return call(_OPENAT2, directory, os.fsencode(path), how, len(how)) if call else -1


def sync_file_system(descriptor: int) -> None:
    syncfs = _libc("syncfs")
    if not syncfs:
        os.sync()
    elif syncfs(descriptor):
        raise _last_error()


def rename_no_replace(source: int, old: str, target: int, new: str) -> None:
    renameat2 = _libc("renameat2")
    if not renameat2:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    if renameat2(source, os.fsencode(old), target, os.fsencode(new), _RENAME_NOREPLACE):
        raise _last_error()


def _last_error() -> OSError:
    import ctypes

    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def try_lock(file: int, exclusive: bool) -> bool:
    """Locks a file until this descriptor closes. False only if another one holds a lock that conflicts.

    It locks one byte far past the end, as SMB would block writes to a locked range.
    """
    request = _FLOCK.pack(fcntl.F_WRLCK if exclusive else fcntl.F_RDLCK, os.SEEK_SET, 1 << 62, 1, 0)
    try:
        if sys.platform == "linux":
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, request)
    except OSError as error:
        return error.errno != errno.EAGAIN  # any other error means that this mount has no locks
    return True


def can_chown_but_not_override_owners() -> bool:
    """Whether this process has CAP_CHOWN and lacks CAP_FOWNER, as root does in some containers."""
    with suppress(OSError), open("/proc/self/status", "rb") as status:
        for line in status:
            if line.startswith(b"CapEff:"):
                return int(line.split()[1], 16) & (_CAP_CHOWN | _CAP_FOWNER) == _CAP_CHOWN
    return False


def close_unwritten(descriptor: int) -> None:
    """An error here says nothing about the data, and must not make finished work run again."""
    try:  # noqa: SIM105 (this runs for each file, and suppress is slower)
        os.close(descriptor)
    except OSError:
        pass
