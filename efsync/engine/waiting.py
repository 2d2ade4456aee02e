"""--wait: runs a job again and again, until the archived objects that it needs are restored and copied."""

import time

from efsync.config.options import Options
from efsync.core.events import Aside
from efsync.core.quantities import format_duration, format_size
from efsync.core.text import counted
from efsync.engine.control import Control
from efsync.engine.report import Report

_LONGEST_PAUSE = {"expedited": 60.0}
_USUAL_LONGEST_PAUSE = 900.0


class Rounds:
    def __init__(self, options: Options, report: Report, control: Control) -> None:
        self._report = report
        self._control = control
        self._longest = _LONGEST_PAUSE.get(options.restore or "", _USUAL_LONGEST_PAUSE)
        self._pause = 1.0
        self._began = time.monotonic()
        self._had_manifest = report.has_manifest
        report.awaits_restore = options.wait and not options.dry_run

    def wait_for_next(self) -> bool:
        """Call after a round. False if it was the last. A signal ends the wait, as it does any other."""
        report, total = self._report, self._report.total
        if not (report.awaits_restore and total.pending) or report.fatal or self._control.signal:
            return False
        # Each round asks about every pending object, so a long one is not repeated at once.
        pause = min(self._longest, max(self._pause, time.monotonic() - self._began))
        pending = f"{counted(total.pending, 'archived file')} ({format_size(total.pending_bytes)})"
        report.emit(
            Aside(f"waiting for the restore of {pending}; the next look is in {format_duration(pause)}")
        )
        time.sleep(pause)
        self._pause, self._began = 2 * pause, time.monotonic()
        self._forget_what_recurs()
        return True

    def _forget_what_recurs(self) -> None:
        """The next round meets every file again, except those that a move has removed."""
        report, total = self._report, self._report.total
        total.found_bytes = total.moved + total.resumed
        total.found_files, total.skipped = total.removed, total.removed - total.copied
        total.pending = total.pending_bytes = total.failed = total.only_changing = 0
        total.left_out = total.unsupported = total.directories = 0
        report.errors.clear()
        report.not_copied.clear()
        report.has_manifest = self._had_manifest
