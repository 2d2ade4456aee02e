"""The interface between the orchestrator and whatever runs its units."""

from abc import ABC, abstractmethod

from efsync.stores.context import StoreContext
from efsync.work.context import Context
from efsync.work.outcome import Outcome
from efsync.work.units import Unit

Done = tuple[int, Outcome | None]
"""A ticket and its outcome. None means that its worker was lost, at any point of the unit."""


class Runner(ABC):
    processes: int
    on_this_host = True
    """If so, a lost unit has stopped for good, and workers may have the index and the credentials."""
    threads = 1
    """How many units each process should run at once. The orchestrator may change it at any time."""
    shard_seconds = StoreContext.shard_seconds
    has_room = False
    """Set while no unit waits for a free thread, so that shards share their work."""
    working: int | None = None
    """How many of the processes should get units, if not all. The orchestrator may change it too."""
    window: int | None = None
    """If set, it takes this many units at a time, and limits operations and memory itself. It may change."""

    @abstractmethod
    def start(self, context: Context) -> None:
        """Raises an EfsyncError if the job cannot run here. Nothing has been changed yet."""

    @abstractmethod
    def submit(self, ticket: int, unit: Unit) -> None: ...

    @abstractmethod
    def collect(self, timeout: float) -> list[Done]:
        """Waits up to `timeout` for the first result. Raises FatalError if no more can come."""

    @abstractmethod
    def stop(self) -> None:
        """Asks units under way to return soon."""

    @abstractmethod
    def close(self) -> None:
        """Ends whatever still runs. May be called at any time, and more than once."""
