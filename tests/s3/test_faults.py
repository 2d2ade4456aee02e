"""A server or a network that misbehaves: the result is the right bytes, or a failure by name."""

import pytest

from tests.support import faults, mounts, needs, trees
from tests.support.routes import IN_PARTS, LARGE, OTHER_LARGE, PART

FILES = {"small": b"small" * 1000, "large": LARGE}
FEW_ATTEMPTS = {"AWS_MAX_ATTEMPTS": 2}


def failed_paths(result):
    return sorted({error["path"] for error in result.of("error")})


@pytest.mark.minio
def test_lost_replies_leave_the_right_object_and_no_upload(route, proxy, transport):
    job = route("upload")
    job.src.write(FILES)
    operations = "PutObject", "CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"
    rules = [proxy.on(faults.lose_reply, operation) for operation in operations]

    job.copy(IN_PARTS, transport)

    assert all(rule.hits for rule in rules)
    job.assert_holds(FILES)


def test_error_inside_a_200_is_an_error(route, proxy, transport):
    job = route("server-side")
    job.src.write(FILES)
    operations = "CopyObject", "UploadPartCopy", "CompleteMultipartUpload"
    rules = [proxy.on(faults.error_in_a_200, operation) for operation in operations]

    job.copy(IN_PARTS, transport)

    assert all(rule.hits for rule in rules)
    job.assert_holds(FILES)


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_throttling_cuts_and_a_stall_are_retried(route, proxy, direction, transport):
    job = route(direction)
    files = FILES | {f"d/{number}": b"x" for number in range(8)}
    job.src.write(files)
    data = "PutObject", "UploadPart", "GetObject"
    rules = [
        proxy.on(faults.slow_down, "ListObjects", times=2),
        proxy.on(faults.slow_down, *data, where=lambda request: "/d/" in request.key, times=12),
        proxy.on(faults.cut_body, *data, key="large"),
        proxy.on(faults.Hold(), *data, key="small"),
    ]

    result = job.copy(IN_PARTS, "--timeout=2s", transport)

    assert all(rule.hits for rule in rules)
    assert result.counts("copied", "bytes") == (len(files), sum(map(len, files.values())))
    job.assert_holds(files)


@pytest.mark.minio
def test_bytes_damaged_on_the_way_up_are_never_published(route, proxy, transport):
    job = route("upload")
    job.src.write(FILES | {"fine": b"fine"})
    proxy.always(faults.flip_request_bit, "PutObject", key="small")
    proxy.always(faults.flip_request_bit, "UploadPart", where=lambda request: request.part == 3)

    result = job.copy(IN_PARTS, transport, env=FEW_ATTEMPTS, code=1)

    assert failed_paths(result) == ["large", "small"]
    assert job.dst.read() == {"fine": b"fine"}


@pytest.mark.minio
@pytest.mark.parametrize("direction", ["download", "streamed"])
def test_bytes_damaged_on_the_way_down_are_never_published(route, proxy, direction, transport):
    job = route(direction)
    job.src.write(FILES | {"fine": b"fine"})
    job.dst.write({"small": b"old"})
    proxy.always(faults.flip_reply_bit, "GetObject", key="small")
    proxy.always(faults.flip_reply_bit, "GetObject", where=lambda request: request.offset == PART)

    result = job.copy(IN_PARTS, transport, env=FEW_ATTEMPTS, code=1)

    assert failed_paths(result) == ["large", "small"]
    assert job.dst.read() == {"fine": b"fine", "small": b"old"}
    proxy.reset()
    job.copy(IN_PARTS, transport)
    job.assert_holds(FILES | {"fine": b"fine"})


def test_server_that_ignores_range(route, proxy, bucket, transport):
    job = route("download")
    bucket.put(f"{job.src.below}large", LARGE)  # With no checksum, only the reply's status can tell.
    rule = proxy.always(faults.ignore_range, "GetObject")

    result = job.copy(IN_PARTS, transport, env=FEW_ATTEMPTS, code=1)

    assert rule.hits
    assert (failed_paths(result), job.dst.read()) == (["large"], {})


@pytest.mark.minio
@pytest.mark.parametrize("direction", ["download", "server-side", "streamed"])
def test_object_replaced_between_two_ranges_is_never_mixed(route, proxy, bucket, direction):
    job = route(direction)
    bucket.put(f"{job.src.below}large", LARGE)  # With no checksum, only the pinned version can tell.
    reads, first_range, second_range = (
        ("GetObject", "UploadPartCopy"),
        faults.Hold(served=True),
        faults.Hold(),
    )
    proxy.on(first_range, *reads, where=lambda request: request.offset == 0)
    proxy.on(second_range, *reads, where=lambda request: request.offset == PART)
    running = job.start(IN_PARTS)
    first_range.wait()

    bucket.put(f"{job.src.below}large", OTHER_LARGE)
    first_range.release()
    second_range.release()

    running.wait()
    job.assert_holds({"large": OTHER_LARGE})


def test_file_rewritten_between_two_parts_is_never_mixed(route):
    job = route("upload")
    job.src.write({"large": LARGE})
    running, hold = job.start_and_hold()

    job.src.write({"large": OTHER_LARGE})
    hold.release()

    running.wait()
    job.assert_holds({"large": OTHER_LARGE})


def test_archived_and_denied_objects_fail_alone(route, proxy, bucket, transport):
    job = route("download")
    job.src.write({"fine": b"fine", "secret": b"s", "vanishing": b"v"})
    bucket.put(f"{job.src.below}cold", b"c", StorageClass="GLACIER")
    proxy.always(faults.deny, key="secret")
    proxy.on(faults.first(lambda: job.src.remove("vanishing")), key="vanishing")

    result = job.copy(transport, code=1)

    errors = {error["path"]: error["message"].lower() for error in result.of("error")}
    assert sorted(errors) == ["cold", "secret"]
    assert "restore" in errors["cold"]
    assert "denied" in errors["secret"]
    assert "vanishing" in [warning["path"] for warning in result.of("warning")]
    job.assert_holds({"fine": b"fine"})


def test_no_overwrite_spares_an_object_that_appears_during_the_run(route, proxy):
    job = route("upload")
    job.src.write(FILES)
    proxy.on(faults.first(lambda: job.dst.write({"small": b"theirs"})), "PutObject")
    proxy.on(faults.first(lambda: job.dst.write({"large": b"theirs"})), "UploadPart")

    job.copy(IN_PARTS, "--no-overwrite")

    job.assert_holds({"small": b"theirs", "large": b"theirs"})


def test_full_disk_stops_a_download_and_keeps_the_old_file(route):
    needs.mounting()
    job = route("download")
    job.src.write({"large": LARGE})
    with mounts.tmpfs(job.dst.path, size="6m"):
        trees.write(job.dst.path, {"large": "old"})
        result = job.copy(IN_PARTS, code=1)
        assert job.dst.read() == {"large": b"old"}
    assert "space" in result.of("error")[0]["message"].lower()
