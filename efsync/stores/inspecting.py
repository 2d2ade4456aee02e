"""What `stat` and `ls --versions` ask of the stores. None of it changes anything."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from efsync.core.details import Details, Version
from efsync.core.events import Listed
from efsync.core.model import Entry
from efsync.stores.base import Remarks


class Detailed(ABC):
    """Of a Folder that knows more of a file than an Entry holds."""

    @abstractmethod
    def add_details(self, entry: Entry, details: Details) -> None:
        """An entry with no name is the folder itself."""


class History(ABC):
    """Of a Store that can list what its files used to be."""

    @abstractmethod
    def versions(self, recursive: bool, remarks: Remarks) -> Iterator[Version | Listed]:
        """The history of the file at the location, or of those in it: by name, and the newest first.

        Unless `recursive`, each subdirectory is a Listed.
        """
