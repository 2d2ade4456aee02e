"""Another host works on the same keys at the same time."""

import pytest

from tests.support import faults
from tests.support.proxy import Reply
from tests.support.routes import IN_PARTS, LARGE

CREATE, COMPLETE = "CreateMultipartUpload", "CompleteMultipartUpload"


@pytest.fixture
def job(route):
    job = route("upload")
    job.src.write({"large": LARGE})
    return job


@pytest.mark.minio
@pytest.mark.parametrize(("failures", "code"), [(1, 0), (2, 1)])
def test_refused_create_spares_an_upload_begun_at_that_moment(job, proxy, bucket, failures, code):
    theirs = []
    proxy.on(faults.first(lambda: theirs.append(bucket.begin_upload(f"{job.dst.below}large"))), CREATE)
    proxy.on(faults.internal_error if code == 0 else faults.error(400, "Unheard"), CREATE, times=failures)

    job.copy(IN_PARTS, code=code)

    assert bucket.parts(f"{job.dst.below}large", theirs[0]) == []  # Raises if it was aborted.
    assert len(job.dst.leftovers()) == 1


@pytest.mark.minio
def test_lost_create_spares_uploads_that_cannot_be_told_apart(job, proxy, bucket):
    proxy.on(faults.first(lambda: bucket.begin_upload(f"{job.dst.below}large")), CREATE)
    proxy.on(faults.lose_reply, CREATE)

    [warning] = job.copy(IN_PARTS).of("warning")

    assert "efsync gc" in warning["message"]
    assert len(job.dst.leftovers()) == 2


@pytest.mark.parametrize("cleaner", ["copy", "gc"])
def test_clean_up_after_a_killed_create_spares_an_older_upload(job, efsync, proxy, bucket, cleaner):
    theirs = bucket.begin_upload(f"{job.dst.below}large")  # moto dates it to 2010.
    hold = faults.Hold()
    proxy.on(hold, CREATE)
    running = job.start(IN_PARTS)
    hold.wait()
    running.kill()
    running.wait(-9)
    proxy.reset()

    job.copy(IN_PARTS) if cleaner == "copy" else efsync("gc")

    assert job.dst.leftovers() == [theirs]


@pytest.mark.minio
def test_replaced_source_is_not_taken_for_an_existing_destination(route, proxy):
    """S3 answers 412 to both."""
    job = route("server-side")
    job.src.write({"small": b"first"})
    proxy.on(faults.first(lambda: job.src.write({"small": b"second"})), "CopyObject")

    assert job.copy("--no-overwrite").counts("copied", "skipped") == (1, 0)
    job.assert_holds({"small": b"second"})


def test_complete_that_names_another_object_is_no_success(job, proxy, bucket):
    """versitygw answers 200 for an aborted upload if any object has the key."""
    proxy.on(faults.first(lambda: (bucket.abort_uploads(), job.dst.write({"large": b"theirs"}))), COMPLETE)
    result = b"<CompleteMultipartUploadResult><ETag>x</ETag></CompleteMultipartUploadResult>"
    proxy.on(lambda request, forward: Reply(200, {}, result), COMPLETE)

    job.copy(IN_PARTS)

    job.assert_holds({"large": LARGE})
