"""Hands the workers' changes to a store that keeps snapshots, and has it commit them."""

from collections.abc import Callable
from contextlib import suppress

from efsync.core.errors import FatalError, Stopped
from efsync.engine.report import Report
from efsync.stores.base import Store
from efsync.stores.transactions import Transactional
from efsync.work.context import Context
from efsync.work.outcome import Outcome


class Commits:
    """With any other store, it does nothing."""

    def __init__(self, context: Context, report: Report, is_stopping: Callable[[], bool]) -> None:
        changed = [context.destination, *[context.source] * (context.job.command == "move")]
        self._open = [
            store for store in changed if isinstance(store, Transactional) and not context.read_only
        ]
        self._report = report
        self._is_stopping = is_stopping
        self.left_out = 0
        for store in self._open:
            store.begin(context.job.command, is_stopping)

    def take_in(self, out: Outcome) -> None:
        if out.changes and not self._is_stopping():
            with suppress(Stopped):  # a run that stops never commits
                for store in self._open:
                    resumed = store.take_in(out.changes)
                    out.counts.moved -= resumed
                    out.counts.resumed += resumed
            out.changes.clear()  # megabytes, which must not live as long as the outcome

    def commit(self, store: Store, resumable: bool = False) -> None:
        if not (isinstance(store, Transactional) and store in self._open):
            return
        self._open.remove(store)
        out = Outcome()
        try:
            for path, reason in store.commit(out, resumable).items():
                self.left_out += 1
                out.fail(path, reason)
        except Stopped:
            pass
        except FatalError as error:
            self._report.fatal = self._report.fatal or error
        self._report.absorb(out)
