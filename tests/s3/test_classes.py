"""Storage classes: archived objects with --restore, and objects that --storage-class does not reach."""

import re

import pytest

from tests.support import faults
from tests.support.proxy import Reply
from tests.support.routes import IN_PARTS, LARGE

COLD = {"cold": b"cold", "d/large": LARGE}
RESTORE = "RestoreObject"


def with_headers(headers):
    def fault(request, forward):
        reply = forward(request)
        reply.headers |= headers
        return reply

    return fault


def test_archived_objects_are_asked_for_once_and_copied_later(route, proxy, bucket):
    job = route("download")
    job.src.write({"warm": b"warm"})
    bucket.write(COLD, job.src.below, StorageClass="GLACIER")
    flags, pending = ("--restore=bulk", IN_PARTS), (2, sum(map(len, COLD.values())))

    assert job.copy(*flags, "--dry-run").counts("pending", "pending_bytes") == pending
    assert proxy.requests(RESTORE) == []

    first = job.copy(*flags, code=1)
    assert first.counts("copied", "failed", "pending", "pending_bytes") == (1, 0, *pending)
    assert ["again" in error["message"] for error in first.of("error")] == [True]
    # moto restores at once.
    under_way = proxy.always(with_headers({"x-amz-restore": 'ongoing-request="true"'}), "HeadObject")
    assert job.copy(*flags, code=1).counts("copied", "pending") == (0, 2)
    job.assert_holds({"warm": b"warm"})

    under_way.times = 0
    assert job.copy(*flags).counts("copied", "pending") == (2, 0)
    job.assert_holds(COLD | {"warm": b"warm"})
    assert len(proxy.requests(RESTORE)) == 2


def test_each_kind_of_archive_is_asked_in_its_own_way(route, proxy, bucket):
    def record(request, forward):
        asked[request.key.rpartition("/")[2]] = re.findall(r"<(?:Days|Tier)>(\w+)", request.body.decode())
        return Reply(202)

    job, asked = route("download"), {}
    classes = {"flexible": "GLACIER", "deep": "DEEP_ARCHIVE", "taken": "GLACIER", "instant": "GLACIER_IR"}
    for name, storage_class in (classes | dict.fromkeys(("idle", "used"), "INTELLIGENT_TIERING")).items():
        bucket.put(job.src.below + name, b"x", StorageClass=storage_class)
    proxy.always(with_headers({"x-amz-archive-status": "ARCHIVE_ACCESS"}), "HeadObject", key="idle")
    proxy.always(faults.error(409, "RestoreAlreadyInProgress"), RESTORE, key="taken")
    proxy.always(record, RESTORE)

    result = job.copy("--restore=expedited", code=1)

    assert asked == {"flexible": ["7", "Expedited"], "deep": ["7", "Standard"], "idle": ["Expedited"]}
    assert (result.summary["pending"], [error["path"] for error in result.of("error")]) == (4, [None])
    job.assert_holds({"instant": b"x", "used": b"x"})


@pytest.mark.parametrize("flags", [[], ["--size-only"]])
def test_unchanged_objects_keep_their_class_and_the_user_hears_of_it(route, bucket, flags):
    job = route("upload")
    job.src.write({"a": b"a", "b": b"b"})
    job.copy()
    flags = "--storage-class=STANDARD_IA", *flags

    [warning] = job.copy(*flags).of("warning")

    assert "keeps STANDARD; --ignore-times" in warning["message"]
    job.copy(flags[0], "--ignore-times")
    assert bucket.head(job.dst.below + "a")["StorageClass"] == "STANDARD_IA"
    assert job.copy(*flags).of("warning") == []
