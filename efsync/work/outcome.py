"""What a unit sends back: its result, and what the user is to hear of it."""

from collections import Counter

from efsync.core.errors import EfsyncError, FatalError, ItemError, SourceChanged, Vanished, explain, is_fatal
from efsync.core.events import Event, Failure, Notice
from efsync.core.model import NAMELESS
from efsync.stores.base import Remarks
from efsync.work.results import ListedFields, PartDone, Receipt, Result, Row, Share

FEW_FILES = 16
"""Up to this many are flushed one by one, and not with their whole file system."""

DigestRow = tuple[str, int, int, int, int, int, int]
"""Of a directory, or a span of one: its path, its own inode and ctime (or 0), and its entries' summed digest,
files, bytes and newest ctime."""


class Counts:
    # The defaults are on the class, so that only the counts that a unit raises are pickled.
    copied = skipped = mended = deleted = failed = matched = 0
    moved = resumed = 0  # bytes
    removed = removed_bytes = 0  # from the source, by move or rm
    pending = pending_bytes = 0  # archived, and being restored
    found_files = found_bytes = left_out = vanished = 0
    directories = 0  # that were entered
    staged = 0  # directories
    unchecked = 0
    verified = 0  # copies that were read back
    unproven = 0  # files that a manifest has no checksum for
    symlinks = 0  # that were stored as objects
    unsupported = 0  # the part of `skipped` that the destination cannot hold
    only_changing = 0  # the part of `failed` that kept changing, which does not hold back --delete
    kept: Counter[str] = Counter()  # noqa: RUF012 (never changed in place) files that a move left, by reason

    def add(self, other: "Counts") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)

    def add_part(self, done: PartDone) -> None:
        if done.reused:
            self.resumed += done.record.size
        else:
            self.moved += done.record.size


class Outcome(Remarks):
    result: Result | None = None
    error: EfsyncError | None = None  # of the unit as a whole
    incomplete = False  # it ended early, with an error or because the run is stopping
    not_copied: tuple[str, ...] = ()  # paths that a hard link must not be made to
    wrote = False  # it may have changed the destination
    written: tuple[str, ...] = ()  # the first few files that it copied into the root
    with_extras: tuple[str, ...] = ()  # for --incremental: directories in which --delete has work
    restless: tuple[tuple[str, int], ...] = ()  # and those changed since its scan, with their inodes
    met: tuple[str, ...] = ()  # for verify --against: the files that exist
    cpu_seconds = 0.0

    def __init__(self) -> None:
        super().__init__()
        self.counts = Counts()
        self.events: list[Event] = []
        self.rows: list[Row] = []
        self.receipts: list[Receipt] = []
        self.shares: list[Share] = []
        self.listed: list[ListedFields] = []
        self.digests: list[DigestRow] = []
        self.linked: list[tuple[int, str]] = []  # inodes with several names, and a directory of each

    @classmethod
    def failed(cls, error: EfsyncError) -> "Outcome":
        out = cls()
        out.incomplete, out.error = True, error
        return out

    def warn(self, path: str, message: str) -> None:
        self.events.append(Notice(message, shown(path)))

    def fail(self, path: str, error: BaseException | str) -> None:
        """Records one entry's failure. Raises FatalError if the run cannot go on."""
        self.not_copied += (path,)
        if isinstance(error, Vanished):
            self.counts.vanished += 1
            self.warn(path, "it vanished from the source during the run")
            return
        if isinstance(error, BaseException) and is_fatal(error):
            raise as_raised(error, path)
        message = error if isinstance(error, str) else explain(error, excludable=bool(path))
        if isinstance(error, SourceChanged):
            self.counts.only_changing += 1
            message = "it kept changing while it was read; run again when it is at rest"
        self.counts.failed += 1
        self.events.append(Failure(message, shown(path)))


def shown(path: str) -> str:
    return path.replace(NAMELESS, "") or "."


def as_raised(error: BaseException, path: str) -> EfsyncError:
    """Any error as one of efsync's own, which can cross to the orchestrator."""
    if isinstance(error, EfsyncError):
        return error
    return FatalError(f"{shown(path)}: {explain(error)}") if is_fatal(error) else ItemError(explain(error))
