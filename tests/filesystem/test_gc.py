"""gc on file systems: below a path, and where the journal's jobs wrote."""

import os
import time

import pytest

from tests.support import trees
from tests.support.command import wait_until
from tests.support.intercept import Hold, intercept, is_a, kill_at
from tests.support.trees import Symlink

FILE, STAGE, LINK = (f".efsync-01234567-{digit * 20}" for digit in "abc")
LOOKALIKES = {".efsync-notes": b"1", f"{FILE}.bak": b"2", f"x{FILE}": b"3", "d/ordinary": b"4"}


@pytest.fixture
def littered(dst, tmp_path):
    elsewhere = trees.write(tmp_path / "elsewhere", {FILE: "not below the target"})
    trees.write(dst, LOOKALIKES | {FILE: "12345", f"d/{STAGE}/deep/f": "1234567"})
    trees.write(dst, dict.fromkeys([LINK, "link", f"d/{STAGE}/link"], Symlink(str(elsewhere))))
    yield dst
    assert (elsewhere / FILE).exists()


def actions(result):
    return sorted(event["action"] for event in result.of("temporary"))


def test_only_hidden_temporaries_are_removed(efsync, littered):
    result = efsync("gc", littered, "--older-than=0", "--json")
    assert actions(result) == ["removed"] * 3 and result.counts("removed", "kept") == (3, 0)
    assert [event["bytes"] for event in result.of("temporary") if event["path"].endswith(FILE)] == [5]
    assert trees.read(littered) == LOOKALIKES and trees.hidden(littered) == []


def test_recent_ones_are_kept_however_old_their_mtime(efsync, littered):
    for name in trees.walk(littered):
        trees.set_mtime(littered / name)
    before = trees.stamps(littered)
    result = efsync("gc", littered, "--json")
    assert actions(result) == ["kept"] * 3 and all(event["reason"] for event in result.of("temporary"))
    assert trees.stamps(littered) == before


def test_a_stage_is_as_recent_as_the_newest_entry_in_it(efsync, littered):
    time.sleep(6)  # Nothing but the clock can age a ctime.
    hold = Hold(is_a("stat", "open"))
    with intercept([littered], hold) as watch:
        running = efsync.start("gc", littered, "--older-than=5s", "--json", env=watch.env)
        hold.wait(running)
        (littered / f"d/{STAGE}/deep/f").write_text("still being written")
        hold.release()
        running.wait()
    assert trees.hidden(littered) == [f"d/{STAGE}"]


def test_a_dry_run_only_lists(efsync, littered):
    before = trees.stamps(littered)
    assert STAGE in efsync("gc", littered, "--older-than=0", "--dry-run").stdout
    assert trees.stamps(littered) == before


def test_the_temporaries_of_a_running_job_are_kept(efsync, src, dst):
    trees.write(src, {"f": "x", "g": "y"})
    hold = Hold(is_a("write"))
    with intercept([dst], hold) as watch:
        running = efsync.start("copy", src, dst, env=watch.env)
        hold.wait(running)
        assert set(actions(efsync("gc", dst, "--older-than=0", "--json"))) == {"kept"}
        hold.release()
        running.wait()
    trees.assert_mirror(src, dst)


def test_a_job_still_finishes_after_its_temporaries_were_collected(efsync, src, efs):
    trees.write(src, {"new/f": "x", "new/big": trees.noise(300_000), "big": trees.noise(300_000)})
    args = ["copy", src, efs.path, "--part-size=64K"]
    assert kill_at(efsync, args, [efs.path], is_a("write"), 6)
    assert set(actions(efsync("gc", efs.path, "--older-than=0", "--json"))) == {"removed"}
    assert trees.hidden(efs.backing) == []
    efsync(*args)
    trees.assert_mirror(src, efs.backing)


def test_with_no_target_it_finds_what_the_journals_dead_jobs_left(efsync, src, efs):
    trees.write(src, {"new/f": "x", "new/big": trees.noise(300_000)})
    # A tree, and one file into the directory above it.
    for source, destination in ((src, efs.path / "tree"), (src / "new/big", efs.path / "one")):
        args = ["copy", source, destination, "--part-size=64K"]
        assert kill_at(efsync, args, [efs.path], is_a("write"), 3)
    left = [name for name in trees.hidden(efs.backing) if name.count(".efsync-") == 1]  # the outermost
    assert {name.startswith("tree/") for name in left} == {True, False}
    trees.write(efs.path, {f"tree/{FILE}": "of a job on another host"})

    found = efsync("gc", "--json").of("temporary")
    assert {(each["action"], each["path"]) for each in found} == {("kept", f"{efs.path}/{n}") for n in left}
    assert efsync("gc", "--older-than=0", "--json").counts("removed", "kept") == (len(left), 0)
    assert trees.hidden(efs.backing) == [f"tree/{FILE}"]


def test_a_missing_path_is_an_error(efsync, dst):
    assert str(dst) in efsync("gc", dst, code=1).stderr


def test_with_no_target_it_finds_what_a_killed_stream_left(efsync, local_dst):
    local_dst.mkdir(exist_ok=True)
    running = efsync.start(
        "copy",
        "-",
        local_dst / "f",
        "--part-size=64K",
        "--multipart-threshold=64K",
        "--bwlimit=256K",
        input=bytes(64 << 20),
    )
    wait_until(lambda: trees.hidden(local_dst) and efsync("status", "--json").of("job"), "the hidden file")
    running.kill()
    running.wait(None)
    efsync("gc", "--older-than=0")
    assert not os.listdir(local_dst)
