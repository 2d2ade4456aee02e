"""Into an archive and out again, by efsync and by tar alone."""

import gzip
import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.packs.archives import (
    SMALL_PACKS,
    assert_same_tree,
    awkward_tree,
    packs_in,
    restored,
    snapshots_of,
    untar,
)
from tests.support import trees
from tests.support.trees import HardLink, Symlink, noise

FORMAT_1 = Path(__file__).with_name("format-1.tar.gz")


def test_everything_is_kept_by_efsync_by_tar_and_by_a_rebuilt_index(efsync, tmp_path, data_path):
    src, archive = awkward_tree(tmp_path / "src"), tmp_path / "archive"
    url = f"pack:{archive}"
    first = efsync("copy", src, url, *SMALL_PACKS, "--json")
    assert (first.counts("copied", "failed"), first.of("warning")) == ((10, 0), [])
    assert sum(pack.stat().st_size for pack in packs_in(archive)) < 6 << 20, "a hard link was packed twice"
    assert {path.stat().st_mode & 0o077 for path in archive.rglob("*")} == {0}

    assert_same_tree(src, restored(efsync, url, tmp_path / "out"))
    assert_same_tree(src, untar(archive, tmp_path / "by tar"))
    assert efsync("verify", src, url, "--json").counts("matched", "differing") == (10, 0)

    shutil.rmtree(archive / "index")
    shutil.rmtree(archive / "snapshots")
    for command in (("ls", url), ("copy", src, url), ("gc", url, "--keep=0", "--older-than=0")):
        assert "--rebuild" in efsync(*command, code=1).stderr
    efsync("snapshots", url, "--rebuild")
    assert_same_tree(src, restored(efsync, url, tmp_path / "rebuilt"))
    assert efsync("copy", src, url, "--json").counts("copied", "skipped") == (0, 10)


def test_each_night_is_a_snapshot_and_gc_takes_only_what_is_past(efsync, tmp_path):
    files = {
        "same": "1",
        "edited": "1",
        "chmod": "1",
        "to dir": "1",
        "to file": None,
        "gone/a/b": "1",
        "one": "1",
    }
    src, archive = trees.write(tmp_path / "src", files | {"large": noise(6 << 20)}), tmp_path / "archive"
    url, night = f"pack:{archive}", ("copy", src, f"pack:{archive}", "--delete", "--json", *SMALL_PACKS)
    efsync(*night)
    monday, stored = trees.snapshot(src), trees.read(archive)
    assert efsync(*night).counts("copied", "deleted") == (0, 0)
    assert trees.read(archive) == stored

    shutil.rmtree(src / "gone")
    (src / "to dir").unlink()
    (src / "to file").rmdir()
    (src / "large").unlink()
    (src / "chmod").chmod(0o600)
    trees.write(src, {"edited": "22", "to dir/in": "2", "to file": Symlink("same"), "two": HardLink("one")})
    efsync(*night)
    old, new = snapshots_of(efsync, url)
    assert [(each["files"], each["bytes"]) for each in (old, new)] == [(7, 6 + (6 << 20)), (7, 11)]
    trees.assert_mirror(src, restored(efsync, url, tmp_path / "now"))
    assert trees.snapshot(restored(efsync, url, tmp_path / "then", "--as-of", old["taken"])) == monday
    assert "no snapshot from" in efsync("ls", url, "--as-of=1d", code=1).stderr
    by_tar = trees.snapshot(untar(archive, tmp_path / "by tar"))
    assert {name: by_tar[name] for name in trees.walk(src)} == trees.snapshot(src)

    stored = trees.read(archive)
    assert efsync("gc", url, "--keep=1d", "--json").counts("snapshots_dropped", "packs_removed") == (0, 0)
    planned = efsync("gc", url, "--keep=0", "-n", "--json")
    assert trees.read(archive) == stored
    done = efsync("gc", url, "--keep=0", "--json")
    assert [pack["path"] for pack in planned.of("pack")] == [pack["path"] for pack in done.of("pack")]
    assert done.summary["snapshots_dropped"] == 1 and done.summary["bytes"] > 6 << 20
    trees.assert_mirror(src, restored(efsync, url, tmp_path / "pruned"))


def test_a_path_below_the_root_names_something_inside(efsync, tmp_path):
    src = trees.write(tmp_path / "src", {"a/b/keep.txt": "1", "a/b/skip.tmp": "22", "top": "333"})
    url = f"pack:{tmp_path}/archive"
    efsync("copy", src / "top", url)  # one file goes into a new archive, and does not become it
    efsync("copy", src, f"{url}/deep/er", "--exclude=*.tmp")
    efsync("copy", src / "top", f"{url}/deep/renamed")

    assert efsync("ls", f"{url}/deep").stdout.split() == ["er/", "renamed"]
    assert efsync("du", f"{url}/deep/er", "--json").counts("files", "bytes") == (2, 4)
    assert efsync("copy", f"{url}/deep/er/a/b/keep.txt", "-").stdout == "1"
    assert "does not exist" in efsync("copy", f"{url}/deep/no", tmp_path / "no", code=1).stderr
    assert "where its directory should be" in efsync("copy", src / "a", f"{url}/top/a", code=1).stderr

    efsync("move", f"{url}/deep/er/a", tmp_path / "out")
    assert trees.read(tmp_path / "out") == {"b/keep.txt": b"1"}
    assert sorted(efsync("ls", "-r", f"{url}/deep/er").stdout.split()) == ["a/", "top"]
    efsync("rm", "-r", "--yes", f"{url}/deep")
    assert efsync("ls", "-r", url).stdout.split() == ["top"]
    assert "a whole archive" in efsync("rm", "-r", "--yes", url, code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("move", "src", "pack:src/archive"), "inside the source"),
        (("copy", "-", "pack:archive/name"), "stream"),
        (("copy", "src", "pack:archive", "--backup-dir=pack:old"), "snapshots"),
        (("copy", "src", "pack://bucket"), "pack:s3://bucket"),
        (("copy", "src", "pack:src/file"), "is a file"),
        (("copy", "src", "dst", "--wait"), "--restore"),
        (("gc", "src", "--keep=1d"), "needs an archive"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_changes(efsync, tmp_path, arguments, message):
    trees.write(tmp_path, {"src/file": "1"})
    assert message in efsync(*arguments, cwd=tmp_path, code=2).stderr
    assert list(trees.walk(tmp_path)) == ["src", "src/file"]


def test_an_archive_in_format_1_is_read_added_to_and_pruned(efsync, tmp_path):
    with tarfile.open(FORMAT_1) as fixture:
        fixture.extractall(tmp_path, filter="data")
    url, kept = f"pack:{tmp_path}/archive", {"d/file": b"content", "d/twin": b"content", "large": bytes(3000)}
    first, _ = snapshots_of(efsync, url)
    assert trees.read(restored(efsync, url, tmp_path / "then", "--as-of", first["taken"])) == kept | {
        "old": b"old"
    }

    efsync("copy", trees.write(tmp_path / "src", {"added": "added"}), url)
    efsync("gc", url, "--keep=0")
    out = restored(efsync, url, tmp_path / "out")
    assert trees.read(out) == kept | {"latin\udce9": b"new", "added": b"added"}
    assert (os.readlink(out / "link"), os.getxattr(out / "d/file", "user.k")) == ("d/file", b"\xff")
    found = (out / "d/twin").stat()
    assert (found.st_nlink, found.st_mode & 0o777, found.st_mtime_ns) == (2, 0o640, trees.LONG_AGO_NS)

    (tmp_path / "archive/efsync-archive.json").write_text('{"format":2}')
    assert "upgrade efsync" in efsync("ls", url, code=1).stderr


def test_the_extension_and_python_write_the_same_members_and_rows(efsync, extension, tmp_path):
    def members_and_rows(archive):
        members = {}
        for pack in packs_in(archive):
            with tarfile.open(pack) as tar:
                for info in tar:
                    fields = info.get_info() | {"chksum": 0, "records": info.pax_headers.get("comment")}
                    members[info.name] = fields, info.isreg() and tar.extractfile(info).read()
        [index] = (archive / "index").iterdir()
        text = re.sub(rb'[^"]*\.tar', b"", gzip.decompress(index.read_bytes()))
        return members, [json.loads(line)[:-2] for line in text.splitlines()[:-1]]

    src = trees.write(
        awkward_tree(tmp_path / "src"), {'quo"te\\/ü': "1", "only/left out.tmp": "2", "a/b/ü": "3"}
    )
    for name, env in (("native", {}), ("python", {"EFSYNC_PURE_PYTHON": "1"})):
        efsync("copy", src, f"pack:{tmp_path}/{name}", "--max-size=1M", "--exclude=*.tmp", env=env)
    for ours, theirs in zip(
        *(members_and_rows(tmp_path / name) for name in ("native", "python")), strict=True
    ):
        assert ours == theirs
