"""--hash, the manifest's metadata, and verify --against."""

import csv
import hashlib
import io
import os
import re
import signal
import subprocess

import pytest
from awscrt.checksums import crc32c

import efsync as library
from tests.commands.test_incremental import rewrite
from tests.commands.test_manifest import column
from tests.support import needs, trees
from tests.support.faults import deny
from tests.support.routes import IN_PARTS, LARGE, PART

FILES = {"small": b"content", "empty": b"", "d/large": LARGE}
HASHES = {name: f"sha256:{hashlib.sha256(content).hexdigest()}" for name, content in FILES.items()}
AWKWARD = ["=1+1", "007", " lead", 'say "hi"; twice, now', "line\nbreak", "back\\slash", "né", b"\xff"]


def hashed(manifest):
    return "--manifest", manifest, "--hash", "sha256"


def differences(result):
    return {each["path"]: each["detail"] or each["kind"] for each in result.of("difference")}


@pytest.mark.parametrize("direction", ["local", "upload", "download"])
def test_every_command_gives_every_file_its_sha256(efsync, route, tmp_path, direction):
    job, manifest = route(direction), tmp_path / "m.csv"
    job.src.write(FILES)
    for command, result in [
        ("copy", "copied"),
        ("copy", "unchanged"),
        ("verify", "matched"),
        ("move", "moved"),
    ]:
        manifest.unlink(missing_ok=True)
        efsync(command, *job.arguments, *hashed(manifest), *[IN_PARTS] * (command != "verify"))
        assert column(manifest, "checksum") == HASHES
        assert column(manifest, "result") == dict.fromkeys(FILES, result)
    assert efsync("verify", "--against", manifest, job.dst.location, "--json").counts("matched") == (3,)


def bytes_read(efsync, file, *arguments):
    """Runs the command, and counts what it reads of one file."""
    log = efsync.state_dir.parent / "reads"
    reads = "read,pread64,preadv,preadv2,copy_file_range,sendfile"
    trace = needs.program("strace"), "-f", "-qq", "-s0", "-P", file, f"--trace={reads}", "-o", log
    result = efsync(*arguments, prefix=trace)
    return sum(map(int, re.findall(r"= (\d+)$", log.read_text(), re.M))), result


@pytest.mark.parametrize("direction", ["local", "upload", "pack"])
def test_hashing_reads_a_file_in_parts_once(efsync, route, tmp_path, direction):
    job, manifest = route(direction.replace("pack", "upload")), tmp_path / "m.csv"
    job.src.write(FILES)
    flag = "--multipart-threshold=5M" if direction == "pack" else "--verify"
    sides = job.src.path, "pack:" * (direction == "pack") + job.dst.location
    for command, *flags in [("copy", IN_PARTS, flag), ("verify",)]:
        read, _ = bytes_read(efsync, job.src.path / "d/large", command, *sides, *hashed(manifest), *flags)
        assert len(LARGE) <= read < len(LARGE) + 8192  # a pack's parts are offset by its header
        assert column(manifest, "checksum") == HASHES


@pytest.mark.parametrize("by", [signal.SIGKILL, signal.SIGINT])
def test_a_hashed_upload_sends_parts_side_by_side_and_resumes(efsync, route, tmp_path, by):
    job, manifest = route("upload"), tmp_path / "m.csv"
    job.src.write({"large": LARGE})
    job.interrupt(*hashed(manifest), by=by)
    read, result = bytes_read(
        efsync, job.src.path / "large", "copy", *job.arguments, IN_PARTS, *hashed(manifest)
    )
    assert (job.parts_moved(), result.counts("bytes", "bytes_resumed")) == ([2], (PART, len(LARGE) - PART))
    assert read < len(LARGE) + 8192 and column(manifest, "checksum") == {"large": HASHES["d/large"]}
    job.assert_holds({"large": LARGE})


def test_a_part_that_fails_ends_the_hash_of_its_file(route, proxy, tmp_path):
    job, manifest = route("upload"), tmp_path / "m.csv"
    job.src.write(FILES)
    proxy.on(deny, "UploadPart", where=lambda request: request.part == 1)
    job.copy(IN_PARTS, *hashed(manifest), "--threads=1", code=1)
    assert (job.parts_moved(), column(manifest, "result")["d/large"]) == ([1], "failed")


def test_the_worker_that_replaces_a_lost_one_hashes_the_whole_file(route, tmp_path):
    job, manifest = route("upload"), tmp_path / "m.csv"
    job.src.write({"large": LARGE})
    running, hold = job.start_and_hold(*hashed(manifest))
    for worker in running.workers():
        os.kill(worker, signal.SIGKILL)
    hold.release()
    assert running.wait().counts("bytes") == (len(LARGE),)
    assert (job.parts_moved(), column(manifest, "checksum")) == ([1, 2, 2, 3], {"large": HASHES["d/large"]})


def test_against_a_manifest_finds_each_kind_of_difference_with_no_source(efsync, src, dst, tmp_path):
    names = ["content", "size", "mode", "mtime", "kind", "gone/missing", "left/out", *AWKWARD]
    trees.write(
        src, dict.fromkeys(names, "1234") | {"link": trees.Symlink("=a"), "moved": trees.Symlink("a")}
    )
    efsync("move", src, dst, *hashed(proof := tmp_path / "proof.csv"))
    assert column(proof, "target")["link"] == "./=a" and column(proof, "kind")["link"] == "symlink"
    assert column(proof, "uid")["mode"] == str(os.geteuid())
    assert efsync("verify", "--against", proof, dst, "--json").counts("matched") == (17,)
    rewrite(dst / "content", "4321")
    rewrite(dst / "size", "12345")
    (dst / "mode").chmod(0o711)
    trees.set_mtime(dst / "mtime")
    for name in ("kind", "gone/missing", "left/out", "moved"):
        (dst / name).unlink()
    trees.write(dst, {"extra": "1", "kind": trees.Symlink("abcd"), "moved": trees.Symlink("b")})
    proof = proof.rename(dst / "proof.csv")
    found = differences(efsync("verify", "--against", proof, dst, "--exclude", "left/", "--json", code=3))
    assert {path: detail.partition(",")[0] for path, detail in found.items()} == {
        **{name: name for name in ("content", "size", "mode", "mtime", "kind", "extra")},
        "gone/missing": "missing",
        "moved": "target",
    }


def test_a_manifest_has_the_mapped_owners(efsync, src, tmp_path):
    needs.root()
    dst, proof = tmp_path / "mapped", tmp_path / "proof.csv"
    efsync("copy", trees.write(src, {"f": "1"}), dst, "--chown", "1234:77", *hashed(proof))
    assert (column(proof, "uid"), column(proof, "gid")) == ({"f": "1234"}, {"f": "77"})
    efsync("verify", "--against", proof, dst)
    os.chown(dst / "f", 0, 0)
    assert differences(efsync("verify", "--against", proof, dst, "--json", code=3)) == {"f": "owner"}


@pytest.fixture
def against(efsync, dst, tmp_path):
    def verify(content):
        (tmp_path / "given").write_bytes(content)
        heard = []
        options = {"state_dir": efsync.state_dir, "scheduler": "inline", "on_event": heard.append}
        result = library.verify_against(tmp_path / "given", dst, **options)
        warned = " ".join(event.message for event in heard if isinstance(event, library.Notice))
        return result.matched, sorted(each.path for each in result.differences), warned

    return verify


def test_a_manifest_that_a_spreadsheet_has_saved_still_proves(efsync, src, dst, tmp_path, against):
    trees.write(src, dict.fromkeys(["bad", *AWKWARD], "x" * 1234))
    efsync("copy", src, dst, *hashed(proof := tmp_path / "proof.csv"))
    rewrite(dst / "bad", "y" * 1234)
    with open(proof, encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)

    def saved(delimiter, encoding, **cells):
        text = io.StringIO()
        changed = [[cells.get(name, cell) for name, cell in zip(header, row, strict=True)] for row in rows]
        table = [["Migration"], [], [name.title() for name in header[::-1]], *(row[::-1] for row in changed)]
        csv.writer(text, delimiter=delimiter).writerows([*table, [""] * 10])
        return text.getvalue().encode(encoding)

    mode = rows[0][header.index("mode")].lstrip("0")
    assert against(saved(";", "utf-8-sig", size="1.234", mode=mode)) == (8, ["bad"], "")
    assert against(saved("\t", "utf-16", size="1,234")) == (8, ["bad"], "")
    matched, paths, warned = against(saved(",", "utf-8", size="1.2E+03", mtime="6/30/2025 12:36"))
    assert (matched, paths) == (8, ["bad"]) and warned.endswith("mtime, size")
    for content, said in [
        (saved(",", "cp1252"), "save it as CSV UTF-8"),
        (proof.read_bytes()[:-60], r"line \d+"),
        (saved(",", "utf-8", checksum="sha256:12"), "no checksum"),
        (b"name,remark\n", "neither a manifest"),
    ]:
        with pytest.raises(library.UsageError, match=said):
            against(content)


def test_a_manifest_of_version_1_is_read_and_added_to(efsync, src, dst, tmp_path, against):
    trees.write(dst, {"good": "1", "bad": "2", "unread": "3"})
    for path in dst.iterdir():
        trees.set_mtime(path)
    old = (
        '"path","size","mtime","checksum","result"\r\n'
        f'"good",1,"2020-09-13T12:26:40.123456Z","crc32c:{crc32c(b"1"):08x}","moved"\r\n'
        f'"bad",1,"2020-09-13T12:26:40.123456Z","crc32c:{crc32c(b"1"):08x}","moved"\r\n'
        '"unread",1,"2020-09-13T12:26:40.123456Z","","unchanged"\r\n'
    ).encode()
    (manifest := tmp_path / "old.csv").write_bytes(old)
    efsync("move", trees.write(src, {"new": "4"}), dst, *hashed(manifest))
    assert manifest.read_bytes().removeprefix(old).count(b",") == 4
    matched, paths, warned = against(manifest.read_bytes())
    assert (matched, paths) == (3, ["bad"]) and "no checksum for 1 file" in warned


def test_the_output_of_sha256sum_proves_too(dst, against):
    trees.write(dst, dict.fromkeys(["bad", "d/gone", *AWKWARD], "1") | {"link": trees.Symlink("bad")})
    lists = [
        subprocess.check_output(["find", top, "-type", "f", "-exec", "sha256sum", *flags, "{}", "+"], cwd=dst)
        for top, *flags in [(".",), (".", "--tag"), (dst, "--binary")]
    ]
    (dst / "d/gone").rename(dst / "extra")
    (dst / "bad").write_text("2")
    for content in (*lists, lists[0].replace(b"\n", b"\r\n")):
        assert against(content) == (8, ["bad", "d/gone", "extra"], "")
    with pytest.raises(library.UsageError, match="must be relative"):
        against(b"0" * 64 + b"  /elsewhere/f\n")
