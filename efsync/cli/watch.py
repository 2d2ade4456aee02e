"""status --watch."""

import shutil
import sys
import time

import efsync
from efsync.cli.output import Output
from efsync.core.errors import UsageError
from efsync.core.events import JobStatus
from efsync.core.wording import job_progress
from efsync.housekeeping.watching import follow

_PLAIN_SECONDS = 2.0  # between lines, where they cannot be drawn over each other
_ERASE = "\r\x1b[K"


def watch_jobs(wanted: list[str], state_dir: str | None, output: Output) -> None:
    """Follows the jobs whose ids start so, or all. The exit code is 1 unless each of them ended well."""

    def look() -> list[JobStatus]:
        return [job for job in efsync.status(state_dir=state_dir) if job.id.startswith(tuple(wanted) or "")]

    known = look()
    for start in wanted:
        if not any(job.id.startswith(start) for job in known):
            raise UsageError(f"no unfinished job has the id {start}; see `efsync status`")
    seen = {job.id for job in known if wanted and job.state != "running"}
    redraws = sys.stdout.isatty() and not (output.json or output.quiet)
    shown_at = time.monotonic()
    for jobs in follow(look):
        for job in jobs:
            if output.json or job.id not in seen:
                sys.stdout.write(_ERASE * redraws)
                output(job)
            seen.add(job.id)
        lines = [f"{job.id}  " * (len(seen) > 1) + job_progress(job) for job in jobs]
        if redraws:
            sys.stdout.write(_ERASE + "  " + " | ".join(lines)[: shutil.get_terminal_size().columns - 5])
        elif time.monotonic() - shown_at >= _PLAIN_SECONDS:
            shown_at = time.monotonic()
            for line in lines:
                output.say(f"  {line}")
        if not output.is_read:
            return
    sys.stdout.write(_ERASE * redraws)
    _show_ends(seen, state_dir, output)


def _show_ends(jobs: set[str], state_dir: str | None, output: Output) -> None:
    runs = {run.job: run for run in efsync.history(state_dir=state_dir) if run.job in jobs}
    unfinished = [job for job in efsync.status(state_dir=state_dir) if job.id in jobs]
    for run in runs.values():
        output(run)
    if output.json:
        output.record({"event": "summary", "jobs": len(unfinished), "runs": len(runs)})
    if not jobs:
        output.say("No job is running.")
    output.exit_code = int(bool(unfinished) or any(run.outcome != "done" for run in runs.values()))
