"""Shows a command's events, as JSON lines or for people, and turns its end into an exit code."""

import json
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TextIO

from efsync.cli.progress import ProgressBar
from efsync.core.errors import EfsyncError, explain
from efsync.core.events import (
    Aside,
    Difference,
    Estimate,
    Event,
    Failure,
    File,
    Files,
    Listed,
    Notice,
    Progress,
    Snapshot,
    Usage,
)
from efsync.core.quantities import format_now
from efsync.core.results import Summary, UsageResult
from efsync.core.text import printable
from efsync.core.wording import complaint, file_line, file_lines, lines_for, progress_line
from efsync.engine.control import Control

_PLAIN_PROGRESS_SECONDS = 10.0
_JSON_PROGRESS_SECONDS = 0.5
_LIKE_WARNINGS_SHOWN = 3
_ROWS = (File, Listed)  # there may be millions, so they go out in batches, at least with each Progress
_ROWS_IN_A_WRITE = 500


class Output:
    def __init__(self, flags: Mapping[str, Any], data_on_stdout: bool = False) -> None:
        self.json = bool(flags.get("json"))
        self.quiet = bool(flags.get("quiet"))
        self.verbose = bool(flags.get("verbose"))
        self.dry_run = bool(flags.get("dry_run"))
        self.control = Control()
        self.row_line: Callable[[Any], str] = partial(file_line, dry_run=self.dry_run)
        self.advice = ""  # what to do after an interruption
        self.events = 0
        self.exit_code = 0
        self._debug = bool(flags.get("debug"))
        self._text = sys.stderr if data_on_stdout and not self.json else sys.stdout
        self._has_summary = self._has_staged = False
        self._warnings: Counter[str] = Counter()  # how many paths each message was about
        self._estimate: Estimate | None = None
        self._rows: list[Any] = []  # File and Listed events that wait to be written
        self._bar = ProgressBar()
        self._progress_at = time.monotonic()

    def __call__(self, event: Event) -> None:
        self.events += 1
        if isinstance(event, _ROWS):
            if self.json or not self.quiet or isinstance(event, Listed):
                self.add_row(event)
        elif isinstance(event, Summary):
            self.conclude(event)
        else:
            self._show(event)

    def add_row(self, event: Event) -> None:
        self._rows.append(event)
        if len(self._rows) >= _ROWS_IN_A_WRITE:
            self.flush()

    def conclude(self, result: Summary, silently: bool = False) -> None:
        self._has_summary, self.exit_code = True, result.exit_code
        self._wind_up()
        if self.json or not silently:
            self._show(result)
        if self._estimate:  # people get it last, and also under --quiet
            self._print(self._estimate)

    def _show(self, event: Event) -> None:
        if isinstance(event, Progress):
            self.flush()
            self._progress(event)
        elif isinstance(event, Files):
            if event.paths and (self.json or not self.quiet):
                self._write(
                    self._text, _json_files(event) if self.json else file_lines(event, self.dry_run)[:-1]
                )
        elif self.json:
            self.record(event.as_dict())
        elif isinstance(event, Failure | Notice):
            self._complain(event)
        elif isinstance(event, Estimate):
            self._estimate = event
        elif (
            not self.quiet
            or isinstance(event, Difference | Usage | UsageResult)
            or _is_listed_snapshot(event)
        ):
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

    def flush(self) -> None:
        if self._rows:
            rows, self._rows = self._rows, []
            text = _json_lines(rows) if self.json else "\n".join(map(printable, map(self.row_line, rows)))
            self._write(self._text, text)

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
        except BrokenPipeError:  # the reader of the data has left, as head does
            raise SystemExit(128 + signal.SIGPIPE) from None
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


def _is_listed_snapshot(event: Event) -> bool:
    return isinstance(event, Snapshot) and event.action == "kept"


def _json_line(fields: Mapping[str, Any]) -> str:
    """It is ASCII, so a name that is not UTF-8 stays valid as \\udcXX escapes."""
    return json.dumps({**fields, "time": format_now()})


def _json_lines(rows: list[Event]) -> str:
    """Encodes them as one list, which is several times faster, and cuts that between its objects.

    No name can hold the text that marks a cut, because JSON escapes the quotes in a name.
    """
    now = format_now()
    text = json.dumps([{"event": row.event, **vars(row), "time": now} for row in rows])
    return text[1:-1].replace('}, {"event": ', '}\n{"event": ')


def _json_files(event: Files) -> str:
    start, end = f'{{"event": "file", "action": "{event.action}", "path": ', f', "time": "{format_now()}"}}'
    paths = map(json.JSONEncoder().encode, event.paths)
    return "\n".join(
        [f'{start}{path}, "bytes": {size}{end}' for path, size in zip(paths, event.sizes, strict=True)]
    )
