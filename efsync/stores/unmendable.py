"""The capability of a store in which some entries' metadata cannot be changed in place, as in a bucket."""

from typing import Protocol, runtime_checkable

from efsync.core.model import Entry


@runtime_checkable
class Unmendable(Protocol):
    """Of a Folder."""

    def metadata_differences(self, entry: Entry, old: Entry) -> list[str]:
        """As `Folder.differences`, with those that no mend could remove."""
        ...
