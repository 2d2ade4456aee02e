"""Small objects, which go side by side, keep the promises of the general path."""

import math

import pytest

import efsync as library
from efsync.runners.local.inline import InlineRunner
from efsync.stores.s3.client import Client
from tests.support import faults, trees
from tests.support.command import wait_until

SMALL = {f"{number:02}": trees.noise(100 + number) for number in range(16)}


@pytest.mark.parametrize("flags", [(), ("--bwlimit=100M",)], ids=["no limit", "within a limit"])
def test_uploads_are_all_out_at_once_and_are_sent_once(extension, route, proxy, flags):
    job = route("upload")
    job.src.write(SMALL)
    hold = faults.Hold()
    rule = proxy.always(hold, "PutObject")

    running = job.start("-P1", *flags)
    wait_until(lambda: len(rule.hits) == len(SMALL), "all requests to be out at once")
    hold.release()

    assert running.wait().counts("copied", "unchecked") == (len(SMALL), 0)
    job.assert_holds(SMALL)
    assert job.copy().counts("skipped") == (len(SMALL),)
    assert (len(proxy.requests("PutObject")), proxy.requests("HeadObject")) == (len(SMALL), [])


@pytest.mark.minio
def test_each_fault_among_uploads_costs_only_its_own_object_a_request(extension, route, proxy):
    job = route("upload")
    job.src.write(SMALL)
    mishaps = {
        "01": faults.flip_request_bit,
        "03": faults.internal_error,
        "05": faults.lose_reply,
        "07": faults.slow_down,
        "09": faults.hang_up,
    }
    for name, fault in mishaps.items():
        proxy.on(fault, "PutObject", key=name)

    assert job.copy().counts("copied", "unchecked") == (len(SMALL), 0)

    job.assert_holds(SMALL)
    sent = [request.key[-2:] for request in proxy.requests("PutObject")]
    assert sorted({name for name in sent if sent.count(name) > 1}) == [*mishaps]


@pytest.mark.parametrize("flags", [(), ("--fsync",)], ids=["written natively", "written by Python"])
def test_downloads_are_fetched_once_and_count_as_unchecked_once(
    extension, efsync, bucket, proxy, src, dst, flags
):
    trees.write(src, {f"{folder}/{name}": data for folder in "ab" for name, data in SMALL.items()})
    trees.write(src, {"a/link": trees.Symlink("00")})
    efsync(
        "copy", src / "a", bucket.url("tree/a"), "--checksum-algorithm=none", "--sse=aws:kms"
    )  # No MD5 either.
    efsync("copy", src / "b", bucket.url("tree/b"))

    result = efsync("copy", bucket.url("tree"), dst, "--json", *flags)

    assert result.counts("copied", "unchecked") == (2 * len(SMALL) + 1, len(SMALL) + 1)
    assert len(proxy.requests("GetObject")) == 2 * len(SMALL) + 1
    for folder in "ab":
        trees.assert_mirror(src / folder, dst / folder)


@pytest.mark.parametrize("options", [{}, {"exclude": "*.tmp", "min_size": 1, "threads": 5}])
@pytest.mark.parametrize("direction", ["upload", "download"])
def test_batches_cross_prefixes_within_their_limits(
    extension, efsync, route, monkeypatch, direction, options
):
    files = {f"p{number:02}/f": trees.noise(200_000 + number) for number in range(32)}
    job, batches, attempt_all = route(direction), [], Client.attempt_all
    job.src.write(files)

    def spy(client, calls, remarks):
        batches.append((len(calls), client.fan_out))
        return attempt_all(client, calls, remarks)

    for name, value in efsync.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(Client, "attempt_all", spy)
    monkeypatch.setattr(InlineRunner, "shard_seconds", math.inf)
    result = library.copy(job.src.location, job.dst.location, scheduler="inline", max_memory="8M", **options)

    assert (result.copied, result.unchecked) == (len(files), 0)
    job.assert_holds(files)
    sizes, widths = zip(*batches, strict=True)
    assert (sum(sizes), max(sizes)) == (len(files), 10)  # ten fill a quarter of the memory
    assert set(widths) == {options.get("threads", 16)}
