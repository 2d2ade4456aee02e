"""--manifest: a CSV file with a row for each file."""

import csv
import os
import re
from collections.abc import Iterable
from contextlib import suppress

from efsync.core.errors import FatalError, UsageError, explain
from efsync.core.events import Failure
from efsync.core.quantities import format_moment
from efsync.work.content import format_checksum
from efsync.work.outcome import Outcome
from efsync.work.results import Row

_NOT_TEXT = re.compile(
    r"""[-+=@'"\s#].*                                # a formula, or what a spreadsheet strips
      | [\d\s.,:/%()$€£e+-]*\d[\d\s.,:/%()$€£e+-]*([ap]m?)?   # a number, date or time
      | (\d+[-/\ ]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/\ ,\d]*
      | \d{4}-\d\d-\d\dT[\d:.]+Z? | true | false""",
    re.I | re.S | re.X,
)


class Manifest:
    def __init__(self, path: str, append: bool) -> None:
        self._path = path
        try:
            self._file = open(path, "a" if append else "w", encoding="utf-8", newline="")  # noqa: SIM115
        except OSError as error:
            raise UsageError(f"--manifest: cannot write {path}: {explain(error)}") from None
        self._writer = csv.writer(self._file, quoting=csv.QUOTE_NONNUMERIC)
        if not os.fstat(self._file.fileno()).st_size:
            self._write([("path", "size", "mtime", "checksum", "result")])

    def take_in(self, out: Outcome) -> None:
        failures = [
            Row(event.path, "failed") for event in out.events if isinstance(event, Failure) and event.path
        ]
        if not (rows := out.rows + failures):
            return
        self._write(
            (
                _as_text(row.path),
                row.size,
                "" if row.mtime_ns is None else format_moment(row.mtime_ns),
                format_checksum(row.checksum),
                row.result,
            )
            for row in rows
        )

    def _write(self, lines: Iterable[Iterable[object]]) -> None:
        try:
            self._writer.writerows(lines)
            self._file.flush()
        except OSError as error:
            raise FatalError(f"cannot write the manifest {self._path}: {explain(error)}") from None

    def close(self) -> None:
        with suppress(OSError):  # `_write` has reported it
            self._file.close()


def _as_text(path: str) -> str:
    """With ./ in front, a path names the same file, and no spreadsheet takes it for anything but text."""
    path = os.fsencode(path).decode(errors="backslashreplace")
    return f"./{path}" if _NOT_TEXT.fullmatch(path) else path
