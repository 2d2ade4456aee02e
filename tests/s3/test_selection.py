"""Filters, --delete, --dry-run and --bwlimit, with S3 on either side."""

import pytest

from tests.support import faults, trees
from tests.support.proxy import Reply
from tests.support.routes import IN_PARTS, LARGE, WRITES

THREE_WAYS = ["upload", "download", "server-side"]


@pytest.mark.parametrize("direction", THREE_WAYS)
def test_delete_spares_what_the_filters_leave_out(route, proxy, direction):
    job = route(direction)
    wanted = {"a.txt": b"a", "d/keep.log": b"k"}
    job.src.write(wanted | {"d/b.log": b"b", "cache/deep/c": b"c"})
    before = {"old.log": b"spared", "cache/old": b"spared", "stale": b"", "gone/deep/stale": b""}
    job.dst.write(before)
    flags = "--delete", "--exclude=*.log", "--exclude=!keep.log", "--exclude=cache/"

    preview = job.copy(*flags, "--dry-run")
    assert proxy.requests("GetObject", *WRITES) == []
    job.assert_holds(before)

    result = job.copy(*flags)
    job.assert_holds(wanted | {"old.log": b"spared", "cache/old": b"spared"})
    assert preview.counts("copied", "deleted") == result.counts("copied", "deleted") == (2, 2)


def test_excluded_prefix_is_not_listed_through(route, proxy):
    job = route("download")
    job.src.write({f"cache/{number:02}": b"" for number in range(60)} | {"a": b"a", "z": b"z"})
    job.copy("--exclude=cache/", "--page-size=2")
    job.assert_holds({"a": b"a", "z": b"z"})
    assert len(proxy.requests("ListObjects")) < 15  # Reading it all takes 31.


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_include_and_files_from_choose_keys(route, direction):
    job = route(direction)
    job.src.write({"a.jpg": b"1", "d/b.jpg": b"2", "d/c.txt": b"3", "e/f/g": b"4", "h": b"5"})

    job.copy("--exclude=*", "--include=*.jpg")
    assert sorted(job.dst.read()) == ["a.jpg", "d/b.jpg"]
    job.copy("--files-from=-", input="./d/c.txt\r\ne\r\n")
    assert sorted(job.dst.read()) == ["a.jpg", "d/b.jpg", "d/c.txt", "e/f/g"]


@pytest.mark.parametrize("direction", THREE_WAYS)
def test_nothing_is_deleted_when_a_later_page_of_a_listing_fails(route, proxy, direction):
    job = route(direction)
    job.src.write({f"file{number}": b"x" for number in range(6)})
    job.dst.write({f"file{number}": b"x" for number in range(6)} | {"a-stale": b"", "z-stale": b""})
    before = sorted(job.dst.read())
    later = {"continuation-token", "start-after"}
    rule = proxy.always(
        faults.internal_error, "ListObjects", where=lambda request: later & set(request.query)
    )

    result = job.copy("--delete", "--page-size=2", env={"AWS_MAX_ATTEMPTS": 2}, code=1)

    assert rule.hits
    assert result.summary["deleted"] == 0
    assert sorted(job.dst.read()) == before


@pytest.mark.minio
@pytest.mark.parametrize(
    "names",
    [
        [f"{stem}{number:02}" for stem in ("logs-old/", "logs/") for number in range(12)],
        [f"{stem}{number:02}" for stem in ("logs.", "logs/") for number in range(12)],
        ["log" + ".old" * number for number in range(12)],
    ],
    ids=["directory-beside-directory", "files-beside-directory", "names-that-extend-each-other"],
)
def test_keys_after_similar_names_are_copied_and_not_deleted(route, names):
    """MinIO calls a listing complete too early if it starts among such names."""
    job = route("download")
    files = dict.fromkeys([*names, "logs0", "logs1", "m", "n/o", "p"], b"x")
    job.src.write(files)

    for page_size in (1, 2, 3):
        assert job.copy("--delete", f"--page-size={page_size}").summary["deleted"] == 0
        job.assert_holds(files)


def test_deletes_are_batched_and_a_refused_key_is_reported(route, proxy):
    job = route("upload")
    job.src.write({"kept": b"k"})
    job.dst.write({f"stale{number}": b"" for number in range(30)})
    refusal = f"<Error><Key>{job.dst.below}stale7</Key><Code>AccessDenied</Code><Message>No</Message></Error>"

    def answer(request, forward):
        errors = refusal if b"stale7<" in request.body else ""
        return Reply(200, body=f"<DeleteResult>{errors}</DeleteResult>".encode())

    proxy.always(answer, "DeleteObjects")
    proxy.always(faults.deny, "DeleteObject", key="stale7")

    refused = job.copy("--delete", code=1)
    assert [error["path"] for error in refused.of("error")] == ["stale7"]
    assert len(proxy.requests("DeleteObjects")) == len(proxy.requests("DeleteObject")) == 1

    assert job.copy("--delete", "--max-delete=29", code=1).summary["deleted"] == 0
    assert len(job.dst.read()) == 31


def test_delete_refuses_an_empty_source_and_the_habit_of_rsync(efsync, bucket, tmp_path):
    bucket.write({"backup/photos/a": b"a"})
    photos = trees.write(tmp_path / "photos", {})
    assert "--allow-empty-source" in efsync("upload", photos, bucket.url("backup"), "--delete", code=2).stderr

    trees.write(photos, {"a": "a"})
    assert "--force" in efsync("upload", photos, bucket.url("backup"), "--delete", code=2).stderr
    assert bucket.keys() == ["backup/photos/a"]


def test_prefix_is_not_copied_into_itself(efsync, bucket):
    bucket.put("t/a", b"a")
    efsync("copy", bucket.url("t"), bucket.url("t/"), code=2)
    efsync("copy", bucket.url("t"), bucket.url("t/inner"), code=2)
    assert bucket.keys() == ["t/a"]


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_bwlimit_holds_over_all_workers(route, direction):
    job = route(direction)
    job.src.write({"large": LARGE})
    result = job.copy("--bwlimit=4M", "-P2", IN_PARTS)
    # A lower bound only, which no slow machine can break. The first part may go at once.
    assert result.summary["seconds"] >= 1.25
    job.assert_holds({"large": LARGE})
