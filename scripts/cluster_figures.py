"""Times one Dask worker against two, and measures the CPU time that feeding them takes.

Each worker has a slowfs mount of its own over one folder, bound to one path in a private mount namespace.
Everything runs on this host, so the figures are simulated, and the workers share its CPUs.
"""

import argparse
import contextlib
import filecmp
import os
import shutil
import statistics
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil
from distributed import Client

import efsync
from efsync.engine.phases import Phases
from scripts.benchmarking.datasets import small_files
from tests.cluster.clusters import after_mounting, dask_cluster
from tests.support import trees
from tests.support.mounts import slowfs

EFS_MS = (0.25, 2.7)
SLOWER = 10  # Makes a mount's 64 slots the limit, however few CPUs this host has.
FURTHER = 6  # Idle workers, which show what each costs by being there.
PARTS_A_SECOND = 1500 / 8  # One EFS client at its best, in parts of 8 MiB.


class Run(NamedTuple):
    """Of the work itself, after the check of the workers."""

    seconds: float
    tasks: int
    orchestrator: float  # CPU seconds
    scheduler: float


class Lab:
    def __init__(self, stack, folder, slower, repeat):
        folder.mkdir()
        latencies = [slower * ms for ms in EFS_MS]
        self.ours, *self.spare = (
            stack.enter_context(slowfs(folder / "backing", folder / name, *latencies)) for name in "abc"
        )
        self.cluster = stack.enter_context(dask_cluster())
        self.repeat = repeat

    def add_worker(self):
        self.cluster.add_workers(
            {"prefix": after_mounting("mount", "--bind", self.spare.pop().path, self.ours.path)}
        )

    def median(self, job, src, **options):
        runs = [self._copy(src, options) for _ in range(self.repeat)]
        run = Run(*map(statistics.median, zip(*runs, strict=True)))
        figures = f"{run.seconds:.2f} | {run.tasks:.0f} | {run.orchestrator:.2f} | {run.scheduler:.2f}"
        print(f"| {job} | {len(self.cluster.workers)} | {figures} |", flush=True)
        return run

    def _copy(self, src, options):
        """Copies, checks the result where it is stored, and removes it."""
        scheduler, name = psutil.Process(self.cluster.scheduler.pid), uuid.uuid4().hex
        submit, run_phases, tasks, readings = Client.submit, Phases.run, [], []

        def counting(*arguments, **keywords):
            tasks.append(keywords["key"])
            return submit(*arguments, **keywords)

        def read_clocks():
            readings.append(
                (time.monotonic(), len(tasks), time.process_time(), sum(scheduler.cpu_times()[:2]))
            )

        def timed(*arguments):
            read_clocks()
            run_phases(*arguments)
            read_clocks()

        with (
            tempfile.TemporaryDirectory() as state,
            mock.patch.object(Client, "submit", counting),
            mock.patch.object(Phases, "run", timed),
        ):
            result = efsync.copy(
                src, self.ours.path / name, scheduler=self.cluster.address, state_dir=state, **options
            )
        assert result.ok, result.errors
        stored, names = self.ours.backing / name, trees.walk(src)
        assert trees.walk(stored).keys() == names.keys()
        assert all(
            filecmp.cmp(src / each, stored / each, shallow=False) for each in names if (src / each).is_file()
        )
        shutil.rmtree(stored)
        return Run(*(end - start for start, end in zip(*readings, strict=True)))


def speed_up(stack, scratch, repeat):
    """Returns the small files that one host copies in a second, if CPUs are no limit."""
    small_files(scratch / "small", map(str, range(200)), 20)
    lab, runs = Lab(stack, scratch / "slower", SLOWER, repeat), []
    for _ in range(2):
        lab.add_worker()
        runs.append(lab.median(f"4,000 small files, {SLOWER} times the latency", scratch / "small"))
    trees.write(scratch / "lopsided", {f"{number}/file": b"x" for number in range(20)})
    shutil.copytree(scratch / "small", scratch / "lopsided/0/all/in/here")
    lab.median("The same, all below one of 20 directories", scratch / "lopsided")
    return 4000 * SLOWER / runs[0].seconds


def hosts_fed(stack, scratch, repeat, files_a_second):
    lab = Lab(stack, scratch / "efs", 1, repeat)
    lab.add_worker()
    lab.add_worker()
    small_files(scratch / "many", map(str, range(2000)), 20)
    trees.write(scratch / "parts", {f"file{n}": trees.noise(2500 << 10, n) for n in range(2)})
    trees.write(scratch / "trickle", {"file": trees.noise(64 << 10)})
    idle = lab.median("Waiting: one file at 16 KiB/s", scratch / "trickle", bwlimit="16K")
    small = lab.median("40,000 small files", scratch / "many")
    parts = lab.median("5,000 parts of 1 KiB", scratch / "parts", part_size="1K")
    lab.cluster.add_workers(*[{}] * FURTHER)
    crowded = lab.median("Waiting: one file at 16 KiB/s", scratch / "trickle", bwlimit="16K")

    print("\n| Work of one host, each second | Process | CPU ms for it | CPU ms for each task | Hosts fed |")
    print("|---|---|--:|--:|--:|")
    for work, run, count, rate in [
        ("files", small, 40_000, files_a_second),
        ("parts", parts, 5000, PARTS_A_SECOND),
    ]:
        for process in ("orchestrator", "scheduler"):
            polling = getattr(idle, process) / idle.seconds
            cpu = getattr(run, process) - polling * run.seconds
            presence = max(0, getattr(crowded, process) / crowded.seconds - polling) / FURTHER
            each = rate * cpu / count + presence
            figures = f"{1000 * each:.1f} | {1000 * cpu / run.tasks:.1f} | {(1 - polling) / each:.0f}"
            print(f"| {rate:,.0f} {work} | {process} | {figures} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=1, help="runs of each job; the median is shown")
    parser.add_argument("--scratch", default="/dev/shm", help="a tmpfs with 2.5 GiB free")
    arguments = parser.parse_args()
    if os.geteuid():
        parser.error("mounting needs root")
    print("| Job | Workers | Seconds | Tasks | Orchestrator's CPU seconds | Scheduler's |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as name:
        with contextlib.ExitStack() as stack:
            files_a_second = speed_up(stack, Path(name), arguments.repeat)
        with contextlib.ExitStack() as stack:
            hosts_fed(stack, Path(name), arguments.repeat, files_a_second)


if __name__ == "__main__":
    main()
