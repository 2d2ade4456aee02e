"""--usermap, --groupmap and --chown."""

import codecs
import os
import subprocess

import pytest

from efsync.config.options import read_options
from efsync.core.errors import UsageError
from tests.support import needs, trees
from tests.support.access import rsync_differences, setfacl
from tests.support.trees import HardLink, Symlink

MAPS = ["--usermap=1000:2000,2000:1000,3000-3999:daemon,r??t:7", "--groupmap=77:88,*:99"]


def owners(root):
    return {name: entry.owner for name, entry in trees.snapshot(root).items()}


@pytest.fixture
def owned(src):
    needs.root()
    trees.write(src, {"d/a": "x", "d/big": trees.noise(200_000), "c": "y", "tool": "z", "unmapped": "w"})
    trees.write(src, {"link": Symlink("c"), "twin": HardLink("c")})
    ids = {"d": 1000, "d/a": 2000, "d/big": 1000, "c": 3500, "link": 3999, "tool": 1000, "unmapped": 4000}
    for name, uid in ids.items():
        os.lchown(src / name, uid, 77 if uid == 1000 else 78)
    (src / "tool").chmod(0o4755)
    setfacl(src / "d/a", "-m", "u:1000:rw,u:2000:r,g:77:r")
    setfacl(src / "d", "-m", "d:u:3001:rx")
    return src


def test_maps_mean_what_they_mean_to_rsync(copy, efsync, owned, tmp_path, local_dst, data_path):
    expected = tmp_path / "expected"
    subprocess.run([needs.program("rsync"), "-aHAX", *MAPS, f"{owned}/", expected], check=True)
    assert copy(owned, local_dst, "--part-size=64K", *MAPS).of("warning") == []
    assert owners(local_dst)["d/a"] == (1000, 99) and owners(local_dst)["unmapped"] == (4000, 99)
    assert rsync_differences(expected, local_dst) == []

    before = trees.stamps(local_dst)
    assert copy(owned, local_dst, *MAPS).counts("copied", "mended") == (0, 0)
    assert trees.stamps(local_dst) == before
    efsync("verify", owned, local_dst, *MAPS)

    os.chown(local_dst / "d/big", 1000, 88)
    (difference,) = efsync("verify", "--json", owned, local_dst, *MAPS, code=3).of("difference")
    assert (difference["source"], difference["destination"]) == ({"owner": "2000:88"}, {"owner": "1000:88"})


def test_chown_mends_in_place_and_makes_no_program_run_as_root(copy, owned, local_dst, data_path):
    copy(owned, local_dst)
    assert copy(owned, local_dst, "--chown=:5").counts("copied", "bytes") == (0, 0)
    assert owners(local_dst) == {name: (uid, 5) for name, (uid, _) in owners(owned).items()}
    assert (local_dst / "tool").stat().st_mode & 0o7777 == 0o4755
    copy(owned, local_dst, "--chown=root:root")
    assert set(owners(local_dst).values()) == {(0, 0)}
    assert (local_dst / "tool").stat().st_mode & 0o7777 == 0o755


def test_a_backup_keeps_its_own_owner(copy, owned, local_dst, tmp_path):
    os.chown(trees.write(local_dst, {"d/a": "older"}) / "d", 1000, 77)
    os.chown(local_dst, 1000, 77)
    copy(owned, local_dst, "--backup-dir", tmp_path / "old", "--chown=5:5")
    assert (tmp_path / "old").stat().st_uid != 5 and trees.read(tmp_path / "old")
    assert (5, 5) not in owners(tmp_path / "old").values()


def test_an_unknown_name_is_refused_before_anything_is_copied(efsync, src, local_dst):
    result = efsync("copy", trees.write(src, {"f": "x"}), local_dst, "--usermap=0:no-such-user", code=2)
    assert "no user named 'no-such-user'" in result.stderr and not local_dst.exists()


@pytest.mark.parametrize(
    "content",
    [
        b"1000:2000\ndaemon:5\n",
        b"# moved in May\r\n1000 2000   # Alice\r\n\r\n  daemon\t5",
        codecs.BOM_UTF8 + b'sep=;\r\nOwners;\r\n;\r\nOld UID;New UID\r\n"1000";2000,0\r\ndaemon;5\r\n;\r\n',
        "note,NewUID,OldUID\nAlice,2000,1000\n,5,daemon\n".encode("utf-16"),
        b"1000 -> 2000\ndaemon = 5\n1000 -> 2000\n",
    ],
)
def test_a_file_of_pairs_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "map").write_bytes(content)
    for spelling in (tmp_path / "map", f"@{tmp_path}/map"):
        assert read_options({"usermap": spelling}).usermap == "1000:2000,1:5"
    assert read_options({"usermap": {1000: 2000, "daemon": 5}}).usermap == "1000:2000,1:5"


@pytest.mark.parametrize(
    ("keywords", "content", "cause"),
    [
        ({"usermap": "1000"}, b"", "no file has that name"),
        ({"usermap": "9-1:5"}, b"", "lower number first"),
        ({"groupmap": "no-such*:5"}, b"", "no group of this host matches"),
        ({"usermap": "1:4294967295"}, b"", "largest id"),
        ({"usermap": "1:"}, b"", "no user named ''"),
        ({"chown": ":"}, b"", "USER:GROUP"),
        ({"chown": "1", "usermap": "1:2"}, b"", "contradict"),
        ({"chown": ":1", "owner": False}, b"", "contradict"),
        ({"usermap": "map"}, b"", "holds no pairs"),
        ({"usermap": "map"}, b"1:2\n1:3\n", "an earlier line"),
        ({"usermap": "map"}, b"1,000,2,000\n", "not one pair"),
        ({"usermap": "map"}, b"old,new\n1,\n", "does not fit the header"),
        ({"usermap": "map"}, b"nobody-here,5\n1,2\n", "no user named 'nobody-here'"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, keywords, content, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "map").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        read_options(keywords)
