"""Draws bench's plan, progress and tables for people."""

import shutil
import sys
import textwrap
from collections.abc import Iterator

from efsync.bench.results import Measuring, Plan, Results
from efsync.bench.tables import Table, tables
from efsync.cli.output import Output
from efsync.core.events import Event
from efsync.core.quantities import format_size
from efsync.core.text import printable


class MeasurementPrinter:
    def __init__(self, output: Output, quiet: bool) -> None:
        self._output, self._quiet = output, quiet
        self._width = min(max(shutil.get_terminal_size().columns, 40), 110)
        self._label: str | None = None

    def __call__(self, event: Event) -> None:
        if self._output.json:
            self._output(event)
        elif isinstance(event, Plan):
            written, held = format_size(event.bytes_written), format_size(event.bytes_held)
            self._output.say(f"{event.label}: will write up to {written} ({held} at a time), in")
            self._output.say(f"  {event.folder}")
        elif isinstance(event, Measuring):
            self._progress(event)
        elif isinstance(event, Results):
            for line in self._lines(event):
                self._output.say(line)
        else:
            self.clear_progress()
            self._output(event)

    def clear_progress(self) -> None:
        if self._label is not None and sys.stderr.isatty():
            print("\x1b[K", end="", file=sys.stderr, flush=True)

    def _progress(self, event: Measuring) -> None:
        """On a terminal one line is rewritten; elsewhere each target gets one."""
        if self._quiet:
            return
        if sys.stderr.isatty():
            line = printable(f"Measuring {event.label}: {event.what}")[: self._width - 1]
            print(f"{line}\x1b[K", end="\r", file=sys.stderr, flush=True)
        elif event.label != self._label:
            print(printable(f"Measuring {event.label}"), file=sys.stderr, flush=True)
        self._label = event.label

    def _lines(self, results: Results) -> Iterator[str]:
        answer = ["", "Answer", *(line for sentence in results.answer for line in self._wrapped(sentence))]
        answer_last = sys.stdout.isatty()  # where the tables would scroll it off the screen
        yield from () if answer_last else answer
        for table in tables(results):
            yield from ("", table.title, *_aligned(table), *self._wrapped(table.note))
        yield from ("", "Method")
        for paragraph in results.method:
            yield from self._wrapped(paragraph)
        yield from answer if answer_last else ()

    def _wrapped(self, text: str) -> list[str]:
        return textwrap.wrap(printable(text), self._width, initial_indent="  ", subsequent_indent="  ")


def _aligned(table: Table) -> Iterator[str]:
    rows = [[column.lstrip(">") for column in table.columns], *table.rows]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(table.columns, row, widths, strict=True)
        padded = (
            cell.rjust(width) if name.startswith(">") else cell.ljust(width) for name, cell, width in cells
        )
        yield ("  " + "  ".join(padded)).rstrip()
