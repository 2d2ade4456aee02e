"""ls, du and rm, on paths and buckets."""

import os
import subprocess

import pytest

import efsync as library
from tests.support import mounts, needs, trees
from tests.support.trees import HardLink, Symlink

FILES = {"a": b"1", "d/b.tmp": b"22", "d/e/c": b"4444", "z/x.tmp": b"88888888"}
HIDDEN = ".efsync-0123abcd-" + "0" * 20


@pytest.fixture(params=["path", "bucket"])
def place(request, src):
    """The location of FILES, and a function that reads what is there."""
    if request.param == "path":
        return trees.write(src, FILES), lambda: trees.read(src)
    bucket = request.getfixturevalue("bucket")
    bucket.write(FILES, "data/")
    return bucket.url("data"), lambda: bucket.contents("data/")


def paths(result, kind=None):
    return [entry["path"] for entry in result.of("entry") if kind in (None, entry["kind"])]


def test_ls_and_du(efsync, place):
    location, _ = place
    top = efsync("ls", location, "--json", "--page-size", "1")
    assert [(entry["path"], entry["kind"]) for entry in top.of("entry")] == [
        ("a", "file"),
        ("d", "directory"),
        ("z", "directory"),
    ]
    assert sorted(paths(efsync("ls", "-r", location, "--json", "--exclude", "*.tmp"), "file")) == [
        "a",
        "d/e/c",
    ]
    assert paths(efsync("ls", f"{location}/d/e/c", "--json")) == ["c"]
    usage = efsync("du", location, "--depth", "1", "--json")
    assert [(row["path"], row["files"], row["bytes"]) for row in usage.of("usage")] == [
        ("d", 2, 6),
        ("z", 1, 8),
        (".", 4, 15),
    ]
    assert usage.counts("files", "bytes", "directories") == (4, 15, 3)
    assert efsync("du", location, "--min-size", "4", "--json").counts("files", "bytes") == (2, 12)
    assert "does not exist" in efsync("du", f"{location}/nothing", code=1).stderr


@pytest.mark.minio
@pytest.mark.parametrize("page_size", [7, 1000])
def test_ls_and_du_of_a_bucket_cost_listings_only(efsync, bucket, proxy, page_size):
    files = {f"t{a}/u{b}/f{c}": b"x" * c for a in range(3) for b in range(3) for c in range(3)}
    files["/".join("d" * 12) + "/f"] = b"deep"
    bucket.write(files | {f"t{a}/": b"" for a in range(3)}, "data/")
    flags = bucket.url("data/"), "--json", f"--page-size={page_size}"
    assert sorted(paths(efsync("ls", "-r", *flags))) == sorted(files)
    assert efsync("du", *flags).counts("files", "bytes", "directories") == (28, 31, 24)
    assert set(proxy.counts()) == {"ListObjects"}


def test_rm(efsync, place):
    location, read = place
    assert "add -r" in efsync("rm", location, "--yes", code=2).stderr
    efsync("rm", "-r", location, code=2)  # no terminal to ask on
    dry = efsync("rm", "-r", location, "--dry-run", "--json")
    assert sorted(event["path"] for event in dry.of("file")) == sorted(FILES) and read() == FILES
    assert efsync("rm", "-r", location, "--yes", "--include", "*.tmp", "--json").counts(
        "deleted", "bytes"
    ) == (2, 10)
    efsync("rm", f"{location}/a", "--yes")
    assert read() == {"d/e/c": b"4444"}
    assert paths(efsync("ls", location, "--json")) == ["d"]
    efsync("rm", "-r", location, "--yes")
    efsync("ls", location, code=1)


def test_a_long_directory_is_listed_in_order_and_removed_whole(efsync, efs):
    names = [f"{number:04}" for number in range(2000)]
    trees.write(efs.backing / "long", dict.fromkeys(names, "") | {f"{HIDDEN}/staged": "", b"\xff/x": ""})
    assert paths(efsync("ls", efs.path / "long", "--json", "-P2"), "file") == names
    efsync("rm", "-r", "--yes", efs.path / "long")
    assert os.listdir(efs.backing) == []


def test_du_counts_a_linked_file_once_and_sums_each_storage_class(efsync, src, bucket):
    trees.write(src, {"a": "1234", "d/b": HardLink("a")})
    result = library.du(src)
    assert (result.files, result.bytes) == (2, 4)
    bucket.put("a", b"1")
    bucket.put("d/b", b"22", StorageClass="GLACIER")
    assert efsync("du", bucket.url(), "--json").summary["storage_classes"] == {
        "STANDARD": {"files": 1, "bytes": 1},
        "GLACIER": {"files": 1, "bytes": 2},
    }


def test_rm_never_follows_a_symlink(efsync, src, tmp_path):
    outside = trees.write(tmp_path / "outside", {"precious": "1"})
    trees.write(src, {"named": Symlink(str(outside)), "d/inner": Symlink(str(outside))})
    os.mkfifo(src / "pipe")
    efsync("rm", "-r", "--yes", f"{src}/named/", code=2)
    for name in ("named", "d", "pipe"):
        efsync("rm", "-r", "--yes", src / name)
    assert os.listdir(src) == [] and trees.read(outside) == {"precious": b"1"}


def test_rm_stays_on_one_file_system(efsync, src, tmp_path):
    needs.mounting()
    outside = trees.write(tmp_path / "outside", {"precious": "1"})
    trees.write(src, {"a": "1", "bound": None})
    subprocess.run(["mount", "--bind", outside, src / "bound"], check=True)
    try:
        with mounts.tmpfs(src / "d/mounted") as mounted:
            trees.write(mounted, {"b": "2"})
            result = efsync("rm", "-r", "--yes", "--force", src, "--json", code=1)
            assert sorted(error["path"] for error in result.of("error")) == ["bound", "d/mounted"]
            assert trees.read(src) == {"bound/precious": b"1", "d/mounted/b": b"2"}
            assert "add --force" in efsync("rm", "-r", "--yes", mounted, code=2).stderr
            efsync("rm", "-r", "--yes", "--force", mounted)
            assert os.listdir(mounted) == []
    finally:
        subprocess.run(["umount", "--lazy", src / "bound"], check=True)


@pytest.mark.moto
def test_a_whole_bucket_takes_force_and_keeps_its_old_versions(efsync, bucket):
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    objects = {"x": b"1", "x/0": b"2", "marked/": b"", "a//b": b"3", "full/": b"data", HIDDEN: b"4"}
    bucket.write(objects)
    assert "a whole bucket" in efsync("rm", "-r", "--yes", bucket.url(), code=2).stderr
    efsync("rm", "-r", "--yes", "--force", bucket.url())
    assert bucket.keys() == []
    versions = bucket.client.list_object_versions(Bucket=bucket.name)["Versions"]
    assert sorted(version["Key"] for version in versions) == sorted(objects)
