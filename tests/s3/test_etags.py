"""An ETag checks the bytes wherever it is an MD5, and raises no false alarm where it is none."""

import os

import pytest
from awscrt.checksums import crc32c

from tests.s3.test_unchecked import ignore_checksums
from tests.support import faults, trees
from tests.support.routes import IN_PARTS, LARGE, PART

WHOLE = {"empty": b"", "a": b"first", "b": b"second", "medium": LARGE[:700_000], "ranged": LARGE[: PART + 9]}
FILES = WHOLE | {"parts": LARGE}


def put_in_parts(bucket, key, parts):
    upload = bucket.begin_upload(key, parts)
    listed = [{name: part[name] for name in ("PartNumber", "ETag")} for part in bucket.parts(key, upload)]
    bucket.client.complete_multipart_upload(
        **bucket.at(key), UploadId=upload, MultipartUpload={"Parts": listed}
    )


@pytest.fixture
def download(route, bucket):
    """Objects with nothing but an ETag, as s5cmd writes them."""
    job = route("download")
    bucket.write(WHOLE, job.src.below)
    put_in_parts(bucket, job.src.below + "parts", [LARGE[:PART], LARGE[PART : 2 * PART], LARGE[2 * PART :]])
    return job


@pytest.mark.minio
@pytest.mark.parametrize("part_size", ["3M", "5M"])  # Ranges across the parts, and ranges of whole parts.
def test_damage_is_never_published(download, proxy, part_size):
    proxy.always(faults.flip_reply_bit, "GetObject", where=lambda request: request.offset == 0)
    result = download.copy(f"--part-size={part_size}", code=1)

    assert download.dst.read() == {"empty": b""}
    assert all("MD5" in error["message"] for error in result.of("error"))

    proxy.reset()
    assert download.copy(f"--part-size={part_size}").counts("copied", "unchecked") == (len(FILES) - 1, 0)
    download.assert_holds(FILES)


def test_damage_is_told_from_an_etag_that_is_no_md5(download, efsync, proxy):
    """moto is no server that efsync knows, so a second read decides."""
    proxy.always(faults.flip_reply_bit, "GetObject", key="medium")
    download.copy(code=1)
    assert download.dst.read().keys() == FILES.keys() - {"medium"}

    proxy.reset()
    proxy.always(faults.opaque_etags)
    result = download.copy(IN_PARTS, "--ignore-times", "-P1")
    download.assert_holds(FILES)
    assert result.counts("copied", "unchecked") == (len(FILES), len(FILES))
    assert ["ETag" in warning["message"] for warning in result.of("warning")] == [True]


@pytest.mark.minio
def test_etags_of_encrypted_objects_and_uneven_parts_are_not_held_against_them(route, proxy, bucket):
    def encrypted(request, forward):
        """The content is not what the ETag sums up."""
        reply = forward(request)
        reply.headers |= headers[request.key.rpartition("/")[2]]
        reply.body = reply.body.upper()
        return reply

    job = route("download")
    headers = {
        "kms": {"x-amz-server-side-encryption": "aws:kms"},
        "customer": {"x-amz-server-side-encryption-customer-algorithm": "AES256"},
    }
    bucket.write(dict.fromkeys(headers, b"text"), job.src.below)
    uneven = [LARGE[: PART + 1000], LARGE[:PART], b"end"]
    put_in_parts(bucket, job.src.below + "uneven", uneven)
    for name in headers:
        proxy.always(encrypted, "GetObject", key=name)

    result = job.copy()

    job.assert_holds(dict.fromkeys(headers, b"TEXT") | {"uneven": b"".join(uneven)})
    assert (result.summary["unchecked"], result.of("warning")) == (3, [])


@pytest.mark.minio
def test_resumed_ranges_are_checked_too(route, proxy, bucket):
    job = route("download")
    put_in_parts(bucket, job.src.below + "large", [LARGE[:PART], LARGE[PART : 2 * PART], LARGE[2 * PART :]])
    job.interrupt()

    assert job.copy(IN_PARTS).summary["unchecked"] == 0
    assert job.parts_moved() == [2]
    job.assert_holds({"large": LARGE})


def test_an_upload_that_no_crc_confirms_is_held_against_its_etag(route, proxy):
    job, files = route("upload"), {"small": b"small", "large": LARGE[: PART + 9]}
    job.src.write(files)
    proxy.always(ignore_checksums)
    flips = [proxy.on(faults.flip_request_bit, operation) for operation in ("PutObject", "UploadPart")]

    assert job.copy(IN_PARTS).counts("copied", "unchecked") == (2, 0)
    assert all(rule.hits for rule in flips)
    job.assert_holds(files)

    proxy.always(faults.flip_request_bit, "PutObject")
    job.copy(IN_PARTS, "--ignore-times", "--include=small", code=1)


def test_a_bucket_with_object_lock_gets_a_checksum_even_when_none_is_asked_for(route, proxy):
    job, files = route("upload"), {"a": b"a", "b": b"b", "large": LARGE[: PART + 9]}
    job.src.write(files)
    message = (
        "Content-MD5 OR x-amz-checksum- HTTP header is required for requests with Object Lock parameters"
    )
    refusal = faults.error(400, "InvalidRequest", message)
    proxy.always(
        refusal, "PutObject", "UploadPart", where=lambda request: "content-md5" not in request.headers
    )

    job.copy(IN_PARTS, "--checksum-algorithm=none")
    job.assert_holds(files)


def sealed(block):
    """All blocks of one size that end in their own CRC32C have the same CRC32C."""
    return block + crc32c(block).to_bytes(4, "little")


@pytest.mark.minio
def test_equal_32_bit_crcs_do_not_make_files_equal(efsync, proxy, bucket, tmp_path):
    old, new = sealed(b"January"), sealed(b"October")
    assert crc32c(old) == crc32c(new)
    files = {"differs": new, "same": new}
    src = trees.write(tmp_path / "src", files)
    bucket.write({"differs": old, "same": new}, "t/", ChecksumAlgorithm="CRC32C")
    bucket.write(files, "u/", ChecksumAlgorithm="CRC32C")

    for source in src, bucket.url("u"):
        found = efsync("verify", source, bucket.url("t"), "--json", code=3)
        assert found.summary["matched"] == 1
    proxy.reset()
    assert efsync("copy", src, bucket.url("t"), "--checksum", "--json").summary["copied"] == 1

    assert bucket.contents("t/") == files
    assert [request.key for request in proxy.requests("GetObject")] in ([], ["t/differs"])


@pytest.mark.minio
def test_a_part_with_the_same_32_bit_crc_is_not_adopted(efsync, bucket, tmp_path):
    theirs, ours = sealed(os.urandom(PART - 4)), sealed(LARGE[: PART - 4])
    src = trees.write(tmp_path / "src", {"large": ours + b"end"})
    upload = bucket.begin_upload("t/large", ChecksumAlgorithm="CRC32C", ChecksumType="FULL_OBJECT")
    bucket.client.upload_part(
        **bucket.at("t/large"), UploadId=upload, PartNumber=1, Body=theirs, ChecksumAlgorithm="CRC32C"
    )

    efsync("copy", src, bucket.url("t"), IN_PARTS, "--adopt")

    assert bucket.get("t/large") == ours + b"end"
    assert bucket.uploads() == {}
