"""Shows a command's events, as JSON lines or for people, and turns its end into an exit code."""

import json
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TextIO

from efsync.cli.progress import ProgressBar
from efsync.core.errors import EfsyncError, explain
from efsync.core.events import Aside, Difference, Estimate, Event, Failure, Notice, Progress, Usage
from efsync.core.quantities import format_now
from efsync.core.results import Summary, UsageResult
from efsync.core.text import printable
from efsync.core.wording import complaint, lines_for, progress_line
from efsync.engine.control import Control

_PLAIN_PROGRESS_SECONDS = 10.0
_JSON_PROGRESS_SECONDS = 0.5
_LIKE_WARNINGS_SHOWN = 3
_ROWS_IN_A_WRITE = 500


class Output:
    def __init__(self, flags: Mapping[str, Any], data_on_stdout: bool = False) -> None:
        self.json = bool(flags.get("json"))
        self.quiet = bool(flags.get("quiet"))
        self.verbose = bool(flags.get("verbose"))
        self.dry_run = bool(flags.get("dry_run"))
        self.control = Control()
        self.advice = ""  # what to do after an interruption
        self.events = 0
        self.exit_code = 0
        self._debug = bool(flags.get("debug"))
        self._text = sys.stderr if data_on_stdout and not self.json else sys.stdout
        self._has_summary = self._has_staged = False
        self._warnings: Counter[str] = Counter()  # how many paths each message was about
        self._estimate: Estimate | None = None
        self._rows: list[str] = []
        self._bar = ProgressBar()
        self._progress_at = time.monotonic()

    def __call__(self, event: Event) -> None:
        self.events += 1
        if isinstance(event, Summary):
            self.conclude(event)
        else:
            self._show(event)

    def conclude(self, result: Summary, silently: bool = False) -> None:
        self._has_summary, self.exit_code = True, result.exit_code
        self._wind_up()
        if self.json or not silently:
            self._show(result)
        if self._estimate:  # people get it last, and also under --quiet
            self._print(self._estimate)

    def _show(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._progress(event)
        elif self.json:
            self.record(event.as_dict())
        elif isinstance(event, Failure | Notice):
            self._complain(event)
        elif isinstance(event, Estimate):
            self._estimate = event
        elif not self.quiet or isinstance(event, Difference | Usage | UsageResult):
            self._print(event)

    def _print(self, event: Event) -> None:
        for line in lines_for(event, self.dry_run):
            self._write(self._text, printable(line))

    def record(self, fields: Mapping[str, Any]) -> None:
        self._write(self._text, _json_line(fields))

    def say(self, line: str) -> None:
        """A line for people, unless they asked for JSON or for quiet."""
        if not (self.json or self.quiet):
            self._write(self._text, printable(line))

    def row(self, event: Event, line: str) -> None:
        """One of very many lines, which go out in batches."""
        self._rows.append(_json_line(event.as_dict()) if self.json else printable(line))
        if len(self._rows) >= _ROWS_IN_A_WRITE:
            self.flush()

    def flush(self) -> None:
        if self._rows:
            rows, self._rows = self._rows, []
            self._write(self._text, "\n".join(rows))

    @property
    def is_read(self) -> bool:
        return getattr(self._text, "is_read", True)

    def _write(self, stream: TextIO, line: str) -> None:
        self.flush()
        self._bar.clear()
        stream.write(line + "\n")

    def _complain(self, event: Failure | Notice) -> None:
        if isinstance(event, Notice):
            if self.quiet and isinstance(event, Aside):
                return
            self._warnings[event.message] += bool(event.path and not self.verbose)
            if self._warnings[event.message] > _LIKE_WARNINGS_SHOWN:
                return
        self._write(sys.stderr, printable(f"efsync: {complaint(event)}"))

    def _wind_up(self) -> None:
        """Takes the progress bar away, and counts the warnings that were held back."""
        self.flush()
        self._bar.close()
        warnings, self._warnings = self._warnings, Counter()
        for message, count in warnings.items():
            if count > _LIKE_WARNINGS_SHOWN:
                self._complain(Notice(f"{count - _LIKE_WARNINGS_SHOWN:,} more (-v lists them): {message}"))

    def _progress(self, event: Progress) -> None:
        pause = _JSON_PROGRESS_SECONDS if self.json else _PLAIN_PROGRESS_SECONDS
        if self.quiet:
            return
        if event.staged and not self._has_staged:
            self._has_staged = True
            self.say("New directories are staged hidden, and appear when complete.")
        if not self.json and sys.stderr.isatty():
            self._bar.draw(event)
        elif time.monotonic() - self._progress_at >= pause:
            self._progress_at = time.monotonic()
            if self.json:
                self.record(event.as_dict())
            else:
                self._write(sys.stderr, progress_line(event))

    @contextmanager
    def session(self, empty: Summary | None = None) -> Iterator[None]:
        """Handles signals and errors around a command's work, and then exits.

        `empty` is the summary that JSON ends with if the command never got to its own.
        """
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as nohup sets it
                signal.signal(number, self.control.interrupt)
        try:
            yield
        except KeyboardInterrupt:
            self.exit_code = 128 + (self.control.signal or signal.SIGINT)
        except Exception as error:
            if not self._has_summary:  # a fault that comes after the summary was reported with it
                self._report(error)
        finally:
            self._wind_up()
        code = self.exit_code
        if empty and self.json and not self._has_summary:
            empty.exit_code, empty.interrupted, empty.failed = code, code > 128, int(code < 128)
            self(empty)
        if code > 128:
            self._write(sys.stderr, f"Interrupted. {'' if self.dry_run else self.advice}".rstrip())
        if failure := getattr(sys.stdout, "failure", None):
            self._complain(Failure(f"the output is incomplete: {explain(failure)}", "standard output"))
            code = code or 1
        raise SystemExit(code)

    def _report(self, error: Exception) -> None:
        if self._debug:
            raise error
        hint = "" if isinstance(error, EfsyncError | OSError) else " (--debug shows where)"
        where = getattr(error, "filename", None)
        self(Failure(explain(error) + hint, where and str(where)))
        self.exit_code = error.exit_code if isinstance(error, EfsyncError) else 1


def _json_line(fields: Mapping[str, Any]) -> str:
    """It is ASCII, so a name that is not UTF-8 stays valid as \\udcXX escapes."""
    return json.dumps({**fields, "time": format_now()})
