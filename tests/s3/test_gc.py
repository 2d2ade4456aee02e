"""efsync gc and efsync status."""

import datetime
import email.utils

import pytest

from tests.support import faults
from tests.support.routes import IN_PARTS, LARGE, OTHER_LARGE, PART


def actions(result):
    return {upload["key"].rpartition("/")[2]: upload["action"] for upload in result.of("upload")}


def server_clock_ahead(days):
    def fault(request, forward):
        reply = forward(request)
        then = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=days)
        reply.headers["date"] = email.utils.format_datetime(then, usegmt=True)
        return reply

    return fault


@pytest.fixture
def job(route):
    job = route("upload")
    job.src.write({"large": LARGE})
    return job


@pytest.mark.minio
def test_forget_aborts_an_upload_whose_id_the_job_never_learned(job, efsync, proxy):
    hold = faults.Hold(served=True)
    proxy.on(hold, "CreateMultipartUpload")
    running = job.start(IN_PARTS)
    hold.wait()
    running.kill()
    running.wait(code=None)
    proxy.reset()
    assert job.dst.leftovers()

    efsync("status", "--forget", efsync("status", "--json").of("job")[0]["id"])

    assert job.dst.leftovers() == []


def test_status_needs_no_network_and_forget_aborts(job, efsync, proxy):
    job.interrupt()

    [listed] = efsync("status", "--json").of("job")
    table = efsync("status").stdout

    assert proxy.log == []
    assert (listed["source"], listed["destination"].rstrip("/")) == (job.src.location, job.dst.location)
    assert (listed["state"], listed["open_transfers"]) == ("interrupted", 1)
    assert listed["bytes_done"] == len(LARGE) - PART
    assert listed["id"] in table
    assert "interrupted" in table

    efsync("status", "--forget", listed["id"])
    job.assert_holds({})
    assert efsync("status", "--json").summary["jobs"] == 0


def test_status_shows_the_lifecycle_deadline(job, efsync, proxy):
    def with_deadline(request, forward):
        reply = forward(request)
        reply.headers["x-amz-abort-date"] = "Fri, 01 Jan 2100 00:00:00 GMT"
        return reply

    proxy.always(with_deadline, "CreateMultipartUpload")
    job.interrupt()

    deadline = efsync("status", "--json").of("job")[0]["lifecycle_deadline"]
    assert deadline == 4102444800 or str(deadline).startswith("2100-01-01")


def test_running_job_is_neither_collected_nor_run_twice(job, efsync):
    running, hold = job.start_and_hold()

    assert actions(efsync("gc", job.dst.location, "--older-than=0", "--json")) == {"large": "kept"}
    assert efsync("gc", "--older-than=0", "--json").summary["aborted"] == 0
    assert "running" in job.copy(IN_PARTS, code=2).output

    hold.release()
    running.wait()
    job.assert_holds({"large": LARGE})


def test_bare_gc_aborts_by_age_and_only_what_the_journal_knows(job, efsync, bucket):
    job.interrupt()
    theirs = bucket.begin_upload(f"{job.dst.below}theirs")

    assert actions(efsync("gc", "--json")) == {"large": "kept"}
    assert actions(efsync("gc", "--json", "--older-than=0")) == {"large": "aborted"}
    assert job.dst.leftovers() == [theirs]


def test_bare_gc_aborts_at_once_for_a_changed_source_but_not_for_a_missing_one(job, efsync, tmp_path):
    job.interrupt()

    job.src.path.rename(tmp_path / "unmounted")
    assert actions(efsync("gc", "--json")) == {"large": "kept"}

    (tmp_path / "unmounted").rename(job.src.path)
    job.src.write({"large": OTHER_LARGE})
    [upload] = efsync("gc", "--json").of("upload")
    assert upload["action"] == "aborted"
    assert "changed" in upload["reason"]
    assert job.dst.leftovers() == []


@pytest.mark.minio
def test_gc_of_a_bucket_goes_by_the_clock_of_the_server(efsync, bucket, proxy):
    keys = ["a 1", "a+1", "a%201", "line\nbreak <&>"]
    for key in keys:
        bucket.begin_upload(f"t/{key}", [LARGE[:1000]])
    assert actions(efsync("gc", bucket.url("t"), "--json")) == dict.fromkeys(keys, "kept")

    proxy.always(server_clock_ahead(days=8), "ListMultipartUploads", "ListParts")
    preview = efsync("gc", bucket.url("t"), "--json", "--dry-run")
    assert len(bucket.uploads()) == 4
    result = efsync("gc", bucket.url("t"), "--json")

    assert actions(preview) == actions(result) == dict.fromkeys(keys, "aborted")
    assert result.counts("aborted", "kept", "bytes") == (4, 0, 4000)
    assert bucket.uploads() == {}


def test_idle_time_counts_from_the_newest_part_and_an_unknown_age_is_kept(efsync, bucket, proxy):
    # moto dates the start of every upload to 2010.
    bucket.begin_upload("active", [LARGE[:PART]])
    bucket.begin_upload("idle")
    result = efsync("gc", bucket.url(), "--json")
    assert actions(result) == {"active": "kept", "idle": "aborted"}
    assert max(upload["monthly_cost"] for upload in result.of("upload")) == pytest.approx(0.000112, rel=0.15)

    bucket.abort_uploads()
    bucket.begin_upload("ageless")
    proxy.always(faults.edit_reply(rb"<Initiated>.*?</Initiated>", b""), "ListMultipartUploads")
    assert actions(efsync("gc", bucket.url(), "--json", "--older-than=0")) == {"ageless": "kept"}
    assert len(bucket.uploads()) == 1


def test_upload_whose_parts_cannot_be_listed_is_kept(efsync, bucket, proxy):
    bucket.begin_upload("active", [b"part"])
    proxy.always(faults.deny, "ListParts")
    efsync("gc", bucket.url(), code=1)
    assert proxy.requests("ListParts")
    assert len(bucket.uploads()) == 1


def test_refused_abort_is_a_failure(efsync, bucket, proxy):
    bucket.begin_upload("idle")
    proxy.always(faults.deny, "AbortMultipartUpload")
    assert efsync("gc", bucket.url(), "--json", code=1).counts("aborted", "failed") == (0, 1)


@pytest.mark.moto
def test_set_lifecycle_keeps_the_other_rules(efsync, bucket):
    theirs = {"ID": "logs", "Status": "Enabled", "Filter": {"Prefix": "logs/"}, "Expiration": {"Days": 30}}
    bucket.client.put_bucket_lifecycle_configuration(
        Bucket=bucket.name, LifecycleConfiguration={"Rules": [theirs]}
    )

    def rules():
        return bucket.client.get_bucket_lifecycle_configuration(Bucket=bucket.name)["Rules"]

    efsync("gc", bucket.url("data"), "--set-lifecycle=9", "--dry-run")
    assert rules() == [theirs]
    efsync("gc", bucket.url("data"), "--set-lifecycle=9")
    efsync("gc", bucket.url("data"), "--set-lifecycle=3")

    [ours] = [rule for rule in rules() if rule != theirs]
    assert theirs in rules()
    assert (ours["Status"], ours["Filter"]) == ("Enabled", {"Prefix": "data/"})
    assert ours["AbortIncompleteMultipartUpload"] == {"DaysAfterInitiation": 3}
    assert "Expiration" not in ours


@pytest.mark.moto
def test_doctor_says_whether_a_bucket_keeps_versions(efsync, bucket):
    def versions():
        found = efsync("doctor", "--json", bucket.url(), code=0).of("finding")
        return next((each["status"], each["value"]) for each in found if each["check"] == "versions")

    assert versions() == ("advice", "not kept")
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    assert versions() == ("ok", "kept")
