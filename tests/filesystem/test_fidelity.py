"""What a copy keeps besides the bytes."""

import errno
import os
import shutil
import socket
import stat
import subprocess

import pytest

from tests.support import mounts, needs, trees
from tests.support.intercept import CHANGING, always, intercept, is_a
from tests.support.trees import Symlink

MIB = 1 << 20


def test_modes_times_and_symlinks_are_kept_whatever_the_umask(copy, src, dst):
    entries = {"d/empty": "", "d/e/script": "#!", "private/key": "k", "shared": None, "old": "1969"}
    trees.write(src, entries | {"link": Symlink("d/e"), "dangling": Symlink("../no/such\nplace")})
    for name, mode in {"d/e/script": 0o775, "private/key": 0o400, "private": 0o700, "shared": 0o1777}.items():
        (src / name).chmod(mode)
    for number, name in enumerate(trees.walk(src)):
        trees.set_mtime(src / name, trees.LONG_AGO_NS + number)
    trees.set_mtime(src / "old", -1_500_000_001)
    source_before = trees.stamps(src)

    first = copy(src, dst, prefix=("sh", "-c", 'umask 077; exec "$@"', "sh"))
    assert first.counts("copied", "skipped", "failed") == (6, 0, 0)
    trees.assert_mirror(src, dst)

    with intercept([dst]) as watch:
        assert copy(src, dst, env=watch.env).counts("copied", "skipped", "mended", "bytes") == (0, 6, 0, 0)
    assert watch.calls and not [call for call in watch.calls if call.kind in CHANGING]
    assert trees.stamps(src) == source_before


@pytest.fixture
def foreign_tree(src):
    """Entries of another owner, among them a setuid program."""
    needs.root()
    trees.write(src, {"bin/tool": "x", "bin/other": "y", "link": Symlink("nowhere")})
    for name in trees.walk(src):
        os.lchown(src / name, 1234, 5678)
    (src / "bin/tool").chmod(0o6755)
    return src


def test_root_keeps_owners_and_setuid(copy, foreign_tree, local_dst):
    assert copy(foreign_tree, local_dst).of("warning") == []
    trees.assert_mirror(foreign_tree, local_dst)


def test_a_file_is_never_setuid_under_the_wrong_owner(copy, foreign_tree, local_dst):
    seen = []

    def look(call):
        if call.kind in CHANGING | {"close"} and call.path.is_file():
            seen.append(call.path.stat())

    with intercept([local_dst], look) as watch:
        copy(foreign_tree, local_dst, "-P1", "--threads=1", env=watch.env)
    assert seen and all(status.st_uid == 1234 for status in seen if status.st_mode & 0o6077)


def test_a_refused_chown_is_one_warning_and_the_next_run_copies_nothing(copy, foreign_tree, local_dst):
    with intercept([local_dst], always(is_a("chown"), errno.EPERM)) as watch:
        (warning,) = copy(foreign_tree, local_dst, "-P2", env=watch.env).of("warning")
        assert "owner" in warning["message"]
        assert trees.read(local_dst) == trees.read(foreign_tree)
        assert stat.S_IMODE((local_dst / "bin/tool").stat().st_mode) == 0o755

        assert copy(foreign_tree, local_dst, env=watch.env).counts("copied", "mended") == (0, 0)
        assert stat.S_IMODE((local_dst / "bin/tool").stat().st_mode) == 0o755


def test_with_owner_a_refused_chown_is_an_error(copy, foreign_tree, local_dst):
    with intercept([local_dst], always(is_a("chown"), errno.EPERM)) as watch:
        result = copy(foreign_tree, local_dst, "--owner", env=watch.env, code=1)
    assert any(
        "owner" in error["message"] or "not permitted" in error["message"] for error in result.of("error")
    )


def test_no_owner_leaves_owners_alone(copy, foreign_tree, local_dst):
    assert copy(foreign_tree, local_dst, "--no-owner").of("warning") == []
    assert {entry.owner for entry in trees.snapshot(local_dst).values()} == {(0, 0)}
    assert not (local_dst / "bin/tool").stat().st_mode & (stat.S_ISUID | stat.S_ISGID)


def test_a_group_inherited_from_a_setgid_destination_is_corrected(copy, src, local_dst):
    needs.root()
    trees.write(src, {"d/f": "x", "g": "y"})
    os.chown(trees.write(local_dst, {}), 0, 5678)
    local_dst.chmod(0o2775)
    copy(src, local_dst)
    trees.assert_mirror(src, local_dst)


def test_a_change_of_mode_or_owner_alone_is_mended_in_place(copy, src, local_dst):
    needs.root()
    trees.write(src, {"d/mode": "x", "d/owner": "y", "d/setuid": "z", "same": "w"})
    (src / "d/setuid").chmod(0o4755)
    copy(src, local_dst)
    inodes = {name: status.st_ino for name, status in trees.walk(local_dst).items()}
    (src / "d/mode").chmod(0o600)
    (src / "d").chmod(0o750)
    os.chown(src / "d/owner", 1234, 5678)
    os.chown(src / "d/setuid", 1234, 5678)
    (src / "d/setuid").chmod(0o4755)

    assert copy(src, local_dst).counts("copied", "skipped", "mended", "bytes") == (0, 4, 3, 0)
    trees.assert_mirror(src, local_dst)
    assert {name: status.st_ino for name, status in trees.walk(local_dst).items()} == inodes


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_a_user_can_fill_and_update_read_only_directories(copy, src, dst):
    user = needs.ordinary_user()
    trees.write(src, {"locked/inner/f": "x", "locked/old": "y", "locked/big": trees.noise(200_000)})
    for name in ("locked/big", "locked/old", "locked/inner", "locked"):
        (src / name).chmod(0o555)
    copy(src, dst, "--part-size=64K", prefix=user)
    trees.assert_mirror(src, dst)

    (src / "locked").chmod(0o755)
    (src / "locked/old").unlink()
    trees.write(src, {"locked/added": "z", "locked/more/g": "w"})
    (src / "locked").chmod(0o555)
    assert copy(src, dst, "--delete", prefix=user).counts("copied", "deleted") == (2, 1)
    trees.assert_mirror(src, dst)


def test_special_files_are_recreated_and_never_opened(copy, src, local_dst, monkeypatch):
    needs.root()
    os.mkfifo(src / "fifo", 0o640)
    os.mknod(src / "null", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    monkeypatch.chdir(src)  # A socket's path must be short.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    with intercept([src]) as watch:
        assert copy(src, local_dst, env=watch.env).counts("copied", "failed") == (3, 0)
    trees.assert_mirror(src, local_dst)
    assert not [call for call in watch.calls if call.kind == "open" and call.path.name in os.listdir(src)]
    assert copy(src, local_dst).counts("copied", "skipped") == (0, 3)


def test_a_device_that_the_destination_cannot_hold_is_a_warning(copy, src, efs):
    trees.write(src, {"f": "x"})
    os.mknod(src / "null", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    (warning,) = copy(src, efs.path).of("warning")
    assert "null" in f"{warning['path']} {warning['message']}"
    assert os.listdir(efs.backing) == ["f"]


@pytest.mark.parametrize("ranges", [[], ["--part-size=3M"]], ids=["whole", "in ranges"])
def test_holes_are_kept_and_sparse_makes_new_ones(copy, src, local_dst, ranges):
    trees.write(src, {"zeros": b"a" + bytes(16 * MIB) + b"z" + bytes(MIB)})
    with open(src / "holes", "wb") as file:
        file.seek(8 * MIB)
        file.write(b"middle")
        file.truncate(32 * MIB)
    copy(src, local_dst / "plain", *ranges)
    copy(src, local_dst / "sparse", "--sparse", *ranges)

    trees.assert_mirror(src, local_dst / "plain")
    trees.assert_mirror(src, local_dst / "sparse")
    for name in ("plain/holes", "sparse/holes", "sparse/zeros"):
        assert (local_dst / name).stat().st_blocks * 512 < 3 * MIB, name


def extended_attributes(root):
    return {
        name: {key: os.getxattr(root / name, key) for key in os.listxattr(root / name)}
        for name in trees.walk(root)
    }


@pytest.fixture
def attributed_tree(src):
    trees.write(src, {"d/f": "x", "d/big": trees.noise(200_000), "d/plain": "y"})
    try:
        for name in ("d", "d/f", "d/big"):
            os.setxattr(src / name, "user.note", b"\0binary\xff")
    except OSError as error:
        pytest.skip(f"needs xattrs in the temporary folder: {error}")
    return src


def test_xattrs_and_acls_are_kept_unless_declined(copy, attributed_tree, local_dst):
    src, setfacl = attributed_tree, needs.program("setfacl")
    subprocess.run([setfacl, "-m", "u:1234:rw", src / "d/f"], check=True)
    subprocess.run([setfacl, "-d", "-m", "g:5678:rx", src / "d"], check=True)
    copy(src, local_dst / "without", "--no-xattrs")
    assert not any(extended_attributes(local_dst / "without").values())

    copy(src, local_dst / "with", "--part-size=64K")
    assert extended_attributes(local_dst / "with") == extended_attributes(src)
    trees.assert_mirror(src, local_dst / "with")


def test_a_change_of_xattrs_alone_is_carried_over(copy, attributed_tree, local_dst):
    copy(attributed_tree, local_dst)
    os.setxattr(attributed_tree / "d/f", "user.note", b"changed")
    os.removexattr(attributed_tree / "d/big", "user.note")
    copy(attributed_tree, local_dst)
    assert extended_attributes(local_dst) == extended_attributes(attributed_tree)


@pytest.mark.parametrize("code", [errno.ENOTSUP, 524])
def test_a_destination_without_xattrs_is_one_warning(copy, attributed_tree, dst, code):
    with intercept([dst], always(is_a("setxattr"), code)) as watch:
        assert len(copy(attributed_tree, dst, "--xattrs", "-P2", env=watch.env).of("warning")) == 1
    trees.assert_mirror(attributed_tree, dst)


def test_a_destination_that_keeps_whole_seconds_is_not_copied_again(copy, efsync, src, tmp_path):
    needs.loop_device()
    trees.write(src, {"d/f": "aaaa", "g": "y"})
    trees.set_mtime(src / "d/f", 1_600_000_000_999_999_999)
    trees.set_mtime(src / "g", 1_600_000_000_005_000_001)  # A step of 10 ms would round this alike.
    # ext4 has no room for nanoseconds in inodes of 128 bytes.
    with mounts.disk(tmp_path / "disk", [needs.program("mkfs.ext4"), "-q", "-I", "128"]) as disk:
        copy(src, disk / "dst")
        assert (disk / "dst/d/f").stat().st_mtime_ns == 1_600_000_000_000_000_000
        assert copy(src, disk / "dst").counts("copied", "skipped", "mended") == (0, 2, 0)
        efsync("verify", src, disk / "dst")

        trees.write(src, {"d/f": "bbbb"})
        trees.set_mtime(src / "d/f", 1_600_000_001_000_000_001)
        assert copy(src, disk / "dst").counts("copied", "skipped") == (1, 1)

        # What efsync learns from g alone must not make it copy another tool's file again.
        copy(src, disk / "other", "--exclude=d")
        shutil.copytree(src / "d", disk / "other/d")
        assert copy(src, disk / "other").counts("copied") == (0,)
