"""Rows to and from MinIO."""

import contextlib
import subprocess
import time

from scripts.benchmarking import checks, datasets, floor, meter
from scripts.benchmarking.bucket import bucket_below
from scripts.benchmarking.datasets import GIB, KIB, MIB, OBJECTS_A_GROUP
from scripts.benchmarking.relay import relay
from scripts.benchmarking.row import (
    CpuWithin,
    Faster,
    OnlyPartsInFlightResent,
    Row,
    TimeWithin,
    Work,
    pss_within,
)
from scripts.benchmarking.tools import (
    AWS,
    AWS_CRT,
    EFSYNC,
    LIMITED,
    PYTHON,
    S3SYNC,
    S5CMD,
    efsync,
    flushed,
    s5cmd,
)

DIRECT, RELAYED = ("minio", "rsync"), ("minio", "rsync", "cc")
LATE, NARROW = {"delay_ms": 30}, {"bytes_a_second": 85e6}
DEFAULT_MAX_MEMORY_MIB = 512

BIG_PARTS, S5CMD_BIG_PARTS = efsync("--part-size", "256M"), s5cmd("--part-size", "256")


def _small(lab):
    count = lab.scaled(10_000, OBJECTS_A_GROUP)
    return lab.dataset("objects", datasets.object_groups, count, 4 * KIB, 36 * KIB)


def _lone(lab):
    return lab.dataset("lone-objects", datasets.lone_objects, lab.scaled(5_000, OBJECTS_A_GROUP))


def _photos(lab):
    count = lab.scaled(2_500, OBJECTS_A_GROUP)
    return lab.dataset("photos", datasets.object_groups, count, 150_000, 450_000)


def _many(lab):
    count = lab.scaled(250_000, OBJECTS_A_GROUP)
    return lab.dataset("many-objects", datasets.object_groups, count, 1 * KIB, 4 * KIB)


def _large(lab):
    return lab.dataset("large", datasets.large_file, lab.scaled(2 * GIB, MIB))


def _work(attempt, source):
    if source.is_file():
        return Work(attempt, 1, source.stat().st_size)
    shape = floor.shape_of(source)
    return Work(attempt, shape.files, shape.bytes)


@contextlib.contextmanager
def _reached(bucket, network):
    if network:
        with relay(bucket.server, **network) as between:
            yield between.server
    else:
        yield bucket.server


def download(dataset, network=None, on_disk=False):
    @contextlib.contextmanager
    def set_up(lab):
        source, bucket = dataset(lab), lab.bucket
        slash = "/" if source.is_dir() else ""
        if not bucket.holds(source.name):
            (bucket.put_groups if slash else bucket.put_large)(source, source.name)

        def attempt(tool):
            with lab.folder(on_disk) as folder, _reached(bucket, network) as server:
                copy = folder / "copy"
                run = lab.run(tool, bucket.url(source.name + slash), f"{copy}{slash}", server)
                wrong = checks.same_tree(source, copy, False) if slash else checks.same_file(source, copy)
                run.problem = run.problem or wrong
                return run

        yield _work(attempt, source)

    return set_up


def _upload(lab, bucket, source, tool, network=None):
    name = f"copy-{time.time_ns()}"
    slash, check = ("/", checks.same_objects) if source.is_dir() else ("", checks.same_object)
    with _reached(bucket, network) as server:
        run = lab.run(tool, f"{source}{slash}", bucket.url(name + slash), server)
    run.problem = run.problem or check(source, bucket.client, bucket.name, name + slash)
    bucket.remove(name)
    return run


def upload(dataset, network=None):
    @contextlib.contextmanager
    def set_up(lab):
        source = dataset(lab)
        yield _work(lambda tool: _upload(lab, lab.bucket, source, tool, network), source)

    return set_up


@contextlib.contextmanager
def sparse_upload(lab):
    source = lab.dataset("sparse", datasets.sparse_file, lab.scaled(20 * GIB, MIB))
    with bucket_below(lab.work, compress=True) as bucket:  # tmpfs has no room for all the zeros.
        yield _work(lambda tool: _upload(lab, bucket, source, tool), source)


@contextlib.contextmanager
def killed_upload(lab):
    """The time is that of the resume. The relay counts what was sent; efsync's figures play no part."""
    source, bucket = _large(lab), lab.bucket
    size = source.stat().st_size

    def kill_at_half(name, environment):
        family = meter.Family()
        process = meter.start(["efsync", "upload", source, bucket.url(name)], environment, subprocess.DEVNULL)
        deadline = time.monotonic() + lab.timeout
        try:
            with contextlib.suppress(bucket.client.exceptions.NoSuchUpload):
                while process.poll() is None and time.monotonic() < deadline:
                    if sum(bucket.part_sizes()) >= size / 2:
                        break
                    time.sleep(0.05)
        finally:
            process.kill()
            process.wait()
            family.reap()

    def attempt(_tool):
        name = f"copy-{time.time_ns()}"
        with lab.folder() as home, relay(bucket.server) as wire:
            environment = lab.environment(home, wire.server)
            kill_at_half(name, environment)
            held = bucket.part_sizes()
            sent_before, connections = wire.traffic()
            run = lab.measure(["efsync", "upload", "--resume"], environment)
            if held:
                run.resent_bytes = sent_before + wire.traffic()[0] - size
                run.in_flight_bytes = connections * max(held)
            else:
                run.problem = "the kill left no parts: the upload had ended, or never began"
        run.problem = run.problem or checks.same_object(source, bucket.client, bucket.name, name)
        bucket.remove(name)
        return run

    yield Work(attempt)


def _narrow_row(direction, set_up):
    return Row(
        f"large-{direction}-85",
        f"One 2 GiB object, {direction}, 85 MB/s a connection",
        set_up(_large, NARROW),
        [EFSYNC, S5CMD],
        [Faster(1, S5CMD), Faster(1, S5CMD_BIG_PARTS, subject=BIG_PARTS.label)],
        RELAYED,
        once=[BIG_PARTS, S5CMD_BIG_PARTS],
    )


SMALL = "10,000 objects of 4 to 36 KiB"
OBJECT_ROWS = [
    Row(
        "small-down",
        f"{SMALL}, down",
        download(_small),
        [EFSYNC, LIMITED, S5CMD],
        [Faster(2.5, S5CMD), CpuWithin(0.25, S5CMD), Faster(10, AWS), TimeWithin(1.25, LIMITED, EFSYNC)],
        DIRECT,
        once=[PYTHON, S3SYNC, AWS],
    ),
    Row(
        "prefix-down",
        "5,000 objects of 4 to 36 KiB, one a prefix, down",
        download(_lone),
        [EFSYNC, S5CMD],
        [Faster(2, S5CMD)],
        DIRECT,
    ),
    Row(
        "photos-down",
        "2,500 objects of 150 to 450 KB, down",
        download(_photos),
        [EFSYNC, S5CMD],
        [Faster(1.8, S5CMD)],
        DIRECT,
    ),
    Row(
        "small-up",
        f"{SMALL}, up",
        upload(_small),
        [EFSYNC, LIMITED, S5CMD],
        [Faster(2, S5CMD), TimeWithin(1.25, LIMITED, EFSYNC)],
        DIRECT,
        once=[PYTHON, S3SYNC],
    ),
    Row(
        "large-down",
        "One 2 GiB object, down onto tmpfs",
        download(_large),
        [EFSYNC, S5CMD, AWS_CRT],
        [Faster(1, S5CMD), Faster(1, AWS_CRT)],
        DIRECT,
        once=[PYTHON],
    ),
    Row(
        "large-disk",
        "One 2 GiB object, down onto a disk, flushed",
        download(_large, on_disk=True),
        [flushed(EFSYNC), flushed(S5CMD)],
        [Faster(1.8, S5CMD), CpuWithin(1 / 3, S5CMD)],
        DIRECT,
    ),
    Row(
        "large-up",
        "One 2 GiB object, up",
        upload(_large),
        [EFSYNC, S5CMD, AWS_CRT],
        [Faster(1.2, S5CMD), Faster(1, AWS_CRT)],
        DIRECT,
        once=[PYTHON],
    ),
    Row(
        "resume",
        "A 2 GiB upload killed at half, then resumed",
        killed_upload,
        [],
        [OnlyPartsInFlightResent()],
        RELAYED,
        once=[EFSYNC],
    ),
]

DISTANT_ROWS = [
    Row(
        "small-down-30",
        f"{SMALL}, down, 30 ms a request",
        download(_small, LATE),
        [EFSYNC, S5CMD],
        [Faster(1, S5CMD)],
        RELAYED,
    ),
    Row(
        "small-up-30",
        f"{SMALL}, up, 30 ms a request",
        upload(_small, LATE),
        [EFSYNC, S5CMD],
        [Faster(1, S5CMD)],
        RELAYED,
    ),
    _narrow_row("down", download),
    _narrow_row("up", upload),
]

_BOUNDED = [pss_within(DEFAULT_MAX_MEMORY_MIB + 250)]
MANY_OBJECT_ROWS = [
    Row(
        "many-down",
        "250,000 objects of 1 to 4 KiB, down",
        download(_many),
        [],
        _BOUNDED,
        DIRECT,
        once=[EFSYNC],
    ),
    Row("sparse-up", "A 20 GiB sparse file, up", sparse_upload, [], _BOUNDED, DIRECT, once=[EFSYNC]),
]
