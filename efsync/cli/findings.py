"""Prints doctor's findings for people: what to mend comes first, and what is fine only under -v."""

import shutil
import textwrap

from efsync.cli.output import Output
from efsync.core.events import Failure
from efsync.core.text import counted, printable
from efsync.doctor.findings import ADVICE, OK, PROBLEM, UNKNOWN, Diagnosis, Finding

_MOST_URGENT_FIRST = [PROBLEM, ADVICE, UNKNOWN, OK]
_INDENT = " " * 11


def print_findings(output: Output, findings: list[Finding], diagnosis: Diagnosis) -> None:
    by_subject: dict[str, list[Finding]] = {}
    for finding in findings:
        by_subject.setdefault(finding.subject, []).append(finding)
        if output.quiet and finding.status == PROBLEM:
            output(Failure(f"{finding.check}: {finding.value}", finding.subject))
    for subject, found in by_subject.items():
        # Whether a bucket keeps versions decides what a backup is worth, so that always shows.
        shown = [each for each in found if output.verbose or each.needs_mending or each.check == "versions"]
        if shown:
            output.say(subject)
            _print_subject(output, sorted(shown, key=lambda each: _MOST_URGENT_FIRST.index(each.status)))
            output.say("")
        elif subject in diagnosis.targets:
            output.say(f"{subject}: nothing to mend")
            output.say("")
    hint = "" if output.verbose else " -v shows them all."
    problems = counted(diagnosis.problems, "problem")
    output.say(
        f"{problems}, {diagnosis.advice} with advice, {diagnosis.ok} ok, {diagnosis.unknown} unknown.{hint}"
    )


def _print_subject(output: Output, findings: list[Finding]) -> None:
    width, last_fix = min(max(shutil.get_terminal_size().columns, 40), 110), None

    def paragraph(text: str, start: str) -> None:
        wrapper = textwrap.TextWrapper(width, start, _INDENT, break_long_words=False, break_on_hyphens=False)
        for line in wrapper.wrap(printable(text)):
            output.say(line)

    for finding in findings:
        paragraph(f"{finding.check}: {finding.value}", f"  {finding.status:9}")
        if output.verbose or finding.needs_mending:
            paragraph(finding.why, _INDENT)
        if finding.fix:  # It is not wrapped, so that it can be pasted.
            output.say(_INDENT + ("(the same command)" if finding.fix == last_fix else f"$ {finding.fix}"))
            last_fix = finding.fix
