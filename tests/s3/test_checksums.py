"""Which checksum an object gets, how each kind is checked, and parts of every size."""

import base64
import zlib

import pytest
from awscrt import checksums

from tests.support import faults, trees
from tests.support.routes import IN_PARTS, LARGE, PART

CRCS = {"crc32": (zlib.crc32, 4), "crc32c": (checksums.crc32c, 4), "crc64nvme": (checksums.crc64nvme, 8)}
FILES = {"small": b"small", "large": LARGE}


def encoded(algorithm, data):
    function, width = CRCS[algorithm]
    return base64.b64encode(function(data).to_bytes(width, "big")).decode()


@pytest.mark.minio
@pytest.mark.parametrize("algorithm", CRCS)
def test_object_has_the_crc_of_the_whole_file(efsync, bucket, tmp_path, algorithm):
    src = trees.write(tmp_path / "src", FILES)

    efsync("upload", src, bucket.url("t"), IN_PARTS, f"--checksum-algorithm={algorithm}")
    down = efsync("download", bucket.url("t"), tmp_path / "back", "--part-size=3M", "--json")

    for name, data in FILES.items():
        assert bucket.head(f"t/{name}")[f"Checksum{algorithm.upper()}"] == encoded(algorithm, data)
    assert down.counts("copied", "unchecked") == (2, 0)
    assert trees.read(tmp_path / "back") == FILES


@pytest.mark.minio
def test_objects_without_a_crc_are_checked_by_their_etag(efsync, proxy, bucket, tmp_path):
    src = trees.write(tmp_path / "src", FILES)

    efsync("upload", src, bucket.url("t"), IN_PARTS, "--checksum-algorithm=none")
    sent = {name for request in proxy.log for name in request.headers}
    down = efsync("download", bucket.url("t"), tmp_path / "back", IN_PARTS, "--json")

    assert [name for name in sent if "checksum" in name and name != "x-amz-checksum-mode"] == []
    assert "content-md5" not in sent
    assert down.counts("copied", "unchecked") == (2, 0)
    assert trees.read(tmp_path / "back") == FILES


@pytest.mark.minio
@pytest.mark.parametrize("part_size", ["3M", "64M"])
def test_composite_checksum_is_checked_on_its_own_boundaries(route, proxy, bucket, part_size):
    job = route("download")
    at = bucket.at(f"{job.src.below}large")
    at["UploadId"] = bucket.client.create_multipart_upload(**at, ChecksumAlgorithm="CRC32")["UploadId"]
    parts = []
    for number, start in enumerate(range(0, len(LARGE), PART), 1):
        body = LARGE[start : start + PART]
        part = {"PartNumber": number, "ChecksumCRC32": encoded("crc32", body)}
        parts.append(part | {"ETag": bucket.client.upload_part(**at, **part, Body=body)["ETag"]})
    bucket.client.complete_multipart_upload(**at, MultipartUpload={"Parts": parts})
    assert bucket.head(f"{job.src.below}large")["ChecksumCRC32"].endswith("-3")

    proxy.always(faults.flip_reply_bit, "GetObject", where=lambda request: request.offset == 0)
    job.copy(f"--part-size={part_size}", env={"AWS_MAX_ATTEMPTS": 2}, code=1)
    assert job.dst.read() == {}

    proxy.reset()
    assert job.copy(f"--part-size={part_size}").counts("copied", "unchecked") == (1, 0)
    job.assert_holds({"large": LARGE})


@pytest.mark.minio
def test_parts_larger_than_the_memory_budget_are_streamed_and_retried(
    efsync, bucket, proxy, tmp_path, transport
):
    data = LARGE * 4
    src = trees.write(tmp_path / "src", {"huge": data})
    flags = "--part-size=33M", "--max-memory=32M", "--json", transport
    first_part = {"where": lambda request: request.part == 1}
    rules = [proxy.on(faults.internal_error, "UploadPart", **first_part)]
    efsync("upload", src, bucket.url("t"), *flags)
    rules.append(proxy.on(faults.cut_body, "GetObject", where=lambda request: request.offset == 0))
    down = efsync("download", bucket.url("t"), tmp_path / "back", *flags)

    assert all(rule.hits for rule in rules)
    assert {request.part for request in proxy.requests("UploadPart")} == {1, 2}
    assert bucket.head("t/huge")["ChecksumCRC64NVME"] == encoded("crc64nvme", data)
    assert down.counts("bytes", "unchecked") == (len(data), 0)
    trees.assert_mirror(src, tmp_path / "back")


def test_part_size_grows_to_stay_within_10000_parts(route, proxy):
    job = route("upload")
    job.src.write({"sparse": b""})
    size = 60 << 30
    with open(job.src.path / "sparse", "r+b") as file:
        file.truncate(size)
    hold = faults.Hold()
    rule = proxy.always(hold, "UploadPart")

    running = job.start(IN_PARTS, "-P1", "--threads=2")
    hold.wait()
    running.kill()

    assert size / 10_000 <= rule.hits[0].size <= 4 * size / 10_000


def test_part_size_below_the_limit_of_s3_is_refused(route, proxy):
    job = route("upload")
    job.src.write(FILES)
    assert "5" in job.copy("--part-size=1M", code=2).of("error")[0]["message"]
    job.assert_holds({})
