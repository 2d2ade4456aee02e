"""move, rm and --delete take only what the command names, as it is at the moment of removal."""

import contextlib
import errno
import os
import signal
import subprocess

import pytest

from tests.support import faults, mounts, needs, trees
from tests.support.intercept import Hold, Once, always, intercept, is_a

PYTHON = {"EFSYNC_PURE_PYTHON": 1}  # for a test that holds a call, which it cannot do to the extension


@contextlib.contextmanager
def bound(origin, point):
    needs.mounting()
    subprocess.run(["mount", "--bind", origin, point], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", point], check=True)


def failed(result):
    return sorted(error["path"] for error in result.of("error"))


@pytest.mark.usefixtures("data_path")
def test_delete_spares_a_volume_that_is_mounted_in_the_destination(copy, src, dst):
    needs.mounting()
    trees.write(src, {"a": "1", "both/b": "2"})
    trees.write(dst, {"old/x": "3"})
    with mounts.tmpfs(dst / "old/volume") as volume, mounts.tmpfs(dst / "both") as both:
        trees.write(volume, {"precious": "4"})
        trees.write(both, {"extra": "5"})
        copy(src, dst, "--delete", "-x")
        assert sorted(trees.read(dst)) == ["a", "both/b", "both/extra", "old/volume/precious"]
        assert [warning["path"] for warning in copy(src, dst, "--delete").of("warning")] == ["old/volume"]
        assert sorted(trees.read(dst)) == ["a", "both/b", "old/volume/precious"]
        trees.write(src, {"old/volume": "a file"})
        assert failed(copy(src, dst, "--delete", code=1)) == ["old/volume"]
        assert trees.read(volume) == {"precious": b"4"}


@pytest.mark.usefixtures("data_path")
def test_a_mount_that_is_missing_below_a_root_fails_by_name(efsync, copy, src, dst, tmp_path):
    needs.mounting()
    trees.write(src, {"a": "1", "d/efs": None, "disk/b": "2"})
    backup = {"d/efs/precious": b"3", "gone/precious": b"4"}
    trees.write(dst, backup | {"disk": None})
    points = src / "d/efs", src / "gone", dst / "disk"
    (tmp_path / "fstab").write_text("".join(f"fs:/ {point} nfs4 nofail 0 0\n" for point in points))
    prefix = mounts.with_fstab(tmp_path / "fstab")
    assert failed(copy(src, dst, "--delete", prefix=prefix, code=1)) == ["d/efs", "disk", "gone"]
    copy(src, dst, "--delete", "-x", "--exclude", "/disk", prefix=prefix)
    assert trees.read(dst) == backup | {"a": b"1"}
    assert failed(efsync("rm", "-ry", "--json", src, prefix=prefix, code=1)) == ["d/efs"]


def test_a_bind_mount_does_not_hide_that_the_source_is_in_the_destination(efsync, copy, src, dst):
    trees.write(dst, {"inner/a": "1"})
    with bound(dst / "inner", src):
        assert "inside the destination" in efsync("copy", src, dst, "--delete", code=2).stderr
        assert "inside the" in efsync("move", src, dst, code=2).stderr
        assert "inside the source" in efsync("copy", dst, src / "new", code=2).stderr
    trees.write(src, {"part": None})
    with bound(dst / "inner", src / "part"):
        copy(src, dst, "--delete")
    assert trees.read(dst) == {"inner/a": b"1", "part/a": b"1"}


@pytest.mark.usefixtures("data_path")
def test_a_run_spares_its_own_journal_log_and_manifest(efsync, src, dst):
    def records(root):
        return "--state-dir", root / "var/state", "--log-file", root / "log", "--manifest", root / "rows.csv"

    trees.write(src, {"a": "1"})
    trees.write(dst, {"var/extra": "2"})
    efsync("copy", src, dst, "--delete", *records(dst))
    assert sorted(trees.read(dst)) == ["a", "log", "rows.csv", "var/state/journal.sqlite3"]
    efsync("move", src, dst.with_name("moved"), *records(src))
    assert sorted(trees.read(src)) == ["log", "rows.csv", "var/state/journal.sqlite3"]
    efsync("rm", "-ry", dst, *records(dst)[:4])
    assert sorted(trees.read(dst)) == ["log", "var/state/journal.sqlite3"]


@pytest.mark.parametrize("command", ["rm", "move"])
@pytest.mark.parametrize("place", ["path", "bucket"])
def test_a_listed_directory_does_not_stand_for_what_it_holds(request, efsync, src, dst, command, place):
    files = {"d/new": b"1", "e/old": b"2", "top": b"3"}
    if place == "path":
        location, read = trees.write(src, files | {"empty": None}), lambda: sorted(trees.walk(src))
    else:
        bucket = request.getfixturevalue("bucket")
        bucket.write(files | {"empty/": b"", "d/": b"", "e//old": b"4"}, "data/")
        location, read = bucket.url("data"), lambda: [key.rstrip("/") for key in bucket.keys("data/")]
    arguments = ("rm", "-ry", location) if command == "rm" else ("move", location, dst)
    result = efsync(*arguments, "--files-from", "-", input=".\n./d\n./e\n./e/old\n./empty\n")
    assert read() == ["d", "d/new", *["e//old"] * (place == "bucket"), "top"]
    assert "does not stand for what it holds" in result.stderr
    efsync(*arguments, "--files-from", "-", input=".\n")
    assert "top" in read()


def test_a_listed_move_can_be_retried_and_run_again(efsync, src, dst, tmp_path):
    trees.write(src, {"a": "1", "gone/b": "2", "d/listed": "3", "d/other": "4"})
    (tmp_path / "list").write_text("a\ngone/b\nd/listed\n")
    arguments = "move", src, dst, "--json"
    with intercept([dst], always(is_a("mkdir", named="d"), errno.EIO)) as watch:
        assert failed(efsync(*arguments, "--files-from", tmp_path / "list", env=watch.env, code=1)) == ["d"]
    efsync(*arguments, "--retry-failed")
    assert trees.read(src) == {"d/other": b"4"}
    efsync(*arguments, "--files-from", tmp_path / "list")
    assert failed(efsync(*arguments, "--files-from", "-", input="a\nnever\n", code=1)) == ["never"]


@pytest.mark.moto
def test_a_key_with_an_empty_segment_is_not_taken_for_another(efsync, bucket, proxy):
    bucket.write({"a//b": b"1", "a/b": b"2"}, "src/")
    arguments = "move", bucket.url("src"), bucket.url("dst"), "--json"
    proxy.on(faults.deny, "CopyObject", key="a//b")
    assert failed(efsync(*arguments, code=1)) == ["a//b"]
    bucket.put("src/a/b", b"new")
    efsync(*arguments, "--retry-failed")
    assert bucket.contents() == {"dst/a//b": b"1", "dst/a/b": b"2", "src/a/b": b"new"}
    efsync("rm", "-ry", bucket.url("dst"), "--files-from", "-", input="a//b\n")
    assert bucket.keys("dst/") == ["a/b"]


def test_a_list_may_name_a_very_deep_file(copy, src, dst):
    name = "d/" * 600 + "f"
    subprocess.run(["mkdir", "-p", src / name[:-2]], check=True)
    (src / name).write_text("1")
    try:
        copy(src, dst, "--files-from", "-", input=name)
        assert (dst / name).read_text() == "1"
    finally:
        subprocess.run(["rm", "-rf", src, dst], check=True)


def test_rm_refuses_a_path_that_ends_in_dots(efsync, src, tmp_path):
    trees.write(src, {"d/a": "1"})
    (tmp_path / "link").symlink_to(src)
    for target in ("link/.", "link/./", "src/d/.."):
        assert "ends in . or .." in efsync("rm", "-ry", target, cwd=tmp_path, code=2).stderr
    assert trees.read(src) == {"d/a": b"1"}


@pytest.mark.moto
def test_a_key_that_is_also_a_prefix_means_both_to_a_recursive_command(efsync, bucket):
    bucket.write({"x": b"1", "x/y": b"22", "x2": b"3", "z": b"4", "z/y": b"5"})
    assert efsync("du", bucket.url("x"), "--json").counts("files", "bytes") == (2, 3)
    assert efsync("rm", "-ry", bucket.url("x"), "--json").counts("deleted") == (2,)
    efsync("rm", "-y", bucket.url("z"))
    assert bucket.keys() == ["x2", "z/y"]


def test_ls_and_rm_both_tell_an_objects_age_by_its_upload(efsync, bucket, src):
    trees.set_mtime(trees.write(src, {"a": "1"}) / "a", 1_500_000_000 * 10**9)
    efsync("copy", src, bucket.url("p"))
    for target in ("p", "p/a"):
        assert "2017-" not in efsync("ls", "-l", bucket.url(target), "--max-age", "1d").stdout
        efsync("rm", "-ry", bucket.url(target), "--min-age", "30d", code=0 if target == "p" else 2)
    assert efsync("rm", "-ry", bucket.url("p"), "--max-age", "1d", "--json").counts("deleted") == (1,)


@pytest.mark.parametrize("command", ["rm", "move", "copy"])
def test_the_filters_judge_a_file_again_at_its_removal(efsync, src, dst, command):
    doomed = dst if command == "copy" else src
    trees.write(src, {"stays": "1"})
    for name in ("a", "b"):
        trees.set_mtime(trees.write(doomed, {name: "old"}) / name)
    arguments = {"rm": ("-ry", src), "move": (src, dst), "copy": (src, dst, "--delete")}[command]
    step = is_a("open" if command == "move" else "remove", named="a", below=doomed)
    with intercept([doomed], Once(step, lambda call: trees.write(doomed, {"b": "new"}) and None)) as watch:
        efsync(command, *arguments, "--min-age", "30d", env=watch.env | PYTHON)
    assert not (doomed / "a").exists() and (doomed / "b").read_text() == "new"


def test_delete_spares_a_file_that_the_source_has_gained_since_the_scan(efsync, src, dst):
    trees.write(src, {"stays": "1"})
    trees.write(dst, {"a": "2", "b": "3"})
    step = Once(is_a("remove", named="a"), lambda call: trees.write(src, {"b": "4"}) and None)
    with intercept([dst], step) as watch:
        efsync("copy", src, dst, "--delete", env=watch.env)
    assert trees.read(dst) == {"stays": b"1", "b": b"3"}


def test_an_unknown_age_is_not_old(efsync, src, dst):
    trees.write(src, {"flaky": "new"})
    trees.write(dst, {"d/flaky": "new"})
    with intercept([src, dst], always(is_a("stat", named="flaky"), errno.EIO)) as watch:
        flags, how = ("--min-age", "30d", "--json"), {"env": watch.env | PYTHON, "code": 1}
        assert failed(efsync("rm", "-ry", src, *flags, **how)) == ["flaky"]
        assert failed(efsync("copy", src, dst, "--delete", "--exclude", "/flaky", *flags, **how)) == [
            "d/flaky"
        ]
    assert (src / "flaky").exists() and (dst / "d/flaky").exists()


@pytest.mark.moto
def test_nothing_is_deleted_while_a_restore_is_pending(copy, bucket, proxy, dst):
    bucket.put("p/renamed", b"1", StorageClass="GLACIER")
    trees.write(dst, {"old name": "1"})
    result = copy(bucket.url("p"), dst, "--restore", "bulk", "--delete", code=None)
    assert result.counts("pending", "deleted") == (1, 0) and (dst / "old name").exists()


def test_a_new_worker_does_not_follow_a_symlink_in_the_place_of_the_root(efsync, src, tmp_path):
    files = {f"d{number}/f": b"x" for number in range(4)}
    precious = trees.write(tmp_path / "precious", files)
    hold = Hold(is_a("remove"))
    with intercept([trees.write(src, files)], hold) as watch:
        running = efsync.start("rm", "-ry", "-P1", src, env=watch.env | PYTHON)
        call = hold.wait(running)
        src.rename(tmp_path / "aside")
        src.symlink_to(precious)
        os.kill(call.pid, signal.SIGKILL)
        hold.release()
        assert "was replaced during the run" in running.wait(1).stderr
    assert trees.read(precious) == files
