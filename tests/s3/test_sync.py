"""What counts as changed, and what a repeated run costs."""

import os

import pytest

from tests.support import faults, trees
from tests.support.routes import DIRECTIONS, IN_PARTS, LARGE, WRITES
from tests.support.trees import LONG_AGO_NS

# Byte order and directory-walk order disagree about these.
INTERLEAVED = {"a/x": b"1111", "a-b": b"2222", "a.b": b"3333", "a0": b"4444"}


def copied(result):
    return sorted(event["path"] for event in result.of("file") if event["action"] == "copied")


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_repeat_costs_listings_only_and_a_same_size_change_is_seen(route, proxy, direction):
    job = route(direction)
    job.src.write(INTERLEAVED)
    assert job.copy("--delete").counts("copied", "bytes") == (4, 16)

    proxy.reset()
    assert job.copy("--delete", "--page-size=2").counts("copied", "skipped", "deleted") == (0, 4, 0)
    # One HEAD tells whether an S3 source is an object or a prefix.
    assert [request for request in proxy.log if request.key.endswith(tuple(INTERLEAVED))] == []
    assert proxy.requests(*WRITES) == []

    job.src.write({"a.b": b"bbbb"})
    if direction == "upload":
        trees.set_mtime(job.src.path / "a.b", LONG_AGO_NS)
    assert copied(job.copy("-v")) == ["a.b"]
    job.assert_holds(INTERLEAVED | {"a.b": b"bbbb"})


@pytest.mark.parametrize("direction", ["download", "server-side"])
def test_object_overwritten_within_the_same_second_is_transferred(route, proxy, direction):
    def stopped_clock(request, forward):
        reply = faults.edit_reply(rb"(?<=<LastModified>)[^<]+", b"2020-01-01T00:00:00.000Z")(request, forward)
        reply.headers["last-modified"] = "Wed, 01 Jan 2020 00:00:00 GMT"
        return reply

    proxy.always(stopped_clock)
    job = route(direction)
    for content in (b"aaaa", b"bbbb"):
        job.src.write({"file": content})
        job.copy()
        job.assert_holds({"file": content})


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_shuffled_listings_change_nothing(route, proxy, direction):
    proxy.always(faults.shuffle_listing(seed=1), "ListObjects")
    job = route(direction)
    files = INTERLEAVED | {"a/y/z": b"5", "b/c": b"6"}
    job.src.write(files)
    job.dst.write({"a/stale": b"", "a1": b""})

    assert job.copy("--delete").counts("copied", "deleted") == (6, 2)
    assert job.copy("--delete", "--page-size=3").counts("copied", "skipped", "deleted") == (0, 6, 0)
    job.assert_holds(files)


def test_bucket_filled_by_another_tool_is_not_sent_again(efsync, bucket, tmp_path):
    folder = tmp_path / "folder"
    bucket.write({"same": b"same", "edited": b"aaaa", "grown": b"g"}, "t/")
    efsync("download", bucket.url("t"), folder)
    trees.write(folder, {"edited": "bbbb", "grown": "gg"})
    trees.set_mtime(folder / "edited")

    result = efsync("upload", folder, bucket.url("t"), "--json", "-v", "--state-dir", efsync.home / "other")

    assert copied(result) == ["edited", "grown"]
    assert bucket.contents("t/") == trees.read(folder)


def test_lost_index_costs_requests_and_no_data(route, proxy, efsync):
    job = route("upload")
    job.src.write(INTERLEAVED)
    job.copy()
    proxy.reset()

    assert job.copy("--state-dir", efsync.home / "other").counts("copied", "skipped") == (0, 4)
    assert proxy.requests("GetObject", *WRITES) == []
    assert len(proxy.requests("HeadObject")) <= len(INTERLEAVED) + 1


def test_change_of_mode_alone_reaches_the_object_and_keeps_its_headers(efsync, bucket, tmp_path):
    src = trees.write(tmp_path / "src", {"page.html": "<p>"})
    efsync("upload", src, bucket.url("t"))
    os.chmod(src / "page.html", 0o600)

    efsync("upload", src, bucket.url("t"))
    efsync("download", bucket.url("t"), tmp_path / "back")

    trees.assert_mirror(src, tmp_path / "back")
    assert bucket.head("t/page.html")["ContentType"] == "text/html"


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_checksum_finds_what_size_and_time_hide(efsync, bucket, tmp_path, direction):
    files = {"same": b"same", "rotten": b"aaaa", "large": LARGE}
    folder = trees.write(tmp_path / "folder", files)
    efsync("upload", folder, bucket.url("t"), IN_PARTS)
    mtime_ns = (folder / "rotten").stat().st_mtime_ns
    (folder / "rotten").write_bytes(b"bbbb")
    trees.set_mtime(folder / "rotten", mtime_ns)
    sides = (folder, bucket.url("t")) if direction == "upload" else (bucket.url("t"), folder)

    assert copied(efsync("copy", *sides, "--checksum", "--json", "-v")) == ["rotten"]

    survivor = b"bbbb" if direction == "upload" else b"aaaa"
    assert bucket.get("t/rotten") == (folder / "rotten").read_bytes() == survivor


def test_flags_change_the_rule(efsync, bucket, tmp_path):
    src = trees.write(tmp_path / "src", {"older": "1", "newer": "1", "longer": "1", "same": "1"})
    efsync("upload", src, bucket.url("t"))
    trees.write(src, {"older": "2", "newer": "2", "longer": "22", "new": "2"})
    trees.set_mtime(src / "older")

    def would_copy(*flags):
        return copied(efsync("upload", src, bucket.url("t"), "--json", "--dry-run", *flags))

    assert would_copy("--size-only") == ["longer", "new"]
    assert would_copy("--update") == ["longer", "new", "newer"]
    assert would_copy("--ignore-times") == ["longer", "new", "newer", "older", "same"]
    efsync("upload", src, bucket.url("t"), "--no-overwrite")
    assert bucket.contents("t/") == {"older": b"1", "newer": b"1", "longer": b"1", "same": b"1", "new": b"2"}


def test_flat_prefix_of_many_pages_is_copied_once(route, proxy):
    job = route("download")
    files = {f"{trees.noise(3, seed).hex()}": b"%d" % seed for seed in range(150)}
    job.src.write(files)

    assert job.copy("--page-size=7").counts("copied", "skipped") == (150, 0)

    job.assert_holds(files)
    assert len(proxy.requests("GetObject")) == 150
    assert len(proxy.requests("HeadObject")) <= 1


def test_downloading_starts_before_the_listing_ends(route, proxy):
    job = route("download")
    files = {f"d{number:02}/file": b"x" for number in range(16)}  # more pages than one worker lists at a time
    job.src.write(files)
    last_page, first_download = faults.Hold(), faults.Hold()

    def hold_the_last_key(request, forward):
        reply = forward(request)
        return (
            last_page(request, lambda _: reply) if b"d15/file<" in reply.body.replace(b"%2F", b"/") else reply
        )

    proxy.always(hold_the_last_key, "ListObjects")
    proxy.on(first_download, "GetObject")
    running = job.start("--page-size=2")
    try:
        first_download.wait()
    finally:
        first_download.release()
        last_page.release()

    running.wait()
    job.assert_holds(files)


def test_emptying_a_prefix_leaves_no_marker_for_it(route, bucket):
    job = route("upload")
    job.dst.write({"a": b"a", "d/b": b"b"})
    job.src.path.mkdir(mode=0o700, parents=True)  # As mktemp makes it.

    job.copy("--delete", "--allow-empty-source")

    assert bucket.keys() == []
