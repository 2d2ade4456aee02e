"""--incremental, --watch and --verify."""

import errno
import os
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

import efsync as library
from efsync.core.model import Entry, Kind
from efsync.journal.catalogue import Catalogue, CatalogueFile
from efsync.work.incremental import digest_of
from tests.support import mounts, needs, trees
from tests.support.intercept import Once, always, intercept, is_a, kill_at
from tests.support.routes import WRITES

TREE = {f"{top}/{middle}/{name}": name * 4 for top in "abc" for middle in "xy" for name in "fg"}
PASS = ("--incremental", "--delete")


def aged(root):
    time.sleep(0.06)  # only the clock makes a ctime old enough to be trusted
    return root


def rewrite(path, content):
    """Under its old size and mtime."""
    before = path.stat()
    path.write_text(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def warnings(result):
    return " ".join(event["message"] for event in result.of("warning"))


def test_a_pass_asks_only_about_changed_directories_and_catches_a_rewrite(copy, src, efs):
    dst = efs.path / "dst"
    trees.write(src, TREE | {f"many/{number}/f": "x" for number in range(100)})
    copy(aged(src), dst, *PASS)
    rewrite(src / "a/x/f", "FFFF")
    (src / "b/y/g").unlink()
    trees.write(src, {"b/y/new/h": "h"})
    efs.counts()
    result = copy(aged(src), dst, *PASS, "--verify")
    assert sum(efs.counts().values()) < 200  # to list `many` alone takes more
    assert result.counts("copied", "verified", "deleted", "skipped") == (2, 2, 1, 110)
    assert not warnings(result)
    trees.assert_mirror(src, efs.backing / "dst")
    # Both paths take the same digests, so one can follow the other.
    result = copy(src, dst, *PASS, env={"EFSYNC_PURE_PYTHON": "1"})
    assert result.counts("copied", "mended", "skipped") == (0, 0, 112)
    assert sum(efs.counts().values()) < 30


def test_any_doubt_makes_a_full_pass(copy, efsync, src, dst, tmp_path):
    copy(aged(trees.write(src, TREE)), dst, *PASS)
    (catalogue,) = (efsync.state_dir / "catalogues").iterdir()

    def from_a_newer_release():
        with closing(sqlite3.connect(catalogue)) as database:
            database.execute("PRAGMA user_version = 99")

    doubts = [
        (lambda: None, ""),
        (catalogue.unlink, "no catalogue yet"),
        (lambda: catalogue.write_bytes(trees.noise(20_000)), "was damaged"),
        (lambda: (dst / "stranger").touch(), "first level"),
        (lambda: copy(trees.write(tmp_path / "other", {"z": "z"}), dst / "c/y"), "another copy"),
        (from_a_newer_release, "newer efsync"),
    ]
    for cause, said in doubts:
        (dst / "a/x/f").write_text("changed behind its back")
        cause()
        result = copy(src, dst, *PASS)
        assert said in warnings(result) and result.counts("copied") == (bool(said),)
    trees.assert_mirror(src, dst)


def test_what_failed_or_was_not_deleted_comes_up_again(copy, src, dst):
    copy(aged(trees.write(src, TREE)), dst, *PASS)
    rewrite(src / "a/x/f", "FFFF")
    (src / "c/y/g").unlink()
    assert copy(aged(src), dst, *PASS, "-n").counts("copied", "deleted") == (1, 1)
    with intercept([src], always(is_a("open", named="f"), errno.EIO)) as watch:
        assert copy(src, dst, *PASS, env=watch.env, code=1).counts("failed", "deleted") == (1, 0)
    copy(src, dst, *PASS, "--max-delete", "0", code=1)
    result = copy(src, dst, *PASS)
    assert result.counts("deleted") == (1,) and not warnings(result)
    trees.assert_mirror(src, dst)


def test_directories_that_are_swapped_during_a_pass_and_back_are_compared_by_content(efsync, src, dst):
    def swap():
        (src / "a").rename(src / "aside")
        (src / "b").rename(src / "a")
        (src / "aside").rename(src / "b")

    def run(**more):
        options = {"state_dir": efsync.state_dir, "scheduler": "inline", **more}
        assert library.copy(aged(src), dst, incremental=True, **options).ok

    for name in ("a/deep/f", "b/deep/f"):
        trees.set_mtime(trees.write(src, {name: name}) / name)
    run()
    for name in ("a/deep/f", "b/deep/f"):
        rewrite(src / name, name.upper())
    run(on_event=lambda event: isinstance(event, library.Start) and swap())  # that is, after the scan
    swap()
    run()
    trees.assert_mirror(src, dst)


def test_towards_s3(route):
    job, files = route("upload"), {name: content.encode() for name, content in TREE.items()}
    job.src.write(files)
    aged(job.src.path)
    job.copy(*PASS)
    assert job.verify("--incremental").counts("matched") == (12,)
    rewrite(job.src.path / "a/x/f", "FFFF")
    job.src.remove("b/y/g")
    del files["b/y/g"]
    aged(job.src.path)
    result = job.copy(*PASS, "--verify")
    assert result.counts("copied", "verified", "deleted", "skipped") == (1, 1, 1, 10) and not warnings(result)
    job.assert_holds(files | {"a/x/f": b"FFFF"})
    job.dst.write({"c/x/f": b"ABCD"})
    assert job.copy(*PASS).counts("copied") == (0,), "it looked at a directory that had not changed"
    assert [each["path"] for each in job.verify("--incremental", code=3).of("difference")] == ["c/x/f"]


def test_a_pass_leaves_the_markers_on_its_way_alone(route):
    job, flags = route("upload"), (*PASS, "--dir-markers=all")
    job.src.write({"a/b/c/f": b"1", "a/b/other/f": b"2", "a/empty": None})
    (job.src.path / "a").chmod(0o700)
    aged(job.src.path)
    job.copy(*flags)
    (job.src.path / "a/b/c/f").write_bytes(b"11")
    aged(job.src.path)
    job.proxy.reset()
    job.copy(*flags)
    assert [request.key.rpartition("dst/")[2] for request in job.proxy.requests(*WRITES)] == ["a/b/c/f"]
    job.verify("--dir-markers=all")


def test_verify_reads_only_what_changed_on_either_side_since_it_matched(copy, efsync, src, dst):
    def verify(code=0):
        result = efsync("verify", aged(src), dst, "--incremental", "--json", code=code)
        return result.summary["bytes"], sorted(each["path"] for each in result.of("difference"))

    copy(trees.write(src, TREE), dst)
    assert verify() == (48, [])
    assert verify() == (0, [])
    rewrite(src / "a/x/f", "FFFF")
    rewrite(dst / "c/y/g", "GGGG")
    assert verify(3) == verify(3) == (8, ["a/x/f", "c/y/g"])
    copy(src, dst, "--checksum")
    assert verify() == (8, [])
    assert verify() == (0, [])


@pytest.mark.parametrize("command", ["copy", "move"])
def test_a_copy_that_reads_back_wrong_fails_and_is_sent_again(efsync, src, efs, command):
    """The server's file is damaged behind the client's cache."""
    dst, files = trees.write(efs.path / "dst", {}), {"bad": b"1234", "good": b"5678"}
    trees.write(src, files)
    damage = Once(is_a("open", named="bad"), lambda call: rewrite(efs.backing / "dst/bad", "XXXX"))
    with intercept([dst], damage) as watch:
        result = efsync(command, src, dst, "--verify", "--json", env=watch.env, code=1)
    assert [(each["path"], "read back" in each["message"]) for each in result.of("error")] == [("bad", True)]
    assert (src / "bad").exists() and trees.read(efs.backing / "dst") == {"good": b"5678"}
    assert efsync(command, src, dst, "--verify", "--json").counts("copied", "verified") == (1, 1)
    assert trees.read(efs.backing / "dst") == files


def test_what_a_killed_run_did_not_read_back_is_compared_by_the_next(copy, efsync, src, efs):
    dst = trees.write(efs.path / "dst", {})
    arguments = ["copy", trees.write(src, {"f": "1234"}), dst, "--verify"]
    assert kill_at(efsync, arguments, [dst], is_a("open", named="f"), 0)
    rewrite(efs.backing / "dst/f", "XXXX")
    assert copy(src, dst, "--verify").counts("copied", "verified") == (1, 1)


def test_watch_rides_out_a_refused_pass_and_ends_on_sigterm(efsync, src, tmp_path):
    needs.mounting()
    trees.write(src, TREE)
    passes = []

    def next_pass(matches):
        seen = max((each["number"] for each in passes), default=0)
        event = running.wait_for_event(lambda e: e["event"] == "pass" and e["number"] > seen and matches(e))
        passes.append(event)

    with mounts.tmpfs(tmp_path / "volume") as volume:
        dst = volume / "dst"
        running = efsync.start(
            "copy", src, dst, "--delete", "--watch", "0.1s", "--scheduler=inline", "--json"
        )
        next_pass(lambda each: each["copied"] == 12)
        src.rename(tmp_path / "away")
        src.mkdir()  # as when its volume is unmounted
        running.wait_for_event(lambda each: "--allow-empty-source" in each.get("message", ""))
        assert len(trees.read(dst)) == 12
        (tmp_path / "away/a/x/f").unlink()
        (tmp_path / "away").rename(src)
        next_pass(lambda each: each["deleted"] == 1 and not each["failed"])
        trees.assert_mirror(src, dst)
    running.wait_for_event(lambda each: "mounts have changed" in each.get("message", ""))
    running.send_signal(signal.SIGTERM)
    assert running.wait(code=None).counts("copied", "deleted") == (12, 1)
    assert not dst.exists()


def test_watch_prints_a_line_for_each_pass_and_status_and_gc_know_its_catalogue(
    copy, efsync, src, dst, tmp_path
):
    log = tmp_path / "log"
    running = efsync.start(
        "copy", aged(trees.write(src, TREE)), dst, "--watch", "1h", "--log-file", log, "--json"
    )
    running.wait_for_event(lambda each: each["event"] == "pass")
    running.send_signal(signal.SIGTERM)
    assert running.wait(code=0).counts("copied", "interrupted") == (12, False)
    assert "Pass 1: 12 copied; 48 B in" in log.read_text()
    assert not warnings(copy(src, dst, "--incremental", "--verify")), "the cut-over began a new catalogue"
    (listed,) = efsync("status", "--json").of("catalogue")
    assert (listed["source"], listed["destination"], listed["files"]) == (str(src), str(dst), 12)
    assert efsync("gc", "--json").counts("removed") == (0,)
    assert efsync("gc", "--older-than", "0", "--json").counts("removed") == (1,)
    assert not efsync("status", "--json").of("catalogue")


def test_what_cannot_be_incremental_is_refused(efsync, src, dst):
    trees.write(src, {"f": "1"})
    for said, *arguments in [
        ("a directory on a file system", "copy", src / "f", dst, "--incremental"),
        ("with a stream", "copy", "-", dst, "--verify"),
        ("before it removes", "move", src, dst, "--incremental"),
        ("--dry-run", "copy", src, dst, "--watch", "5m", "-n"),
        ("need SRC and DST", "copy", "--resume", "--incremental"),
    ]:
        assert said in efsync(*arguments, code=2).stderr
    assert not dst.exists()


def test_a_catalogue_of_format_1_opens_and_its_digests_hold(tmp_path):
    file = CatalogueFile(str(tmp_path), "stored")
    os.mkdir(tmp_path / "catalogues")
    with closing(sqlite3.connect(file.path)) as database:
        database.executescript(Path(__file__).with_name("catalogue_1.sql").read_text())
    digest = digest_of(Entry("é", Kind.FILE, 5, 10**18, 0o100644, 1000, 100, 10**18 + 1, inode=77))
    with closing(Catalogue(file)) as catalogue:
        assert catalogue.about[:3] == ("copy", "/data", "/mnt/efs/data")
        rows = [("", 2, 7, digest, 1, 5, 10**18 + 1), ("d", 3, 8, 0, 0, 0, 0), ("e", 4, 9, 0, 0, 0, 0)]
        catalogue.add_scan(rows)
        found = [(each.path, each.is_same, each.since_ns) for each in catalogue.scanned()]
        assert found == [("", True, 10**18 + 2), ("d", False, 9), ("e", False, None)]
        assert catalogue.suspects() == ["d/failed"]
