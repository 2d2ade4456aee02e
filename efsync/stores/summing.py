"""The capability that lets du add up a listing without making an entry of each name."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from efsync.core.model import Listing

Admits = Callable[[str, bool], bool]
"""The patterns' verdict on a path below the listed directory, and on whether that is a directory."""


class Summed(NamedTuple):
    classes: dict[str, tuple[int, int]]  # the files and bytes of each storage class
    directories: int
    left_out: int
    rest: Listing  # what the walk must still look at


class ListingSummer(ABC):
    """Of a Folder whose listings hold sizes, and perhaps whole subdirectories."""

    @abstractmethod
    def sum_up(self, listing: Listing, subdirectories: bool, admits: Admits | None) -> Summed:
        """Adds up the files, and with `subdirectories` also those that came whole. It makes no request."""
