"""What the server says in a refusal reaches the user, once if it would hit every file."""

import pytest

from tests.support import faults
from tests.support.proxy import Reply
from tests.support.routes import IN_PARTS, LARGE, PART

ROLE = "User: arn:aws:sts::123456789012:assumed-role/copier/i-0abc is not authorized to perform: "
MANY = {f"d{number % 4}/{number}": b"x" for number in range(400)}


def test_denial_shows_the_missing_action_and_the_request_id(route, proxy, transport):
    job = route("upload")
    job.src.write({"kms/storage-class": b"", "fine": b""})
    said = f'{ROLE}s3:PutObject on resource: "arn:aws:s3:::b/kms/storage-class" with an explicit deny'
    proxy.always(faults.error(403, "AccessDenied", said, {"x-amz-request-id": "R3QU3ST"}), key="class")

    [error] = job.copy(transport, code=1).of("error")

    assert said in error["message"] and "R3QU3ST" in error["message"]
    assert error["path"] == "kms/storage-class"  # The words in its name do not stop the run.
    job.assert_holds({"fine": b""})


@pytest.mark.minio
@pytest.mark.parametrize("fault", ["InvalidStorageClass", "kms:GenerateDataKey"])
def test_fault_that_would_hit_every_file_is_one_error(route, proxy, transport, fault):
    job = route("upload")
    job.src.write(MANY)
    flag = "--storage-class=GLACER"
    if fault.startswith("kms"):
        flag = "--sse=aws:kms"
        proxy.always(faults.error(403, "AccessDenied", ROLE + fault), "PutObject")

    # Left to itself, an idle host would soon have all the files in flight.
    [error] = job.copy(flag, transport, "-P2", "--threads=8", code=1).of("error")

    assert fault in error["message"]
    assert len(proxy.requests("PutObject")) < len(MANY)
    proxy.violations.discard("PutObject: x-amz-storage-class cannot be 'GLACER'")


@pytest.mark.parametrize(
    ("direction", "operations"),
    [
        ("upload", ["ListObjects", "PutObject", "CreateMultipartUpload", "UploadPart"]),
        ("server-side", ["CopyObject", "UploadPartCopy", "CompleteMultipartUpload"]),
    ],
)
def test_200_that_is_not_the_result_is_retried(route, proxy, transport, direction, operations):
    job, files = route(direction), {"small": b"small", "large": LARGE[: PART + 1]}
    job.src.write(files)
    rules = [
        proxy.on(lambda request, forward, body=body: Reply(200, {}, body), operation, nth=nth)
        for operation in operations
        for nth, body in enumerate([b'<?xml version="1.0"?>\n', b"<html>Log in</html>"], 1)
    ]

    job.copy(IN_PARTS, transport)

    assert all(rule.hits for rule in rules)
    job.assert_holds(files)
