"""A copy keeps ACLs, xattrs and owners. Where it cannot, nobody gains access."""

import errno
import os
import random
import stat
import struct
import subprocess

import pytest

from tests.support import mounts, needs, trees
from tests.support.access import rights, rsync_differences, setfacl, xattrs
from tests.support.intercept import Once, always, intercept, is_a
from tests.support.sampling import seed
from tests.support.trees import HardLink, Symlink

USERS = [(1234, 1234), (1234, 77), (2000, 77), (2000, 88), (2000, 2000)]
NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def owner(path):
    return path.lstat().st_uid, path.lstat().st_gid


@pytest.fixture
def shared(src):
    """A file server's tree: several owners, setgid directories, and ACLs that grant and that deny."""
    needs.root()
    files = ["team/granted", "team/user denied", "team/group denied", "team/plain", "drop/tool", "drop/ping"]
    trees.write(src, dict.fromkeys(files, "x") | {"team/big": trees.noise(200_000), "closed/f": "y"})
    trees.write(src, {"team/twin": HardLink("team/granted"), "link": Symlink("team")})
    for name in trees.walk(src):
        os.lchown(src / name, 4000 + len(name) % 2, 77)
    modes = {"team": 0o2775, "drop": 0o1777, "closed": 0o700, "team/granted": 0o600, "team/big": 0o400}
    for name, bits in (modes | {"drop/tool": 0o4755, "team/plain": 0o640}).items():
        (src / name).chmod(bits)
    for name, entry in {
        "team/granted": "u:1234:rw",
        "team/big": "g:88:r",
        "team/user denied": "u:1234:-",
        "team/group denied": "g:88:-",
        "closed": "u:1234:rx",
        "team": "d:g:88:rwx",
    }.items():
        setfacl(src / name, "-m", entry)
    for name in (".", "team", "team/big", "team/granted"):
        os.setxattr(src / name, "user.note", b"\0binary\xff")
    os.setxattr(src / "drop/ping", "security.capability", NET_RAW)
    os.setxattr(src / "link", "trusted.note", b"on a link", follow_symlinks=False)
    return src


def test_rsync_finds_no_difference_after_a_copy_or_a_mend(copy, efsync, shared, local_dst, data_path):
    setfacl(trees.write(local_dst, {}), "-m", "d:u:2000:rwx")
    assert copy(shared, local_dst, "--part-size=64K").of("warning") == []
    assert rsync_differences(shared, local_dst) == []
    assert copy(shared, local_dst).counts("copied", "mended") == (0, 0)

    setfacl(shared / "team/user denied", "-b")
    setfacl(shared / "team/plain", "-m", "u:1234:r")
    setfacl(shared / "team", "-k")
    os.removexattr(shared / "team/granted", "user.note")
    found = {
        each["path"]: each for each in efsync("verify", "--json", shared, local_dst, code=3).of("difference")
    }
    assert found.keys() == {"team", "team/plain", "team/user denied", "team/granted", "team/twin"}
    assert found["team/plain"]["source"] == {
        "xattrs": "user::rw-,user:1234:r--,group::r--,mask::r--,other::---"
    }
    assert "default:group:88:rwx" in found["team"]["destination"]["xattrs"]

    trees.write(shared, {"team/new/f": "the destination's default ACL is still there when this arrives"})
    assert copy(shared, local_dst).counts("copied", "mended") == (1, 3)
    assert rsync_differences(shared, local_dst) == []
    efsync("verify", shared, local_dst)


@pytest.mark.parametrize("loss", ["no xattrs", "--no-xattrs"])
def test_nobody_gains_access_where_acls_are_lost(copy, efsync, shared, local_dst, request, data_path, loss):
    efs = request.getfixturevalue("efs") if loss == "no xattrs" else None
    dst, flags = (efs.path / "dst", []) if efs else (local_dst, [loss])
    first = copy(shared, dst, "-P2", "--part-size=64K", *flags)
    stored = efs.backing / "dst" if efs else dst
    assert len(first.of("warning")) == (1 if efs else 0)
    assert rights(stored, USERS) < rights(shared, USERS)
    names = ("team/granted", "team/user denied", "team/group denied", "team/plain", "closed", "team")
    assert [mode(stored / name) for name in names] == [0o600, 0o600, 0o640, 0o640, 0o700, 0o2775]

    before = trees.stamps(stored)
    second = copy(shared, dst, *flags)
    assert second.counts("copied", "mended") == (0, 0) and len(second.of("warning")) == len(
        first.of("warning")
    )
    assert trees.stamps(stored) == before
    efsync("verify", shared, dst, "--no-xattrs")
    efsync("verify", shared, dst, code=3)

    (dst / "team/user denied").chmod(0o644)  # as a copy that knew nothing of ACLs leaves it
    assert copy(shared, dst, *flags).counts("copied", "mended") == (0, 1)
    assert mode(stored / "team/user denied") == 0o600


def test_a_source_without_acls_inherits_none_unless_asked(copy, efs, local_dst, data_path):
    trees.write(efs.backing, {"d/f": "x", "g": "y", "big": trees.noise(200_000)})
    for name in ("d/f", "g", "big", "d"):
        (efs.backing / name).chmod(0o750)
    setfacl(trees.write(local_dst, {"other": "z"}), "-m", "d:u:1234:rwx")
    copy(efs.path, local_dst, "--part-size=64K")
    assert not any(xattrs(local_dst / name) for name in trees.walk(efs.backing))
    copy(efs.path, local_dst / "inheriting", "--no-xattrs")
    assert ((1234, 1234), "r g") in rights(local_dst / "inheriting", USERS[:1])


def test_what_has_no_mode_gets_that_of_its_place(efsync, local_dst):
    trees.write(local_dst, {"secret": "old", "private": None})
    (local_dst / "secret").chmod(0o600)
    setfacl(local_dst / "secret", "-m", "u:1234:r")
    setfacl(local_dst / "private", "-d", "-m", "u::rw,g::-,o::-")
    before = xattrs(local_dst / "secret")
    for name, content in {"secret": "new", "private/small": "x", "private/big": trees.noise(9 << 20)}.items():
        efsync("copy", "-", local_dst / name, input=content)
    assert (mode(local_dst / "secret"), xattrs(local_dst / "secret")) == (0o640, before)
    assert mode(local_dst / "private/small") == mode(local_dst / "private/big") == 0o600


def test_a_file_arrives_although_one_xattr_is_refused(copy, shared, local_dst, data_path):
    without_setfcap = needs.program("setpriv"), "--bounding-set=-setfcap"
    (warning,) = copy(shared, local_dst, prefix=without_setfcap).of("warning")
    assert "security.capability" in warning["message"]
    assert [line.split()[1] for line in rsync_differences(shared, local_dst)] == ["drop/ping"]

    with intercept([local_dst], always(is_a("setxattr"), errno.E2BIG)) as watch:
        copy(shared, local_dst / "full", env=watch.env)
    assert trees.read(local_dst / "full") == trees.read(shared)
    assert rights(local_dst / "full", USERS) < rights(shared, USERS)


def test_a_user_can_mend_the_xattrs_of_a_read_only_file(copy, src, local_dst):
    trees.write(src, {"f": "x"})
    for value in (b"first", b"second"):
        (src / "f").chmod(0o644)
        os.setxattr(src / "f", "user.note", value)
        (src / "f").chmod(0o444)
        copy(src, local_dst, prefix=needs.ordinary_user())
        assert (mode(local_dst / "f"), xattrs(local_dst / "f")) == (0o444, {"user.note": value})


def test_root_without_cap_fowner_keeps_all_but_setuid(copy, shared, local_dst, data_path):
    contained = needs.program("setpriv"), "--bounding-set=-fowner"
    (warning,) = copy(shared, local_dst, "--part-size=64K", prefix=contained).of("warning")
    assert "CAP_FOWNER" in warning["message"]
    assert [line.split()[1] for line in rsync_differences(shared, local_dst)] == ["drop/tool"]

    (shared / "team/plain").chmod(0o600)
    trees.write(shared, {"team/new": "z"})
    assert copy(shared, local_dst, prefix=contained).counts("copied", "mended") == (1, 1)
    assert [line.split()[1] for line in rsync_differences(shared, local_dst)] == ["drop/tool"]


def test_no_owner_leaves_the_owners_that_the_destination_has(copy, efsync, src, local_dst, data_path):
    needs.root()
    trees.write(src, {"d/f": "newer", "d/big": trees.noise(200_000), "d/new/g": "y"})
    trees.write(local_dst, {"d/f": "old", "d/big": "old"})
    for name in ("d", "d/f", "d/big"):
        os.chown(local_dst / name, 1234, 77)
    (local_dst / "d").chmod(0o2775)
    copy(src, local_dst, "--no-owner", "--part-size=64K")
    assert trees.read(local_dst) == trees.read(src)
    assert {owner(local_dst / name) for name in ("d", "d/f", "d/big")} == {(1234, 77)}
    assert mode(local_dst / "d") == mode(local_dst / "d/new") == 0o2755
    assert owner(local_dst / "d/new/g") == (0, 77)
    efsync("verify", src, local_dst, "--no-owner")


def test_a_root_that_is_empty_or_mirrored_becomes_as_private_as_the_source(copy, efsync, src, tmp_path):
    needs.root()
    os.chown(trees.write(src, {"f": "x"}), 1234, 77)
    src.chmod(0o700)
    empty, sticky = (
        trees.write(tmp_path / "empty", {"lost+found": None}),
        trees.write(tmp_path / "sticky", {}),
    )
    sticky.chmod(0o1777)
    modes = []
    with intercept([empty], Once(is_a("create"), lambda call: modes.append(mode(empty)))) as watch:
        copy(src, empty, env=watch.env)
    assert (modes, mode(empty), owner(empty)) == ([0o700], 0o700, (1234, 77))
    copy(src, sticky, "--delete")
    assert (mode(sticky), owner(sticky)) == (0o1777, (0, 0))
    efsync("verify", src, sticky)

    used = trees.write(tmp_path / "used", {"f": "older"})
    used.chmod(0o755)
    copy(src, used)
    assert (mode(used), owner(used)) == (0o755, (0, 0))
    (difference,) = efsync("verify", "--json", src, used, code=3).of("difference")
    assert (difference["path"], difference["destination"]["mode"]) == (".", "0755")
    copy(src, used, "--delete")
    assert (mode(used), owner(used)) == (0o700, (1234, 77))
    efsync("verify", src, used)


@pytest.mark.parametrize("moment", ["is_copied", "is_linked"])
def test_no_link_is_made_to_a_first_name_that_someone_has_replaced(copy, src, local_dst, moment):
    trees.write(src, {"a": "right", "b": HardLink("a"), "c": HardLink("a")})

    def replace(call):
        trees.write(local_dst, {"other": "wrong"})
        trees.set_mtime(local_dst / "other", (src / "a").stat().st_mtime_ns)
        os.rename(local_dst / "other", local_dst / "a")

    def is_due(call):
        return call.kind == "link" if moment == "is_linked" else (local_dst / "a").exists()

    with intercept([local_dst], fault := Once(is_due, replace)) as watch:
        copy(src, local_dst, "-P1", env=watch.env)
    assert fault.call and trees.read(local_dst) == {"a": b"wrong", "b": b"right", "c": b"right"}
    assert (local_dst / "b").samefile(local_dst / "c")


def test_a_name_fails_if_the_first_cannot_be_checked(copy, src, local_dst):
    trees.write(src, {"a": "x", "b": HardLink("a"), "c": HardLink("a")})
    with intercept([local_dst], Once(is_a("read", named="a"), lambda call: errno.EIO)) as watch:
        assert [error["path"] for error in copy(src, local_dst, env=watch.env, code=1).of("error")] == ["b"]
    assert (local_dst / "a").samefile(local_dst / "c")


def test_two_files_with_one_inode_number_on_overlayfs_stay_two(copy, efsync, tmp_path, local_dst, data_path):
    needs.mounting()
    with mounts.tmpfs(tmp_path / "one") as one, mounts.tmpfs(tmp_path / "two") as two:
        for layer in (one, two):
            trees.write(layer, {layer.name: layer.name, f"{layer.name} again": HardLink(layer.name)})
            trees.set_mtime(layer / layer.name)
        with mounts.overlay(tmp_path / "src", one, two) as src:
            assert (src / "one").stat().st_ino == (src / "two").stat().st_ino
            copy(src, local_dst)
            trees.assert_mirror(src, local_dst)
            efsync("verify", src, local_dst)


def test_the_kernel_finds_no_gain_in_the_narrowed_mode_of_random_acls(copy, src, local_dst):
    needs.root()
    dice, lines = random.Random(seed()), []
    for number in range(150):
        os.chown(trees.write(src, {str(number): ""}) / str(number), 4000, 77)
        named = dice.sample(["u:1234", "u:2000", "g:77", "g:88", "g:2000"], dice.randint(1, 2))
        entries = [f"{who}:{dice.choice('012345677777')}" for who in ["u:", "g:", "o:", "m:", *named]]
        lines += [f"# file: {src}/{number}", *entries, ""]
    restore = [needs.program("setfacl"), "--restore=-"]
    subprocess.run(restore, input="\n".join(lines), text=True, check=True)
    copy(src, local_dst, "--no-xattrs")
    before, after = rights(src, USERS), rights(local_dst, USERS)
    assert after < before and len(after) > len(before) / 3


def test_xattrs_are_kept_where_there_is_no_proc(copy, shared, local_dst, data_path):
    needs.mounting()
    os.removexattr(shared / "link", "trusted.note", follow_symlinks=False)  # a link cannot be opened
    without_proc = "unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"
    copy(shared, local_dst, prefix=without_proc)
    assert rsync_differences(shared, local_dst) == []
