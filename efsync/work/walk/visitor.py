"""The interface between the walk and the commands that use it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TypeVar

from efsync.core.model import Entry, Kind, Listing, Place, join
from efsync.stores.base import subplace
from efsync.work.context import Context
from efsync.work.packing import Item
from efsync.work.results import Opened
from efsync.work.units import Check, Directory, Enter, Pair, Scan
from efsync.work.visit import Visit

T = TypeVar("T", Item, Pair)


class Visitor(ABC):
    """What one command does with the entries that the walk finds in one directory.

    The walk has applied the filters. An OSError or ItemError that a method raises fails that entry.
    """

    enters_all = True
    """If not, the native walker hands each subdirectory back, so that the visitor can choose."""

    suspect_since_ns: int | None = None
    """A source file whose ctime is this or later may have changed under its old size and mtime."""

    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.context = visit.context
        self._unsettled: list[Pair] = []
        self._unfiltered: list[Pair] = []

    @property
    def wants_extras(self) -> bool:
        """Whether it cares for entries that only the destination has."""
        return False

    @abstractmethod
    def file(self, source: Entry, destination: Entry | None) -> None:
        """Neither is a directory. What takes a request or a read is passed to `check_later`."""

    def check(self, source: Entry, destination: Entry | None) -> None:
        """Gets the pairs from `check_later`, with their stored metadata, in a unit of their own."""
        raise NotImplementedError

    def file_over_directory(self, source: Entry, destination: Entry, hint: object) -> None:
        """The source has a file where the destination has a directory."""
        raise NotImplementedError

    def extra_files(self, entries: Sequence[Entry]) -> None:
        raise NotImplementedError

    def extra_directory(self, unit: Enter, destination: Entry, listing: Listing) -> bool:
        """Says whether to go into a subdirectory that only the destination has."""
        raise NotImplementedError

    def directory(self, source: Entry) -> bool:
        """Says whether to go into a subdirectory of the source."""
        return True

    def walked(self, action: int, source: Entry) -> None:
        """Hears of an entry that the native walker has dealt with by this Action, if the run needs entries."""
        if source.kind is Kind.DIRECTORY:
            self.directory(source)
        else:
            self.file(source, None)

    def listed(self, source: Listing, destination: Listing) -> tuple[Listing, Listing]:
        """Sees the visited directory's first listings, and may change them."""
        return source, destination

    def finish(self, place: Place, source: Entry, destination: Entry | None) -> None:
        """Gets a subdirectory (or the root) once all in it is done, if `entered` asked for that."""
        self.visit.retry(self.visit.writer.finish_directory, place, source, destination)

    def remove(self, items: Sequence[Item]) -> None:
        """Gets the entries of a Remove unit."""
        raise NotImplementedError

    def narrowed(self, unit: Scan) -> Scan:
        """May deal with some keys of a span in bulk. Returns what is left to be paired."""
        return unit

    def open_directory(self, unit: Enter, source: Entry) -> Directory:
        """Readies a subdirectory, whose source has been listed."""
        parent = self.visit.directory
        exists = unit.destination is not None and unit.destination.kind is Kind.DIRECTORY
        path = join(self.visit.path, source.name)
        directory = Directory(subplace(parent.place, source.name, not exists), parent.volume)
        if source.is_mount:
            directory = directory._replace(volume=path)
        if exists and not parent.refusal:
            return directory
        if refusal := parent.refusal or self.visit.destination.why_unwritable(source.name, source, None):
            return directory._replace(refusal=refusal)
        if unit.destination is None and not self.context.selects_directory(path):
            return directory._replace(
                unmade=(source,) if self.visit.result.made else (*parent.unmade, source)
            )
        return directory

    def make_unmade(self) -> None:
        """Makes the directories that have waited to see whether the filters take anything in them."""
        unmade = self.visit.directory.unmade
        if not unmade or self.visit.result.made:
            return
        path, at = ("/".join(text.split("/")[: -len(unmade)]) for text in self.visit.directory.place[:2])
        place = Place(path, at)
        for entry in unmade:
            with self.visit.other(Directory(place)) as above:
                place = above.retry(above.writer.make_directory, entry, None, None)
        self.visit.result.made = True

    def entered(self, source: Entry, destination: Entry | None, empty: bool) -> Opened:
        """Gets the visited directory's own entries, before those that are in it."""
        return Opened(self.visit.directory, source, destination)

    def check_later(self, source: Entry, destination: Entry | None) -> None:
        self._unsettled.append((source, destination))

    def filter_later(self, source: Entry, destination: Entry | None) -> None:
        self._unfiltered.append((source, destination))

    def flush(self) -> None:
        """Ends a span or a Check: turns what has been gathered into units, or does it now."""
        if not (self._unsettled or self._unfiltered):
            return
        context, reads = self.context, self.context.compares_content
        buffers = context.source.traits.read_buffer + context.destination.traits.read_buffer
        for pairs, size in batches(self.context, self._unsettled, by_size=reads):
            self.visit.result.follow.append(Check(self.visit.directory, pairs, size, min(2 * size, buffers)))
        for pairs, _ in batches(self.context, self._unfiltered, by_size=False):
            self.visit.result.follow.append(Check(self.visit.directory, pairs, unfiltered=True))


def batches(context: Context, rows: Sequence[T], by_size: bool = True) -> Iterator[tuple[list[T], int]]:
    """Cuts rows into batches, each with the bytes that it moves."""
    most, limit = context.batch_limits(len(rows))
    batch: list[T] = []
    size = 0
    for row in rows:
        length = row[0].size if by_size and row[-1] is not True else 0  # a mend moves none
        if batch and (len(batch) == most or size + length > limit):
            yield batch, size
            batch, size = [], 0
        batch.append(row)
        size += length
    if batch:
        yield batch, size
