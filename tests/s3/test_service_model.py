"""The proxy's check of every request against S3's service model can fail, in each way that it should."""

import pytest

from tests.support import service_model, trees
from tests.support.proxy import Request, fault_proxy

MD5 = {"content-md5": "x"}
COMPLETE = "<CompleteMultipartUpload><Part>{}</Part></CompleteMultipartUpload>".format


@pytest.mark.parametrize(
    ("method", "target", "headers", "body", "complaint"),
    [
        ("PUT", "/b/k", {"x-amz-storage-klass": "GLACIER"}, "", "unknown header x-amz-storage-klass"),
        ("PUT", "/b/k", {"x-amz-checksum-type": "FULL_OBJECT"}, "", "unknown header x-amz-checksum-type"),
        ("POST", "/b/k?uploads=", {"x-amz-checksum-algorithm": "crc32c"}, "", "cannot be 'crc32c'"),
        ("PUT", "/b/k", {"x-amz-sdk-checksum-algorithm": "CRC32"}, "", "CRC32 is announced"),
        ("PUT", "/b/k?uploadId=u", {}, "", "partNumber is required"),
        ("GET", "/b?list-type=2&max-keys=all", {}, "", "max-keys must be a number"),
        ("GET", "/b?list-type=2&marker=a", {}, "", "unknown parameter marker"),
        ("POST", "/b?delete=", {}, "<Delete><Object><Key>k</Key></Object></Delete>", "checksum"),
        ("POST", "/b?delete=", MD5, "<Delete><Object/></Delete>", "Key is required"),
        ("POST", "/b/k?uploadId=u", {}, COMPLETE("<Etag>e</Etag>"), "unknown element Etag"),
        ("PATCH", "/b/k", {}, "", "no operation"),
    ],
)
def test_a_wrong_request_is_named(method, target, headers, body, complaint):
    [found] = service_model.violations(Request(method, target, headers, body.encode()))
    assert complaint in found


@pytest.mark.moto
def test_a_wrong_request_of_the_real_command_fails_the_test(efsync, bucket, tmp_path):
    file = trees.write(tmp_path, {"a": "x"}) / "a"
    with pytest.raises(AssertionError, match="cannot be 'GLACER'"), fault_proxy(bucket.server) as proxy:
        flags = "--storage-class=GLACER", "--endpoint-url", proxy.url
        efsync("upload", file, bucket.url("t/"), *flags, code=1)
