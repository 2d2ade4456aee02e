"""What bench reports before its results. Each event's fields are those of its JSON line."""

from dataclasses import dataclass

from efsync.core.events import Event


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
