"""--watch: incremental passes, until a signal ends them."""

import time
from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from efsync.config.locations import Location
from efsync.config.options import Options, read_options
from efsync.core.errors import EfsyncError, UsageError, explain
from efsync.core.events import Event, Pass, Start
from efsync.core.results import CopyResult
from efsync.engine.control import Control
from efsync.engine.report import Report
from efsync.engine.run import run_job
from efsync.host.mounts import same_mount
from efsync.journal.journal import JobRecord

_POLL_SECONDS = 0.1


def watch(
    source: Location,
    destination: Location,
    options: Options,
    ages: Mapping[str, object],
    report: Report,
    control: Control,
) -> CopyResult:
    """`ages` are --min-age and --max-age as they were given. One such as 1h moves on with each pass.

    The result adds up what the passes changed. Its other counts, and its exit code, are the last pass's.
    """
    mounts: list[str] = []

    def approve(record: JobRecord) -> None:
        # With DST unmounted, a pass would fill the disk below it. With SRC unmounted, it would delete.
        mounts[:] = mounts or record.settings["mounts"]
        for before, now in zip(mounts, record.settings["mounts"], strict=True):
            if not same_mount(before, now):
                raise UsageError(f"the mounts have changed since the first pass, from {before} to {now}")

    def hear(event: Event) -> None:
        if number == 1 or not isinstance(event, Start):
            report.listener(event)

    control.is_polled = True
    try:
        for number in count(1):
            own, now = Report(hear), read_options(ages)
            options = replace(options, min_age=now.min_age, max_age=now.max_age)
            try:
                run_job(source, destination, options, own, control, "copy", approve)
            except (OSError, EfsyncError) as error:
                if number == 1:  # a mistake in the command does not mend itself
                    raise
                own.fail(explain(error))
            last = own.copy_result(control.signal, False)
            for name in ("copied", "mended", "deleted", "verified", "moved", "resumed", "unchecked"):
                setattr(report.total, name, getattr(report.total, name) + getattr(own.total, name))
            if not control.signal:
                counts = last.copied, last.mended, last.deleted, last.verified, last.failed, last.bytes
                report.emit(Pass(number, *counts, last.seconds))
            if control.signal or _is_stopped_within(options.watch or 0, control):
                break
    finally:
        control.is_polled = False
    report.total.failed, report.errors = last.failed, last.errors
    report.total.skipped = last.skipped - last.mended + report.total.mended
    report.total.unsupported = last.unsupported
    return report.copy_result(control.signal if last.interrupted else 0, False)


def _is_stopped_within(seconds: float, control: Control) -> bool:
    deadline = time.monotonic() + seconds
    while not control.signal and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, _POLL_SECONDS))
    return bool(control.signal)
