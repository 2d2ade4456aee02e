"""Times one Dask worker against two, and measures how many units a second one orchestrator can schedule.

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
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import efsync
from efsync.runners.dask.runner import DaskRunner
from scripts.benchmarking.datasets import small_files
from tests.cluster.clusters import after_mounting, dask_cluster
from tests.support import trees
from tests.support.mounts import slowfs

EFS_MS = (0.25, 2.7)
SLOWER = 10  # Makes a mount's 64 slots the limit, however few CPUs this host has.


class Run(NamedTuple):
    seconds: float
    units: int
    cpu_seconds: float  # of the orchestrator, which is this process


def timed_copy(cluster, src, dst, stored_at, **options):
    """Copies, checks the result where it is stored, and removes it."""
    submit, units = DaskRunner.submit, 0

    def counting(*arguments):
        nonlocal units
        units += 1
        submit(*arguments)

    with tempfile.TemporaryDirectory() as state, mock.patch.object(DaskRunner, "submit", counting):
        cpu = time.process_time()
        result = efsync.copy(src, dst, scheduler=cluster.address, state_dir=state, **options)
        cpu = time.process_time() - cpu
    assert result.ok, result.errors
    names = trees.walk(src)
    assert trees.walk(stored_at).keys() == names.keys()
    assert all(
        filecmp.cmp(src / name, stored_at / name, shallow=False) for name in names if (src / name).is_file()
    )
    shutil.rmtree(stored_at)
    return Run(result.seconds, units, cpu)


def show(job, workers, runs):
    seconds, units, cpu = map(statistics.median, zip(*runs, strict=True))
    spread = f"{min(run.seconds for run in runs):.2f}-{max(run.seconds for run in runs):.2f}"
    figures = f"{seconds:.2f} | {spread} | {units:,.0f} | {units / seconds:,.0f} | {units / cpu:,.0f}"
    print(f"| {job} | {workers} | {figures} |", flush=True)


def compare(cluster, folder, latencies, jobs, repeat):
    folder.mkdir()
    backing = folder / "backing"
    with contextlib.ExitStack() as stack:
        ours, *theirs = (stack.enter_context(slowfs(backing, folder / name, *latencies)) for name in "abc")
        stack.callback(lambda: cluster.remove(*cluster.workers))
        for count, mount in enumerate(theirs, 1):
            cluster.add_workers({"prefix": after_mounting("mount", "--bind", mount.path, ours.path)})
            for job, src in jobs.items():
                names = [f"{src.name}-{count}-{number}" for number in range(repeat)]  # Cached nowhere.
                show(
                    job, count, [timed_copy(cluster, src, ours.path / name, backing / name) for name in names]
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=1, help="runs of each job; the median is shown")
    parser.add_argument("--scratch", default="/dev/shm", help="a tmpfs with 2.5 GiB free")
    arguments = parser.parse_args()
    if os.geteuid():
        parser.error("mounting needs root")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as name, dask_cluster() as cluster:
        scratch = Path(name)
        small_files(scratch / "small", map(str, range(200)), 20)
        (scratch / "large").mkdir()
        with open(scratch / "large/file", "wb") as file:
            file.writelines([trees.noise(1 << 20)] * 1024)
        trees.write(scratch / "parts", {f"file{n}": trees.noise(5000 << 10, n) for n in range(4)})

        print("| Job | Workers | Seconds | Range | Units | Units/s | Units/s of orchestrator CPU |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        jobs = {"4,000 small files": scratch / "small", "One 1 GiB file": scratch / "large"}
        compare(cluster, scratch / "efs", EFS_MS, jobs, arguments.repeat)
        jobs = {f"4,000 small files, {SLOWER} times the latency": scratch / "small"}
        compare(cluster, scratch / "slower", [SLOWER * ms for ms in EFS_MS], jobs, arguments.repeat)

        cluster.add_workers({}, {})
        job = (cluster, scratch / "parts", scratch / "copy", scratch / "copy")
        runs = [timed_copy(*job, part_size="1K", threads=256) for _ in range(arguments.repeat)]
        show("20,000 parts of 1 KiB on tmpfs", 2, runs)


if __name__ == "__main__":
    main()
