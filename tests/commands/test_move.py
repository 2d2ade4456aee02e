"""move removes a source file only when the destination has that very version."""

import contextlib
import errno
import os
import subprocess

import pytest

import efsync as library
from tests.support import faults, mounts, needs, trees
from tests.support.intercept import Hold, Once, always, intercept, is_a
from tests.support.routes import IN_PARTS, LARGE
from tests.support.trees import HardLink, Symlink

FILES = {"a": b"one", "d/b": b"two", "d/e/c": b"three"}


@pytest.fixture
def move(efsync):
    return lambda *arguments, **how: efsync("move", "--json", *arguments, **how)


@contextlib.contextmanager
def bound(origin, point):
    subprocess.run(["mount", "--bind", origin, point], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", point], check=True)


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_a_tree_arrives_whole_and_only_its_root_stays(move, efsync, src, dst):
    odd = {"link": Symlink("a"), "d/twin": HardLink("a"), "empty/inner": None, b"\xff": "x", "large": LARGE}
    trees.settle(trees.write(src, FILES | odd) or src)
    before = trees.snapshot(src)
    result = move(src, dst, IN_PARTS)
    assert result.counts("copied", "removed", "kept") == (7, 7, 0)
    assert trees.snapshot(dst) == before
    assert os.listdir(src) == []
    assert efsync("status", "--json").of("job") == []


@pytest.mark.minio
@pytest.mark.parametrize("direction", ["upload", "download", "server-side"])
def test_it_works_in_every_direction_and_compares_what_is_there_by_content(move, route, direction):
    job = route(direction)
    files = FILES | {"large": LARGE} | {f"many/{number}": b"x" for number in range(8)}
    job.src.write(files)
    job.copy("--include", "/a", "--include", "/d/b")
    stale = job.dst.read() | {"a": b"ONE"}
    if direction == "download":  # the same size and mtime
        times = os.stat(job.dst.path / "a")
        job.dst.write(stale)
        trees.set_mtime(job.dst.path / "a", times.st_mtime_ns)
    else:
        metadata = job.dst.bucket.head(job.dst.below + "a")["Metadata"]
        job.dst.bucket.put(job.dst.below + "a", b"ONE", Metadata=metadata)
    result = move(*job.arguments, IN_PARTS, "--overwrite")
    assert result.counts("copied", "skipped", "removed") == (11, 1, 12)
    job.assert_holds(files)
    assert job.src.read() == {}
    assert direction == "upload" or job.src.bucket.keys(job.src.below) == []


def test_what_was_not_moved_stays_and_is_counted(move, src, dst):
    trees.write(src, {"goes/a": "1", "d/goes": "2", "d/x.tmp": "3", "other": "4", "same": "5", "bad": "6"})
    trees.write(dst, {"other": "X", "same": "5"})
    with intercept([src], always(is_a("open", named="bad"), errno.EIO)) as watch:
        result = move(src, dst, "--exclude", "*.tmp", "--no-overwrite", env=watch.env, code=1)
    assert result.counts("removed", "kept", "failed") == (3, 3, 1)
    assert trees.read(src) == {"d/x.tmp": b"3", "other": b"4", "bad": b"6"}
    assert not (src / "goes").exists()
    assert trees.read(dst) == {"goes/a": b"1", "d/goes": b"2", "other": b"X", "same": b"5"}


def test_sources_go_only_after_the_flush_and_only_if_nothing_has_changed(efsync, src, dst):
    trees.write(src, {"changes": "old", "lost": "1", "replaced": "2", "fine": "3"})
    dst.mkdir()
    hold = Hold(is_a("sync", below=dst))
    with intercept([src, dst], hold) as watch:
        running = efsync.start("move", src, dst, "--json", env=watch.env)
        hold.wait(running)
        assert len(trees.read(src)) == len(trees.read(dst)) == 4
        (src / "changes").write_text("new")
        (dst / "lost").unlink()
        (dst / "replaced").write_text("X")
        hold.release()
        result = running.wait(1)
    assert trees.read(src) == {"changes": b"new", "lost": b"1", "replaced": b"2"}
    assert result.counts("removed", "kept", "failed") == (1, 3, 2)
    assert [warning["path"] for warning in result.of("warning")] == ["changes"]
    efsync("move", src, dst, code=1)  # it replaces its own copy, but not what someone else has put there
    assert trees.read(dst) == {"changes": b"new", "lost": b"1", "replaced": b"X", "fine": b"3"}
    assert trees.read(src) == {"replaced": b"2"}


def test_nothing_goes_if_the_flush_fails(move, src, dst):
    trees.write(src, FILES)
    dst.mkdir()
    with intercept([dst], always(is_a("sync"), errno.EIO)) as watch:
        result = move(src, dst, env=watch.env, code=1)
    assert "nothing was removed" in result.of("error")[0]["message"]
    assert trees.read(src) == FILES


def test_an_object_that_is_overwritten_after_its_copy_stays(move, route):
    job = route("download")
    job.src.write({"a": b"old"})
    job.proxy.on(faults.first(lambda: job.src.write({"a": b"new"})), "HeadObject", "DeleteObject", key="/a")
    assert move(*job.arguments).counts("removed", "kept") == (0, 1)
    assert job.src.read() == {"a": b"new"}


@pytest.mark.minio
def test_a_copy_that_no_checksum_vouches_for_is_compared_before_its_source_goes(move, route):
    job = route("upload")
    job.src.write({"a": b"content"})
    job.proxy.on(faults.first(lambda: job.dst.bucket.put(job.dst.below + "a", b"CONTENT")), "HeadObject")
    result = move(*job.arguments, "--checksum-algorithm", "none", code=1)
    assert "differs" in result.of("error")[0]["message"]
    assert job.src.read() == {"a": b"content"}


def test_a_second_mount_of_the_source_is_refused(move, efs):
    trees.write(efs.backing / "data", FILES)
    trees.write(efs.backing / "data", {"inner/a": "older"})
    before = trees.read(efs.backing)
    for ours, theirs in [("data", "data"), ("data", "data/inner"), ("data/a", "data/a")]:
        result = move(efs.backing / ours, efs.path / theirs, code=2)
        assert "under two names" in result.of("error")[0]["message"]
        assert trees.read(efs.backing) == before


def test_a_second_name_for_the_server_is_refused(move, bucket, proxy):
    bucket.write(FILES, "data/")
    move(bucket.url("data"), bucket.url("data"), "--source-endpoint-url", proxy.second_url, code=2)
    assert bucket.contents("data/") == FILES


def test_a_directory_or_file_of_the_source_that_is_mounted_in_the_destination_stays(move, src, dst):
    needs.mounting()
    trees.write(src, FILES | {"fine": "4"})
    trees.write(dst, {"a": "", "d": None})
    with bound(src / "d", dst / "d"), bound(src / "a", dst / "a"):
        result = move(src, dst, code=1)
    assert sorted(error["path"] for error in result.of("error")) == ["a", "d/b", "d/e/c"]
    assert trees.read(src) == FILES


def test_a_file_is_not_moved_onto_another_spelling_of_itself(move, with_habit):
    mount = with_habit("nocase")
    trees.write(mount.path, {"a": "only"})
    move(mount.path / "a", mount.path / "A", code=2)
    assert trees.read(mount.backing) == {"a": b"only"}


def test_one_file_moves_and_a_symlink_to_one_is_refused(move, src, dst):
    trees.write(src, {"a": "1", "link": Symlink("a")})
    assert "is a symlink" in move(src / "link", dst, code=2).of("error")[0]["message"]
    move(src / "a", src / "b")
    assert trees.read(src) == {"b": b"1"}
    move(src / "a", src / "b", code=1)


def test_a_move_that_was_killed_after_its_last_removal_is_finished_by_running_it_again(efsync, src, dst):
    trees.write(src, {"a": "1"})

    def remove_and_die(call):
        call.path.unlink()
        running.kill()

    with intercept([src], Once(is_a("remove", named="a"), remove_and_die)) as watch:
        running = efsync.start("move", src / "a", dst, env=watch.env)
        running.wait(-9)
    assert "efsync move" in efsync("copy", "--resume", code=0).output
    efsync("move", src / "a", dst)
    assert dst.read_text() == "1"
    assert efsync("status", "--json").of("job") == []


def test_a_read_only_directory_keeps_its_files_and_its_mode(move, src, dst):
    trees.write(src, {"locked/a": "1"})
    (src / "locked").chmod(0o555)
    result = move(src, dst, prefix=needs.ordinary_user(), code=1)
    assert "cannot be removed" in result.of("error")[0]["message"]
    assert (src / "locked").stat().st_mode & 0o777 == 0o555
    assert trees.read(src) == trees.read(dst) == {"locked/a": b"1"}


def test_a_full_destination_loses_nothing(move, src, tmp_path):
    needs.mounting()
    files = {f"f{number}": trees.noise(400_000, number) for number in range(5)}
    trees.write(src, files)
    with mounts.tmpfs(tmp_path / "small", "1m") as small:
        move(src, small, code=1)
    assert trees.read(src) == files


def test_from_python_with_a_dry_run_first(src, dst, tmp_path):
    trees.write(src, FILES)
    stamps = trees.stamps(src)
    assert library.move(src, dst, dry_run=True, state_dir=tmp_path / "state").removed == 3
    assert trees.stamps(src) == stamps and not dst.exists()
    result = library.move(src, dst, state_dir=tmp_path / "state")
    assert (result.ok, result.removed, trees.read(dst)) == (True, 3, FILES)
