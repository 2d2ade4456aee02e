"""One call of the library: its options, and the way of its events to the caller, the log and the estimate."""

import json
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from efsync.config.options import read_options, stored_options
from efsync.core.errors import explain
from efsync.core.events import Event, Failure, File, Files, Listener, Notice
from efsync.core.pipes import reserve_standard_descriptors
from efsync.core.results import MoveResult, Summary
from efsync.engine.control import Control
from efsync.engine.report import Report
from efsync.host import process
from efsync.selection.mistakes import futile_exceptions

R = TypeVar("R", bound=Summary)


def _one_by_one(event: Event, listener: Listener) -> None:
    for each in event.each() if isinstance(event, Files) else (event,):
        listener(each)


class Call:
    def __init__(
        self,
        keywords: Mapping[str, Any],
        listener: Listener | None = None,
        control: Control | None = None,
        lists_changes: bool = False,
        estimates: bool = False,
    ) -> None:
        """With `lists_changes`, a log gets each file even if the listener did not ask for them."""
        reserve_standard_descriptors()
        self._listener = listener
        self._hides_files = not (keywords.get("verbose") or keywords.get("dry_run"))
        if lists_changes and keywords.get("log_file"):
            keywords = {**keywords, "verbose": True}
        self.options = options = read_options(keywords)
        self.control = control or Control()
        self.report = Report(self._hear)
        self._estimator = self._log = None
        if estimates and (options.dry_run or options.storage_class):
            from efsync.housekeeping.estimate import Estimator

            self._estimator = Estimator(options, self._command_for)
        if options.log_file:
            from efsync.core.logfile import LogFile

            self._log = LogFile(options.log_file, options.dry_run)
        self._is_delivered = False
        self._command = "copy"

    def _command_for(self, source: str, destination: str) -> str:
        from efsync.engine.resume import command_of
        from efsync.journal.journal import JobRecord

        options = json.loads(json.dumps(stored_options(self.options)))  # as the journal would give them back
        return command_of(JobRecord("", source, destination, {"command": self._command, "options": options}))

    def __enter__(self) -> Self:
        for message in futile_exceptions(self.options.exclude, self.options.include):
            self.report.warn(message)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._log:
            if error and not self._is_delivered:
                self._log(Failure(explain(error)) if isinstance(error, Exception) else Notice("interrupted"))
            self._log.close()

    def _hear(self, event: Event) -> None:
        if self._estimator:
            _one_by_one(event, self._estimator)
        if self._log:
            self._log(event)
        if not self._listener or (self._hides_files and isinstance(event, (File, Files))):
            return
        if process.is_ours():  # the command prints a whole batch at once
            self._listener(event)
        else:
            _one_by_one(event, self._listener)

    def deliver(self, result: R) -> R:
        """The listener gets the result even if a fault stopped the run."""
        report, total = self.report, self.report.total
        if self._estimator and not (result.interrupted or report.fatal):
            self._command = "move" if isinstance(result, MoveResult) else "copy"
            if self.options.dry_run:
                events = self._estimator.finish(total.directories, total.found_files, total.skipped)
            else:
                events = self._estimator.after_real_run(total.copied, total.moved + total.resumed)
            for event in events:
                report.emit(event)
        if self._log and self._log.failure:
            result.failed, result.exit_code = result.failed + 1, result.exit_code or 1
            report.emit(self._log.failure)
        self._is_delivered = True
        report.emit(result)
        if report.fatal:
            raise report.fatal
        return result
