"""Credentials and permissions, and the faults that stop a run at once."""

import datetime
import json

import pytest

from tests.support import faults, trees
from tests.support.routes import IN_PARTS, LARGE, PART
from tests.support.servers import dead_server

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
FILES = {"small": b"small", "large": LARGE}
expired = faults.error(400, "ExpiredToken", "The provided token has expired.")


@pytest.fixture
def many_files(tmp_path):
    return trees.write(tmp_path / "src", {f"d{number % 4}/{number}": "x" for number in range(40)})


def only_error(result):
    [error] = result.of("error")
    assert "\n" not in error["message"]
    return error["message"]


@pytest.mark.moto
def test_missing_bucket_is_one_line(efsync, bucket, many_files, tmp_path, transport):
    missing = f"{bucket.name}-missing"
    for sides in ((many_files, f"s3://{missing}/t"), (f"s3://{missing}/t", tmp_path / "dst")):
        [line] = efsync("copy", *sides, "-q", transport, code=1).stderr.splitlines()
        assert missing in line
        assert "bucket" in line
    assert efsync("status", "--json").summary["jobs"] == 0


def test_no_credentials_is_one_line(efsync, bucket, proxy, many_files):
    result = efsync("upload", many_files, bucket.url("t"), "--json", env=NO_KEYS, code=1)
    assert "credentials" in only_error(result).lower()
    assert proxy.log == []


@pytest.mark.minio
def test_wrong_secret_is_one_line(efsync, bucket, many_files, transport):
    wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    result = efsync("upload", many_files, bucket.url("t"), "--json", transport, env=wrong, code=1)
    assert "signature" in only_error(result).lower()
    assert "not-the-secret" not in result.output


def test_unknown_profile_is_one_line(efsync, many_files):
    result = efsync("upload", many_files, "s3://bucket/t", "--json", "--profile=nobody", code=2)
    assert "nobody" in only_error(result)


def test_dead_endpoint_is_one_line(efsync, many_files, transport):
    with dead_server() as dead:
        result = efsync(
            "upload", many_files, "s3://bucket/t", "--json", transport, env=dead.environment(), code=1
        )
    assert dead.url.removeprefix("http://") in only_error(result)


def test_dead_endpoint_loses_nothing_of_an_interrupted_job(route, proxy, efsync):
    job = route("upload")
    job.src.write({"large": LARGE})
    job.interrupt()
    proxy.always(lambda request, forward: None)

    efsync("upload", "--resume", env={"AWS_MAX_ATTEMPTS": 2}, code=1)
    efsync("gc", "--older-than=0", env={"AWS_MAX_ATTEMPTS": 2}, code=1)
    proxy.reset()

    assert job.copy(IN_PARTS).summary["bytes_resumed"] == len(LARGE) - PART


def test_upload_and_download_insist_on_their_direction(efsync, tmp_path, many_files):
    efsync("upload", many_files, tmp_path / "dst", code=2)
    efsync("download", many_files, tmp_path / "dst", code=2)
    assert not (tmp_path / "dst").exists()


class Issuer:
    """A credential_process whose keys last a minute, which is inside botocore's refresh window."""

    def __init__(self, home):
        self.file = home / "issued.json"
        trees.write(home, {".aws/config": f"[default]\ncredential_process = cat {self.file}\n"})
        self.issue("FIRST")

    def issue(self, key):
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=1)
        document = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": f"secret-of-{key}"}
        document |= {"SessionToken": f"token-of-{key}", "Expiration": expiry.isoformat()}
        fresh = self.file.with_suffix(".new")
        fresh.write_text(json.dumps(document))
        fresh.rename(self.file)


def signed_by_the_first_key(request):
    return "Credential=FIRST/" in request.headers["authorization"]


def test_credentials_are_refreshed_during_a_run(route, proxy, efsync, transport):
    issuer = Issuer(efsync.home)
    job = route("upload")
    job.src.write({"large": LARGE})
    running, hold = job.start_and_hold(transport, env=NO_KEYS)

    issuer.issue("SECOND")
    proxy.always(expired, where=signed_by_the_first_key)
    hold.release()

    running.wait()
    job.assert_holds({"large": LARGE})
    assert proxy.requests("CompleteMultipartUpload")[-1].headers["x-amz-security-token"] == "token-of-SECOND"


def test_credentials_that_cannot_be_refreshed_stop_the_run_and_keep_the_parts(
    route, proxy, efsync, transport
):
    issuer = Issuer(efsync.home)
    job = route("upload")
    job.src.write({"large": LARGE})
    running, hold = job.start_and_hold(transport, "--retry-for=0", env=NO_KEYS)

    issuer.file.unlink()
    proxy.always(expired)
    hold.release()

    assert "credential" in only_error(running.wait(1)).lower()
    stored = b"".join(trees.read(efsync.state_dir).values())
    assert b"secret-of-" not in stored
    assert b"token-of-" not in stored
    proxy.reset()
    assert job.copy(IN_PARTS).summary["bytes_resumed"] >= len(LARGE) - PART
    job.assert_holds({"large": LARGE})


def allow_only(proxy, *operations):
    proxy.always(faults.deny, where=lambda request: request.operation not in operations)


PUT_OBJECT = "PutObject", "CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"


def test_one_file_goes_up_with_put_permission_alone(efsync, bucket, proxy, tmp_path):
    src = trees.write(tmp_path / "src", FILES)
    allow_only(proxy, *PUT_OBJECT)

    for name in FILES:
        efsync("upload", src / name, bucket.url("t/"), IN_PARTS)
    assert bucket.contents("t/") == FILES


def test_tree_is_mirrored_without_the_permission_to_read_objects(route, proxy):
    job = route("upload")
    job.dst.write({"small": b"SMALL", "stale": b""})
    job.src.write(FILES)
    allow_only(proxy, "ListObjects", "HeadBucket", "DeleteObject", "DeleteObjects", *PUT_OBJECT)

    assert job.copy(IN_PARTS, "--delete").of("warning")
    job.assert_holds(FILES)


def test_one_object_comes_down_with_get_permission_alone(efsync, bucket, proxy, tmp_path):
    bucket.put("large", LARGE)
    allow_only(proxy, "GetObject", "HeadObject")
    efsync("download", bucket.url("large"), tmp_path, IN_PARTS)
    assert trees.read(tmp_path) == {"large": LARGE}


def test_resume_does_without_the_permission_to_list_parts(route, proxy):
    job = route("upload")
    job.src.write({"large": LARGE})
    job.interrupt()
    proxy.always(faults.deny, "ListParts", "ListMultipartUploads")

    result = job.copy(IN_PARTS)

    job.assert_holds({"large": LARGE})
    assert any("ListMultipartUploadParts" in warning["message"] for warning in result.of("warning"))


def test_multipart_copy_does_without_the_permission_to_read_tags(route, proxy, bucket):
    job = route("server-side")
    bucket.put(f"{job.src.below}large", LARGE, Tagging="a=b")
    proxy.always(faults.deny, "GetObjectTagging")

    result = job.copy(IN_PARTS)

    job.assert_holds({"large": LARGE})
    assert any("tag" in warning["message"].lower() for warning in result.of("warning"))


def test_no_overwrite_is_not_defeated_by_a_missing_permission(efsync, bucket, proxy, tmp_path):
    bucket.put("t/a", b"theirs")
    allow_only(proxy, *PUT_OBJECT)
    efsync("upload", trees.write(tmp_path, {"a": "ours"}) / "a", bucket.url("t/"), "--no-overwrite", code=1)
    assert proxy.log
    assert bucket.contents() == {"t/a": b"theirs"}
