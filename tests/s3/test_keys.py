"""Keys that are awkward as file names, and names that are awkward as keys."""

import os

import pytest

from tests.support import trees
from tests.support.routes import IN_PARTS, LARGE, PART

ODD_NAMES = ["a 1", "a+1", "a%201", "line\nbreak", "caf\u00e9", "cafe\u0301", "<&>\"'", "q?x=1#y", "d +%/f"]
ODD_LARGE = "large +%20&\u00e9"


@pytest.mark.minio
def test_odd_names_stay_distinct_in_every_direction(efsync, bucket, tmp_path, transport):
    files = {name: name.encode() for name in ODD_NAMES} | {ODD_LARGE: LARGE[: PART + 1]}
    src = trees.write(tmp_path / "src", files)
    one, two = bucket.url("one +%2F"), bucket.url("two")
    flags = "--json", "-v", "--page-size=1", "--delete", IN_PARTS, transport
    bucket.write({f"{name} stale": b"" for name in ODD_NAMES}, "two/")

    efsync("upload", src, one, *flags)
    across = efsync("copy", one, two, *flags)
    efsync("download", two, tmp_path / "back", *flags)

    assert across.counts("copied", "deleted") == (len(files), len(ODD_NAMES))
    assert bucket.keys("one +%2F/") == bucket.keys("two/") == sorted(files)
    assert trees.read(tmp_path / "back") == files


@pytest.mark.moto
def test_key_with_no_safe_place_fails_alone(efsync, bucket, tmp_path, transport):
    unsafe = ["../escaped", "/rooted", "a//b", "d/./e", "d/../../escaped", "s" * 300, "x"]
    bucket.write(dict.fromkeys(unsafe, b"unsafe") | {"x/y": b"y", "fine": b"fine"}, "t/")

    result = efsync("download", bucket.url("t"), tmp_path / "deep/dst", "--json", transport, code=1)

    assert trees.read(tmp_path) == {"deep/dst/fine": b"fine", "deep/dst/x/y": b"y"}
    assert result.counts("copied", "failed") == (2, len(unsafe))
    assert len({error["path"] for error in result.of("error")}) == len(unsafe)


@pytest.mark.moto
def test_stored_link_cannot_lead_a_download_out_of_the_destination(efsync, bucket, tmp_path):
    outside = trees.write(tmp_path / "outside", {"kept": "kept"})
    bucket.put("t/door", bytes(outside), Metadata={"file-permissions": "0120777"})
    efsync("download", bucket.url("t"), tmp_path / "dst")
    assert os.readlink(tmp_path / "dst/door") == str(outside)
    bucket.put("t/door/kept", b"overwritten")

    efsync("download", bucket.url("t"), tmp_path / "dst", "--delete", code=1)

    assert trees.read(tmp_path) == {"outside/kept": b"kept", "dst/door/kept": b"overwritten"}


def test_empty_objects_are_a_directory_and_a_file(efsync, bucket, tmp_path):
    bucket.write({"t/": b"", "t/d/": b"", "t/z": b""})
    efsync("download", bucket.url("t"), tmp_path)
    assert {name: entry.kind for name, entry in trees.snapshot(tmp_path).items()} == {"d": "d", "z": "-"}
    assert trees.read(tmp_path) == {"z": b""}


def test_name_that_cannot_be_a_key_fails_alone(efsync, bucket, tmp_path):
    too_long = "/".join(["n" * 250] * 5)
    src = trees.write(tmp_path / "src", {b"bad\xff": "x", too_long: "x", "fine": "x"})

    result = efsync("upload", src, bucket.url("t"), "--json", code=1)

    assert bucket.keys("t/") == ["fine"]
    messages = " ".join(error["message"] for error in result.of("error")).replace(",", "")
    assert "UTF-8" in messages
    assert "1024" in messages
    assert result.counts("copied", "failed") == (1, 2)


def test_prefix_ends_at_a_slash(efsync, bucket, tmp_path):
    neighbours = {"data2/b": b"b", "data.txt": b"c"}
    bucket.write(neighbours | {"data/a": b"a"})
    bucket.begin_upload("data/open")
    spared = {bucket.begin_upload(key): key for key in ("data2/open", "data.open")}

    efsync("upload", trees.write(tmp_path / "src", {"new": "n"}), bucket.url("data"), "--delete")
    efsync("gc", bucket.url("data"), "--older-than=0")
    nothing = efsync("download", bucket.url("dat"), tmp_path / "dst", code=1)

    assert bucket.contents() == neighbours | {"data/new": b"n"}
    assert bucket.uploads() == spared
    assert bucket.url("dat") in nothing.stderr
    assert trees.read(tmp_path / "dst") == {}


EVERY_KIND_OF_KEY = [
    *("x", "x/0", "x/0/1", "x.between", "/rooted", "a//b", "a/", "../up", "d/./e", "s" * 300, " padded "),
    *("holds data/", "holds data/f", ".efsync-01234567-0123456789abcdef0123"),
]


@pytest.mark.moto
@pytest.mark.parametrize(("direction", "page_size"), [("server-side", 1000), ("streamed", 1)])
def test_every_legal_key_is_copied_between_buckets(route, bucket, direction, page_size):
    job, flag = route(direction), f"--page-size={page_size}"
    objects = {key: b"" if key == "a/" else key.encode() for key in EVERY_KIND_OF_KEY}
    job.src.write(objects)
    job.dst.write({"x": b"old", "a": b"not in the source"})

    job.copy(flag)
    assert bucket.contents(job.dst.below) == objects | {"a": b"not in the source"}
    assert job.copy(flag, "--delete").counts("copied", "deleted") == (0, 1)
    job.verify(flag)
    assert bucket.contents(job.dst.below) == objects


@pytest.mark.moto
def test_named_key_is_copied_between_buckets_beside_its_twin(route, tmp_path):
    job = route("server-side")
    job.src.write({"x": b"new", "x/0": b"0"})
    job.dst.write({"x": b"kept"})

    job.copy("--files-from", trees.write(tmp_path, {"list": "x/0\n"}) / "list")

    job.assert_holds({"x": b"kept", "x/0": b"0"})


def test_key_with_a_reserved_name_is_not_left_out_in_silence(efsync, bucket, tmp_path):
    reserved = EVERY_KIND_OF_KEY[-1]
    bucket.write({reserved: b"x", "fine": b"fine"}, "t/")

    [warning] = efsync("download", bucket.url("t"), tmp_path, "--json").of("warning")

    assert reserved in warning["message"]
    assert os.listdir(tmp_path) == ["fine"]
