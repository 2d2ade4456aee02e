"""A row of the table: who takes part, how one run goes, and what efsync must reach."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from scripts.benchmarking.datasets import MIB
from scripts.benchmarking.tools import Tool


@dataclass
class Work:
    """A row once it is set up."""

    attempt: Callable  # Tool -> Run, checked and cleared away.
    files: int | None = None
    bytes: int | None = None
    floor_seconds: float | None = None


@dataclass
class Row:
    name: str
    title: str
    set_up: Callable  # A context manager: Lab -> Work.
    tools: list[Tool]
    goals: list
    needs: tuple[str, ...]
    once: list[Tool] = field(default_factory=list)  # Too slow to repeat.


@dataclass
class Verdict:
    goal: str
    reached: str | None = None  # None: a run that it needs is missing.
    met: bool = False


def median(runs, figure="seconds"):
    return statistics.median(run[figure] for run in runs)


class Faster:
    """`subject` is at least `times` as fast as the quickest of `peers`."""

    def __init__(self, times, *peers, subject="efsync", text=None):
        self.times, self.subject = times, subject
        self.peers = [peer.label for peer in peers]
        against = self.peers[0] if len(peers) == 1 else f"the better of {' and '.join(self.peers)}"
        self.text = text or f"{times:.1f}x {against}"

    def judge(self, runs):
        if not all(label in runs for label in [self.subject, *self.peers]):
            return Verdict(self.text)
        ratio = min(median(runs[peer]) for peer in self.peers) / median(runs[self.subject])
        return Verdict(self.text, f"{ratio:.2f}x", ratio >= self.times)


class CpuWithin:
    """efsync takes at most `share` of the CPU time that `peer` takes."""

    def __init__(self, share, peer):
        self.share, self.peer = share, peer.label

    def judge(self, runs):
        text = f"at most {self.share:.0%} of the CPU time of {self.peer}"
        if "efsync" not in runs or self.peer not in runs:
            return Verdict(text)
        ratio = median(runs["efsync"], "cpu_seconds") / median(runs[self.peer], "cpu_seconds")
        return Verdict(text, f"{ratio:.0%}", ratio <= self.share)


class TimeWithin:
    """`subject` takes at most `times` as long as `base`."""

    figure, called = "seconds", "time"

    def __init__(self, times, subject, base):
        self.times, self.subject, self.base = times, subject.label, base.label

    def judge(self, runs):
        text = f"{self.subject}: at most {self.times:g}x the {self.called} of {self.base}"
        if self.subject not in runs or self.base not in runs:
            return Verdict(text)
        ratio = median(runs[self.subject], self.figure) / median(runs[self.base], self.figure)
        return Verdict(text, f"{ratio:.2f}x", ratio <= self.times)


class MemoryWithin(TimeWithin):
    figure, called = "peak_pss", "memory"


class AtMost:
    """A figure of `subject`: the median for a time, the worst run's for anything else."""

    def __init__(self, limit, figure, unit, subject="efsync", divisor=1):
        self.limit, self.figure, self.unit, self.subject, self.divisor = limit, figure, unit, subject, divisor

    def judge(self, runs):
        text = f"{self.subject}: at most {self.limit:g} {self.unit}"
        if self.subject not in runs:
            return Verdict(text)
        choose = statistics.median if self.figure == "seconds" else max
        value = choose(run[self.figure] for run in runs[self.subject]) / self.divisor
        return Verdict(text, f"{value:.3g}" if value < 100 else f"{value:,.0f}", value <= self.limit)


class StreamsOfPages:
    """`subject` lists at least `times` as fast as a client that asks for one page after another."""

    def __init__(self, times, page_seconds, subject):
        self.times, self.page_seconds, self.subject = times, page_seconds, subject.label

    def judge(self, runs):
        text = f"{self.times:g}x one stream of pages"
        if not (own := runs.get(self.subject)):
            return Verdict(text)
        ratio = median(own, "fewest_pages") * self.page_seconds / median(own)
        return Verdict(text, f"{ratio:.1f}x", ratio >= self.times)


class PagesWithin:
    """In its worst run, `subject` sends at most `times` as many requests as the keys fill pages."""

    def __init__(self, times, subject):
        self.times, self.subject = times, subject.label

    def judge(self, runs):
        text = f"at most {self.times:g}x the pages of one stream"
        if not (own := runs.get(self.subject)):
            return Verdict(text)
        pages, fewest = max((run["pages"], run["fewest_pages"]) for run in own)
        return Verdict(text, f"{pages / fewest:.2f}x ({pages} pages)", pages <= self.times * fewest)


def pss_within(mebibytes, subject="efsync"):
    return AtMost(mebibytes, "peak_pss", "MiB PSS", subject, MIB)


class OnlyPartsInFlightResent:
    def judge(self, runs):
        text = "sends again no more than was in flight (a part for each connection)"
        measured = [run for run in runs.get("efsync", []) if run["resent_bytes"] is not None]
        if not measured:
            return Verdict(text)
        worst = max(measured, key=lambda run: run["resent_bytes"] / run["in_flight_bytes"])
        reached = f"{worst['resent_bytes'] / MIB:.0f} of {worst['in_flight_bytes'] / MIB:.0f} MiB"
        return Verdict(text, reached, worst["resent_bytes"] <= worst["in_flight_bytes"])
