"""Ways in which AWS and other servers differ from moto and MinIO, played by the proxy."""

import re

import pytest

from tests.support import faults, trees
from tests.support.buckets import Bucket
from tests.support.proxy import Reply
from tests.support.routes import IN_PARTS, LARGE, PART

FILES = {"small": b"small", "large": LARGE[: PART + 1]}
CREATE, COMPLETE = "CreateMultipartUpload", "CompleteMultipartUpload"


def checksum_headers(requests):
    return {name for request in requests for name in request.headers if "checksum" in name}


@pytest.mark.minio
@pytest.mark.parametrize("accepted", ["CRC32C", "nothing"])
def test_checksum_falls_back(route, proxy, bucket, transport, accepted):
    def names_another(request):
        names = "x-amz-checksum-algorithm", "x-amz-sdk-checksum-algorithm"
        return any(request.headers.get(name, accepted) != accepted for name in names)

    job = route("upload")
    job.src.write(FILES)
    refusal = faults.error(400, "InvalidArgument", "Invalid checksum provided.")
    proxy.always(refusal, CREATE, "PutObject", where=names_another)

    result = job.copy(IN_PARTS, transport)

    job.assert_holds(FILES)
    assert result.summary["unchecked"] == 0
    assert "CRC64NVME" in result.of("warning")[0]["message"]
    for name in FILES:
        assert ("ChecksumCRC32C" in bucket.head(job.dst.below + name)) == (accepted == "CRC32C")


def test_full_object_checksum_refused_only_at_complete(route, proxy, transport):
    job = route("upload")
    job.src.write(FILES)
    refusal = faults.error(501, "NotImplemented", "Header x-amz-checksum-type is not implemented")
    proxy.always(refusal, COMPLETE, where=lambda request: "x-amz-checksum-type" in request.headers)

    assert "checksum" in job.copy(IN_PARTS, transport).of("warning")[0]["message"]
    job.assert_holds(FILES)


def test_checksums_only_when_required(route, proxy, transport):
    job = route("upload")
    job.src.write(FILES)
    how = {"env": {"AWS_REQUEST_CHECKSUM_CALCULATION": "when_required"}}

    assert job.copy(IN_PARTS, transport, **how).summary["unchecked"] == 0
    assert all("content-md5" in request.headers for request in proxy.requests("PutObject", "UploadPart"))
    assert checksum_headers(proxy.log) == set()

    job.copy(IN_PARTS, transport, "--ignore-times", "--checksum-algorithm=crc32c", **how)
    assert "x-amz-checksum-crc32c" in checksum_headers(proxy.log)


@pytest.mark.minio
def test_key_that_xml_cannot_hold(route, proxy, transport):
    def as_s3_writes_it(request, forward):
        reply = forward(request)
        reply.body = re.sub(rb"<Key>[^<]*</Key>", b"<Key>back&#x8;space</Key>", reply.body)
        return reply

    job = route("upload")
    job.src.write({"back\bspace": FILES["large"]})
    proxy.always(as_s3_writes_it, CREATE, COMPLETE)

    job.copy(IN_PARTS, transport)

    assert len(proxy.requests(CREATE)) == 1
    assert job.dst.read() == {"back\bspace": FILES["large"]}
    assert proxy.requests(COMPLETE)[0].status == 200


@pytest.mark.parametrize("direction", ["server-side", "streamed"])
@pytest.mark.parametrize(("stored", "kept"), [("aws-chunked", None), ("gzip, aws-chunked", "gzip")])
def test_aws_chunked_is_not_carried_over(route, proxy, bucket, direction, stored, kept):
    def with_encoding(request, forward):
        reply = forward(request)
        reply.headers["content-encoding"] = stored
        return reply

    job = route(direction)
    job.src.write(FILES)
    proxy.always(with_encoding, "HeadObject", "GetObject", where=lambda request: "/src/" in request.key)

    job.copy(IN_PARTS)

    created = proxy.requests("PutObject", "CopyObject", CREATE)
    assert [request.headers.get("content-encoding") for request in created] == [kept, kept]
    assert all(copy.headers["x-amz-metadata-directive"] == "REPLACE" for copy in proxy.requests("CopyObject"))


def test_role_that_may_not_decrypt_compares_by_metadata(route, proxy, tmp_path, transport):
    job = route("upload")
    job.src.write({"small": b"small"})
    job.copy()
    proxy.always(faults.deny, where=lambda request: "x-amz-checksum-mode" in request.headers)

    result = job.copy(transport, "--state-dir", tmp_path / "new")

    assert (result.counts("copied", "skipped"), result.of("warning")) == ((0, 1), [])


def test_lifecycle_rule_beside_one_with_a_top_level_prefix(efsync, proxy, bucket):
    def refuse_a_mix(request, forward):
        rules = re.findall(rb"<Rule>.*?</Rule>", request.body)
        mixed = len({b"<Filter" in rule for rule in rules}) > 1
        return faults.error(400, "InvalidRequest")(request, forward) if mixed else forward(request)

    theirs = {"ID": "logs", "Status": "Enabled", "Prefix": "logs/", "Expiration": {"Days": 30}}
    at = {"Bucket": bucket.name}
    bucket.client.put_bucket_lifecycle_configuration(**at, LifecycleConfiguration={"Rules": [theirs]})
    proxy.always(refuse_a_mix, "PutBucketLifecycle")

    efsync("gc", bucket.url("data"), "--set-lifecycle=3")

    kept, ours = bucket.client.get_bucket_lifecycle_configuration(**at)["Rules"]
    assert kept == theirs
    assert (ours["Prefix"], ours["AbortIncompleteMultipartUpload"]) == ("data/", {"DaysAfterInitiation": 3})


SESSION = b"""<CreateSessionResult><Credentials><AccessKeyId>session-key</AccessKeyId>
<SecretAccessKey>secret</SecretAccessKey><SessionToken>token</SessionToken>
<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>"""


@pytest.fixture
def directory_bucket(proxy, bucket):
    """The URL of `bucket` under a directory bucket's name, with the rules that AWS documents for those."""
    name = "express--use1-az4--x-s3"

    def play(request, forward):
        if "session" in request.query:
            return Reply(200, {}, SESSION)
        # On AWS, lifecycle calls go to an endpoint of their own: see tests/units/test_endpoints.py.
        needs_iam_keys = "x-amz-copy-source" in request.headers
        if needs_iam_keys == ("session-key" in request.headers["authorization"]):
            return faults.deny(request, forward)
        if request.query.get("prefix", "/")[-1:] not in "/" or "start-after" in request.query:
            return faults.error(400, "InvalidRequest")(request, forward)
        if "tagging" in request.query or "x-amz-tagging" in request.headers:
            return faults.error(501, "NotImplemented")(request, forward)
        request.target = request.target.replace(name, bucket.name)
        if source := request.headers.get("x-amz-copy-source"):
            request.headers["x-amz-copy-source"] = source.replace(name, bucket.name)
        return forward(request)

    proxy.always(play, where=lambda request: request.bucket == name)
    return f"s3://{name}"


def test_directory_bucket(efsync, bucket, directory_bucket, tmp_path, transport):
    src = trees.write(tmp_path / "src", FILES)
    bucket.begin_upload("up/large", [LARGE[:PART]])
    flags = IN_PARTS, transport, "--json"

    # --adopt lists the key's uploads, as every upload of 1 GiB does.
    up = efsync("upload", src, f"{directory_bucket}/up", "--adopt", *flags)
    across = efsync("copy", f"{directory_bucket}/up", f"{directory_bucket}/copy", *flags)

    assert up.summary["bytes_resumed"] == PART
    assert across.of("warning") == []
    assert bucket.contents("copy/") == FILES


def test_tags_are_left_behind_for_a_directory_bucket(efsync, bucket, directory_bucket):
    source = Bucket.create(bucket.server)
    source.write(FILES, Tagging="team=a")

    result = efsync("copy", source.url(), f"{directory_bucket}/copy", IN_PARTS, "--json")

    source.empty()
    assert "tags" in result.of("warning")[0]["message"]
    assert bucket.contents("copy/") == FILES


def test_gc_of_a_directory_bucket(efsync, bucket, directory_bucket):
    bucket.begin_upload("t/idle")

    efsync("gc", f"{directory_bucket}/t/idle")
    efsync("gc", f"{directory_bucket}/t", "--set-lifecycle=3")

    [rule] = bucket.client.get_bucket_lifecycle_configuration(Bucket=bucket.name)["Rules"]
    assert (rule["Filter"], bucket.uploads()) == ({"Prefix": "t/"}, {})


@pytest.mark.minio
@pytest.mark.parametrize("as_on_aws", [False, True])
def test_gc_finds_a_key_that_xml_cannot_hold(efsync, bucket, proxy, as_on_aws):
    bucket.begin_upload("back\bspace")
    if as_on_aws:
        proxy.always(faults.edit_reply("\ufffd".encode(), b"&#x8;"))

    result = efsync("gc", bucket.url(), "--json", "--older-than=0", env={"AWS_MAX_ATTEMPTS": 1})

    assert (result.summary["aborted"], bucket.uploads()) == (1, {})
