"""Owners and permissions on the way through a bucket."""

import os
import stat

from tests.support import needs, trees
from tests.support.access import rights, setfacl

USERS = [(1234, 1234), (2000, 77), (2000, 2000)]


def modes_and_owners(root):
    return {name: (entry.mode, entry.owner) for name, entry in trees.snapshot(root).items()}


def test_root_gets_owners_back_and_nobody_gains_access(efsync, bucket, tmp_path, transport):
    needs.root()
    src = trees.write(tmp_path / "src", {"team/granted": "x", "team/denied": "y", "drop/f": "z"})
    for name in ("team", "team/granted", "team/denied"):
        os.chown(src / name, 4000, 77)
    for name, mode in {"team": 0o2775, "drop": 0o1777, "team/granted": 0o600}.items():
        (src / name).chmod(mode)
    setfacl(src / "team/granted", "-m", "u:1234:rw")
    setfacl(src / "team/denied", "-m", "u:1234:-")

    assert len(efsync("upload", src, bucket.url("t"), "--json", transport).of("warning")) == 1
    assert efsync("upload", src, bucket.url("t"), "--json").counts("copied", "mended") == (0, 0)
    back = trees.write(tmp_path / "back", {})
    setfacl(back, "-m", "d:u:2000:rwx")
    efsync("download", bucket.url("t"), back, transport)
    narrowed = dict.fromkeys(["team/granted", "team/denied"], (0o600, (4000, 77)))
    assert modes_and_owners(back) == modes_and_owners(src) | narrowed
    assert rights(back, USERS) < rights(src, USERS)


def test_a_user_s_download_gives_their_group_only_what_others_had(efsync, bucket, tmp_path, transport):
    needs.root()
    src = trees.write(
        tmp_path / "src", {"d/small": "x", "d/large": trees.noise(200_000), "open": "", "own": ""}
    )
    for name, mode in {"d": 0o750, "d/small": 0o640, "d/large": 0o640, "open": 0o644, "own": 0o640}.items():
        os.chown(src / name, 4000, 2000 if name == "own" else 77)
        (src / name).chmod(mode)
    efsync("upload", src, bucket.url("t"), "--state-dir", tmp_path / "state", transport)

    # The capability lets this user reach the test's folders, and Python.
    user = [needs.program("setpriv"), "--reuid=2000", "--regid=2000", "--clear-groups"]
    user += ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    download = "download", bucket.url("t"), tmp_path / "back", "--part-size=64K", "--json", transport
    efsync(*download, prefix=user)
    modes = {name: mode for name, (mode, _) in modes_and_owners(tmp_path / "back").items()}
    assert modes == {"d": 0o700, "d/small": 0o600, "d/large": 0o600, "open": 0o644, "own": 0o640}
    assert efsync(*download, prefix=user).counts("copied", "mended") == (0, 0)
    efsync("verify", bucket.url("t"), tmp_path / "back", prefix=user)


def test_an_object_with_no_mode_follows_the_default_acl(efsync, bucket, tmp_path, transport):
    bucket.write({"new": b"x", "d/large": trees.noise(200_000), "d/small": b"y"}, "t/")
    dst = trees.write(tmp_path / "dst", {})
    setfacl(dst, "-d", "-m", "u::rw,g::-,o::-")
    efsync("download", bucket.url("t"), dst, "--part-size=64K", transport)
    assert {stat.S_IMODE((dst / name).stat().st_mode) for name in ("new", "d/large", "d/small")} == {0o600}


def test_maps_apply_to_uploads_and_to_restores(efsync, bucket, tmp_path, transport):
    needs.root()
    src, swap = trees.write(tmp_path / "src", {"d/a": "x", "b": "y"}), "--usermap=1000:2000,2000:1000"
    for name, uid in {"d": 1000, "d/a": 1000, "b": 2000}.items():
        os.chown(src / name, uid, 77)
    efsync("upload", src, bucket.url("t"), swap, transport)
    assert efsync("upload", src, bucket.url("t"), swap, "--json").counts("copied", "mended") == (0, 0)
    efsync("verify", src, bucket.url("t"), swap)
    efsync("copy", bucket.url("t"), bucket.url("u"), "--chown=:88", transport)
    stored = {name.lower(): value for name, value in bucket.head("u/d/a")["Metadata"].items()}
    assert (stored["file-owner"], stored["file-group"]) == ("2000", "88")

    efsync("download", bucket.url("u"), tmp_path / "back", swap, "--groupmap=88:77", transport)
    assert modes_and_owners(tmp_path / "back") == modes_and_owners(src)
