"""What people see of a run's events."""

import os
import sys

import pytest

from efsync.cli.output import Output
from efsync.cli.progress import ProgressBar
from efsync.core.events import Notice, Progress, Start
from efsync.core.results import CopyResult, MoveResult

MIB = 1 << 20


@pytest.fixture
def frame(capsys, monkeypatch):
    """Draws one event, ten seconds into a run, and returns the line."""
    monkeypatch.setattr(os, "get_terminal_size", lambda descriptor: os.terminal_size((80, 24)))

    def draw(event):
        monkeypatch.setattr(sys.stderr, "fileno", lambda: 2)
        bar = ProgressBar()
        bar._started -= 10
        bar.draw(event)
        line = capsys.readouterr().err.rpartition("\r")[2]
        bar.close()
        return line

    return draw


def test_no_percentage_or_eta_until_the_total_is_known(frame):
    line = frame(Progress(9, 9, MIB, MIB, scanning=True, phase="scanning"))
    assert line.startswith("scanning: 9/9+ files, 1.0 MiB") and "%" not in line and "ETA" not in line


def test_resumed_bytes_count_as_done_but_not_as_speed(frame):
    line = frame(Progress(0, 1, 900 * MIB, 1000 * MIB, scanning=False, bytes_resumed=899 * MIB))
    assert line.startswith(" 90%") and "KiB/s" in line and "MB" not in line
    minutes = int(line.partition("ETA ")[2].partition(":")[0])
    assert minutes >= 16  # 100 MiB, at 1 MiB in ten seconds


@pytest.mark.parametrize("done", [999, 1000])
def test_a_hundred_percent_means_that_nothing_is_left(frame, done):
    assert frame(Progress(1, 2, done, 1000, scanning=False)).startswith(" 99%")


def test_deleting_has_counts_of_its_own(frame):
    assert frame(Progress(5, 70, 9, 9, scanning=False, phase="deleting")).strip() == "deleting: 5/70 files"


def test_the_note_on_staging_comes_once_something_is_staged(capsys):
    output = Output({})
    output(Start("job", "a", "b", "ext4", "nfs4", 1, 1, staging=True, dry_run=False))
    output(Progress(0, 1, 0, 1, scanning=True))
    assert "staged" not in capsys.readouterr().out
    for staged in (1, 2):
        output(Progress(0, 1, 0, 1, scanning=True, staged=staged))
    assert capsys.readouterr().out.count("staged") == 1


def test_what_cannot_arrive_is_not_called_unchanged(capsys):
    Output({})(MoveResult(skipped=3, unsupported=2, pending=4, removed=1, kept=6))
    counts = "0 copied, 1 already in DST, 2 unsupported, 4 pending, 1 removed from SRC, 6 kept;"
    assert capsys.readouterr().out.startswith(counts)


@pytest.mark.parametrize(("flags", "lines"), [({}, 5), ({"verbose": True}, 101)])
def test_like_warnings_are_folded_into_a_count(capsys, flags, lines):
    output = Output(flags)
    for number in range(100):
        output(Notice("it vanished", f"file{number}"))
    output(Notice("another matter", "file0"))
    output(CopyResult())
    shown = capsys.readouterr().err.splitlines()
    assert len(shown) == lines
    assert ("97 more" in shown[-1] and "it vanished" in shown[-1]) == (not flags)
