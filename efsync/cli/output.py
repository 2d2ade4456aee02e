"""Draws events: as JSON lines, or for people with a progress display on stderr."""

import json
import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TextIO

from efsync.cli.wording import lines_for, progress_line
from efsync.core.errors import EfsyncError, explain
from efsync.core.events import Difference, Event, Failure, Notice, Progress
from efsync.core.results import Summary
from efsync.core.text import printable
from efsync.engine.control import Control

_PLAIN_PROGRESS_SECONDS = 10.0
_JSON_PROGRESS_SECONDS = 0.5
_BAR = "{percentage:3.0f}%|{bar}| {desc}, {rate_fmt}, ETA {remaining}"


class Output:
    def __init__(self, flags: Mapping[str, Any], data_on_stdout: bool = False) -> None:
        self.json = bool(flags.get("json"))
        self.control = Control()
        self._quiet = bool(flags.get("quiet"))
        self._debug = bool(flags.get("debug"))
        self._dry_run = bool(flags.get("dry_run"))
        self._text = sys.stderr if data_on_stdout else sys.stdout
        self._bar: Any = None
        self._progress_at = time.monotonic()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._progress(event)
        elif self.json:
            self.record(event.as_dict())
        elif isinstance(event, Failure) or (isinstance(event, Notice) and not self._quiet):
            where = f"{event.path}: " if event.path else ""
            self._write(sys.stderr, printable(f"efsync: {event.event}: {where}{event.message}"))
        elif not self._quiet or isinstance(event, Difference):
            if isinstance(event, Summary):
                self._close_bar()
            for line in lines_for(event, self._dry_run):
                self._write(self._text, printable(line))

    def record(self, fields: Mapping[str, Any]) -> None:
        """One JSON line. It is ASCII, so a name that is not UTF-8 stays valid as \\udcXX escapes."""
        self._write(self._text, json.dumps(fields))

    def say(self, line: str) -> None:
        """A line for people, unless they asked for JSON or for quiet."""
        if not (self.json or self._quiet):
            self._write(self._text, printable(line))

    def _write(self, stream: TextIO, line: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        try:
            encoding = stream.encoding or "ascii"
            stream.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")
            stream.flush()
        except OSError:  # nobody reads it any more, as after `| head`: the copy matters more
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

    def _progress(self, event: Progress) -> None:
        if self._quiet:
            return
        if not self.json and sys.stderr.isatty():
            self._draw(event)
        elif time.monotonic() - self._progress_at >= (
            _JSON_PROGRESS_SECONDS if self.json else _PLAIN_PROGRESS_SECONDS
        ):
            self._progress_at = time.monotonic()
            if self.json:
                self.record(event.as_dict())
            else:
                self._write(sys.stderr, progress_line(event))

    def _draw(self, event: Progress) -> None:
        if self._bar is None:
            import threading

            from tqdm import tqdm

            tqdm.set_lock(threading.RLock())  # its own would start a resource tracker process
            sizes: dict[str, Any] = {"unit": "B", "unit_scale": True, "unit_divisor": 1024}
            self._bar = tqdm(total=1, leave=False, miniters=0, smoothing=0.1, bar_format=_BAR, **sizes)
        self._bar.total = max(1, event.bytes_total)
        self._bar.set_description_str(progress_line(event).replace(" of ", "/"), refresh=False)
        self._bar.ncols = (
            os.get_terminal_size(sys.stderr.fileno()).columns or 80
        ) - 3  # room for the terminal's ^C
        # An update of nothing would count as no time having passed, and inflate the rate.
        if event.bytes == self._bar.n or not self._bar.update(event.bytes - self._bar.n):
            self._bar.refresh()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    @contextmanager
    def session(self, empty: Summary | None = None, advice: str = "Interrupted.") -> Iterator[None]:
        """Handles signals and errors around a command. `empty` is its summary if it never got to one."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.control.interrupt)
        try:
            yield
            return
        except KeyboardInterrupt:
            code = 128 + (self.control.signal or signal.SIGINT)
        except Exception as error:
            if self._debug:
                raise
            known = isinstance(error, EfsyncError | OSError)
            where = getattr(error, "filename", None)
            self(Failure(explain(error) + ("" if known else " (--debug shows where)"), where and str(where)))
            code = error.exit_code if isinstance(error, EfsyncError) else 1
        finally:
            self._close_bar()
        if empty and self.json:
            empty.exit_code, empty.interrupted, empty.failed = code, code > 128, int(code < 128)
            self(empty)
        self.exit(code, advice)

    def exit(self, code: int, advice: str = "Interrupted.") -> NoReturn:
        self._close_bar()
        if code > 128:
            self._write(sys.stderr, advice)
        raise SystemExit(code)
