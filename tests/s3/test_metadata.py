"""POSIX metadata on objects: the stored format, and what other tools write."""

import os
import stat

import pytest

from tests.support import mounts, needs, trees

SECOND = 10**9
# What the first release wrote for a file, a link and a private directory. It must stay readable.
STORED = {
    "t/file": (b"data", "0100640"),
    "t/link": (b"file", "0120777"),
    "t/private/": (b"", "0040700"),
}
STORED_MTIME = {"file-mtime": "1700000000123456789ns", "mtime": "1700000000.123456789"}


def modes(root):
    return {name: stat.filemode(status.st_mode) for name, status in trees.walk(root).items() if name != "."}


def test_stored_format_is_read_and_written_unchanged(efsync, bucket, tmp_path):
    owner = {"file-owner": str(os.geteuid()), "file-group": str(os.getegid())}
    stored = {key: STORED_MTIME | owner | {"file-permissions": mode} for key, (_, mode) in STORED.items()}
    for key, (body, _) in STORED.items():
        bucket.put(key, body, Metadata=stored[key])

    efsync("download", bucket.url("t"), tmp_path / "dst")
    efsync("upload", tmp_path / "dst", bucket.url("again/t"))

    assert modes(tmp_path / "dst") == {"file": "-rw-r-----", "link": "lrwxrwxrwx", "private": "drwx------"}
    assert (tmp_path / "dst/link").lstat().st_mtime_ns == 1700000000123456789
    assert bucket.contents("again/") == {key: body for key, (body, _) in STORED.items()}
    assert {key: bucket.head("again/" + key)["Metadata"] for key in STORED} == stored


def test_any_mtime_survives_the_round_trip(efsync, bucket, tmp_path):
    needs.mounting()
    mtimes = {
        "2299": 10_400_000_000 * SECOND + 1,
        "1969": -SECOND // 4,
        "1600": -11_600_000_000 * SECOND - 7,
        "far": (1 << 62) * SECOND + 999_999_999,
    }
    with mounts.tmpfs(tmp_path / "mount"):  # It keeps 64-bit seconds.
        src, back = trees.write(tmp_path / "mount/src", dict.fromkeys(mtimes, "x")), tmp_path / "mount/back"
        for name, mtime in mtimes.items():
            trees.set_mtime(src / name, mtime)

        efsync("upload", src, bucket.url("t"))
        from_cache = efsync("upload", src, bucket.url("t"), "--json")
        from_server = efsync("upload", src, bucket.url("t"), "--json", "--state-dir", tmp_path / "new")
        efsync("download", bucket.url("t"), back)

        assert from_cache.counts("copied", "mended") == from_server.counts("copied", "mended") == (0, 0)
        assert {name: (back / name).stat().st_mtime_ns for name in mtimes} == mtimes


def test_modes_of_other_tools_are_read(efsync, bucket, tmp_path):
    written = {
        "s3fs": ({"mode": "33152"}, "-rw-------"),
        "s3fs-link": ({"mode": "41471"}, "lrwxrwxrwx"),
        "s3fs-dir/": ({"mode": "16832"}, "drwx------"),
        "s3fs-bare-dir/": ({"mode": "488"}, "drwxr-x---"),
        "rclone": ({"mode": "100640"}, "-rw-r-----"),
        "rclone-bare": ({"mode": "0600"}, "-rw-------"),
        "rclone-dir/": ({"mode": "41770"}, "drwxrwx--T"),
        "s3cmd": ({"s3cmd-attrs": "gid:0/gname:root/mode:33216/mtime:1500000000/uid:0"}, "-rwx------"),
        "both": ({"mode": "33188", "file-permissions": "0100600"}, "-rw-------"),
    }
    for key, (metadata, _) in written.items():
        bucket.put("t/" + key, b"" if key.endswith("/") else b"s3fs", Metadata=metadata)

    efsync("download", bucket.url("t"), tmp_path / "dst")

    assert modes(tmp_path / "dst") == {key.rstrip("/"): mode for key, (_, mode) in written.items()}
    assert os.readlink(tmp_path / "dst/s3fs-link") == "s3fs"


def test_owners_of_other_tools_are_read(efsync, bucket, tmp_path):
    needs.root()
    bucket.put("t/s3fs", b"x", Metadata={"mode": "33188", "uid": "1234", "gid": "56"})
    bucket.put("t/s3cmd", b"x", Metadata={"s3cmd-attrs": "gid:56/mode:33188/uid:1234"})

    efsync("download", bucket.url("t"), tmp_path, "--owner")

    assert {(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.iterdir()} == {(1234, 56)}


def test_symlink_does_not_replace_the_content_that_another_tool_stored(efsync, bucket, tmp_path):
    bucket.put("t/link", b"what the link pointed to", Metadata={"mode": "33188"})
    (tmp_path / "link").symlink_to("elsewhere")

    assert "--follow-symlinks" in efsync("upload", tmp_path, bucket.url("t"), code=1).stderr
    assert bucket.get("t/link") == b"what the link pointed to"


@pytest.mark.moto
@pytest.mark.parametrize("page_size", [1, 1000])
def test_x_directory_object_is_a_directory_marker(efsync, bucket, tmp_path, page_size):
    bucket.put("t/d", b"", ContentType="application/x-directory; charset=UTF-8", Metadata={"mode": "16832"})
    bucket.put("t/e", b"", ContentType="httpd/unix-directory")
    files = {"d.txt": b"between", "d/f": b"f", "e/f": b"f"}
    bucket.write(files, "t/")
    flags = "--json", f"--page-size={page_size}"

    result = efsync("download", bucket.url("t"), tmp_path / "dst", *flags)
    efsync("verify", bucket.url("t"), tmp_path / "dst", *flags)
    efsync("download", bucket.url("t/d"), tmp_path / "named")

    assert result.of("warning") == []
    assert trees.read(tmp_path / "dst") == files
    assert trees.read(tmp_path / "named") == {"f": b"f"}
    assert modes(tmp_path / "dst")["d"] == "drwx------"
