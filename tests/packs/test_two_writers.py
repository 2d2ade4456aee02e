"""A run is held at one request while other runs change or prune the archive."""

import pytest

from tests.packs.archives import restored, snapshots_of
from tests.support import faults, trees
from tests.support.faults import Hold

pytestmark = pytest.mark.minio


@pytest.fixture
def url(bucket):
    return "pack:" + bucket.url("a")


def held_at_commit(efsync, proxy, *arguments):
    hold = Hold()
    proxy.on(hold, "PutObject", where=lambda request: "/snapshots/" in request.key)
    running = efsync.start(*arguments, env={"EFSYNC_STATE_DIR": efsync.home / "other host"})
    hold.wait()
    return running, hold


def test_both_runs_commit_and_gc_spares_the_running_one(efsync, proxy, url, tmp_path):
    start = {"both": "0", "emptied/old": "0", "kept/old": "0", "deleted": "0"}
    efsync("copy", trees.write(tmp_path / "start", start), url)
    slow = trees.write(tmp_path / "slow", {"both": "slow", "slow": "1", "kept/slow": "1"})
    running, hold = held_at_commit(efsync, proxy, "copy", slow, url, "--delete")

    efsync("rm", "-r", "--yes", f"{url}/kept")
    fast = {"both": "fast!", "fast": "2", "emptied/fast": "2", "deleted": "rewritten"}
    efsync("copy", trees.write(tmp_path / "fast", fast), url)
    assert "is running" in efsync("gc", url, "--keep=0", "--older-than=0").stderr
    hold.release()

    assert "another run wrote both" in running.wait().stderr
    everything = {name: text.encode() for name, text in fast.items()} | trees.read(slow)
    assert trees.read(restored(efsync, url, tmp_path / "out")) == everything
    *_, before, last = snapshots_of(efsync, url)
    assert last["files"] == len(everything)
    assert (
        restored(efsync, f"{url}/both", tmp_path / "both", "--as-of", before["taken"]).read_text() == "fast!"
    )


@pytest.mark.parametrize(("slow", "fast"), [("move", "move"), ("copy", "move"), ("move", "copy")])
def test_an_only_copy_is_never_replaced_unseen(efsync, proxy, url, tmp_path, slow, fast):
    files = {"name": b"slow", "file or directory/in": b"slow", "own": b"slow"}
    running, hold = held_at_commit(efsync, proxy, slow, trees.write(tmp_path / "slow", files), url, "--json")
    efsync(fast, trees.write(tmp_path / "fast", {"name": "fast", "file or directory": "fast"}), url)
    hold.release()

    assert {"name", "file or directory/in"} <= {error["path"] for error in running.wait(code=1).of("error")}
    assert trees.read(tmp_path / "slow") == files
    assert trees.read(restored(efsync, url, tmp_path / "out")) == {
        "name": b"fast",
        "file or directory": b"fast",
        "own": b"slow",
    }


def test_a_commit_whose_reply_is_lost_counts_once(efsync, proxy, url, tmp_path):
    lost = proxy.on(faults.lose_reply, "PutObject", where=lambda request: "/snapshots/" in request.key)
    efsync("move", trees.write(tmp_path / "src", {"a": "1"}), url)
    assert lost.hits and [each["files"] for each in snapshots_of(efsync, url)] == [1]
    assert trees.read(tmp_path / "src") == {}


def test_a_move_within_one_archive_under_two_addresses_is_refused(efsync, proxy, url, tmp_path):
    efsync("copy", trees.write(tmp_path / "src", {"a": "1"}), url)
    efsync("move", url, url, "--source-endpoint-url", proxy.second_url, code=2)
    assert efsync("ls", url).stdout == "a\n"
