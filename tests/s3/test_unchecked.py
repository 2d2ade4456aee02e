"""`unchecked` counts each copied file whose bytes nobody compared, once."""

import re

import pytest

from tests.support import faults
from tests.support.routes import IN_PARTS, LARGE, PART

FILES = {"small": b"small", "large": LARGE[: PART + 1]}


def ignore_checksums(request, forward):
    """A server that drops checksum headers without a word. Needs one that checks no signature."""
    request.headers = {name: value for name, value in request.headers.items() if "checksum" not in name}
    if request.operation == "CompleteMultipartUpload":
        request.body = re.sub(rb"<(Checksum\w+)>[^<]*</\1>", b"", request.body)
    reply = forward(request)
    reply.headers = {name: value for name, value in reply.headers.items() if "checksum" not in name}
    if request.operation != "GetObject":
        reply.body = re.sub(rb"<(Checksum\w+)>[^<]*</\1>", b"", reply.body)
    return reply


def confirm_nothing(request, forward):
    """Its ETags are no MD5s either."""
    return faults.opaque_etags(request, lambda request: ignore_checksums(request, forward))


def at_destination(request):
    return "/dst/" in request.key


@pytest.mark.parametrize("direction", ["upload", "server-side", "streamed"])
def test_server_that_ignores_checksums(route, proxy, direction, transport):
    job = route(direction)
    job.src.write(FILES)
    proxy.always(ignore_checksums if direction == "server-side" else confirm_nothing, where=at_destination)

    assert job.copy(IN_PARTS, transport).counts("copied", "unchecked") == (2, 2)
    job.assert_holds(FILES)


@pytest.mark.parametrize("direction", ["download", "server-side", "streamed"])
def test_source_without_a_checksum_counts_once(route, proxy, bucket, direction):
    job = route(direction)
    bucket.write(FILES, job.src.below)
    proxy.always(confirm_nothing)
    proxy.on(faults.error(400, "InvalidPart"), "CompleteMultipartUpload")  # It starts again.

    # The server's copy of the small one has its source's ETag.
    assert job.copy(IN_PARTS).counts("copied", "unchecked") == (2, 2 - (direction == "server-side"))
    assert job.copy(IN_PARTS, "--checksum").counts("copied", "unchecked") == (0, 0)


@pytest.mark.minio
@pytest.mark.parametrize("endpoints", [1, 2])
def test_copy_between_buckets_is_checked(efsync, proxy, bucket, endpoints):
    bucket.write(FILES, "src/", ChecksumAlgorithm="CRC32")
    flags = ["--source-endpoint-url", proxy.second_url] if endpoints == 2 else []

    result = efsync("copy", bucket.url("src"), bucket.url("dst"), IN_PARTS, "--json", *flags)

    assert result.counts("copied", "unchecked") == (2, 0)


@pytest.mark.minio
def test_server_side_copy_with_another_checksum_fails(route, proxy, bucket):
    bucket.put("src/small", b"small", ChecksumAlgorithm="CRC32")
    job = route("server-side")
    job.arguments = [bucket.url("src"), bucket.url("dst"), "--json"]
    wrong = b"<ChecksumCRC32>AAAAAA==</ChecksumCRC32><ETag>"
    proxy.always(faults.edit_reply(rb"<ETag>", wrong), "CopyObject")

    assert "checksum" in job.copy(code=1).of("error")[0]["message"]


@pytest.mark.minio
def test_failed_upload_is_not_counted(route, proxy, bucket):
    job = route("streamed")
    bucket.write(FILES, job.src.below)
    proxy.always(faults.deny, "PutObject", "CompleteMultipartUpload")
    assert job.copy(IN_PARTS, code=1).counts("copied", "unchecked") == (0, 0)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("ignored", [False, True])
def test_streams(efsync, bucket, proxy, name, ignored):
    if ignored:
        proxy.always(confirm_nothing)

    up = efsync("upload", "-", bucket.url(name), IN_PARTS, "--json", input=FILES[name])
    down = efsync("download", bucket.url(name), "-")

    assert up.summary["unchecked"] == ignored
    assert ("1 without a checksum" in down.stderr) == ignored
