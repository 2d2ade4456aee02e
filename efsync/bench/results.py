"""What bench measured. This is a stored format: a change of meaning needs a new VERSION."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from efsync.core.events import Event

VERSION = 1

TITLES = {
    "tree-write": "Small files in directories: write",
    "tree-list": "Small files in directories: list",
    "tree-read": "Small files in directories: read",
    "tree-delete": "Small files in directories: delete",
    "flat-write": "Small files in one directory: write",
    "flat-list": "Small files in one directory: list",
    "flat-read": "Small files in one directory: read",
    "flat-delete": "Small files in one directory: delete",
    "large-write": "Large file: write",
    "large-read": "Large file: read",
    "large-discard": "Large file: read and throw away",
    "large-copy": "Large file: server-side copy",
}


@dataclass
class Timing:
    """The same work, timed once for each repeat."""

    files: int
    bytes: int  # 0 where no content moves
    seconds: list[float] = field(default_factory=list)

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


@dataclass
class Latency:
    samples: int
    p50: float  # seconds
    p90: float
    p99: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Latency":
        """By nearest rank, so each figure is a time that was seen."""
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
    best_flags: str = ""
    cost: Cost | None = None


@dataclass
class Change:
    """One figure now and in an earlier run."""

    label: str
    measurement: str
    unit: str
    before: float
    now: float
    speed_up: float
    within_spread: bool | None  # None where there are no repeats to tell by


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
    exit_code: int = 0

    def as_dict(self) -> dict[str, Any]:
        return {"event": self.event, **dataclasses.asdict(self)}
