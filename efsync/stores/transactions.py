"""For a store in which a run's changes take effect together, as one snapshot."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from efsync.stores.base import Remarks


class Transactional(ABC):
    """Of a Store whose writers change nothing themselves.

    They describe each change in `Remarks.changes`, which travels to the orchestrator with the unit's
    outcome. A lost worker therefore loses only what its units will do again. The calls are made in the
    orchestrator unless they say otherwise, and may raise FatalError.
    """

    @abstractmethod
    def begin(self, command: str, is_stopping: Callable[[], bool]) -> None:
        """Once `is_stopping` says so, a call that waits raises Stopped."""

    @abstractmethod
    def take_in(self, changes: Sequence[Any]) -> int:
        """Gets the changes of one outcome, among which may be those of the run's other store.

        Returns how many of their bytes an earlier run had stored already.
        """

    @abstractmethod
    def commit(self, remarks: Remarks, resumable: bool = False) -> Mapping[str, str]:
        """Makes the changes durable and visible. Returns the paths that it left out, each with the reason.

        `resumable` says that a large file has failed, whose parts a later run may use.
        """

    @abstractmethod
    def directory_id(self, path: str) -> object:
        """In any process: equal for one directory of one archive, under whatever address it was opened."""

    @abstractmethod
    def catch_up(self) -> None:
        """In a worker, after the commit: makes its folders show what was committed."""
