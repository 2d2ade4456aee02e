"""zip and tar files as the source."""

import io
import shutil
import tarfile
import zipfile

import pytest

from tests.support import trees
from tests.support.trees import HardLink, Symlink, noise

MIB = 1 << 20


def zipped(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_a_zip_is_copied_skipped_and_verified(efsync, tmp_path):
    files = {f"d/{n % 5}/{n}": noise(n * 50, n) for n in range(200)} | {"big": noise(3 * MIB), "ü *": b""}
    zipped(tmp_path / "a.zip", {**files, "empty/": b""})
    dst, here = tmp_path / "dst", {"cwd": tmp_path}
    efsync("copy", "zip://::a.zip", dst, "--part-size=256K", "--threads=16", **here)
    assert trees.read(dst) == files and (dst / "empty").is_dir()
    assert efsync("copy", "zip://::a.zip", dst, "--json", **here).counts("copied", "skipped") == (0, 202)
    assert efsync("verify", "zip://::a.zip", dst, "--json", **here).summary["matched"] == 202
    efsync("copy", "zip://d/1/6::a.zip", f"{tmp_path}/one/", **here)
    assert trees.read(tmp_path / "one") == {"6": files["d/1/6"]}


def test_a_compressed_tar_on_a_server_keeps_modes_times_and_links(efsync, sftp, tmp_path):
    entries = {
        "d/f": b"f",
        "d/same": HardLink("d/f"),
        "link": Symlink("d/f"),
        "empty": None,
        "big": noise(MIB),
    }
    src = trees.write(tmp_path / "src", entries)
    (src / "d/f").chmod(0o700)
    for name in trees.walk(src):
        trees.set_mtime(src / name, 1_600_000_000_500_000_000)
    archive = shutil.make_archive(tmp_path / "a", "gztar", src)  # Its names start with ./
    efsync("copy", f"tar://::{sftp.url(archive)}", tmp_path / "dst", *sftp.flags())
    trees.assert_mirror(src, tmp_path / "dst", ignore=["first_name"])


def test_no_member_leads_outside_the_destination(efsync, bucket, tmp_path):
    outside = trees.write(tmp_path / "outside", {})
    names = ["../up", "a/../../up", f"{outside}/absolute", "link/through", "fine"]
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        archive.addfile(link)
        for member in map(tarfile.TarInfo, names):
            member.size = 1
            archive.addfile(member, io.BytesIO(b"x"))
    zipped(tmp_path / "a.zip", dict.fromkeys(names, b"x"))
    inside = dict.fromkeys([f"{outside}/absolute"[1:], "link/through", "fine"], b"x")

    result = efsync("copy", f"tar://::{tmp_path}/a.tar", tmp_path / "box/dst", "--json", code=1)
    assert sorted(each["path"] for each in result.of("error")) == ["..", "a/..", "link"]
    assert trees.read(tmp_path / "box") == {f"dst/{name}": content for name, content in inside.items()}
    assert not trees.walk(outside)
    result = efsync("copy", f"zip://::{tmp_path}/a.zip", bucket.url("dst"), "--dir-markers=none", code=1)
    assert "the member ../up has '..' in its name" in result.stderr
    assert bucket.contents() == {f"dst/{name}": content for name, content in inside.items()}


@pytest.mark.parametrize("flags", [[], ["--part-size=64K"]], ids=["whole", "in parts"])
def test_a_member_that_fails_its_crc_is_not_published(efsync, tmp_path, flags):
    archive = zipped(tmp_path / "a.zip", {"bad": noise(MIB), "good": b"g"}, zipfile.ZIP_STORED)
    damaged = bytearray(archive.read_bytes())
    damaged[MIB // 2] ^= 1
    archive.write_bytes(damaged)
    result = efsync("copy", f"zip://::{archive}", tmp_path / "dst", *flags, code=1)
    assert "CRC" in result.stderr
    assert [name for name in trees.read(tmp_path / "dst") if not trees.is_hidden(name)] == ["good"]


def test_a_damaged_archive_is_not_taken_for_a_short_one(efsync, tmp_path):
    src = trees.write(tmp_path / "src", {"a": b"a", "b": b"b"})
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        archive.add(src / "a", "a")
        archive.add(src / "b", "b")
    (tmp_path / "cut.tar").write_bytes((tmp_path / "a.tar").read_bytes()[:1100])
    assert "cut short" in efsync("copy", f"tar://::{tmp_path}/cut.tar", src, "--delete", code=1).stderr
    assert "not a zip file" in efsync("copy", f"zip://::{tmp_path}/a.tar", src, code=1).stderr
    assert trees.read(src) == {"a": b"a", "b": b"b"}


def test_delete_spares_the_archive_it_reads(efsync, tmp_path):
    archive = zipped(tmp_path / "a.zip", {"f": b"f"})
    assert "--exclude '/a.zip'" in efsync("copy", f"zip://::{archive}", tmp_path, "--delete", code=2).stderr
    efsync("copy", f"zip://::{archive}", tmp_path, "--delete", "--exclude=/a.zip")
    assert sorted(trees.read(tmp_path)) == ["a.zip", "f"]


@pytest.mark.parametrize("compression", ["", "bz2", "xz"])
def test_a_first_name_is_not_taken_for_a_compression_s_signature(efsync, tmp_path, compression):
    src = trees.write(tmp_path / "src", {"BZh91AY&SY": b"text"})
    with tarfile.open(tmp_path / "a", f"w:{compression}", format=tarfile.USTAR_FORMAT) as archive:
        archive.add(src / "BZh91AY&SY", "BZh91AY&SY")
    efsync("copy", f"tar://::{tmp_path}/a", tmp_path / "dst", "--scheduler=inline")
    assert trees.read(tmp_path / "dst") == trees.read(src)
