"""efsync.scan."""

import os
import subprocess
import sys
import threading

import pytest

import efsync
from tests.support import trees
from tests.support.command import PATIENCE, children


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    files = {f"d{n % 60}/f{n}.{'log' if n % 3 else 'txt'}": b"" for n in range(3000)}
    return trees.write(tmp_path_factory.mktemp("scan"), files), files


def test_it_yields_what_the_filters_select(tree):
    root, files = tree
    found = [
        entry.path for entry in efsync.scan(root, include="*.txt", exclude="/d0/") if entry.kind == "file"
    ]
    assert sorted(found) == sorted(
        name for name in files if name.endswith(".txt") and not name.startswith("d0/")
    )
    assert len(list(efsync.scan(root, recursive=False, scheduler="inline"))) == 60


@pytest.mark.parametrize("how", ["close", "drop"])
def test_it_starts_late_waits_for_its_reader_and_stops_when_closed(tree, how):
    # What an earlier test left may end at any time, so only newcomers count.
    processes, threads = set(children(os.getpid())), set(threading.enumerate())

    def started():
        ours = {thread for thread in threading.enumerate() if thread.name.startswith("efsync")}
        return set(children(os.getpid())) - processes, ours - threads

    entries = efsync.scan(tree[0], processes=2)
    assert not any(started())
    next(entries)
    assert all(started())
    if how == "close":
        entries.close()
        assert list(entries) == []
    del entries
    assert not any(started())


def test_an_open_scan_does_not_keep_a_program_from_ending(tree):
    program = "import efsync, sys; entries = efsync.scan(sys.argv[1]); next(entries)"
    ended = subprocess.run([sys.executable, "-c", program, tree[0]], capture_output=True, timeout=PATIENCE)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_errors_are_never_silent(tree):
    listing = {"files_from": ["d0/f0.txt", "absent"], "scheduler": "inline"}
    found, failures = [], []
    with pytest.raises(efsync.EfsyncError, match=r"incomplete.*absent"):
        found.extend(entry.path for entry in efsync.scan(tree[0], **listing))
    assert "d0/f0.txt" in found
    list(efsync.scan(tree[0], on_error=failures.append, **listing))
    assert [failure.path for failure in failures] == ["absent"]
    with pytest.raises(efsync.SourceNotFoundError):
        next(efsync.scan(tree[0] / "absent"))
    with pytest.raises(efsync.UsageError, match="did you mean 'exclude'"):
        efsync.scan(tree[0], exlude="x")
