"""Reads a manifest, also as a spreadsheet has saved it, or the output of sha256sum."""

import codecs
import csv
import io
import posixpath
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, islice

from efsync.core.checksums import WIDTHS
from efsync.core.errors import UsageError, explain
from efsync.core.quantities import format_moment, nanoseconds
from efsync.work.expected import Expected

_TITLE_LINES = 20
_NEEDED = {"path", "size", "checksum", "result"}
_RESULTS = {
    *("copied", "linked", "unchanged", "mended", "growing", "skipped", "pending", "failed"),
    *("moved", "kept", "matched", "differs", "missing", "extra"),
}
_SUM_LINES = (
    re.compile(r"(?P<escapes>\\?)(?P<sum>[0-9a-fA-F]{64}) [ *]?(?P<path>.+)", re.S),
    re.compile(r"(?P<escapes>\\?)SHA2?-?256 ?\((?P<path>.+)\) ?= (?P<sum>[0-9a-fA-F]{64})", re.S),  # --tag
)
_DIGITS = {"sha256": 64} | {name: 2 * width for name, width in WIDTHS.items()}
_WHOLE_NUMBER = re.compile(r"(\d{1,3}(?:[.,'’\s]\d{3})+|\d{1,18})(?:[.,]00?)?")  # noqa: RUF001


def _escaped(text: str) -> str:
    """As `expected.escaped`, for a name that was read as UTF-8 whatever the locale is."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


class ProofReader:
    def __init__(self, path: str, roots: Iterable[str]) -> None:
        """`roots` spell the directory to be verified. A full path in the file must lie below one."""
        self._path = path
        self._roots = [root.rstrip("/") + "/" for root in roots]
        self._line = 0
        self.is_list_of_sums = False
        self.unread_columns: set[str] = set()  # a spreadsheet has changed cells in them beyond use

    def rows(self) -> Iterator[Expected]:
        try:
            with open(0 if self._path == "-" else self._path, "rb", closefd=self._path != "-") as raw:
                is_utf16 = raw.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
                text = io.TextIOWrapper(raw, "utf-16" if is_utf16 else "utf-8-sig", "surrogateescape", "")
                yield from self._rows_of(iter(lambda: text.readline(1 << 20), ""))
        except OSError as error:
            raise UsageError(f"--against: cannot read {self._path}: {explain(error)}") from None
        except (csv.Error, UnicodeError) as error:
            raise self._mistake(f"it cannot be read as CSV in UTF-8 ({error})") from None

    def _mistake(self, what: str) -> UsageError:
        return UsageError(f"--against: {self._path}, line {self._line}: {what}")

    def _rows_of(self, lines: Iterator[str]) -> Iterator[Expected]:
        first = list(islice(lines, _TITLE_LINES))
        for number, line in enumerate(first):
            if any(pattern.fullmatch(line.rstrip("\r\n")) for pattern in _SUM_LINES):
                self.is_list_of_sums = True
                return self._sums(chain(first, lines))
            for delimiter in ",;\t|":
                header = [cell.strip().lower() for cell in line.replace('"', "").split(delimiter)]
                if _NEEDED.issubset(header):
                    return self._manifest(chain(first[number + 1 :], lines), header, delimiter, number + 1)
        raise UsageError(
            f"--against: {self._path} is neither a manifest, with its columns path, size, checksum and "
            "result, nor the output of sha256sum"
        )

    def _sums(self, lines: Iterable[str]) -> Iterator[Expected]:
        for self._line, line in enumerate(lines, 1):
            line = line.rstrip("\r\n").removeprefix("\ufeff")
            if not line.strip() or line.startswith("#"):
                continue
            match = next(filter(None, (pattern.fullmatch(line) for pattern in _SUM_LINES)), None)
            if not match:
                raise self._mistake("expected a SHA-256 and a name, as sha256sum writes them")
            path = match["path"]
            if match["escapes"]:
                path = re.sub(r"\\(.)", lambda found: {"n": "\n", "r": "\r"}.get(found[1], found[1]), path)
            yield Expected(
                self._relative(posixpath.normpath(path)), checksum=f"sha256:{match['sum'].lower()}"
            )

    def _manifest(
        self, lines: Iterable[str], header: list[str], delimiter: str, skipped: int
    ) -> Iterator[Expected]:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        for cells in reader:
            self._line = skipped + reader.line_num
            row = {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
            result = row.get("result", "").lower()
            if result in ("result", "extra") or not any(row.values()):
                continue  # the header of a second file; an entry that SRC lacked; an empty row
            if result not in _RESULTS:
                raise self._mistake(f"{result!r} is no result; the row is cut short or has been edited")
            row |= {
                name: cell for name, cell in zip(header, cells, strict=False) if name in ("path", "target")
            }
            yield self._expected(row, result)

    def _expected(self, row: dict[str, str], result: str) -> Expected:
        path, target, checksum = row.get("path", ""), row.get("target", ""), row.get("checksum", "").lower()
        if _escaped(path + target) != path + target:
            raise self._mistake("it is not UTF-8; in the spreadsheet, save it as CSV UTF-8")
        match = re.fullmatch(r"(\w+):([0-9a-f]+)(/\d{1,18})?", checksum)
        if checksum and not (match and _DIGITS.get(match[1]) == len(match[2])):
            raise self._mistake(f"{checksum!r} is no checksum")
        return Expected(
            self._relative(path.removeprefix("./")),
            result,
            checksum,
            row.get("kind", "").lower(),
            self._number(row, "size"),
            self._moment(row.get("mtime", "")),
            self._number(row, "mode", base=8),
            self._number(row, "uid"),
            self._number(row, "gid"),
            target,
        )

    def _relative(self, path: str) -> str:
        inside = next((path[len(root) :] for root in self._roots if path.startswith(root)), path)
        if self.is_list_of_sums and inside.startswith(("/", "../")):
            raise self._mistake(f"{path} is not below {self._roots[0]}; names must be relative to it")
        if not inside:
            raise self._mistake("it has no path")
        return _escaped(inside)

    def _number(self, row: dict[str, str], column: str, base: int = 10) -> int | None:
        """Reads 7738, 7,738 and 7738.0. A large number that was rounded to 1.2E+11 is of no use."""
        text = row.get(column, "")
        match = _WHOLE_NUMBER.fullmatch(text)
        digits = re.sub(r"\D", "", match[1]) if match else ""
        if digits and len(digits) <= 18 and int(max(digits)) < base:
            return int(digits, base)
        if text:
            self.unread_columns.add(column)
        return None

    def _moment(self, text: str) -> str:
        """One that was turned into a date has lost its zone and its fraction."""
        try:
            if text and datetime.fromisoformat(text).tzinfo:
                return format_moment(nanoseconds(text))
        except ValueError:
            pass
        if text:
            self.unread_columns.add("mtime")
        return ""
