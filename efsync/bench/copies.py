"""Times real copies, leaving out the start-up of Python and of the workers."""

import dataclasses
import os
import time
from typing import Any

from efsync.bench.results import Run
from efsync.config.locations import parse_location
from efsync.config.options import Options
from efsync.core.errors import FatalError
from efsync.core.events import Event, Listener, Notice, Start
from efsync.engine.control import Control, Interrupted
from efsync.engine.report import Report
from efsync.engine.run import run_job
from efsync.housekeeping.gc import collect_garbage
from efsync.stores.base import Remarks

_EMPTYING = {"delete": True, "allow_empty_source": True, "dir_markers": "none"}


class Copies:
    def __init__(self, options: Options, scratch: str, control: Control, emit: Listener) -> None:
        # bench has its own journal, so that the user's `--resume` never picks up a measurement.
        self._options = dataclasses.replace(options, state_dir=f"{scratch}/state")
        self._empty = f"{scratch}/empty"
        os.mkdir(self._empty)
        self._control = control
        self._emit = emit
        self._warned: set[str] = set()
        self._began = 0.0
        self._retried = False
        self.start_up_seconds = 0.0

    def timed(self, source: str, destination: str, **changes: Any) -> Run:
        """Seconds from when the workers are ready until they have ended."""
        self._retried = False
        self._run(source, destination, changes, time.perf_counter() + self.start_up_seconds)
        return Run(time.perf_counter() - self._began, self._retried)

    def timed_delete(self, destination: str) -> Run:
        return self.timed(self._empty, destination, **_EMPTYING)

    def learn_start_up(self, source: str, destination: str) -> float:
        """Measures start-up with a copy of two files. Returns the fixed cost that `timed` still includes."""
        started = time.perf_counter()
        self._run(source, f"{destination}/first", {})
        self.start_up_seconds = time.perf_counter() - started
        least = self.timed(source, f"{destination}/second").seconds
        self.start_up_seconds = max(0.0, self.start_up_seconds - least)
        return least

    def empty(self, destination: str) -> None:
        self._run(self._empty, destination, {**_EMPTYING, "scheduler": "inline"})

    def wind_up(self) -> None:
        """Aborts the uploads that a failed run left open, and clears Ctrl-C so that clean-up can run."""
        self._control = Control()
        for failure in collect_garbage(None, 0, None, self._options, lambda event: None).errors:
            self._emit(Notice(f"an upload may be left open: {failure.message}", failure.path))

    def _note_retries(self, remarks: Remarks) -> None:
        self._retried |= remarks.retried

    def _run(self, source: str, destination: str, changes: dict[str, Any], ready: float = 0) -> None:
        def on_event(event: Event) -> None:
            if isinstance(event, Start):
                # The workers' interpreter is still loading. Holding the run here keeps that off the clock.
                time.sleep(max(0, ready - time.perf_counter()))
                self._began = time.perf_counter()
            elif isinstance(event, Notice) and event.message not in self._warned:
                self._warned.add(event.message)
                self._emit(event)

        report, options = Report(on_event), dataclasses.replace(self._options, **changes)
        with report.observed_by(self._note_retries):
            run_job(parse_location(source), parse_location(destination), options, report, self._control)
        if self._control.signal:
            raise Interrupted
        if report.fatal:
            raise report.fatal
        for failure in report.copy_result(0, options.dry_run).errors:
            raise FatalError(f"{failure.path}: {failure.message}" if failure.path else failure.message)
