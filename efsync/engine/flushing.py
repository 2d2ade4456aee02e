"""Decides how much of the destination a run must flush, so that exit 0 means that it is all on the disk."""

from efsync.core.errors import explain
from efsync.journal.unflushed import Unflushed
from efsync.work.context import Context
from efsync.work.outcome import FEW_FILES, Outcome


class Flushing:
    def __init__(self, context: Context, mark: Unflushed | None = None) -> None:
        self._context = context
        self._mark = mark
        self._is_due = bool(mark and mark.is_left_over)
        # All that has changed, as long as that is a few files in the root.
        self._names: list[str] | None = None if self._is_due or context.job.backup else []
        self._directories = 0
        self._problem = ""

    def take_in(self, out: Outcome) -> None:
        counts = out.counts
        self._is_due |= bool(out.wrote or counts.copied or counts.mended or counts.deleted)
        self._directories += counts.directories
        if self._names is not None:
            self._names += out.written
            has_more = counts.mended or counts.copied > len(out.written) or self._directories > 1
            if has_more or len(self._names) > FEW_FILES:
                self._names = None

    def flush_all(self) -> str:
        """Also what other programs wrote, on which a removal may rely. Returns what went wrong, or ""."""
        single_name = self._context.job.single_name
        self._is_due = True
        self._names = [single_name] if single_name and self._names is not None else None
        return self._flush()

    def finish(self) -> str:
        """Flushes what has changed. Returns a problem that has not been returned before, or ""."""
        if self._problem:
            return ""
        if not self._flush() and self._mark:
            self._mark.flushed()
        return self._problem

    def _flush(self) -> str:
        context = self._context
        # A second flush that succeeds does not bring back what the first one lost.
        if self._is_due and not (self._problem or context.read_only):
            try:
                if context.job.backup:
                    context.backup.flush()
                context.destination.flush(self._names)
            except OSError as error:
                self._problem = f"the destination could not be flushed: {explain(error)}"
                if self._mark:
                    self._mark.flush_failed()
            self._is_due = False
        return self._problem
