"""Adds up outcomes into progress events and the final result."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from efsync.core.errors import EfsyncError, FatalError
from efsync.core.events import Aside, Difference, Event, Failure, Listener, Notice, Progress
from efsync.core.quantities import format_size
from efsync.core.results import CopyResult, MoveResult, Summary, VerifyResult
from efsync.core.text import counted
from efsync.work.outcome import Counts, Outcome

_PROGRESS_SECONDS = 0.1
_ASIDES = {"outage", "part copy", "full object", "tier"}  # the topics of warnings that report no loss


class Report:
    def __init__(self, listener: Listener) -> None:
        self.total = Counts()
        self.phase = "copying"
        self.waiting = ""  # why the whole run is paused
        self.fatal: EfsyncError | None = None
        self.not_copied: set[str] = set()
        self.to_delete = 0  # files, once that phase has begun
        self.awaits_restore = False  # --wait: pending objects are no failure, as another round follows
        self.has_manifest = False  # a bare --resume runs several jobs into one
        self._observers: list[Callable[[Outcome], None]] = []
        self.listener = listener
        self._started = self._last_progress = time.monotonic()
        self._topics: set[str] = set()
        self.errors: list[Failure] = []
        self.differences: list[Difference] = []

    def emit(self, event: Event) -> None:
        if isinstance(event, Failure):
            self.errors.append(event)
        elif isinstance(event, Difference):
            self.differences.append(event)
        self.listener(event)

    def warn(self, message: str, path: str | None = None) -> None:
        self.emit(Notice(message, path))

    def fail(self, message: str, path: str | None = None) -> None:
        out = Outcome()
        out.counts.failed, out.events = 1, [Failure(message, path)]
        self.absorb(out)

    def announce_pause(self, message: str, phase: str) -> None:
        self.waiting = phase
        self.emit(Aside(message))

    @contextmanager
    def observed_by(self, observer: Callable[[Outcome], None]) -> Iterator[None]:
        """In the block, it sees each outcome before the listener hears of it. It may raise FatalError."""
        self._observers.append(observer)
        try:
            yield
        finally:
            self._observers.remove(observer)

    def absorb(self, out: Outcome) -> None:
        for observer in self._observers:
            try:
                observer(out)
            except FatalError as error:
                self.fatal = self.fatal or error
        self.total.add(out.counts)
        self.total.unchecked += out.unchecked
        for topic, message in out.warnings.items():
            if topic not in self._topics:
                self._topics.add(topic)
                self.emit(Aside(message) if topic in _ASIDES else Notice(message))
        self.not_copied.update(out.not_copied)
        for event in out.events:
            self.emit(event)

    def progress(self, scanning: bool, final: bool = False) -> None:
        now, total = time.monotonic(), self.total
        if final or now - self._last_progress >= _PROGRESS_SECONDS:
            self._last_progress = now
            files = total.copied + total.skipped + total.failed + total.matched + len(self.differences)
            files, expected = min(files + total.pending, total.found_files), total.found_files
            if self.phase == "deleting":
                files, expected = total.deleted + total.removed, self.to_delete or expected
            done = total.moved + total.resumed
            self.emit(
                Progress(
                    min(files, expected),
                    expected,
                    done,
                    max(done, total.found_bytes),
                    scanning,
                    "waiting for the server" if self.waiting else "scanning" if scanning else self.phase,
                    total.resumed,
                    total.staged,
                )
            )

    def conclude(self, filtered: bool, dry_run: bool) -> None:
        """The warnings that need the whole run's counts."""
        total = self.total
        if total.symlinks:
            stored = f"{counted(total.symlinks, 'symlink')} stored as objects that hold the link's target"
            self.emit(Aside(f"{stored}; --follow-symlinks copies what they point to instead"))
        if total.pending:
            archived = f"{counted(total.pending, 'archived object')} ({format_size(total.pending_bytes)})"
            if dry_run:
                self.warn(f"{archived} would have to be restored first")
            elif not self.awaits_restore:
                advice = "run again when it is done, or add --wait"
                self.emit(Failure(f"the restore of {archived} is pending; {advice}"))
        if filtered and not total.found_files and not total.failed:
            self.warn("the filters or the file list selected no file")

    def fill_in(self, result: Summary, signal: int, differs: bool = False) -> None:
        """Sets the fields that every summary has."""
        if self.fatal:
            self.fail(str(self.fatal))
        result.failed, result.bytes, result.errors = self.total.failed, self.total.moved, self.errors
        result.seconds, result.interrupted = round(time.monotonic() - self._started, 3), bool(signal)
        result.exit_code = 128 + signal if signal else 1 if result.failed else 3 if differs else 0

    def copy_result(self, signal: int, dry_run: bool) -> CopyResult:
        total = self.total
        result = CopyResult(
            copied=total.copied, skipped=total.skipped, deleted=total.deleted, mended=total.mended
        )
        result.verified = total.verified
        result.bytes_resumed, result.unchecked, result.dry_run = total.resumed, total.unchecked, dry_run
        result.unsupported, result.pending, result.pending_bytes = (
            total.unsupported,
            total.pending,
            total.pending_bytes,
        )
        self.fill_in(result, signal)
        if total.pending and not dry_run:  # no file has failed, but the copy is incomplete
            result.exit_code = result.exit_code or 1
        return result

    def move_result(self, signal: int, dry_run: bool) -> MoveResult:
        total = self.total
        kept = max(0, total.found_files + total.left_out - total.removed - total.vanished)
        reasons = total.kept + Counter(
            {"left out": total.left_out, "unsupported": total.unsupported, "pending": total.pending}
        )
        reasons += Counter(failed=min(total.failed, kept - reasons.total()))
        reasons += Counter(
            {"unfinished" if signal or total.failed else "still changing": kept - reasons.total()}
        )
        copied = vars(self.copy_result(signal, dry_run))
        return MoveResult(**copied, removed=total.removed, kept=kept, kept_because=dict(reasons))

    def verify_result(self, signal: int) -> VerifyResult:
        kinds = [difference.kind for difference in self.differences]
        result = VerifyResult(matched=self.total.matched, differences=self.differences)
        result.missing, result.extra, result.differing = map(kinds.count, ("missing", "extra", "differs"))
        self.fill_in(result, signal, bool(kinds))
        return result
