"""`efsync bench` over a local folder, slowfs and real S3 servers, with little data."""

import os
import signal

import pytest

from tests.support import faults, mounts, needs, trees

TINY = ("--quick", "--files", "16", "--repeats", "1")
SMALL_FILES = [
    f"{group}-{step}" for group in ("tree", "flat") for step in ("write", "list", "read", "delete")
]


@pytest.fixture
def disk(tmp_path):
    return trees.write(tmp_path / "disk", {"mine": b"kept"})


@pytest.fixture
def scratch(tmp_path):
    return trees.write(tmp_path / "scratch", {})


def test_a_bucket_is_measured_by_real_requests_and_left_as_it_was(efsync, bucket, proxy, scratch):
    bucket.put("tmp/mine", b"kept")
    proxy.on(faults.error(500, "InternalError"), "CompleteMultipartUpload")
    result = efsync(
        "bench", *TINY, "--size", "17M", "--json", "--scratch", scratch, f"s3={bucket.url('tmp')}"
    )
    plan, (target,) = result.events[0], result.summary["targets"]
    assert list(target["timings"]) == [
        *SMALL_FILES,
        "large-write",
        "large-read",
        "large-discard",
        "large-copy",
    ]
    assert [step["part_size"] for step in target["part_sweep"]] == [8 << 20]
    assert target["cost"]["priced_as"] == "s3"
    assert [name for name, timing in target["timings"].items() if timing["retried"]] == ["large-write"]
    assert any("were sent again" in sentence for sentence in result.summary["answer"])

    writes = proxy.requests("PutObject", "UploadPart")
    assert all(f"s3://{bucket.name}/{request.key}".startswith(plan["folder"] + "/") for request in writes)
    assert sum(request.size for request in writes) <= plan["bytes_written"]
    small = 2 * 16 + target["latencies"]["write"]["samples"] + target["sweep_default"]["files"]
    small += sum(step["timing"]["files"] for step in target["sweep"])
    assert proxy.counts()["PutObject"] == small + 5  # The probe, and two files twice for the start-up.
    assert proxy.counts()["UploadPartCopy"] + proxy.counts()["CopyObject"] > 0
    assert (bucket.contents(), bucket.uploads(), os.listdir(scratch)) == ({"tmp/mine": b"kept"}, {}, [])


def test_slow_storage_shows_its_latency_and_gains_from_parallel_work(efsync, tmp_path, scratch):
    needs.fuse()
    with mounts.slowfs(tmp_path / "backing", tmp_path / "mount", read_ms=2, write_ms=5) as mount:
        result = efsync("bench", *TINY, "--size", "2M", "--json", "--scratch", scratch, mount.path)
        assert os.listdir(mount.backing) == []
    (target,) = result.summary["targets"]
    # Lower bounds, which slowfs guarantees however busy the machine is.
    assert target["latencies"]["write"]["p50"] >= 3 * 0.005
    assert target["latencies"]["stat"]["p50"] >= 0.002
    assert target["timings"]["flat-write"]["seconds"][0] >= 16 * 0.005
    serial = target["sweep"][0]
    assert (serial["processes"], serial["threads"]) == (1, 1)
    assert serial["timing"]["seconds"][0] >= serial["timing"]["files"] * 3 * 0.005
    assert (target["caches"], target["cost"]["priced_as"]) == ("content cold, names warm", "efs")


def test_a_real_tree_with_a_report_and_a_comparison(efsync, tmp_path, disk):
    pytest.importorskip("matplotlib")
    source = trees.write(tmp_path / "source", {"a/b": b"12345", "c": b"", "link": trees.Symlink("c")})
    (source / "a").chmod(0o555)
    before = trees.snapshot(source)
    command = ("bench", *TINY, "--size", "1M", "--source", source, f"<b>\x1b={disk}")
    user = needs.ordinary_user()
    earlier = efsync(*command, "--json", prefix=user)
    timings = earlier.summary["targets"][0]["timings"]
    assert (timings["tree-read"]["files"], timings["tree-read"]["bytes"]) == (3, 6)
    assert "flat-write" not in timings

    (tmp_path / "old.json").write_text(earlier.stdout)
    result = efsync(*command, "--compare", "old.json", "--report", "out.html", cwd=tmp_path, prefix=user)
    assert result.stdout.startswith("<b>\\x1b: will write up to") and "\x1b" not in result.output
    page = (tmp_path / "out.html").read_text()
    for heading in ("Small files in directories (3 files", "Estimated cost", "Change since"):
        for text in (result.stdout, page):
            assert text.index("For small files, ") < text.index(heading)
    assert result.stdout.count("For small files, ") == 1 and "cached stat" in result.stdout
    assert "<svg" in page and "<b>" not in page
    assert os.listdir(disk) == ["mine"] and trees.snapshot(source) == before
    assert not efsync.state_dir.exists()


def test_ctrl_c_in_the_middle_of_an_upload_leaves_nothing(efsync, bucket, proxy, disk, scratch):
    held = faults.Hold()
    proxy.on(held, "UploadPart")
    running = efsync.start("bench", *TINY, "--size", "17M", "--scratch", scratch, bucket.url(), disk)
    held.wait()
    assert bucket.uploads() and len(os.listdir(disk)) == 2
    running.interrupt()
    held.release()
    running.wait(code=128 + signal.SIGINT)
    assert (bucket.keys(), bucket.uploads(), os.listdir(disk), os.listdir(scratch)) == ([], {}, ["mine"], [])


def test_a_bucket_that_could_not_be_emptied_is_never_written_to(efsync, bucket, proxy, disk):
    proxy.always(faults.deny, "DeleteObjects", "DeleteObject")
    result = efsync("bench", *TINY, "--size", "1M", "--json", disk, f"s3={bucket.url()}", code=2)
    assert "cannot measure s3=" in result.of("error")[0]["message"]
    assert not result.of("measuring") and not proxy.requests("PutObject")
    assert os.listdir(disk) == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["efs=missing"], "cannot measure efs=missing: it is not an existing directory"),
        (["s3://bucket/tmp"], "cannot reach"),
        (["sftp://host/path"], "is neither"),
        (["a=disk", "a=scratch"], "two targets are called a"),
        (["--size", "1000G"], "free and the run needs"),
        (["--repeats", "0"], "--repeats: 0 is outside the limit"),
        (["--source", "."], "may not lie in"),
        (["--report", "missing/out.html"], "--report"),
        (["--report", "ebs=scratch"], "ebs=scratch looks like a target"),
        (["--report", "s3://bucket/tmp"], "looks like a target"),
        (["--compare", "disk/mine"], "not the output of `efsync bench --json`"),
    ],
)
def test_what_is_unusable_is_refused_before_anything_is_written(
    efsync, tmp_path, disk, scratch, arguments, cause
):
    result = efsync("bench", "--quick", "--json", "disk", *arguments, cwd=tmp_path, code=2)
    assert [event["event"] for event in result.events] == ["error"]
    assert cause in result.events[0]["message"]
    assert os.listdir(disk) == ["mine"]
