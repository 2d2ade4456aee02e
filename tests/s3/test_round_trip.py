"""What a tree looks like as objects, and what comes back."""

import os
import stat

import pytest

from tests.support import needs, trees
from tests.support.routes import IN_PARTS, LARGE
from tests.support.trees import LONG_AGO_NS, Symlink


def make_tree(root):
    entries = {
        "page.html": "<p>",
        "empty": b"",
        "bin/tool": "#!",
        "private/large": LARGE,
        "hollow/inner": None,
    }
    trees.write(root, entries | {"link": Symlink("bin/tool"), "dangling": Symlink("/no/such/place")})
    for name, mode in {"page.html": 0o640, "bin/tool": 0o755, "private": 0o700}.items():
        os.chmod(root / name, mode)
    for number, name in enumerate(trees.walk(root)):
        trees.set_mtime(root / name, LONG_AGO_NS + number)
    return root


def metadata(bucket, key):
    return {name.lower(): value for name, value in bucket.head(key)["Metadata"].items()}


@pytest.mark.minio(tls=True)
def test_tree_survives_upload_server_side_copy_and_download_over_tls(efsync, bucket, tmp_path, transport):
    src, back = make_tree(tmp_path / "src"), tmp_path / "back"
    before = trees.stamps(src)
    flags = "--json", IN_PARTS, "--dir-markers=all", transport

    up = efsync("upload", src, bucket.url("one"), *flags)
    across = efsync("copy", bucket.url("one"), bucket.url("two"), *flags)
    down = efsync("download", bucket.url("two"), back, *flags)

    trees.assert_mirror(src, back)
    assert up.counts("copied", "failed", "unchecked") == (6, 0, 0)
    assert down.counts("copied", "failed", "unchecked") == (6, 0, 0)
    # MinIO copies no part into an upload that has a checksum. The checksum is kept, and the cost named.
    assert sum("--checksum-algorithm none" in each["message"] for each in across.of("warning")) == 1
    assert efsync("upload", back, bucket.url("one"), *flags).counts("copied", "skipped", "bytes") == (0, 6, 0)
    assert trees.stamps(src) == before
    assert bucket.uploads() == {}


def test_objects_have_the_layout_of_the_aws_file_services(efsync, bucket, tmp_path):
    src = make_tree(tmp_path / "src")
    os.mkfifo(src / "pipe")
    trees.set_mtime(src / "page.html", 1_600_000_000_000_000_042)

    result = efsync("upload", src, bucket.url("t"), "--json", IN_PARTS)

    assert bucket.contents("t/") == {
        "bin/tool": b"#!",
        "dangling": b"/no/such/place",
        "empty": b"",
        "hollow/inner/": b"",
        "link": b"bin/tool",
        "page.html": b"<p>",
        "private/": b"",
        "private/large": LARGE,
    }
    stored = metadata(bucket, "t/page.html")
    assert stored["file-mtime"] == "1600000000000000042ns"
    assert stored["mtime"] == "1600000000.000000042"
    assert stored["file-permissions"] == "0100640"
    assert (stored["file-owner"], stored["file-group"]) == (str(os.getuid()), str(os.getgid()))
    assert "mode" not in stored
    assert stat.S_ISLNK(int(metadata(bucket, "t/link")["file-permissions"], 8))
    assert int(metadata(bucket, "t/private/")["file-permissions"], 8) == stat.S_IFDIR | 0o700
    assert bucket.head("t/page.html")["ContentType"] == "text/html"
    warnings = [f"{warning['path']} {warning['message']}" for warning in result.of("warning")]
    assert sum("--follow-symlinks" in warning for warning in warnings) == 1
    assert sum("pipe" in warning for warning in warnings) == 1


def test_links_can_be_followed_and_markers_left_out(efsync, bucket, tmp_path):
    src = trees.write(tmp_path / "src", {"d/file": "data", "link": Symlink("d/file"), "hollow": None})
    efsync("upload", src, bucket.url("t"), "--follow-symlinks", "--dir-markers=none")
    assert bucket.contents("t/") == {"d/file": b"data", "link": b"data"}


def test_link_never_replaces_an_object_of_another_tool(efsync, bucket, tmp_path):
    src = trees.write(tmp_path / "src", {"model": Symlink("../blobs/1"), "other": "x"})
    bucket.put("t/model", b"the real weights")

    result = efsync("upload", src, bucket.url("t"), "--json", code=1)

    assert [error["path"] for error in result.of("error")] == ["model"]
    assert bucket.contents("t/") == {"model": b"the real weights", "other": b"x"}


def test_root_gets_the_owner_back_and_setuid_only_when_it_asks(efsync, bucket, tmp_path):
    needs.root()
    src = trees.write(tmp_path / "src", {"tool": "x"})
    os.chown(src / "tool", 1234, 5678)
    os.chmod(src / "tool", 0o4755)
    efsync("upload", src, bucket.url("t"))

    plain = efsync("download", bucket.url("t"), tmp_path / "plain", "--json")
    efsync("download", bucket.url("t"), tmp_path / "owned", "--owner")

    entry = trees.snapshot(tmp_path / "plain")["tool"]
    assert (entry.owner, entry.mode) == ((1234, 5678), 0o755)
    assert sum("--owner" in warning["message"] for warning in plain.of("warning")) == 1
    trees.assert_mirror(src, tmp_path / "owned")


def test_times_of_other_tools_are_read_and_nonsense_is_not_believed(efsync, bucket, tmp_path):
    understood = {
        "milliseconds": ({"file-mtime": "1500000000250"}, 1_500_000_000_250_000_000),
        "rclone": ({"mtime": "1500000001.5"}, 1_500_000_001_500_000_000),
        "s3cmd": ({"s3cmd-attrs": "atime:1/gid:0/mode:33188/mtime:1500000002/uid:0"}, 1_500_000_002 * 10**9),
        "both": ({"file-mtime": "1500000003000000000ns", "mtime": "7"}, 1_500_000_003 * 10**9),
    }
    ignored = {
        "nothing": {},
        "words": {"file-mtime": "soon", "mtime": "nan", "file-permissions": "rwx", "file-owner": "me"},
        "huge": {"file-mtime": "9" * 60 + "ns", "mtime": "1e999", "file-owner": "9" * 30},
    }
    for key, stored in ({key: pair[0] for key, pair in understood.items()} | ignored).items():
        bucket.put(f"t/{key}", b"x", Metadata=stored)

    efsync(
        "download", bucket.url("t"), tmp_path, "--owner", prefix=("sh", "-c", 'umask 027; exec "$@"', "sh")
    )

    found = trees.snapshot(tmp_path)
    for key, (_, mtime_ns) in understood.items():
        assert found[key].mtime_ns == mtime_ns, key
    for key in ignored:
        assert found[key].mtime_ns // 10**9 == int(bucket.head(f"t/{key}")["LastModified"].timestamp()), key
        assert (found[key].kind, found[key].mode) == ("-", 0o640), key


def test_single_file_goes_into_a_prefix_or_takes_the_name(efsync, bucket, tmp_path):
    file = trees.write(tmp_path / "src", {"report": "data"}) / "report"

    efsync("upload", file, bucket.url("into/"))
    efsync("upload", file, bucket.url("renamed"))
    efsync("copy", bucket.url("renamed"), bucket.url("again/"))
    assert bucket.keys() == ["again/renamed", "into/report", "renamed"]
    bucket.put("renamed/below", b"not part of the object")
    efsync("download", bucket.url("renamed"), tmp_path / "new/parents/name")

    assert trees.read(tmp_path / "new") == {"parents/name": b"data"}


@pytest.mark.moto
def test_bare_bucket_takes_a_file_under_its_own_name(efsync, bucket, tmp_path):
    efsync("upload", trees.write(tmp_path, {"report": "data"}) / "report", f"s3://{bucket.name}")
    assert bucket.contents() == {"report": b"data"}
