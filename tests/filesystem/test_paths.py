"""What goes where, and which pairs of paths are refused."""

import os
import shlex
import socket

import pytest

from tests.support import mounts, needs, trees
from tests.support.trees import Symlink


@pytest.mark.parametrize(("command", "slash"), [("copy", ""), ("sync", "/")])
def test_the_contents_of_a_directory_go_into_dst(efsync, src, dst, command, slash):
    trees.write(src, {"bin/tool": "x", "top": "y"})
    target = dst / "missing" / "parents"
    efsync(command, f"{src}{slash}", target)
    trees.assert_mirror(src, target)


def test_relative_paths_are_resolved(copy, src, tmp_path):
    trees.write(src, {"a/b": "x"})
    (start,) = copy(".", "../out/./", cwd=src).of("start")
    assert (start["source"].rstrip("/"), start["destination"].rstrip("/")) == (str(src), f"{tmp_path}/out")
    trees.assert_mirror(src, tmp_path / "out")


@pytest.mark.parametrize(
    ("target", "lands_as"),
    [("existing", "existing/f"), ("new/", "new/f"), ("deep/renamed", "deep/renamed"), ("old", "old")],
)
def test_a_single_file_goes_into_a_directory_or_takes_the_name(copy, src, dst, target, lands_as):
    trees.write(src, {"f": "content", "sibling": "stays behind"})
    trees.write(dst, {"existing": None, "old": "old"})
    assert copy(src / "f", f"{dst}/{target}").counts("copied", "bytes") == (1, 7)
    assert trees.read(dst) == {"old": b"old", lands_as: b"content"}
    assert (dst / lands_as).stat().st_mtime_ns == (src / "f").stat().st_mtime_ns


def test_the_roots_may_be_symlinks(copy, src, dst, tmp_path):
    trees.write(src, {"a/b": "x"})
    dst.mkdir()
    trees.write(tmp_path, {"from": Symlink(str(src)), "to": Symlink(str(dst))})
    copy(tmp_path / "from", tmp_path / "to")
    trees.assert_mirror(src, dst)
    assert (tmp_path / "to").is_symlink()


def test_a_root_with_other_files_keeps_its_mode_and_a_new_one_takes_the_sources(copy, src, dst):
    trees.write(src, {"f": "x"}).chmod(0o750)
    trees.write(dst / "existing", {"other": "y"}).chmod(0o711)
    copy(src, dst / "existing")
    copy(src, dst / "new")
    assert (dst / "existing").stat().st_mode & 0o7777 == 0o711
    assert (dst / "new").stat().st_mode & 0o7777 == 0o750


def test_created_parents_follow_the_umask(copy, src, dst):
    trees.write(src, {"f": "x"})
    copy(src, dst / "parent" / "target", prefix=("sh", "-c", 'umask 027; exec "$@"', "sh"))
    assert (dst / "parent").stat().st_mode & 0o777 == 0o750


def test_an_empty_source_gives_an_empty_destination(copy, src, dst):
    assert copy(src, dst).counts("copied", "failed") == (0, 0)
    assert os.listdir(dst) == []


def test_a_missing_source_is_one_line_and_creates_nothing(efsync, src, dst):
    result = efsync("copy", src / "typo", dst, code=1)
    (line,) = [line for line in result.stderr.splitlines() if "typo" in line]
    assert str(src / "typo") in line
    assert not dst.exists()


def test_a_directory_cannot_be_copied_onto_a_file(efsync, src, dst):
    trees.write(src, {"f": "x"})
    dst.write_text("precious")
    result = efsync("copy", src, dst, code=2)
    assert str(dst) in result.stderr
    assert dst.read_text() == "precious"


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("src", "src"),
        ("src", "alias"),
        ("src", "src/sub/new"),
        ("src", "alias/sub/new"),
        ("src/sub/f", "src/sub"),
    ],
)
def test_a_destination_in_the_source_is_refused(efsync, src, tmp_path, source, target):
    trees.write(tmp_path, {"src/sub/f": "x", "alias": Symlink("src")})
    before = trees.stamps(tmp_path)
    result = efsync("copy", tmp_path / source, tmp_path / target, code=2)
    assert str(src) in result.stderr
    assert trees.stamps(tmp_path) == before


def test_a_destination_in_the_source_by_way_of_a_bind_mount_is_refused(efsync, src, tmp_path):
    needs.mounting()
    trees.write(tmp_path, {"src/f": "x", "alias": None})
    bind = ("unshare", "--mount", "sh", "-c", 'mount --bind src alias && exec "$@"', "sh")
    efsync("copy", "src", "alias/backup", cwd=tmp_path, prefix=bind, code=2)
    assert os.listdir(src) == ["f"]


def test_a_sibling_whose_name_starts_like_the_source_is_not_inside_it(copy, src):
    trees.write(src, {"f": "x"})
    copy(src, f"{src}2")
    trees.assert_mirror(src, f"{src}2")


def test_an_excluded_destination_may_be_in_the_source(copy, src):
    trees.write(src, {"f": "x"})
    copy(src, src / "backups" / "today", "--exclude", "/backups")
    assert trees.read(src / "backups") == {"today/f": b"x"}


def test_the_exclude_that_the_refusal_suggests_works(efsync, src):
    trees.write(src, {"f": "x"})
    target = src / "it's [new]*"
    hint = efsync("copy", src, target, code=2).stderr.partition("; add ")[2]
    efsync("copy", src, target, *shlex.split(hint)[:2])
    assert trees.read(target) == {"f": b"x"}


def test_one_file_system_stays_out_of_other_mounts(copy, efsync, src):
    needs.mounting()
    trees.write(src, {"f": "x"})
    with mounts.tmpfs(src / "disk") as disk:
        trees.write(disk, {"other": "y"})
        efsync("copy", src, disk / "backup", code=2)
        copy(src, disk / "backup", "-x")
        assert trees.read(disk / "backup") == {"f": b"x"}


@pytest.mark.parametrize("unmounted", ["source", "destination"])
def test_a_mount_point_in_fstab_must_be_mounted(efsync, src, tmp_path, unmounted):
    needs.mounting()
    trees.write(src, {"f": "x"})
    point = trees.write(tmp_path / "my disk", {"data": None})
    (tmp_path / "fstab").write_text(f"# comment\n\n/dev/xvdf {tmp_path}/my\\040disk ext4 nofail 0 2\n")
    with_fstab = 'mount --bind "$0" /etc/fstab && exec "$@"'
    prefix = ("unshare", "--mount", "sh", "-c", with_fstab, tmp_path / "fstab")
    paths = (point / "data", tmp_path / "out") if unmounted == "source" else (src, point / "new")

    before = trees.stamps(tmp_path)
    result = efsync("copy", *paths, prefix=prefix, code=2)
    assert str(point) in result.stderr and "mount" in result.stderr
    assert trees.stamps(tmp_path) == before

    with mounts.tmpfs(point):
        trees.write(point, {"data/g": "y"})
        efsync("copy", *paths, prefix=prefix)
        trees.assert_mirror(*paths)


@pytest.mark.parametrize("command", ["upload", "download"])
def test_upload_and_download_insist_on_a_remote_side(efsync, src, dst, command):
    trees.write(src, {"f": "x"})
    assert "copy" in efsync(command, src, dst, code=2).stderr
    assert not dst.exists()


def test_an_empty_path_is_refused_rather_than_taken_for_the_current_directory(efsync, src, tmp_path):
    """This is what an unset shell variable looks like."""
    trees.write(tmp_path, {"src/f": "x", "here/precious": "y"})
    efsync("copy", src, "", "--delete", cwd=tmp_path / "here", code=2)
    efsync("copy", "", src, "--delete", cwd=tmp_path / "here", code=2)
    assert trees.read(tmp_path) == {"src/f": b"x", "here/precious": b"y"}


@pytest.mark.parametrize("remote", ["user@host:/backup", "nas:backup"])
def test_a_remote_spelling_is_not_taken_for_a_folder(efsync, src, tmp_path, remote):
    trees.write(src, {"f": "x"})
    result = efsync("copy", src, remote, cwd=tmp_path, code=2)
    assert "sftp://" in result.stderr and f"./{remote}" in result.stderr
    assert os.listdir(tmp_path) == ["src"]
    efsync("copy", src, f"./{remote}", cwd=tmp_path)
    trees.assert_mirror(src, tmp_path / remote)


def test_a_named_source_that_would_be_skipped_is_refused(efsync, src, dst, monkeypatch):
    trees.write(src, {"a.tmp": "x"})
    assert "filters" in efsync("copy", src / "a.tmp", dst, "--exclude", "*.tmp", code=2).stderr
    monkeypatch.chdir(src)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    assert "socket" in efsync("copy", src / "socket", dst, code=2).stderr
    assert not dst.exists()
