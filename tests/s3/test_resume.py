"""Interrupted transfers go on where they stopped, and only while that is safe."""

import shutil
import signal

import pytest

from tests.support import faults, mounts, needs, trees
from tests.support.routes import DIRECTIONS, IN_PARTS, LARGE, OTHER_LARGE, PART


def interrupted(route, direction, *flags, **how):
    job = route(direction)
    job.src.write({"large": LARGE})
    job.interrupt(*flags, **how)
    return job


def assert_only_the_missing_part_moved(job, result):
    assert job.parts_moved() == [2]
    assert result.counts("bytes", "bytes_resumed") == (PART, len(LARGE) - PART)
    job.assert_holds({"large": LARGE})


@pytest.mark.minio
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_same_command_resumes_after_sigkill(route, direction, transport):
    job = interrupted(route, direction, transport)
    assert job.dst.read() == {}
    assert_only_the_missing_part_moved(job, job.copy(IN_PARTS, transport))


@pytest.mark.parametrize(
    ("direction", "by", "command"),
    [
        ("upload", signal.SIGINT, "upload"),
        ("download", signal.SIGINT, "download"),
        ("server-side", signal.SIGINT, "copy"),
        ("streamed", signal.SIGTERM, "copy"),
    ],
)
def test_bare_resume_finishes_after_a_signal(route, efsync, direction, by, command):
    job = route(direction)
    job.src.write({"large": LARGE})

    stopped = job.interrupt(by=by)

    assert stopped.counts("interrupted", "exit_code") == (True, 128 + by)
    assert_only_the_missing_part_moved(job, efsync(command, "--resume", "--json", cwd="/"))
    assert efsync("status", "--json").summary["jobs"] == 0


def test_bare_resume_sends_unstarted_files_with_the_stored_options_and_never_deletes(route, efsync, bucket):
    job = route("upload")
    job.dst.write({"stale": b"s"})
    job.src.write({"large": LARGE})
    job.interrupt("--delete", "--exclude=*.tmp", "--cache-control=no-store")
    job.src.write({"later": b"l", "skipped.tmp": b"t"})

    efsync("download", "--resume")
    assert job.parts_moved() == []
    result = efsync("upload", "--resume")

    job.assert_holds({"large": LARGE, "later": b"l", "stale": b"s"})
    assert bucket.head(f"{job.dst.below}later")["CacheControl"] == "no-store"
    assert any("efsync " in line and "--delete" in line for line in result.output.splitlines())


def test_bare_resume_passes_over_a_destination_that_another_job_has_overwritten(route, efsync, tmp_path):
    job = interrupted(route, "upload")
    newer = trees.write(tmp_path / "newer", {"large": "from the later job"})
    efsync("upload", newer, job.dst.location)

    result = efsync("upload", "--resume", code=1)

    assert job.dst.location in result.stderr
    assert job.dst.read() == {"large": b"from the later job"}


def test_bare_resume_passes_over_a_source_that_is_no_longer_mounted(route, efsync):
    needs.mounting()
    job = route("upload")
    with mounts.tmpfs(job.src.path):
        job.src.write({"large": LARGE})
        job.interrupt()
    job.src.write({"large": b"what lies under the mount point"})

    result = efsync("upload", "--resume", code=1)

    assert "mount" in result.stderr.replace(str(job.src.path), "")
    assert job.dst.read() == {}
    assert len(job.dst.leftovers()) == 1


def test_other_options_do_not_make_a_new_job(route):
    job = interrupted(route, "upload")
    assert_only_the_missing_part_moved(
        job, job.copy("--resume", "--part-size=6M", "-P1", "--transport=boto3")
    )


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_no_resume_starts_anew(route, direction):
    job = interrupted(route, direction)
    assert job.copy(IN_PARTS, "--no-resume").counts("bytes", "bytes_resumed") == (len(LARGE), 0)
    assert job.parts_moved() == [1, 2, 3]
    job.assert_holds({"large": LARGE})


@pytest.mark.parametrize("direction", ["upload", "download", "server-side"])
def test_source_changed_with_the_same_size_and_mtime_starts_again(route, direction):
    job = interrupted(route, direction)
    mtime_ns = direction == "upload" and (job.src.path / "large").stat().st_mtime_ns
    job.src.write({"large": OTHER_LARGE})
    if mtime_ns:
        trees.set_mtime(job.src.path / "large", mtime_ns)

    assert job.copy(IN_PARTS).summary["bytes_resumed"] == 0
    job.assert_holds({"large": OTHER_LARGE})


def test_upload_of_a_file_that_has_gone_is_aborted_by_the_next_run(route):
    job = interrupted(route, "upload")
    job.src.write({"other": b"o"})
    job.src.remove("large")
    job.copy(IN_PARTS)
    job.assert_holds({"other": b"o"})


def test_upload_aborted_by_a_lifecycle_rule_starts_again_and_says_why(route, bucket):
    job = interrupted(route, "upload")
    bucket.abort_uploads()

    result = job.copy(IN_PARTS)

    job.assert_holds({"large": LARGE})
    assert any("lifecycle" in warning["message"] for warning in result.of("warning"))


def test_part_replaced_on_the_server_is_sent_again(route, bucket):
    job = interrupted(route, "upload")
    [(upload_id, key)] = bucket.uploads().items()
    bucket.client.upload_part(**bucket.at(key), UploadId=upload_id, PartNumber=1, Body=OTHER_LARGE[:PART])

    job.copy(IN_PARTS)

    assert job.parts_moved() == [1, 2]
    job.assert_holds({"large": LARGE})


def test_download_whose_hidden_file_was_replaced_starts_again(route):
    job = interrupted(route, "download")
    [hidden] = job.dst.leftovers()
    job.dst.write({"impostor": bytes(len(LARGE))})
    (job.dst.path / "impostor").rename(job.dst.path / hidden)

    job.copy(IN_PARTS)
    job.assert_holds({"large": LARGE})


def test_failed_run_keeps_its_parts(route, proxy):
    job = route("upload")
    job.src.write({"large": LARGE})
    proxy.always(faults.internal_error, "CompleteMultipartUpload")
    job.copy(IN_PARTS, env={"AWS_MAX_ATTEMPTS": 2}, code=1)
    proxy.reset()

    assert job.copy(IN_PARTS).summary["bytes_resumed"] == len(LARGE)
    assert job.parts_moved() == []
    job.assert_holds({"large": LARGE})


def test_replacement_host_resumes_from_a_kept_state_directory(route, efsync, tmp_path):
    job = interrupted(route, "upload")
    volume = shutil.move(efsync.state_dir, tmp_path / "volume")
    new_home = trees.write(tmp_path / "home", {})

    result = efsync("upload", "--resume", "--json", "--state-dir", volume, env={"HOME": new_home})

    assert_only_the_missing_part_moved(job, result)


def test_etags_that_are_not_md5s(route, proxy):
    job = route("upload")
    job.src.write({"large": LARGE})
    proxy.always(faults.opaque_etags)
    job.interrupt()
    proxy.always(faults.opaque_etags)

    assert_only_the_missing_part_moved(job, job.copy(IN_PARTS))
    assert job.copy(IN_PARTS, "--checksum").counts("copied", "skipped") == (0, 1)


def test_adopt_keeps_only_the_parts_that_match_the_file(route, bucket):
    job = route("upload")
    job.src.write({"large": LARGE})
    bucket.begin_upload(f"{job.dst.below}large", [LARGE[:PART], OTHER_LARGE[:PART]])

    result = job.copy(IN_PARTS, "--adopt")

    assert job.parts_moved() == [2, 3]
    assert result.summary["bytes_resumed"] == PART
    job.assert_holds({"large": LARGE})


@pytest.mark.minio
def test_adopt_finishes_the_upload_of_a_lost_journal(route, efsync):
    job = interrupted(route, "upload")
    shutil.rmtree(efsync.state_dir)

    assert_only_the_missing_part_moved(job, job.copy(IN_PARTS, "--adopt"))
    assert job.copy(IN_PARTS).counts("copied", "skipped") == (0, 1)


def test_upload_of_someone_else_is_left_alone_without_adopt(route, bucket):
    job = route("upload")
    job.src.write({"large": LARGE})
    theirs = bucket.begin_upload(f"{job.dst.below}large", [LARGE[:PART]])

    assert job.copy(IN_PARTS).summary["bytes_resumed"] == 0
    assert job.dst.leftovers() == [theirs]
