"""The options that describe objects, and the AWS settings that say where they go."""

import pytest

from tests.support import faults, trees
from tests.support.buckets import Bucket
from tests.support.proxy import fault_proxy
from tests.support.routes import IN_PARTS, LARGE, PART
from tests.support.servers import dead_server

FILES = {"small": b"small", "large": LARGE[: PART + 1]}
NO_AWS_VARIABLES = dict.fromkeys(
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_DEFAULT_REGION"]
)


def signer(request):
    """The access key and the region that a request was signed with."""
    key, _, region = request.headers["authorization"].partition("Credential=")[2].split("/")[:3]
    return key, region


def test_options_reach_single_and_multipart_objects(efsync, bucket, proxy, tmp_path, transport):
    src = trees.write(tmp_path / "src", FILES)
    options = {
        "--storage-class": "STANDARD_IA",
        "--sse": "aws:kms",
        "--sse-kms-key-id": "alias/test",
        "--acl": "bucket-owner-full-control",
        "--metadata": "team=data,stage=raw",
        "--tagging": "project=a b&cost=1",
        "--content-type": "text/x-test",
        "--content-encoding": "gzip",
        "--cache-control": "max-age=60",
        "--request-payer": "requester",
    }

    efsync("upload", src, bucket.url("t"), IN_PARTS, transport, *(f"{k}={v}" for k, v in options.items()))

    for name in FILES:
        head = bucket.head(f"t/{name}")
        assert (head["StorageClass"], head["ServerSideEncryption"]) == ("STANDARD_IA", "aws:kms")
        assert head["SSEKMSKeyId"].endswith("alias/test")
        assert (head["ContentType"], head["ContentEncoding"]) == ("text/x-test", "gzip")
        assert head["CacheControl"] == "max-age=60"
        assert (head["Metadata"]["team"], head["Metadata"]["stage"]) == ("data", "raw")
        assert bucket.tags(f"t/{name}") == {"project": "a b", "cost": "1"}
    creations = proxy.requests("PutObject", "CreateMultipartUpload")
    assert [request.headers["x-amz-acl"] for request in creations] == ["bucket-owner-full-control"] * 2
    unpaid = {request.operation for request in proxy.log if "x-amz-request-payer" not in request.headers}
    assert unpaid <= {"HeadBucket"}

    # The bodies are not gzip at all, so decoding them would fail.
    efsync("download", bucket.url("t"), tmp_path / "back", IN_PARTS, transport)
    assert trees.read(tmp_path / "back") == FILES


def test_line_break_in_an_option_cannot_add_a_header(efsync, bucket, proxy, tmp_path):
    src = trees.write(tmp_path / "src", {"a": "a"})
    result = efsync("upload", src, bucket.url("t"), "--cache-control=x\r\nx-amz-acl: public-read", code=2)
    assert "--cache-control" in result.stderr
    assert proxy.requests("PutObject") == []


@pytest.mark.minio
@pytest.mark.parametrize("direction", ["server-side", "streamed"])
def test_copy_between_prefixes_keeps_headers_metadata_and_tags(route, proxy, bucket, direction, transport):
    job = route(direction)
    headers = {
        "ContentType": "text/x-test",
        "ContentEncoding": "gzip",
        "ContentDisposition": 'attachment; filename="a b"',
        "ContentLanguage": "fi",
        "CacheControl": "max-age=60",
    }
    bucket.write(FILES, job.src.below, Metadata={"team": "data"}, Tagging="project=a%20b", **headers)

    job.copy(IN_PARTS, transport)

    job.assert_holds(FILES)
    for name in FILES:
        head = bucket.head(job.dst.below + name)
        assert {field: head.get(field) for field in headers} == headers
        assert {key.lower(): value for key, value in head["Metadata"].items()}["team"] == "data"
        assert bucket.tags(job.dst.below + name) == {"project": "a b"}
    unused = ("CopyObject", "UploadPartCopy") if direction == "streamed" else ("GetObject", "UploadPart")
    assert proxy.requests(*unused) == []


@pytest.mark.minio
def test_copy_between_two_servers_with_their_own_credentials(efsync, bucket, moto):
    theirs = Bucket.create(moto)
    theirs.write(FILES, "t/")
    profile = "[profile theirs]\naws_access_key_id = THEIRS\naws_secret_access_key = theirs\n"
    trees.write(efsync.home, {".aws/config": profile})

    with fault_proxy(moto) as watched:
        source = "--source-endpoint-url", watched.url, "--source-profile=theirs", "--source-region=eu-north-1"
        efsync("copy", theirs.url("t"), bucket.url("t"), IN_PARTS, *source)
        assert set(map(signer, watched.log)) == {("THEIRS", "eu-north-1")}

    assert bucket.contents("t/") == FILES
    theirs.empty()


def test_profile_gives_credentials_region_endpoint_and_part_size(efsync, bucket, proxy, tmp_path):
    config = f"""[profile work]
aws_access_key_id = WORK
aws_secret_access_key = work-secret
region = eu-west-3
endpoint_url = {proxy.url}
s3 =
    multipart_chunksize = 6MB
    multipart_threshold = 7MB
"""
    trees.write(efsync.home, {".aws/config": config})
    src = trees.write(tmp_path / "src", {"whole": LARGE[: 6 << 20] + b"x", "large": LARGE})
    environment = NO_AWS_VARIABLES | {"AWS_PROFILE": "work", "AWS_ENDPOINT_URL": None}

    # Should the profile's endpoint be overlooked, the request must still not leave this machine.
    with dead_server() as dead:
        efsync("upload", src, bucket.url("t"), env=environment | {"https_proxy": dead.url})

    assert set(map(signer, proxy.log)) == {("WORK", "eu-west-3")}
    assert sorted(request.size for request in proxy.requests("UploadPart")) == [
        len(LARGE) - (6 << 20),
        6 << 20,
    ]
    assert len(proxy.requests("PutObject")) == 1


def test_flags_win_over_the_environment(efsync, bucket, proxy, tmp_path):
    trees.write(
        efsync.home, {".aws/credentials": "[work]\naws_access_key_id=WORK\naws_secret_access_key=w\n"}
    )
    src = trees.write(tmp_path / "src", {"a": "a"})
    flags = "--profile=work", "--region=ap-south-1", f"--endpoint-url={proxy.url}"

    efsync("upload", src, bucket.url("t"), *flags, env={"AWS_ENDPOINT_URL": bucket.server.url})

    assert set(map(signer, proxy.log)) == {("WORK", "ap-south-1")}


def test_no_sign_request_needs_no_credentials(efsync, bucket, proxy, tmp_path, transport):
    bucket.client.put_bucket_acl(Bucket=bucket.name, ACL="public-read")
    bucket.write(FILES, "t/", ACL="public-read")
    environment = NO_AWS_VARIABLES | {"AWS_ENDPOINT_URL": bucket.server.url, "AWS_ENDPOINT_URL_S3": proxy.url}

    efsync("download", bucket.url("t/"), tmp_path, "--no-sign-request", IN_PARTS, transport, env=environment)

    assert trees.read(tmp_path) == FILES
    assert {request.headers.get("authorization") for request in proxy.log} == {None}


def test_bucket_in_another_region_is_found_once(route, proxy, transport):
    proxy.always(faults.only_region("eu-west-2"))
    job = route("upload")
    files = FILES | {f"d/{number}": b"x" for number in range(10)}
    job.src.write(files)

    job.copy(IN_PARTS, transport)

    job.assert_holds(files)
    assert 1 <= sum(request.status == 301 for request in proxy.log) <= 2


@pytest.mark.minio(tls=True)
def test_unknown_certificate_is_refused_until_trusted(efsync, bucket, tmp_path, transport):
    src = trees.write(tmp_path / "src", {"a": LARGE})
    how = {"env": {"AWS_CA_BUNDLE": None}}

    refused = efsync("upload", src, bucket.url("refused"), transport, code=1, **how)
    efsync("upload", src, bucket.url("trusted"), transport, "--ca-bundle", bucket.server.ca_bundle, **how)
    efsync("upload", src, bucket.url("unchecked"), transport, "--no-verify-ssl", **how)

    assert "--ca-bundle" in refused.stderr
    assert bucket.keys() == ["trusted/a", "unchecked/a"]


def test_http_proxy_variable_is_honoured(efsync, bucket, proxy, tmp_path):
    src = trees.write(tmp_path / "src", FILES)
    with dead_server() as unreachable:
        environment = {"AWS_ENDPOINT_URL": unreachable.url, "http_proxy": proxy.url}
        efsync("upload", src, bucket.url("t"), IN_PARTS, env=environment)
    assert bucket.contents("t/") == FILES
