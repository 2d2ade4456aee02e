"""Whole reads and writes on pipes, terminals and the standard streams.

One call on such a file may move only some of the bytes. If another program has made it non-blocking, a
call may also move none, which is neither its end nor an error.
"""

import errno
import os
import select
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from io import UnsupportedOperation
from typing import Any

_MOST_SYMLINKS = 40


def named_descriptor(path: str) -> int | None:
    """The descriptor of this process that a path such as /dev/stdin or /dev/fd/63 stands for."""
    for _ in range(_MOST_SYMLINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def is_stdin(name: object) -> bool:
    return name == "-" or (isinstance(name, str | os.PathLike) and named_descriptor(os.fspath(name)) == 0)


def open_stream(name: str, mode: str) -> AbstractContextManager[Any]:
    """Opens `-`, a descriptor's path or any other file, with the mode "rb", "wb" or "ab".

    A descriptor is duplicated. Opening its path again would lose its position, and fail for a socket.
    """
    descriptor = named_descriptor(name)
    if name == "-":
        standard = sys.stdin if mode == "rb" else sys.stdout
        if standard is None:
            raise OSError(errno.EBADF, "it is closed")
        if mode == "wb":
            standard.flush()
            with suppress(UnsupportedOperation):  # a program may have put a file in memory there
                descriptor = standard.fileno()
        if descriptor is None:
            return nullcontext(standard.buffer)
    return open(name if descriptor is None else os.dup(descriptor), mode, buffering=0)


def read_some(file: Any, view: memoryview) -> int:
    """Waits for at least one byte from a binary file. Returns 0 only at its end."""
    while (count := file.readinto(view)) is None:
        _wait(file, select.POLLIN)
    return int(count)


def read_into(file: Any, view: memoryview) -> int:
    """Returns fewer bytes than `view` holds only at the file's end."""
    filled = 0
    while filled < len(view) and (count := read_some(file, view[filled:])):
        filled += count
    return filled


def write_all(file: Any, data: bytes | memoryview) -> None:
    """Writes to an unbuffered binary file."""
    rest = memoryview(data)
    while rest:
        count = file.write(rest)
        if count is None:
            _wait(file, select.POLLOUT)
        rest = rest[count:]


def _wait(file: Any, event: int) -> None:
    poller = select.poll()
    poller.register(file, event)
    poller.poll()


def reserve_standard_descriptors() -> None:
    """Fills whichever of 0, 1 and 2 is closed. A data file that got one could have messages written into it.

    The placeholder is open in the wrong direction, so using it fails just as a closed descriptor does.
    """
    for number, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_RDONLY)):
        try:
            os.fstat(number)
        except OSError:
            os.set_inheritable(os.open(os.devnull, mode), True)  # takes the lowest free number
