"""--manifest: a CSV file with a row for each file."""

import csv
import io
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import accumulate

from efsync.config.options import Options
from efsync.core.errors import FatalError, UsageError, explain
from efsync.core.events import Failure
from efsync.core.quantities import format_moment
from efsync.engine.report import Report
from efsync.engine.scratch import SortedRows, encoded
from efsync.work.content import format_checksum
from efsync.work.expected import escaped
from efsync.work.job import Command
from efsync.work.outcome import Outcome
from efsync.work.results import Row
from efsync.work.safety import judge
from efsync.work.visit import ARRIVED

# A stored format. Version 1 has the first five columns.
COLUMNS = ("path", "size", "mtime", "checksum", "result", "kind", "mode", "uid", "gid", "target")
_WIDTHS = (5, len(COLUMNS))
_NOT_TEXT = re.compile(
    r"""[-+=@'"\s#].*                                # a formula, or what a spreadsheet strips
      | [\d\s.,:/%()$€£e+-]*\d[\d\s.,:/%()$€£e+-]*([ap]m?)?   # a number, date or time
      | (\d+[-/\ ]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/\ ,\d]*
      | \d{4}-\d\d-\d\dT[\d:.]+Z? | true | false""",
    re.I | re.S | re.X,
)


@contextmanager
def keeping_manifest(path: str, command: Command, options: Options, report: Report) -> Iterator[None]:
    if options.dry_run:
        _width_of(path)  # it meets the same refusal as a real run
        report.warn(f"a dry run does not write the manifest {path}")
        yield
        return
    # The files that an earlier run moved or copied do not come up again in these runs.
    append = command == "move" or options.retry_failed or report.has_manifest
    with closing(Manifest(path, append)) as manifest, report.observed_by(manifest.take_in):
        report.has_manifest = True
        yield
        try:
            manifest.flush()
        except FatalError as error:
            report.fatal = report.fatal or error


def _width_of(path: str) -> int:
    """The columns of the manifest that is there, or 0 if none is. Any other file is refused."""
    widths = {_encoded([COLUMNS[:width]]).rstrip(): width for width in _WIDTHS}
    try:
        return widths.get(judge.confirm_own_record(path, list(widths)), 0)
    except judge.Stays:
        raise UsageError(
            f"--manifest: {path} exists, and is no manifest as efsync writes it; name a new file"
        ) from None
    except OSError as error:
        raise UsageError(f"--manifest: cannot read {path}: {explain(error)}") from None


class Manifest:
    def __init__(self, path: str, append: bool) -> None:
        self._path = path
        width = _width_of(path)
        self._width = width if append and width else len(COLUMNS)
        try:
            if append and width:
                _end_with_whole_row(path)
            self._file = open(path, "ab" if append else "wb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise UsageError(f"--manifest: cannot write {path}: {explain(error)}") from None
        info = os.fstat(self._file.fileno())
        self._is_file = stat.S_ISREG(info.st_mode)
        self._is_broken = False
        self._digests = SortedRows()  # of the files that move has yet to remove
        if not info.st_size:
            self._write([COLUMNS])

    def take_in(self, out: Outcome) -> None:
        failures = [
            Row(event.path, "failed") for event in out.events if isinstance(event, Failure) and event.path
        ]
        self._digests.add(
            (0, encoded(row.path), b"", row.sha256) for row in out.rows if row.result == ARRIVED
        )
        if rows := [row for row in out.rows + failures if row.result != ARRIVED]:
            self._write([self._cells(row)[: self._width] for row in rows])

    def _cells(self, row: Row) -> tuple[object, ...]:
        digest = row.sha256 or (
            row.result in ("moved", "kept") and self._digests.get(0, encoded(row.path), b"")
        )
        return (
            _as_text(row.path),
            row.size,
            "" if row.mtime_ns is None else format_moment(row.mtime_ns),
            f"sha256:{digest.hex()}" if digest else format_checksum(row.checksum),
            row.result,
            "" if row.kind is None else row.kind.name.lower(),
            "" if row.mode is None else f"{row.mode & 0o7777:04o}",
            row.uid,
            row.gid,
            _as_text(row.target or ""),
        )

    def _write(self, rows: Sequence[Iterable[object]]) -> None:
        """On a full disk, the file ends with the last row that fits whole."""
        data, written = _encoded(rows), 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            ends = accumulate((len(_encoded([row])) for row in rows), initial=0)
            whole = max(end for end in ends if end <= written)
            with suppress(OSError):
                self._file.truncate(self._file.seek(whole - written, os.SEEK_CUR))
            raise self._failure(error) from None

    def flush(self) -> None:
        try:
            if self._is_file and not self._is_broken:
                os.fsync(self._file.fileno())
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> FatalError:
        self._is_broken = True
        return FatalError(f"cannot write the manifest {self._path}: {explain(error)}")

    def close(self) -> None:
        self._digests.close()
        with suppress(OSError):  # `flush` has reported it
            self._file.close()


def _encoded(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode()


def _end_with_whole_row(path: str) -> None:
    """Cuts off the part of a row that a kill or a power cut left."""
    with open(path, "r+b") as file:
        end, row, columns = 0, b"", 0
        for line in file:
            row += line
            if row.endswith(b"\n") and not row.count(b'"') % 2:  # otherwise the line ends inside a name
                end, row, columns = end + len(row), b"", columns or row.count(b",") + 1
        file.truncate(end)
        cells = next(csv.reader([row.decode(errors="replace").replace("\0", "")]), [])
        if row.rstrip(b"\r").endswith(b'"') and not row.count(b'"') % 2 and len(cells) == columns:
            file.seek(end)
            file.write(row.rstrip(b"\r") + b"\r\n")  # only its line break was missing


def _as_text(path: str) -> str:
    """With ./ in front, a path names the same file, and no spreadsheet takes it for anything but text."""
    path = escaped(path)
    return f"./{path}" if _NOT_TEXT.fullmatch(path) else path
