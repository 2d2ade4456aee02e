"""The capability of a store that can keep a file's old versions."""

from abc import ABC, abstractmethod


class Versioned(ABC):
    """Of a Folder."""

    @abstractmethod
    def keeps_old_version(self, name: str) -> bool:
        """Whether the file that has this name now could still be read after it was replaced."""
