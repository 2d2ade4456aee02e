"""For a store that can send the requests for small files of several directories together."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

from efsync.core.model import Entry
from efsync.stores.base import Folder


class RequestBatch(ABC):
    """One directory's share. A later `put_batch` or `fetch_batch` of its entries uses the replies."""

    @abstractmethod
    def prepare(self, source: Folder, entries: Sequence[Entry]) -> None: ...

    @classmethod
    @abstractmethod
    def send(cls, batches: Sequence[Self]) -> None:
        """Sends what each has prepared, side by side and only once."""


class JoinsBatches(ABC):
    """Of a BatchReader or a BatchWriter."""

    @property
    @abstractmethod
    def batch(self) -> RequestBatch: ...
