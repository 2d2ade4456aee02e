"""What a unit sends back: counts, events, and follow-up work as data."""

from typing import Any, NamedTuple

from efsync.core.errors import EfsyncError, FatalError, ItemError, SourceChanged, Vanished, explain, is_fatal
from efsync.core.events import Difference, Event, Failure, File, Notice
from efsync.core.model import NAMELESS, Entry
from efsync.stores.base import Remarks
from efsync.work.units import Directory, Member, Unit


class Opened(NamedTuple):
    """A directory that an Enter unit leaves to the orchestrator to finish."""

    directory: Directory
    entry: Entry | None
    old: Entry | None
    stale: bool = False  # needs finishing even if nothing in it changes
    stale_if_touched: bool = False


class Outcome(Remarks):
    # Defaults live on the class, so that only what a unit sets is pickled.
    copied = skipped = mended = deleted = failed = matched = symlinks = 0
    moved = resumed = 0
    found_files = found_bytes = left_out = 0
    only_changing = 0  # failures of files that kept changing, which do not hold back --delete
    cpu_seconds = 0.0
    touched = False  # names in the unit's own directory changed
    touched_inside = False  # or in the one it opened
    made = False  # the directories that were `unmade` now exist
    spared = False  # an extra directory holds something that must stay
    leftovers = False  # there are temporaries of earlier runs
    incomplete = False
    not_copied: tuple[str, ...] = ()  # paths that a hard link must not be made to
    opened: Opened | None = None
    value: Any = None
    error: EfsyncError | None = None  # of the unit as a whole

    def __init__(self) -> None:
        super().__init__()
        self.events: list[Event] = []
        self.follow: list[Unit] = []
        self.members: list[Member] = []

    def did(self, action: str, path: str, size: int = 0) -> None:
        self.events.append(File(action, shown(path), size))

    def warn(self, path: str, message: str) -> None:
        self.events.append(Notice(message, shown(path)))

    def differs(self, path: str, kind: str, detail: str = "") -> None:
        self.events.append(Difference(shown(path), kind, detail))

    def fail(self, path: str, error: BaseException | str) -> None:
        """Records one entry's failure. Raises FatalError if the run cannot go on."""
        self.not_copied += (path,)
        if isinstance(error, Vanished):
            self.warn(path, "it vanished from the source during the run")
            return
        if isinstance(error, BaseException) and is_fatal(error):
            raise as_raised(error, path)
        message = error if isinstance(error, str) else explain(error, excludable=bool(path))
        if isinstance(error, SourceChanged):
            self.only_changing += 1
            message = "it kept changing while it was read; run again when it is at rest"
        self.failed += 1
        self.events.append(Failure(message, shown(path)))


def shown(path: str) -> str:
    return path.replace(NAMELESS, "") or "."


def as_raised(error: BaseException, path: str) -> EfsyncError:
    """Any error as one of efsync's own, which can cross to the orchestrator."""
    if isinstance(error, EfsyncError):
        return error
    return FatalError(f"{shown(path)}: {explain(error)}") if is_fatal(error) else ItemError(explain(error))
