"""Runs one command, and measures its wall time and the CPU and memory of all its processes."""

import contextlib
import ctypes
import os
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
SAMPLER_SHARE = 0.015  # Of one core. Reading PSS walks page tables, so the sampler rests in proportion.
SHORTEST_REST = 0.05
STRAGGLER_SECONDS = 10


@dataclass
class Run:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_pss: int = 0
    peak_threads: int = 0
    peak_descriptors: int = 0
    changing_requests_a_file: float | None = None
    resent_bytes: int | None = None
    in_flight_bytes: int | None = None
    pages: int | None = None
    fewest_pages: int | None = None
    requests: int | None = None
    opens_a_file: float | None = None
    catalogue_bytes_a_file: float | None = None
    scheduler_cpu_seconds: float | None = None
    tasks: int | None = None
    items: int | None = None
    problem: str | None = None


class Family:
    """The processes that descend from this one and did not exist when the family was made."""

    def __init__(self):
        # Orphans come to this process, so that their CPU is counted and none escapes.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._strangers = _all_pids()
        self._members = set()

    def members(self):
        present = _all_pids()
        self._strangers &= present
        self._members &= present
        parents = {pid: _parent(pid) for pid in present - self._strangers - self._members}
        known = self._members | {os.getpid()}
        while children := {pid for pid, parent in parents.items() if parent in known} - known:
            known |= children
        self._members = known - {os.getpid()}
        self._strangers |= {pid for pid, parent in parents.items() if parent in self._strangers}
        return self._members

    def kill(self):
        for pid in self.members():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def reap(self):
        """Wait for those that outlived the command, and return the CPU seconds they used."""
        cpu_seconds, deadline = 0.0, time.monotonic() + STRAGGLER_SECONDS
        while members := self.members():
            if time.monotonic() > deadline:
                self.kill()
            for pid in members:
                with contextlib.suppress(ChildProcessError):
                    reaped, _, usage = os.wait4(pid, os.WNOHANG)
                    if reaped:
                        cpu_seconds += usage.ru_utime + usage.ru_stime
            time.sleep(0.01)
        return cpu_seconds


def measure(command, environment, timeout, check=None):
    """Run `command` to its end. Its problem is an exit code other than 0, or what `check` says of its output."""
    run, family, ended = Run(), Family(), threading.Event()
    watcher = threading.Thread(target=_watch, args=(family, run, ended, time.monotonic() + timeout))
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = start(command, environment, output)
        try:
            watcher.start()
            _, status, usage = os.wait4(process.pid, 0)
            run.seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
        finally:
            ended.set()
            watcher.join()
            if process.returncode is None:
                family.kill()
        run.cpu_seconds = usage.ru_utime + usage.ru_stime + family.reap()
        output.seek(0)
        text = output.read().decode(errors="replace")
        if process.returncode and not run.problem:
            last_line = text.strip().rpartition("\n")[2]
            run.problem = f"exit {process.returncode}: {last_line[:200]}"
        if check and not run.problem:
            run.problem = check(text)
    return run


def start(command, environment, output):
    return subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )


def _watch(family, run, ended, deadline):
    rest = SHORTEST_REST
    while not ended.wait(rest):
        if time.monotonic() > deadline:
            run.problem = "timed out"
            family.kill()
        before = time.thread_time()
        _sample(family.members(), run)
        rest = max(SHORTEST_REST, (time.thread_time() - before) / SAMPLER_SHARE)


def _sample(pids, run):
    pss = threads = descriptors = 0
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):  # It has just ended.
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_bytes()
            pss += int(rollup.split(b"\nPss:")[1].split()[0]) << 10
            threads += os.stat(f"/proc/{pid}/task").st_nlink - 2
            # Since Linux 6.2 the size is the count, which is cheaper than a listing.
            descriptors += os.stat(f"/proc/{pid}/fd").st_size or len(os.listdir(f"/proc/{pid}/fd"))
    run.peak_pss = max(run.peak_pss, pss)
    run.peak_threads = max(run.peak_threads, threads)
    run.peak_descriptors = max(run.peak_descriptors, descriptors)


def _all_pids():
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def _parent(pid):
    try:
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None
