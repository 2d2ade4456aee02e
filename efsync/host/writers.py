"""Finds out whether a process on this host holds a file open for writing."""

import errno
import fcntl
import os
import signal
import stat
import time
from contextlib import suppress

_FRESH_SECONDS = 1.0
_last_look: tuple[float, dict[str, list[str]]] = (float("-inf"), {})


def ask_by_lease(file: int) -> bool | None:
    """The kernel grants a read lease only while nobody can write. None if we may not ask, as of another's file.

    `file` is open for reading. Close it soon: that ends the lease.
    """
    if not hasattr(fcntl, "F_SETLEASE"):
        return None
    try:
        # A writer who comes during the lease would send us SIGIO, which kills. SIGURG is ignored.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN else None
    return False


def is_among_descriptors(name: str, inode: int) -> bool:
    """Sees only the processes that /proc shows to this user."""
    for link in _writing_descriptors().get(name, ()):
        with suppress(OSError):
            if os.stat(link).st_ino == inode:
                return True
    return False


def _writing_descriptors() -> dict[str, list[str]]:
    """The links in /proc of all descriptors that can write, by the last name of their file.

    No link is followed here, as a file on an unrelated mount could hang.
    """
    global _last_look
    if time.monotonic() - _last_look[0] > _FRESH_SECONDS:
        found: dict[str, list[str]] = {}
        for process in filter(str.isdigit, _names_in("/proc")):
            for number in _names_in(f"/proc/{process}/fd"):
                link = f"/proc/{process}/fd/{number}"
                with suppress(OSError):
                    if (target := os.readlink(link)).startswith("/") and os.lstat(
                        link
                    ).st_mode & stat.S_IWUSR:
                        found.setdefault(os.path.basename(target), []).append(link)
        _last_look = time.monotonic(), found
    return _last_look[1]


def _names_in(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []
