"""Large files go to and from a disk past the page cache, and nothing else about them changes."""

import fcntl
import os
import subprocess

import pytest

from efsync.stores import direct
from tests.support import mounts, needs, trees
from tests.support.routes import IN_PARTS, LARGE, PART, Route

pytestmark = pytest.mark.minio
ODD_TAIL = trees.noise(3 * PART - 1234)


@pytest.fixture(scope="module", params=["ext4", "xfs"])
def disk(request, tmp_path_factory):
    needs.loop_device()
    mkfs = [needs.program(f"mkfs.{request.param}"), "-q"]
    with mounts.disk(tmp_path_factory.mktemp("disk"), mkfs, 320 << 20) as mountpoint:
        yield mountpoint


@pytest.fixture
def on_disk(efsync, bucket, proxy, disk):
    return lambda direction: Route(
        direction, efsync, bucket, proxy, disk, f"{direction}-{os.urandom(4).hex()}"
    )


def cached(path):
    """The bytes of a file that the page cache holds."""
    return int(
        subprocess.check_output([needs.program("fincore"), "--bytes", "--noheadings", "-o", "RES", path])
    )


def traced(path):
    return [needs.program("strace"), "-f", "--seccomp-bpf", "-o", path, "--trace=fcntl"]


def test_a_large_file_goes_down_and_up_past_the_cache(on_disk, data_path, tmp_path):
    down, up = on_disk("download"), on_disk("upload")
    down.src.write({"large": ODD_TAIL})

    result = down.copy(IN_PARTS, prefix=traced(tmp_path / "trace"))

    assert (tmp_path / "trace").read_text().count("|O_DIRECT|") >= 3 and result.summary["unchecked"] == 0
    up.src.path.mkdir(parents=True)
    path = (down.dst.path / "large").rename(up.src.path / "large")
    up.copy(IN_PARTS)
    assert cached(path) < PART / 4
    up.assert_holds({"large": ODD_TAIL})


def test_odd_parts_holes_and_a_resume_are_as_through_the_cache(on_disk):
    job = on_disk("download")
    job.src.write({"large": LARGE})
    job.interrupt()
    job.copy(IN_PARTS)
    assert job.parts_moved() == [2]
    job.assert_holds({"large": LARGE})

    files = {"large": ODD_TAIL, "hollow": bytes(2 * PART) + b"end"}
    job.src.write(files)
    job.copy(f"--part-size={PART + 512}", "--include=large")
    job.copy(IN_PARTS, "--sparse")
    job.assert_holds(files)
    assert (job.dst.path / "hollow").stat().st_blocks * 512 < PART


def test_a_refused_direct_write_goes_through_the_cache(disk):
    """A buffer that starts in mid-page is refused, as a stricter device would refuse any."""
    with (disk / "refused").open("wb", buffering=0) as file:
        with direct.writing(file.fileno(), 0, len(ODD_TAIL), len(ODD_TAIL)) as writer:
            writer.write(memoryview(b"?" + ODD_TAIL)[1:], 0)
        assert not fcntl.fcntl(file, fcntl.F_GETFL) & os.O_DIRECT
    assert (disk / "refused").read_bytes() == ODD_TAIL
