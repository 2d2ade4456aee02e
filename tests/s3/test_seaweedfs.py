"""The round trip, resume and gc on a third real server."""

import pytest

from tests.support import trees
from tests.support.routes import IN_PARTS, LARGE, PART

pytestmark = pytest.mark.seaweedfs


def test_round_trip(efsync, bucket, tmp_path, transport):
    files = {"a b+c%": b"small", "café": b"", "d/e/f": b"f", "d/large": LARGE}
    src = trees.write(tmp_path / "src", files)
    (src / "link").symlink_to("d/e/f")
    (src / "empty").mkdir()
    flags = IN_PARTS, "--json", "--page-size=2", "--dir-markers=all", transport

    efsync("upload", src, bucket.url("up"), *flags)
    efsync("copy", bucket.url("up"), bucket.url("copy"), *flags)
    efsync("download", bucket.url("copy"), tmp_path / "back", *flags)
    again = efsync("upload", src, bucket.url("up"), *flags, "--state-dir", tmp_path / "new")

    trees.assert_mirror(src, tmp_path / "back")
    assert again.counts("copied", "skipped") == (0, len(files) + 1)
    assert bucket.uploads() == {}


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_kill_and_resume(route, direction):
    job = route(direction)
    job.src.write({"large": LARGE})
    job.interrupt()

    result = job.copy(IN_PARTS)

    assert (job.parts_moved(), result.summary["bytes_resumed"]) == ([2], len(LARGE) - PART)
    job.assert_holds({"large": LARGE})


def test_gc(efsync, bucket):
    for key in ("t/a", "t/b c+d", "t/e/f", "other"):
        bucket.begin_upload(key, [b"part"])

    assert efsync("gc", bucket.url("t"), "--json").counts("aborted", "kept") == (0, 3)
    result = efsync("gc", bucket.url("t"), "--json", "--older-than=0", "--page-size=2")

    assert result.counts("aborted", "kept") == (3, 0)
    assert list(bucket.uploads().values()) == ["other"]


def test_past_is_refused(efsync, bucket, tmp_path):
    bucket.keep_versions()
    assert "leaves keys out" in efsync("copy", bucket.url(), tmp_path, "--as-of=1s", code=2).stderr
