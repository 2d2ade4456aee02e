"""Results, events and errors."""

import pytest

import efsync
from tests.support import trees


@pytest.fixture(autouse=True)
def private_journal(monkeypatch, tmp_path):
    monkeypatch.setenv("EFSYNC_STATE_DIR", str(tmp_path / "state"))


@pytest.fixture
def src(tmp_path):
    return trees.write(tmp_path / "src", {"a": b"aaa", "d/b": b"bb"})


def test_copy_and_verify_report_events_and_return_the_summary(src, tmp_path):
    dst, events = tmp_path / "dst", []
    result = efsync.copy(str(src), dst, processes=2, verbose=True, on_event=events.append)
    trees.assert_mirror(src, dst)
    assert (result.ok, result.copied, result.bytes) == (True, 2, 5)
    assert isinstance(events[0], efsync.Start)
    assert {event.path for event in events if isinstance(event, efsync.File)} == {"a", "d/b"}
    assert events[-2:] == [efsync.Progress(2, 2, 5, 5, scanning=False), result]

    (dst / "a").unlink()
    found = efsync.verify(src, str(dst))
    assert (found.ok, found.exit_code, found.matched) == (False, 3, 1)
    assert [(each.path, each.kind) for each in found.differences] == [("a", "missing")]


def test_a_file_that_fails_is_in_the_result_and_a_run_that_cannot_start_raises(src, tmp_path):
    result = efsync.copy(src, trees.write(tmp_path / "dst", {"a/in the way": b""}))
    assert (result.ok, result.copied, [error.path for error in result.errors]) == (False, 1, ["a"])
    with pytest.raises(efsync.SourceNotFoundError):
        efsync.copy(tmp_path / "absent", tmp_path / "dst")
    with pytest.raises(efsync.UsageError):
        efsync.copy(src, src)
    with pytest.raises(efsync.UsageError, match="direction"):
        efsync.resume("uploads")


def test_a_job_that_a_callback_ended_shows_in_status_and_resumes(tmp_path):
    src, dst = trees.write(tmp_path / "src", {"large": trees.noise(8 << 20)}), tmp_path / "dst"

    def give_up(event):
        if isinstance(event, efsync.Progress) and event.bytes:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        efsync.copy(src, dst, part_size="64K", bwlimit="1M", on_event=give_up)
    [job] = efsync.status()
    assert (job.state, job.destination, job.open_transfers) == ("interrupted", str(dst), 1)
    litter = efsync.gc(dst, older_than=0, dry_run=True)
    assert [each.path.rpartition("/")[2] for each in litter.temporaries] == trees.hidden(dst)

    assert efsync.resume("upload").copied == 0
    result = efsync.resume(bwlimit=0)
    assert result.copied == 1 and result.bytes_resumed
    trees.assert_mirror(src, dst)
    assert efsync.status() == []
