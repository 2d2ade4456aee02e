"""A unit's hold on one directory: its folders on both sides, and where to note what happens there."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

from efsync.core.errors import EfsyncError, SourceChanged, Vanished
from efsync.core.events import Difference, File
from efsync.core.model import Checksum, Entry, Kind, join
from efsync.stores.base import Reader, Writer
from efsync.stores.capabilities import Multipart, MultipartStore
from efsync.stores.context import Pace
from efsync.stores.stored import mapped
from efsync.work.context import Context, retry_recoverable
from efsync.work.outcome import Outcome, shown
from efsync.work.results import DirectoryResult, Row
from efsync.work.units import Directory

T = TypeVar("T")
ARRIVED = "arrived"
"""The result in a row that only holds a digest, until move knows what becomes of the file."""
_UNHASHED = ("skipped", "pending", "extra")


class Visit:
    def __init__(self, context: Context, directory: Directory, out: Outcome) -> None:
        self.context = context
        self.directory = directory
        self.path = directory.place.path
        self.out = out
        self.counts = out.counts
        self.result = DirectoryResult()
        self.checksums: dict[str, Checksum] = {}  # of source files, found on the way, for the manifest
        self.digests: dict[str, bytes] = {}  # the same, for --hash
        self.source = context.source_folder(self.path, out)
        self.destination = context.destination.folder(directory.place, out)
        self._writer: Writer | None = None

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
        return self._open_writer()

    def _open_writer(self) -> Writer:
        self._writer = self._writer or self.context.destination.writer(self.destination)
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
        return (
            self.source.recover(error) | self.destination.recover(error) | self._open_writer().recover(error)
        )

    def retry(self, action: Callable[..., T], *arguments: Any) -> T:
        return retry_recoverable(self, action, *arguments)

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
        return self.context.job.single_name or (destination or source).name

    def list_file(self, action: str, name: str, size: int = 0) -> None:
        if self.context.lists_files:
            self.out.events.append(File(action, shown(join(self.path, name)), size))

    def warn(self, name: str, message: str) -> None:
        self.out.warn(join(self.path, name), message)

    def hashed(self, reader: Reader) -> Reader:
        """Wraps a reader of the source, so that --hash needs no read of its own."""
        if not (self.context.hashes_reads and reader.entry.kind is Kind.FILE):
            return reader
        from efsync.work.hashing import HashingReader, RunningHash

        name, size = reader.entry.name, reader.entry.size
        self.digests.pop(name, None)  # that of an earlier try
        return HashingReader(reader, RunningHash(size, lambda digest: self.digests.update({name: digest})))

    def record(self, source: Entry, result: str) -> None:
        """Gives a file its row in the manifest."""
        options = self.context.options
        if not options.manifest or options.dry_run:
            return
        try:
            digest = self._digest(source, result) if options.hash else b""
        except (OSError, EfsyncError) as error:
            self.fail(source.name, error)
            return
        checksum = self.checksums.get(source.name, source.checksum)
        path = shown(join(self.path, source.name))
        owned = source if result == "extra" else mapped(source, options)
        details = source.kind, source.mode, owned.uid, owned.gid, source.target
        self.out.rows.append(Row(path, result, source.size, source.mtime_ns, checksum, digest, *details))

    def _digest(self, source: Entry, result: str) -> bytes:
        """Reads the file if no other read has given its SHA-256."""
        from efsync.work.hashing import sha256_of

        is_late = self.context.job.command == "move" and result not in (ARRIVED, "growing")
        if source.kind is not Kind.FILE or result in _UNHASHED or is_late:
            return b""
        if source.name in self.digests:
            return self.digests[source.name]
        folder, entry = self.source, source
        is_download = (
            self.context.destination.traits.is_file_system and not folder.store.traits.is_file_system
        )
        is_nearer = is_download and result in ("copied", "matched", ARRIVED)  # and known to be the same
        if is_nearer and (copy := self.retry(self.destination.stat, self.name_for(source, None))):
            folder, entry = self.destination, copy
        return self.retry(sha256_of, folder, entry, self.pace(), result != "growing")

    def differs(self, name: str, kind: str, detail: str = "", *values: dict[str, str]) -> None:
        self.out.events.append(Difference(shown(join(self.path, name)), kind, detail, *values))

    def fail(self, name: str, error: BaseException | str) -> None:
        if self.directory.extra:
            self.result.spared = True
        self.out.fail(join(self.path, name), error)
