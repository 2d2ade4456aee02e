"""What the command prints."""

import contextlib
import os
import re
import termios
import threading
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import trees
from tests.support.command import wait_until
from tests.support.intercept import Hold, intercept, is_a


@pytest.fixture(autouse=True)
def tree(src):
    trees.write(src, {"d/first": "12345", "second": "678"})


def test_plain_output_has_the_mapping_first_and_no_terminal_codes(efsync, src, dst):
    result = efsync("copy", src, dst, prefix=("sh", "-c", 'exec "$@" 2>&1', "sh"))
    lines = result.stdout.splitlines()
    assert str(src) in lines[0] and str(dst) in lines[0]
    assert re.search(r"\b2\b", lines[-1])
    assert not re.search("[\r\x1b]", result.stdout) and "d/first" not in result.stdout


def test_verbose_lists_each_file_that_changes(efsync, src, dst):
    efsync("copy", src / "second", f"{dst}/")
    listed = efsync("copy", src, dst, "-v").stdout
    assert "d/first" in listed and "second" not in listed


def test_quiet_prints_errors_only(efsync, src, dst):
    assert efsync("copy", src, dst, "-q").output == ""
    trees.write(src, {"blocked": "x"})
    trees.write(dst, {"blocked/inner": "y"})
    result = efsync("copy", src, dst, "-q", code=1)
    assert result.stdout == "" and "blocked" in result.stderr


def test_json_runs_from_start_to_summary(copy, src, dst):
    result = copy(src, dst, "-P3", "--threads=5")
    start, summary = result.events[0], result.summary
    assert (start["event"], start["processes"], start["threads"]) == ("start", 3, 5)
    assert start["job"] and start["source_kind"] and start["destination_kind"]
    assert summary.pop("seconds") > 0
    times = [datetime.fromisoformat(event.pop("time")) for event in result.events]
    assert times == sorted(times) and abs(datetime.now(UTC) - times[0]) < timedelta(minutes=5)
    nothing = ["skipped", "deleted", "failed", "bytes_resumed", "mended", "unchecked", "exit_code"]
    nothing += ["unsupported", "pending", "pending_bytes", "verified"]
    expected = {"event": "summary", "copied": 2, "bytes": 8, "dry_run": False, "interrupted": False}
    assert summary == expected | dict.fromkeys(nothing, 0)
    assert result.of("file") == []


@pytest.mark.parametrize(("source", "code"), [("missing", 1), (".", 2)])
def test_json_reports_a_run_that_cannot_start(copy, src, source, code):
    (error,) = copy(src / source, src, code=code).of("error")
    assert str(src) in error["message"]


@contextlib.contextmanager
def terminal(columns):
    """Yields a command prefix that sends stderr to a pseudo-terminal, and what has been shown there."""
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (24, columns))
    shown = bytearray()

    def collect():
        with contextlib.suppress(OSError):  # EIO: the other end is closed.
            while chunk := os.read(master, 4096):
                shown.extend(chunk)

    reader = threading.Thread(target=collect)
    reader.start()
    try:
        yield ("sh", "-c", 'exec "$@" 2>"$0"', os.ttyname(slave)), shown
    finally:
        os.close(slave)
        reader.join()
        os.close(master)


def test_a_terminal_gets_one_display_that_fits(efsync, src, dst):
    trees.write(src, {f"d/{n}": trees.noise(100_000) for n in range(8)})
    hold = Hold(is_a("write"), skip=5)
    with terminal(80) as (prefix, shown), intercept([dst], hold) as watch:
        running = efsync.start("copy", src, dst, env=watch.env, prefix=prefix)
        try:
            wait_until(lambda: re.search(rb"\r[^\r\n]* files", shown), "the display")
        finally:
            hold.release()
            running.wait()
    frames = [frame for frame in re.findall("\r([^\r\n]+)", shown.decode()) if "B/s" in frame]
    assert "10/10 files" in frames[-1] and "ETA" in frames[-1]
    assert max(len(frame.rstrip()) for frame in frames) <= 80


def test_a_reader_that_goes_away_does_not_stop_the_copy(efsync, src, dst):
    trees.write(src, {f"d/{'x' * 200}{n}": "" for n in range(1000)})
    into_head = ("bash", "-c", 'set -o pipefail; "$@" | head -n 1', "bash")
    result = efsync("copy", src, dst, "-v", prefix=into_head)
    assert "BrokenPipe" not in result.stderr
    assert trees.read(dst) == trees.read(src)


def test_version_and_help(efsync):
    assert re.fullmatch(r"efsync \d+\.\d+\S*\n", efsync("--version").stdout)
    overview = efsync("--help").stdout
    for command in ("copy", "sync", "upload", "download", "status", "gc", "verify", "bench", "doctor"):
        assert re.search(rf"\b{command}\b", overview)
    assert re.search(r"efsync copy /\S+", efsync("copy", "--help").stdout)


def test_a_copy_between_file_systems_imports_nothing_of_aws(efsync, src, dst):
    imported = efsync("copy", src, dst, "-P2", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "efsync.engine" in imported
    assert not re.findall(r"\b(?:boto3|botocore|awscrt|fsspec)\b", imported)
