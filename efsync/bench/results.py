"""What bench reports, as in its JSON. It is a stored format: a change of meaning needs a new VERSION."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from efsync.core.events import Event

VERSION = 1

# A timing's name is a group and an operation, such as "tree-write".
GROUPS = {
    "tree": "Small files in directories",
    "flat": "Small files in one directory",
    "large": "One large file",
}
OPERATIONS = {
    "write": "write",
    "list": "list",
    "read": "read",
    "delete": "delete",
    "discard": "read and throw away",
    "copy": "server-side copy",
}


class Run(NamedTuple):
    seconds: float
    retried: bool


@dataclass
class Timing:
    """The same work, timed once for each repeat."""

    files: int
    bytes: int  # 0 where no content moves
    seconds: list[float] = field(default_factory=list)
    retried: int = 0  # runs in which a request failed or stalled, and so which include a wait

    def add(self, run: "Run") -> None:
        self.seconds.append(run.seconds)
        self.retried += run.retried

    def extend(self, other: "Timing") -> None:
        self.seconds += other.seconds
        self.retried += other.retried

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def files_a_second(self) -> float:
        return self.files / self.median

    @property
    def bytes_a_second(self) -> float:
        return self.bytes / self.median

    @property
    def spread(self) -> float:
        """From the quickest repeat to the slowest, as a share of the median."""
        return (max(self.seconds) - min(self.seconds)) / self.median

    def rates(self, amount: float) -> tuple[float, float, float]:
        """The median, lowest and highest rate at which the runs got through `amount`."""
        return amount / self.median, amount / max(self.seconds), amount / min(self.seconds)


@dataclass
class Latency:
    samples: int
    p50: float  # seconds
    p90: float
    p99: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Latency":
        """Percentiles by nearest rank, so each is a time that was really measured."""
        ordered = sorted(seconds)
        p50, p90, p99 = (ordered[math.ceil(len(ordered) * percent / 100) - 1] for percent in (50, 90, 99))
        return cls(len(ordered), p50, p90, p99)


@dataclass
class Step:
    """Small files written with a fixed number of operations in flight."""

    processes: int
    threads: int
    timing: Timing

    @property
    def in_flight(self) -> int:
        return self.processes * self.threads


@dataclass
class PartStep:
    part_size: int
    timing: Timing


@dataclass
class Trial:
    """The same work with a sweep's best flags and with none."""

    work: str  # "small files" or "a large file"
    flags: str
    flagged: Timing
    default: Timing


@dataclass
class Cost:
    """Dollars for one copy of the small files in directories and the large file."""

    priced_as: str
    bytes: int
    store_a_month: float
    write: float
    read: float


@dataclass
class TargetResult:
    label: str
    location: str
    kind: str
    caches: str = ""
    start_up_seconds: float = 0.0  # left out of every timing
    least_seconds: float = 0.0  # the timing of two files: the fixed cost that every timing includes
    timings: dict[str, Timing] = field(default_factory=dict)
    latencies: dict[str, Latency] = field(default_factory=dict)
    sweep: list[Step] = field(default_factory=list)
    sweep_default: Timing | None = None  # the sweep's work with no flags
    part_sweep: list[PartStep] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    best_flags: str = ""  # those that clearly won a trial; empty means the defaults
    cost: Cost | None = None
    stat_is_uncached: bool = False

    def all_timings(self) -> list[Timing]:
        timings = [*self.timings.values(), *(step.timing for step in self.sweep)]
        timings += [step.timing for step in self.part_sweep]
        timings += [timing for trial in self.trials for timing in (trial.flagged, trial.default)]
        return [*timings, self.sweep_default] if self.sweep_default else timings


@dataclass
class Change:
    """One figure now and in an earlier run."""

    label: str
    measurement: str
    unit: str
    before: float
    now: float
    speed_up: float
    within_spread: bool | None  # None if there are too few runs to tell


@dataclass
class Plan(Event):
    event = "plan"
    label: str
    folder: str  # fresh, and removed at the end
    bytes_written: int  # at most, over the whole run
    bytes_held: int  # at most, at one time


@dataclass
class Measuring(Event):
    event = "measuring"
    label: str
    what: str


@dataclass
class Results(Event):
    event = "summary"
    version: int
    efsync: str
    date: str
    host: str
    method: list[str]
    prices: str  # the table's date and origin
    targets: list[TargetResult]
    seconds: float = 0.0
    compared_with: str | None = None  # the earlier run's date
    changes: list[Change] = field(default_factory=list)
    answer: list[str] = field(default_factory=list)  # the conclusions, as sentences
    exit_code: int = 0

    def as_dict(self) -> dict[str, Any]:
        return {"event": self.event, **dataclasses.asdict(self)}
