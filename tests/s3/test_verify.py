"""efsync verify with S3 on either side."""

import pytest

from tests.support import trees
from tests.support.routes import IN_PARTS, LARGE, OTHER_LARGE, WRITES


def differences(result):
    return {event["path"]: event["kind"] for event in result.of("difference")}


@pytest.mark.parametrize(
    "direction", [pytest.param("upload", marks=pytest.mark.minio), "download", "server-side"]
)
def test_verify_lists_each_difference_from_stored_checksums(route, proxy, direction):
    job = route(direction)
    job.src.write({"same": b"same", "d/changed": b"aaaa", "lost": b"x", "large": LARGE})
    job.copy(IN_PARTS)
    job.dst.write({"d/changed": b"bbbb", "surplus": b""})
    job.dst.remove("lost")
    proxy.reset()

    result = job.verify(code=3)

    assert differences(result) == {"d/changed": "differs", "lost": "missing", "surplus": "extra"}
    assert result.counts("matched", "failed") == (2, 0)
    # The server's copy of the large one shares only a 32-bit CRC with its source, so one side must be read.
    read = {request.key for request in proxy.requests("GetObject", *WRITES)}
    assert read == ({job.src.below + "large"} if direction == "server-side" else set())


def test_verify_downloads_objects_that_have_no_checksum(efsync, bucket, tmp_path):
    bucket.write({"same": b"same", "large": LARGE}, "t/")
    efsync("download", bucket.url("t"), tmp_path)
    assert efsync("verify", bucket.url("t"), tmp_path, "--json").summary["matched"] == 2

    mtime_ns = (tmp_path / "large").stat().st_mtime_ns
    (tmp_path / "large").write_bytes(OTHER_LARGE)
    trees.set_mtime(tmp_path / "large", mtime_ns)

    assert differences(efsync("verify", bucket.url("t"), tmp_path, "--json", code=3)) == {"large": "differs"}
