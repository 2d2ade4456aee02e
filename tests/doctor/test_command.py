"""`efsync doctor` on this host, a real mount and real S3 servers."""

import email.utils
import json
import shlex
import sqlite3
import time
from contextlib import closing

import pytest

from efsync import native
from tests.support import faults, mounts, needs, trees


def findings(result, subject):
    return {each["check"]: each for each in result.of("finding") if each["subject"] == str(subject)}


def test_the_host_is_examined_and_nothing_is_written(efsync, tmp_path):
    before = trees.snapshot(efsync.home)
    result = efsync("doctor", "--json", tmp_path)
    host = findings(result, "host")
    assert {"CPUs", "descriptors", "native extension", "journal location", "journal health"} == host.keys()
    assert (host["native extension"]["status"] == "ok") == native.AVAILABLE
    assert host["journal health"]["value"] == "none yet"
    assert {"send buffer", "backlog", "congestion control"} <= findings(result, "network").keys()
    assert findings(result, tmp_path)["access"]["value"].startswith("writable")
    assert all(each["why"] and (each["fix"] or each["status"] != "advice") for each in result.of("finding"))
    assert sum(result.counts("ok", "advice", "problems", "unknown")) == len(result.of("finding"))
    assert trees.snapshot(efsync.home) == before


def test_a_person_sees_what_to_mend_first_with_names_escaped(efsync, tmp_path):
    how = {"prefix": (needs.program("prlimit"), "--nofile=256:512"), "env": {"EFSYNC_PURE_PYTHON": "1"}}
    result = efsync("doctor", tmp_path / "no \x1b[31m such", tmp_path, code=1, **how)
    assert "\x1b" not in result.output
    in_order = ["does not exist", "mkdir -p $'", f"{tmp_path}: nothing to mend", "hard limit 512"]
    in_order += ["Each file being copied", "--nofile=16384", "native extension", "$ unset EFSYNC_PURE_PYTHON"]
    assert sorted(in_order, key=result.stdout.index) == in_order
    assert "\n  ok " not in result.stdout

    verbose = efsync("doctor", "-v", tmp_path, **how).stdout
    assert (
        verbose.index("access: writable") < verbose.index("hard limit 512") < verbose.index("ok       CPUs")
    )


def test_a_journal_is_judged_without_being_touched(efsync, tmp_path):
    trees.write(tmp_path / "source", {"a": b"1", "b": b"2"})
    efsync("copy", tmp_path / "source", tmp_path / "copy")
    journal = efsync.state_dir / "journal.sqlite3"

    def health(code):
        before = trees.snapshot(efsync.state_dir)
        found = findings(efsync("doctor", "--json", tmp_path, code=code), "host")["journal health"]
        assert trees.snapshot(efsync.state_dir) == before
        return found

    assert health(0)["value"] == "sound, 0 unfinished jobs"
    with closing(sqlite3.connect(journal)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "newer efsync" in health(1)["value"]
    journal.write_bytes(b"not a database" * 100)
    assert shlex.split(health(1)["fix"]) == ["mv", str(journal), f"{journal}.damaged"]


def test_a_network_mount_is_known_as_one(efsync, tmp_path):
    needs.fuse()
    with mounts.slowfs(tmp_path / "backing", tmp_path / "mount") as mount:
        found = findings(efsync("doctor", "--json", mount.path), mount.path)
        assert mount.changing_requests() == 0
    assert found["kind"]["value"].startswith("network file system, fuse.slowfs")


@pytest.mark.moto
def test_the_commands_it_gives_for_a_bucket_mend_it(efsync, bucket, proxy):
    url = bucket.url("data")
    bucket.begin_upload("data/old")  # moto dates every upload in 2010.
    bucket.begin_upload("data2/other")
    rule = {
        "Status": "Enabled",
        "Filter": {"Prefix": "data2/"},
        "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1},
    }
    bucket.client.put_bucket_lifecycle_configuration(
        Bucket=bucket.name, LifecycleConfiguration={"Rules": [rule]}
    )

    found = findings(efsync("doctor", "--json", url), url)
    assert {request.method for request in proxy.log} == {"GET"}
    assert found["open uploads"]["value"].startswith("1 upload, the oldest")
    assert found["clock skew"]["status"] == found["s3:ListMultipartUploadParts"]["status"] == "ok"
    for check in ("open uploads", "lifecycle rule"):
        assert found[check]["status"] == "advice"
        efsync(*shlex.split(found[check]["fix"])[1:])

    found = findings(efsync("doctor", "--json", url), url)
    assert found["open uploads"]["value"] == "none"
    assert found["lifecycle rule"]["value"] == "aborts incomplete uploads after 7 days"

    assert (found["versions"]["status"], found["versions"]["value"]) == ("advice", "not kept")
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    assert "ok       versions: kept" in efsync("doctor", url).stdout


@pytest.mark.minio
def test_wrong_credentials_and_a_missing_bucket_are_told_apart(efsync, bucket):
    missing = "s3://efsync-no-such-bucket/"
    result = efsync("doctor", "--json", bucket.url(), missing, code=1)
    assert findings(result, bucket.url())["s3:ListBucketMultipartUploads"]["value"] == "allowed"
    assert findings(result, missing)["bucket"]["status"] == "problem"
    assert bucket.server.secret_key not in result.output

    result = efsync("doctor", "--json", bucket.url(), code=1, env={"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert findings(result, bucket.url())["credentials"]["fix"] == "aws configure"


@pytest.mark.minio
def test_each_denied_permission_comes_with_its_policy(efsync, bucket):
    found = findings(efsync("doctor", "--json", "--no-sign-request", bucket.url("a'b")), bucket.url("a'b"))
    for action, resource in [
        ("ListBucket", ""),
        ("ListBucketMultipartUploads", ""),
        ("ListMultipartUploadParts", "/a'b/*"),
    ]:
        (statement,) = json.loads(shlex.split(found[f"s3:{action}"]["fix"])[-1])["Statement"]
        assert statement == {
            "Effect": "Allow",
            "Action": f"s3:{action}",
            "Resource": f"arn:aws:s3:::{bucket.name}{resource}",
        }
    assert found["open uploads"]["status"] == found["lifecycle rule"]["status"] == "unknown"


def test_an_endpoint_that_does_not_answer(efsync):
    result = efsync("doctor", "--json", "s3://bucket/", code=1)
    assert "cannot reach" in findings(result, "s3://bucket/")["connection"]["value"]


def test_another_region_and_a_clock_that_is_off(efsync, bucket, proxy):
    def five_minutes_behind(request, forward):
        reply = forward(request)
        reply.headers["date"] = email.utils.formatdate(time.time() - 300, usegmt=True)
        return reply

    proxy.always(faults.only_region("eu-west-1"))
    proxy.always(five_minutes_behind)
    found = findings(efsync("doctor", "--json", bucket.url()), bucket.url())
    assert found["region"]["fix"] == "export AWS_REGION=eu-west-1"
    assert (found["clock skew"]["status"], found["clock skew"]["value"]) == (
        "advice",
        "this host is 5m ahead",
    )
