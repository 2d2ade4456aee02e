"""Draws doctor's findings for people."""

import shutil
import textwrap

from efsync.cli.output import Output
from efsync.core.events import Event, Failure
from efsync.core.text import counted, printable
from efsync.doctor.findings import ADVICE, PROBLEM, Diagnosis, Finding

_INDENT = " " * 11


class FindingPrinter:
    def __init__(self, output: Output, verbose: bool, quiet: bool) -> None:
        self._output, self._verbose, self._quiet = output, verbose, quiet
        self._width = min(max(shutil.get_terminal_size().columns, 40), 110)
        self._subject: str | None = None
        self._last_fix: str | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Diagnosis):
            problems = counted(event.problems, "problem")
            self._output.say("")
            self._output.say(
                f"{problems}, {event.advice} with advice, {event.ok} ok, {event.unknown} unknown."
            )
        elif isinstance(event, Finding):
            if self._quiet and event.status == PROBLEM:
                self._output(Failure(f"{event.check}: {event.value}", event.subject))
            self._finding(event)

    def _finding(self, finding: Finding) -> None:
        if finding.subject != self._subject:
            if self._subject is not None:
                self._output.say("")
            self._subject, self._last_fix = finding.subject, None
            self._output.say(finding.subject)
        self._wrapped(f"{finding.check}: {finding.value}", f"  {finding.status:9}")
        if self._verbose or finding.status in (ADVICE, PROBLEM):
            self._wrapped(finding.why, _INDENT)
        if finding.fix:
            # On one line, so that it can be pasted.
            self._output.say(
                _INDENT + ("(the same command)" if finding.fix == self._last_fix else f"$ {finding.fix}")
            )
            self._last_fix = finding.fix

    def _wrapped(self, text: str, first: str) -> None:
        wrapper = textwrap.TextWrapper(
            self._width, first, _INDENT, break_long_words=False, break_on_hyphens=False
        )
        for line in wrapper.wrap(printable(text)):
            self._output.say(line)
