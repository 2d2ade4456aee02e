"""Makes stdout and stderr safe to print to, however the command was started."""

import errno
import io
import sys
from typing import Any, TextIO

from efsync.core.pipes import reserve_standard_descriptors, write_all

# The reader went away, as after `| head`, or the descriptor was closed on purpose.
_NOBODY_READS = {errno.EPIPE, errno.ECONNRESET, errno.EBADF}


class Messages(io.TextIOWrapper):
    """Text for people or JSON. Each write goes out whole, at once, and never raises: the copy matters more.

    Data for a DST of `-` goes through `buffer`, whose errors do reach the writer.
    """

    failure: OSError | None = None  # why text that somebody wanted was lost
    is_read = True  # until a write fails

    def __init__(self, descriptor: int, original: TextIO | None) -> None:
        super().__init__(
            io.FileIO(descriptor, "w", closefd=False), original.encoding if original else "ascii"
        )
        self._is_terminal = self.isatty()

    def write(self, text: Any) -> int:
        try:
            write_all(self.buffer, str.encode(text, self.encoding, "backslashreplace"))
        except OSError as error:
            self.is_read = False
            if error.errno not in _NOBODY_READS and not self._is_terminal:
                self.failure = error
        return len(text)


def prepare_standard_streams() -> None:
    reserve_standard_descriptors()
    sys.stdout, sys.stderr = Messages(1, sys.stdout), Messages(2, sys.stderr)
