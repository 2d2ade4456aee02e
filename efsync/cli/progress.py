"""The progress line on a terminal."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from efsync.core.events import Progress
from efsync.core.quantities import format_size
from efsync.core.wording import progress_line

_WITH_TOTAL = "%3d%%|{bar}| {desc}, ETA {remaining}"


class ProgressBar:
    """Shows nothing, and loads nothing, until the first event."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._started = time.time()

    def draw(self, event: Progress) -> None:
        if self._bar is None:
            from tqdm import tqdm

            tqdm.set_lock(threading.RLock())  # its own would start a resource tracker process
            self._bar = tqdm(total=1, leave=False, smoothing=0, bar_format="{desc}")
            self._bar.start_t = self._started  # bytes have moved before the first event
        bar, resumed = self._bar, event.bytes_resumed
        # tqdm leaves `initial` out of its rate, and so out of the ETA.
        bar.n, bar.total, bar.initial = event.bytes, max(1, event.bytes_total), resumed
        seconds, line = bar.format_dict["elapsed"], progress_line(event, "/")
        is_moving = event.phase in ("scanning", "copying", "comparing")
        if is_moving and seconds > 0 and event.bytes_total:
            line += f", {format_size((event.bytes - resumed) / seconds)}/s"
        with suppress(OSError):  # the terminal may just have hung up
            bar.ncols = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 3  # room for a ^C
        bar.bar_format = "{desc}"
        if is_moving and not event.scanning and event.bytes_total:
            most = 100 if event.files >= event.files_total else 99  # files may be left that hold few bytes
            bar.bar_format = _WITH_TOTAL % min(most, 100 * event.bytes // event.bytes_total)
        bar.set_description_str(line)

    def clear(self) -> None:
        if self._bar is not None:  # tqdm's own would leave a ^C that the terminal has echoed
            sys.stderr.write(f"\r{' ' * ((self._bar.ncols or 0) + 2)}\r")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self.clear()
            self._bar = None
