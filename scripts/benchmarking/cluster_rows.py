"""Rows that time Dask workers, and measure the CPU time that feeding them takes.

Each worker has a slowfs mount of its own over one folder, bound to one path in a private mount namespace.
The copy runs in this process, so that the clocks can start after the check of the workers.
"""

import contextlib
import shutil
import time
from unittest import mock

import efsync
from efsync.engine.phases import Phases
from scripts.benchmarking import checks, datasets, floor
from scripts.benchmarking.meter import Run
from scripts.benchmarking.row import Row, TimeWithin, Verdict, Work, median
from scripts.benchmarking.tools import Tool
from tests.support import trees
from tests.support.mounts import slowfs

SLOWER = 10  # Makes a mount's 64 slots the limit, however few CPUs this host has.
IDLE_WORKERS = 6
FILES_A_SECOND = 3200  # What one host is taken to copy onto EFS.
PARTS_A_SECOND = 1500 / 8  # One EFS client at its best, in parts of 8 MiB.


def _job(label):
    return Tool("efsync", label, None, ("efsync",))


ONE, TWO, LOPSIDED = map(_job, ["one worker", "two workers", "two workers, all in one of 20 directories"])
FILES, PARTS = _job("40,000 small files"), _job("5,000 parts of 1 KiB")
WAITING, CROWDED = _job("only waiting"), _job("only waiting, with eight workers")


@contextlib.contextmanager
def _cluster(lab, slower, workers, idle=0):
    """Yields `copy(source, **options)`, which returns its Run."""
    from tests.cluster.clusters import after_mounting, dask_cluster

    latencies = slower * floor.READ_MS, slower * floor.WRITE_MS
    with lab.folder() as folder, contextlib.ExitStack() as stack:
        ours, *theirs = (
            stack.enter_context(slowfs(folder / "backing", folder / str(number), *latencies))
            for number in range(1 + workers)
        )
        cluster = stack.enter_context(dask_cluster())
        for mount in theirs:
            cluster.add_workers({"prefix": after_mounting("mount", "--bind", mount.path, ours.path)})
        if idle:
            cluster.add_workers(*[{}] * idle)

        def copy(source, **options):
            with _clocked(cluster) as run:
                result = efsync.copy(
                    source,
                    ours.path / "copy",
                    scheduler=cluster.address,
                    state_dir=folder / "state",
                    **options,
                )
            run.problem = (
                checks.same_tree(source, ours.backing / "copy", True) if result.ok else str(result.errors)
            )
            return run

        yield copy


@contextlib.contextmanager
def _clocked(cluster):
    """The Run is filled in while the phases of a copy run."""
    import psutil
    from distributed import Client

    run, scheduler, run_phases = Run(), psutil.Process(cluster.scheduler.pid), Phases.run

    def clocks():
        return time.monotonic(), time.process_time(), sum(scheduler.cpu_times()[:2]), submit.call_count

    def clocked(*arguments):
        before = clocks()
        run_phases(*arguments)
        spent = (end - start for start, end in zip(before, clocks(), strict=True))
        run.seconds, run.cpu_seconds, run.scheduler_cpu_seconds, run.tasks = spent

    with (
        mock.patch.object(Client, "submit", autospec=True, side_effect=Client.submit) as submit,
        mock.patch.object(Phases, "run", clocked),
    ):
        yield run


def _small_files(path, folders):
    datasets.small_files(path, map(str, range(folders)), 20)


def _lopsided(path, even):
    trees.write(path, {f"{number}/file": b"x" for number in range(20)})
    shutil.copytree(even, path / "0/all/in/here")


@contextlib.contextmanager
def speed_up(lab):
    even = lab.dataset("cluster-small", _small_files, lab.scaled(200))
    lopsided = lab.dataset("cluster-lopsided", _lopsided, even)

    def attempt(tool):
        with _cluster(lab, SLOWER, 1 if tool is ONE else 2) as copy:
            return copy(lopsided if tool is LOPSIDED else even)

    yield Work(attempt)


@contextlib.contextmanager
def feeding(lab):
    many = lab.dataset("cluster-many", _small_files, lab.scaled(2000))
    halves = {f"file{number}": trees.noise(lab.scaled(2500) << 10, number) for number in range(2)}
    parts = lab.dataset("cluster-parts", trees.write, halves)
    trickle = lab.dataset("cluster-trickle", trees.write, {"file": trees.noise(64 << 10)})

    def attempt(tool):
        with _cluster(lab, 1, 2, IDLE_WORKERS * (tool is CROWDED)) as copy:
            if tool in (WAITING, CROWDED):
                return copy(trickle, bwlimit="16K")
            run = copy(many) if tool is FILES else copy(parts, part_size="1K")
            run.items = 20 * lab.scaled(2000) if tool is FILES else 2 * lab.scaled(2500)
            return run

    yield Work(attempt)


class HostsFed:
    """Extrapolates how many hosts, each at `rate` items a second, one core of a process can keep busy."""

    def __init__(self, tool, rate, process, figure):
        self.label, self.rate, self.figure = tool.label, rate, figure
        self.text = f"{tool.label}: the {process} could feed at least 16 hosts"

    def judge(self, runs):
        if not all(label in runs for label in (self.label, WAITING.label, CROWDED.label)):
            return Verdict(self.text)
        work = runs[self.label]
        # Waiting is paid for once. A host costs its share of the rest, plus what an idle worker adds.
        waiting, crowded = (
            median(runs[t.label], self.figure) / median(runs[t.label]) for t in (WAITING, CROWDED)
        )
        cpu = max(0.001, median(work, self.figure) - waiting * median(work))
        each = self.rate * cpu / median(work, "items") + max(0, crowded - waiting) / IDLE_WORKERS
        hosts = (1 - waiting) / each
        return Verdict(
            self.text, f"{hosts:.0f}, at {1000 * cpu / median(work, 'tasks'):.1f} ms a task", hosts >= 16
        )


CLUSTER_ROWS = [
    Row(
        "cluster-workers",
        f"4,000 small files on Dask, at {SLOWER} times EFS's latency",
        speed_up,
        [ONE, TWO, LOPSIDED],
        [TimeWithin(0.75, TWO, ONE), TimeWithin(0.75, LOPSIDED, ONE)],
        ("libfuse",),
    ),
    Row(
        "cluster-feeding",
        "The CPU time of feeding two Dask workers",
        feeding,
        [FILES, PARTS, WAITING, CROWDED],
        [
            HostsFed(tool, rate, *process)
            for tool, rate in [(FILES, FILES_A_SECOND), (PARTS, PARTS_A_SECOND)]
            for process in [("orchestrator", "cpu_seconds"), ("scheduler", "scheduler_cpu_seconds")]
        ],
        ("libfuse",),
    ),
]
