"""A unit's hold on one directory: its folders on both sides, and where to note what happens there."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

from efsync.core.errors import SourceChanged, Vanished
from efsync.core.events import Difference, File
from efsync.core.model import Checksum, Entry, Kind, Place, join
from efsync.stores.base import Writer
from efsync.stores.capabilities import Multipart, MultipartStore
from efsync.stores.context import Pace
from efsync.work.context import Context, retry_recoverable
from efsync.work.outcome import Outcome, shown
from efsync.work.results import DirectoryResult, Row
from efsync.work.units import Directory

T = TypeVar("T")


class Visit:
    def __init__(self, context: Context, directory: Directory, out: Outcome) -> None:
        self.context = context
        self.directory = directory
        self.path = directory.place.path
        self.out = out
        self.counts = out.counts
        self.result = DirectoryResult()
        self.checksums: dict[str, Checksum] = {}  # of source files, found on the way, for the manifest
        self.source = context.source.folder(Place(self.path, self.path), out)
        self.destination = context.destination.folder(directory.place, out)
        self._writer = context.destination.writer(self.destination)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.source.close()
        self.destination.close()

    def other(self, directory: Directory) -> "Visit":
        """A visit to another directory, as part of the same unit."""
        return Visit(self.context, directory, self.out)

    @property
    def writer(self) -> Writer:
        """Asking for it tells the run that it has something to flush."""
        self.out.wrote = True
        return self._writer

    @property
    def multipart(self) -> Multipart:
        assert isinstance(self.context.destination, MultipartStore)
        return self.context.destination.multipart(self.destination)

    @property
    def takes_over_stage(self) -> bool:
        """An earlier attempt wrote here under the final names, so a file may be incomplete."""
        return self.directory.place.staged and not self.directory.place.new

    def pace(self) -> Pace:
        return Pace(self.context.stores)

    def recover(self, error: OSError) -> bool:
        return self.source.recover(error) | self.destination.recover(error) | self._writer.recover(error)

    def retry(self, action: Callable[..., T], *arguments: Any) -> T:
        return retry_recoverable(self, lambda: action(*arguments))

    def restat(self, entry: Entry) -> Entry:
        """The source's file as it is now."""
        fresh = self.retry(self.source.stat, entry.name)
        if fresh is None:
            raise Vanished
        if fresh.kind is Kind.DIRECTORY or fresh.problem:
            raise SourceChanged
        return fresh

    def name_for(self, source: Entry, destination: Entry | None) -> str:
        """The name to write to. A destination that ignores case may spell it in another way."""
        return self.context.job.renamed or (destination or source).name

    def list_file(self, action: str, name: str, size: int = 0) -> None:
        if self.context.lists_files:
            self.out.events.append(File(action, shown(join(self.path, name)), size))

    def warn(self, name: str, message: str) -> None:
        self.out.warn(join(self.path, name), message)

    def record(self, source: Entry, result: str) -> None:
        """Gives a file its row in the manifest."""
        if self.context.options.manifest:
            checksum = self.checksums.get(source.name, source.checksum)
            path = shown(join(self.path, source.name))
            self.out.rows.append(Row(path, result, source.size, source.mtime_ns, checksum))

    def differs(self, name: str, kind: str, detail: str = "", *values: dict[str, str]) -> None:
        self.out.events.append(Difference(shown(join(self.path, name)), kind, detail, *values))

    def fail(self, name: str, error: BaseException | str) -> None:
        if self.directory.extra:
            self.result.spared = True
        self.out.fail(join(self.path, name), error)
