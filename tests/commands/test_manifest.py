"""--manifest, and what verify says of each file."""

import csv
import errno
import os

import pytest
from awscrt.checksums import crc32c, crc64nvme

from tests.support import mounts, needs, trees
from tests.support.intercept import always, intercept, is_a
from tests.support.routes import IN_PARTS, LARGE

FILES = {"small": b"content", "d/large": LARGE}
SUMS = {name: f"crc32c:{crc32c(content):08x}" for name, content in FILES.items()}
UPLOADED = {name: f"crc64nvme:{crc64nvme(content):016x}" for name, content in FILES.items()}


@pytest.fixture
def manifest(tmp_path):
    return tmp_path / "manifest.csv"


def column(manifest, name):
    with open(manifest, encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == [
        "path",
        "size",
        "mtime",
        "checksum",
        "result",
        "kind",
        "mode",
        "uid",
        "gid",
        "target",
    ]
    assert len({row["path"] for row in rows}) == len(rows)
    return {row["path"]: row[name] for row in rows}


@pytest.mark.minio
@pytest.mark.parametrize("direction", ["local", "upload", "download"])
def test_each_command_gives_each_file_a_row_with_its_checksum(efsync, route, manifest, direction):
    job = route(direction)
    if direction == "download":
        for name, content in FILES.items():
            job.src.bucket.put(job.src.below + name, content, ChecksumAlgorithm="CRC32C")
    else:
        job.src.write(FILES)
    runs = [("copy", "copied"), ("copy", "unchanged"), ("verify", "matched"), ("move", "moved")]
    for command, result in runs:
        manifest.unlink(missing_ok=True)
        efsync(command, *job.arguments, "--manifest", manifest, *[IN_PARTS] * (command != "verify"))
        assert column(manifest, "result") == dict.fromkeys(FILES, result)
        assert column(manifest, "size") == {name: str(len(content)) for name, content in FILES.items()}
        was_read = (direction, result) != ("local", "unchanged")
        sums = UPLOADED if direction == "upload" else SUMS
        assert column(manifest, "checksum") == (sums if was_read else dict.fromkeys(FILES, ""))


def test_names_stay_text_and_failures_have_rows(copy, src, dst, manifest):
    risky = ["=1+1", "-2", "@x", "007", "1e5", "2024-01-02", "SEPT2", "TRUE", " lead"]
    plain = ['say "hi", twice', "line\nbreak", "2024 report.txt", "marble.png", "né"]
    trees.write(src, dict.fromkeys([*risky, *plain, b"\xff", "bad"], "x"))
    trees.set_mtime(src / "né")
    with intercept([src], always(is_a("open", named="bad"), errno.EIO)) as watch:
        copy(src, dst, "--manifest", manifest, env=watch.env, code=1)
    written = [*(f"./{name}" for name in risky), *plain, "\\xff"]
    assert column(manifest, "result") == dict.fromkeys(written, "copied") | {"bad": "failed"}
    assert column(manifest, "mtime")["né"] == "2020-09-13T12:26:40.123456Z"


def test_a_second_move_adds_to_the_rows_of_the_first(efsync, src, dst, manifest):
    for name in ("first", "second"):
        efsync("move", trees.write(src, {name: "x"}), dst, "--manifest", manifest)
    assert column(manifest, "result") == {"first": "moved", "second": "moved"}


def test_a_manifest_that_cannot_be_written_is_refused(efsync, src, dst):
    trees.write(src, {"a": "1"})
    assert "cannot write" in efsync("move", src, dst, "--manifest", dst / "no/m.csv", code=2).stderr
    assert os.listdir(src) == ["a"] and not dst.exists()


def test_verify_lists_matches_and_shows_both_values(copy, efsync, src, dst, manifest):
    trees.write(src, {"same": "1", "size": "1", "content": "1", "mode": "1", "missing": "1", "d/f": "1"})
    (src / "mode").chmod(0o644)
    trees.settle(src)
    copy(src, dst)
    trees.write(dst, {"size": "12", "content": "2", "extra": "1"})
    trees.set_mtime(dst / "content", (src / "content").stat().st_mtime_ns)
    trees.set_mtime(dst / "d", 10**9)
    (dst / "mode").chmod(0o600)
    (dst / "missing").unlink()
    result = efsync("verify", src, dst, "-v", "--json", "--manifest", manifest, code=3)
    assert sorted(event["path"] for event in result.of("file")) == ["d/f", "same"]
    values = {event["path"]: (event["source"], event["destination"]) for event in result.of("difference")}
    assert values["size"] == ({"size": "1"}, {"size": "2"})
    assert values["mode"] == ({"mode": "0644"}, {"mode": "0600"})
    assert values["content"] == tuple({"content": f"crc32c:{crc32c(data):08x}"} for data in (b"1", b"2"))
    assert values["d"][1] == {"mtime": "1970-01-01T00:00:01Z"}
    assert "--dir-markers all" in result.of("warning")[0]["message"]
    results = column(manifest, "result")
    assert [results[name] for name in ("same", "size", "missing", "extra")] == [
        "matched",
        "differs",
        "missing",
        "extra",
    ]


def test_only_a_manifest_is_replaced_and_never_by_a_dry_run(efsync, src, dst, manifest, tmp_path):
    trees.write(src, {"a": "1"})
    notes = tmp_path / "notes.csv"
    notes.write_text("path,remark\na,keep this\n")
    for command in ("copy", "move", "verify"):
        assert "no manifest" in efsync(command, src, dst, "--manifest", notes, code=2).stderr
    assert notes.read_text() == "path,remark\na,keep this\n" and not dst.exists()
    efsync("copy", src, dst, "--manifest", manifest)
    real = manifest.read_bytes()
    efsync("copy", trees.write(src, {"b": "2"}), dst, "-n", "--manifest", manifest)
    assert manifest.read_bytes() == real


def test_rows_are_whole_after_a_kill(efsync, src, dst, manifest):
    efsync("move", trees.write(src, {"first": "x"}), dst, "--manifest", manifest)
    manifest.write_bytes(manifest.read_bytes() + b'"torn\r\nin its na')
    efsync("move", trees.write(src, {"second": "x"}), dst, "--manifest", manifest)
    manifest.write_bytes(manifest.read_bytes().rstrip())  # as some editors save it
    efsync("move", trees.write(src, {"third": "x"}), dst, "--manifest", manifest)
    assert column(manifest, "result") == dict.fromkeys(["first", "second", "third"], "moved")


@pytest.mark.parametrize("separator", ["/", "-"], ids=["many directories", "one directory"])
def test_a_full_disk_keeps_the_rows_that_fit_whole(efsync, src, dst, tmp_path, separator):
    needs.mounting()
    trees.write(src, {f"{number}{separator}{'n' * 200}": "x" for number in range(10, 50)})
    with mounts.tmpfs(tmp_path / "small", "4k") as small:
        result = efsync("copy", src, dst, "--manifest", small / "m.csv", code=1)
        assert "cannot write the manifest" in result.stderr
        kept = (small / "m.csv").read_bytes()
        assert kept.endswith(b'"\r\n') and len(kept) + len(kept.splitlines(keepends=True)[-1]) > 4096
        assert set(column(small / "m.csv", "result").values()) == {"copied"}
