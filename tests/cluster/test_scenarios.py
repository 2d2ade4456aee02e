"""The same jobs give the same results on every runner."""

import signal

from tests.cluster.samples import FILES, IN_PARTS, varied_tree
from tests.support import faults, trees

MIB = 1 << 20


def test_mirror_with_hard_links_delete_and_verify(efsync, runner, tmp_path):
    src = varied_tree(tmp_path / "src")
    dst = trees.write(tmp_path / "dst", {"gone/deep/x": b"x", "d1/stale": b"y", "third": b"old"})
    job = (src, dst, runner, "--json")

    first = efsync("copy", *job, "--delete", IN_PARTS)
    assert first.counts("copied", "deleted", "failed") == (FILES, 2, 0)
    assert first.stderr == ""
    trees.assert_mirror(src, dst)

    with open(dst / "large", "r+b") as file:
        file.write(b"spoilt")
    trees.set_mtime(dst / "large", (src / "large").stat().st_mtime_ns)
    found = efsync("verify", *job, code=3)
    assert [each["path"] for each in found.of("difference")] == ["large"]
    assert found.counts("matched") == (FILES - 1,)


def test_a_large_file_resumes_after_a_kill(efsync, runner, tmp_path):
    src, dst = trees.write(tmp_path / "src", {"large": trees.noise(8 * MIB)}), tmp_path / "dst"
    running = efsync.start("copy", src, dst, runner, IN_PARTS, "--bwlimit=1M", "--json")
    running.wait_for_event(lambda event: event["event"] == "progress" and event["bytes"])
    running.kill()
    running.wait(code=-signal.SIGKILL)
    assert not (dst / "large").exists()

    again = efsync("copy", src, dst, runner, IN_PARTS, "--json")
    moved, resumed = again.counts("bytes", "bytes_resumed")
    assert resumed and moved + resumed == 8 * MIB
    trees.assert_mirror(src, dst)


def test_an_upload_resumes_and_downloads_whole(efsync, runner, bucket, proxy, tmp_path):
    files = {"large": trees.noise(6 * MIB), "a/b": b"b", "a/link": trees.Symlink("b"), "empty": None}
    src, back = trees.write(tmp_path / "src", files), tmp_path / "back"
    flags = (runner, "--part-size=5M", "--json")
    proxy.on(faults.Hold(), "UploadPart", where=lambda request: request.part == 2)
    running = efsync.start("upload", src, bucket.url(), *flags, "--dir-markers=all")
    running.wait_for_event(lambda event: event["event"] == "progress" and event["bytes"] >= 5 * MIB)
    running.kill()
    running.wait(code=-signal.SIGKILL)
    proxy.reset()
    assert list(bucket.uploads().values()) == ["large"]

    assert efsync("upload", "--resume", *flags).summary["bytes_resumed"] == 5 * MIB
    assert bucket.get("large") == files["large"]
    assert not bucket.uploads()

    assert efsync("download", bucket.url(), back, *flags).counts("copied", "unchecked") == (3, 0)
    trees.assert_mirror(src, back)
