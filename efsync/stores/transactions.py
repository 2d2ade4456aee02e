"""For a store in which a run's changes take effect together, as one snapshot."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from efsync.stores.base import Remarks


class Transactional(ABC):
    """Of a Store whose writers change nothing themselves.

    They describe each change in `Remarks.changes`, which travels to the orchestrator with the unit's
    outcome. A lost worker therefore loses only what its units will do again.
    """

    @abstractmethod
    def take_in(self, changes: Sequence[Any], moving: bool) -> None:
        """In the orchestrator: gets the changes of one outcome. It may wait, and may raise FatalError.

        `moving` says that the sources will be removed, so that these are their only copies.
        """

    @abstractmethod
    def commit(self, command: str, remarks: Remarks) -> Mapping[str, str]:
        """In the orchestrator: makes the changes durable and visible. Raises FatalError if it cannot.

        Returns the paths that had to be left out, each with the reason.
        """

    @abstractmethod
    def catch_up(self) -> None:
        """In a worker, after the commit: makes its folders show what was committed."""
