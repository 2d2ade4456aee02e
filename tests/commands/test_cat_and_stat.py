"""cat, stat, and the listings of buckets and versions."""

import io
import os
import zipfile

import pytest
from awscrt.checksums import crc32c

import efsync as library
from tests.s3.test_etags import put_in_parts
from tests.s3.test_past import mark
from tests.support import faults, trees
from tests.support.routes import LARGE, PART

INTO_HEAD = "bash", "-c", 'set -o pipefail; "$@" | head -c 5', "bash"


@pytest.fixture
def connection(bucket, efsync, monkeypatch):
    """Points the library at the bucket's server."""
    for name, value in efsync.env.items():
        monkeypatch.setenv(name, str(value))


def test_ranges_count_as_http_does_on_every_store(connection, bucket, tmp_path):
    trees.write(tmp_path, {"f": LARGE})
    bucket.put("f", LARGE)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("f", LARGE)
    size = len(LARGE)
    ranges = {
        None: LARGE,
        "0-0": LARGE[:1],
        "5-9": LARGE[5:10],
        "7-": LARGE[7:],
        "-8": LARGE[-8:],
        f"-{size + 1}": LARGE,
        f"{size - 1}-{2 * size}": LARGE[-1:],
    }
    for target in tmp_path / "f", bucket.url("f"), f"zip://f::{tmp_path}/a.zip":
        assert [text for text, data in ranges.items() if library.cat(target, range=text) != data] == []
        assert library.stat(target).size == size
        for text in "9-5", "-", "-0", "5", "1-2,4-5", f"{size}-":
            with pytest.raises(library.UsageError, match="range"):
                library.cat(target, range=text)
    file = io.BytesIO()
    library.cat(tmp_path / "f", range="1-2", into=file)
    assert file.getvalue() == LARGE[1:3]


@pytest.mark.minio
def test_cat_joins_its_targets_and_holds_damage_back(efsync, bucket, proxy, tmp_path):
    trees.write(tmp_path, {"local": b"local", "empty": b""})
    bucket.put("whole", LARGE)
    put_in_parts(bucket, "parts", [LARGE[:PART], LARGE[PART : 2 * PART], LARGE[2 * PART :]])

    joined = efsync("cat", tmp_path / "local", tmp_path / "empty", bucket.url("parts"))
    assert (joined.stdout_bytes, joined.stderr) == (b"local" + LARGE, "")
    assert "does not exist" in efsync("cat", bucket.url("missing"), tmp_path / "local", code=1).output
    assert "directory" in efsync("cat", bucket.url(), code=2).stderr

    proxy.always(faults.flip_reply_bit, "GetObject", where=lambda request: request.offset == 0)
    for name in "whole", "parts":
        damaged = efsync("cat", bucket.url(name), code=1)
        assert "MD5" in damaged.stderr and len(damaged.stdout_bytes) < len(LARGE)


def test_a_reader_that_leaves_ends_the_command_as_it_ends_cat(efsync, bucket):
    bucket.put("big", LARGE)

    shown = efsync("cat", bucket.url("big"), prefix=INTO_HEAD, code=141)
    copied = efsync("copy", bucket.url("big"), "-", prefix=INTO_HEAD, code=141)

    assert (shown.stdout_bytes, shown.stderr) == (LARGE[:5], "")
    assert (copied.stdout_bytes, len(copied.stderr.splitlines())) == (LARGE[:5], 1)  # Only its opening line.


@pytest.mark.moto
def test_stat_shows_what_each_store_knows(efsync, bucket, tmp_path):
    bucket.keep_versions()
    src = trees.write(tmp_path / "src", {"d/a.html": b"text", "link": trees.Symlink("no\x1bwhere")})
    (src / "d/a.html").chmod(0o640)
    (src / "d").chmod(0o700)
    trees.set_mtime(src / "d/a.html", 1_700_000_000_500_000_000)
    flags = (
        "--sse-kms-key-id=key",
        "--metadata=a=b",
        "--cache-control=no-cache",
        "--checksum-algorithm=crc32c",
    )
    efsync("copy", src, bucket.url("t"), *flags)
    for name in "cold", "thawed":
        bucket.put(name, b"x", StorageClass="GLACIER")
    bucket.client.restore_object(**bucket.at("thawed"), RestoreRequest={"Days": 1})
    remote = [bucket.url(key) for key in ("t/d/a.html", "t/link", "t/d", "missing", "t", "cold", "thawed")]

    result = efsync("stat", src / "d/a.html", src / "link", src / "d", *remote, "--json", code=1)

    events = result.of("stat")
    for file, link, directory in events[:3], events[3:6]:
        assert (file["size"], file["mtime"], file["mode"]) == (4, "2023-11-14T22:13:20.500000Z", 0o100640)
        assert (file["uid"], file["gid"]) == (os.geteuid(), os.getegid())
        assert (link["kind"], link["target"]) == ("symlink", "no\x1bwhere")
        assert (directory["kind"], directory["mode"]) == ("directory", 0o40700)
    expected = {
        "content_type": "text/html",
        "storage_class": "STANDARD",
        "encryption": "aws:kms",
        "kms_key_id": "key",
        "checksum": f"crc32c:{crc32c(b'text'):08x}",
        "version_id": bucket.head("t/d/a.html")["VersionId"],
        "headers": {"cache-control": "no-cache"},
    }
    assert {name: events[3][name] for name in expected} == expected
    assert events[3]["metadata"]["a"] == "b" and events[3]["uploaded"] and events[0]["ctime"]
    assert [event["restore"] for event in events[6:]] == [None, "archived", "restored"]
    assert (result.summary["failed"], "missing" in result.of("error")[0]["message"]) == (1, True)

    text = efsync("stat", *remote[:2]).stdout
    assert "0640 (-rw-r-----)" in text and "no\\x1bwhere" in text and "\x1b" not in text


@pytest.mark.moto
def test_ls_lists_the_buckets(efsync, bucket, proxy):
    assert bucket.name in efsync("ls", "s3://").stdout.splitlines()
    [entry] = efsync("ls", "s3://", "--json", "--include", bucket.name).of("entry")
    assert (entry["path"], entry["kind"], bool(entry["mtime"])) == (bucket.name, "bucket", True)

    proxy.always(faults.deny)
    assert "cannot list the buckets" in efsync("ls", "s3://", code=1).stderr


@pytest.mark.minio
def test_each_listed_version_can_be_read_as_of_its_time(connection, efsync, bucket):
    bucket.keep_versions()
    for body in b"one", b"second", None, b"the third":
        bucket.put("t/a", body) if body else bucket.delete("t/a")
        mark()
    bucket.write({"t/a b": b"neighbour", "t/gone/x": b"x"})
    bucket.delete("t/gone/x")

    def listed(*arguments):
        events = efsync("ls", "--versions", *arguments, "--json", "--page-size=3").events[:-1]
        return [(event["path"], event.get("is_delete_marker")) for event in events]

    versions = efsync("ls", "--versions", bucket.url("t/a"), "--json", "--page-size=3").of("version")
    assert [(each["size"], each["is_latest"]) for each in versions] == [
        (9, True),
        (0, False),
        (6, False),
        (3, False),
    ]
    kept = [each for each in versions if not each["is_delete_marker"]]
    assert [library.cat(bucket.url("t/a"), as_of=each["as_of"]) for each in kept] == [
        b"the third",
        b"second",
        b"one",
    ]
    assert library.stat(bucket.url("t/a"), as_of=kept[1]["as_of"]).version_id == kept[1]["version_id"]

    assert listed(bucket.url("t"))[4:] == [("a b", False), ("gone", None)]
    assert listed(bucket.url("t"), "-r", "--exclude=a*") == [("gone/x", True), ("gone/x", False)]
    lines = efsync("ls", "--versions", bucket.url("t/a")).stdout.splitlines()
    assert [line.split()[:2] for line in lines[:2]] == [
        [kept[0]["as_of"], "9"],
        [versions[1]["as_of"], "deleted"],
    ]
    efsync("ls", "--versions", bucket.url("t/none"), code=1)
    efsync("ls", "--versions", ".", code=2)
