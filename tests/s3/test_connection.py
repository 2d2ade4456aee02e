"""Regions, proxies, certificates and access points are found as the AWS CLI finds them."""

import pytest

from efsync import native
from tests.support import faults, trees
from tests.support.identity import key_of
from tests.support.routes import IN_PARTS, LARGE, PART
from tests.support.servers import dead_server

NO_REGION = {"AWS_REGION": None, "AWS_DEFAULT_REGION": None}
FILES = {"a": b"a", "large": LARGE[: PART + 1]}


@pytest.fixture
def job(route):
    job = route("upload")
    job.src.write({"a": b"a", "b": b"b"})
    return job


@pytest.mark.parametrize("named_by", ["variable", "flag"])
def test_role_is_assumed_and_renewed_in_its_region(job, proxy, issuer, efsync, transport, named_by):
    variable, flags = (
        ({"AWS_REGION": "eu-west-3"}, []) if named_by == "variable" else ({}, ["--region=eu-west-3"])
    )
    proxy.always(faults.expired, "PutObject", where=lambda request: key_of(request) == "KEY1")

    job.copy(transport, *flags, env=issuer.as_sts(efsync.home) | NO_REGION | variable)

    assert issuer.sts_regions == ["eu-west-3"] * 2


def test_instance_is_not_asked_for_the_region_of_a_custom_endpoint(job, proxy, issuer):
    job.copy(env=issuer.as_instance() | NO_REGION)

    assert key_of(proxy.log[0]) == "KEY1"
    assert all("/us-east-1/s3/" in request.headers["authorization"] for request in proxy.log)
    assert not any("placement" in path for path in issuer.paths)


def test_no_proxy_variable_is_honoured(job, transport):
    transport = transport.replace("auto", "native") if native.AVAILABLE else transport
    with dead_server() as dead:
        job.copy(transport, env={"HTTP_PROXY": dead.url, "NO_PROXY": "127.0.0.1"})


@pytest.mark.minio(tls=True)
def test_requests_ca_bundle_is_honoured(efsync, bucket, tmp_path, transport):
    bundle = {"AWS_CA_BUNDLE": None, "REQUESTS_CA_BUNDLE": bucket.server.ca_bundle}
    efsync("upload", trees.write(tmp_path, {"a": "a"}), bucket.url(), transport, env=bundle)
    assert bucket.keys() == ["a"]


def test_access_point(efsync, bucket, proxy, tmp_path, transport):
    arn = "arn:aws:s3:eu-west-3:123456789012:accesspoint/data"
    port = proxy.url.rpartition(":")[2]
    proxy.virtual_hosts[f"data-123456789012.localhost:{port}"] = bucket.name

    def play(request, forward):
        if source := request.headers.get("x-amz-copy-source"):
            assert source.startswith(f"{arn}/object/")
            request.headers["x-amz-copy-source"] = source.replace(f"{arn}/object", bucket.name)
        return forward(request)

    proxy.always(play)
    # As an HTTP proxy it gets the requests, although no name server knows the access point's host.
    how = {"env": {"AWS_ENDPOINT_URL": f"http://localhost:{port}", "http_proxy": proxy.url}}

    efsync("copy", trees.write(tmp_path / "src", FILES), f"s3://{arn}/up", IN_PARTS, transport, **how)
    efsync("copy", f"s3://{arn}/up", f"s3://{arn}/copy", IN_PARTS, transport, **how)

    assert bucket.contents("copy/") == FILES
    assert all("/eu-west-3/s3/" in request.headers["authorization"] for request in proxy.log)
