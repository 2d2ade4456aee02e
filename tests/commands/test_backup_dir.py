"""--backup-dir keeps what a run replaces or deletes."""

import errno
import os
import signal

import pytest

import efsync as library
from tests.support import mounts, needs, trees
from tests.support.intercept import Once, always, intercept, is_a
from tests.support.routes import IN_PARTS, LARGE, OTHER_LARGE, Folder, Prefix
from tests.support.trees import HardLink, Symlink


@pytest.mark.minio
@pytest.mark.parametrize("direction", ["local", "upload", "download"])
def test_old_files_are_kept_under_their_own_paths(route, bucket, tmp_path, direction):
    job = route(direction)
    backup = Prefix(bucket, "kept") if direction == "upload" else Folder(tmp_path / "kept/today")
    old = {"d/e/changed": b"old", "large": LARGE, "gone/f": b"1", "becomes a directory": b"2"}
    job.src.write(old | {"same": b"3"})
    job.copy(IN_PARTS)
    for name in ("gone/f", "becomes a directory"):
        job.src.remove(name)
    new = {"d/e/changed": b"newer", "large": OTHER_LARGE + b"!", "becomes a directory/f": b"4", "fresh": b"5"}
    job.src.write(new)
    flags = IN_PARTS, "--delete", "--backup-dir", backup.location
    job.copy(*flags, "--dry-run")
    assert backup.read() == {}
    job.proxy.reset()
    job.copy(*flags)
    job.assert_holds(new | {"same": b"3"})
    assert backup.read() == old and backup.leftovers() == []
    assert direction != "upload" or job.proxy.requests("GetObject") == []


def test_the_old_file_is_linked_and_its_name_is_never_missing(copy, src, dst, tmp_path):
    trees.write(src, {"private/a": "newer", "link": Symlink("new"), "one": "newer", "two": HardLink("one")})
    trees.write(dst, {"private/a": "old", "link": Symlink("old"), "one": "1", "two": "2"})
    (dst / "private").chmod(0o700)
    before, names = trees.snapshot(dst), ["private/a", "link", "one", "two"]
    inodes, missing = [(dst / name).lstat().st_ino for name in names], []
    with intercept(
        [dst], lambda call: missing.extend(n for n in names if not os.path.lexists(dst / n))
    ) as watch:
        copy(src, dst, "--backup-dir", tmp_path / "kept", env=watch.env)
    assert watch.calls and missing == []
    assert [(tmp_path / "kept" / name).lstat().st_ino for name in names] == inodes
    kept = trees.snapshot(tmp_path / "kept")
    assert [kept[name] for name in names] == [before[name] for name in names]
    assert kept["private"].mode & 0o777 == 0o700
    trees.assert_mirror(src, dst)


def test_it_is_copied_where_no_link_can_be_made(copy, src, dst, tmp_path):
    trees.write(src, {"d/a": "newer"})
    trees.write(dst, {"d/a": "old"})
    with intercept([tmp_path], always(is_a("link"), errno.EPERM)) as watch:
        copy(src, dst, "--backup-dir", tmp_path / "kept", env=watch.env)
    assert trees.read(tmp_path / "kept") == {"d/a": b"old"}


def test_a_file_that_cannot_be_kept_is_neither_replaced_nor_deleted(copy, src, dst, tmp_path):
    trees.write(src, {"a": "newer"})
    trees.write(dst, {"a": "old", "extra": "1"})
    kept = trees.write(tmp_path / "kept", {})
    with intercept([kept], always(is_a("link", "create"), errno.EIO)) as watch:
        result = copy(src, dst, "--backup-dir", kept, env=watch.env, code=1)
        assert "--backup-dir cannot take it" in result.of("error")[0]["message"]
        copy(src, dst, "--backup-dir", kept, "--delete", "--exclude", "a", env=watch.env, code=1)
    assert trees.read(dst) == {"a": b"old", "extra": b"1"}


def test_a_place_that_the_run_itself_would_change_is_refused(copy, src, dst, tmp_path):
    needs.mounting()
    trees.write(src, {"a": "newer"})
    trees.write(dst, {"a": "old"})
    with mounts.tmpfs(tmp_path / "other") as other:
        refused = {
            dst / ".old/today": "--exclude '/.old'",
            src / "old": "inside the source",
            dst: "is or holds the destination",
            tmp_path: "is or holds the destination",
            other: "same storage",
            "s3://bucket/old": "same storage",
        }
        for place, words in refused.items():
            assert words in copy(src, dst, "--backup-dir", place, code=2).of("error")[0]["message"]
    copy(src, dst, "--delete", "--backup-dir", dst / ".old/today", "--exclude", "/.old")
    assert trees.read(dst) == {"a": b"newer", ".old/today/a": b"old"}


@pytest.mark.parametrize("content", [b"newer", LARGE], ids=["small", "large"])
def test_a_second_attempt_does_not_keep_the_new_file_over_the_old(efsync, src, dst, tmp_path, content):
    trees.write(src, {"a": content})
    trees.write(dst, {"a": "old"})

    def publish_and_die(call):
        (dst / trees.hidden(dst)[0]).rename(dst / "a")
        os.kill(call.pid, signal.SIGKILL)

    death = Once(is_a("rename", named="a", below=dst), publish_and_die)
    with intercept([dst], death) as watch:
        efsync("copy", src, dst, "--backup-dir", tmp_path / "kept", IN_PARTS, env=watch.env)
    assert death.call and trees.read(dst) == {"a": content}
    assert trees.read(tmp_path / "kept") == {"a": b"old"}


@pytest.mark.moto
def test_an_object_too_large_for_one_request_is_kept_in_parts(bucket, proxy, src, tmp_path, monkeypatch):
    monkeypatch.setattr("efsync.work.safety.backup._LARGEST_WHOLE", 1 << 20)
    for name, value in (proxy.server.environment() | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    bucket.put("dst/large", LARGE)
    trees.write(src, {"large": "small now"})
    options = {"backup_dir": bucket.url("kept"), "part_size": "5M", "state_dir": tmp_path / "state"}
    assert library.copy(src, bucket.url("dst"), scheduler="inline", **options).ok
    assert bucket.contents() == {"dst/large": b"small now", "kept/large": LARGE}
    assert len(proxy.requests("UploadPartCopy")) == 3 and bucket.uploads() == {}
