"""--from-command publishes a command's output only if the command succeeds."""

import signal
import sys
from pathlib import Path

import pytest

import efsync as library
from tests.support import trees
from tests.support.command import wait_until

PART = 5 << 20
IN_PARTS = f"--part-size={PART}"


def test_a_command_that_fails_leaves_the_old_object_and_no_upload(efsync, bucket):
    url, large = bucket.url("dump"), f"head -c {2 * PART + 1} /dev/zero"
    result = efsync("copy", "--from-command", f"echo note >&2; {large} # secret", url, IN_PARTS)
    assert "note" in result.stderr
    assert "secret" not in result.stdout + result.stderr

    for command, cause in [
        (f"{large}; echo more; exit 3", "exited with 3"),
        ("(echo half; false) | cat", "exited with 1"),
        ("echo half; kill -9 $$", "was killed"),
        ("true", "--allow-empty-source"),
    ]:
        assert cause in efsync("copy", "--from-command", command, url, IN_PARTS, code=1).stderr
    assert (bucket.contents(), bucket.uploads()) == ({"dump": bytes(2 * PART + 1)}, {})


def test_an_interrupted_copy_ends_its_command(efsync, tmp_path):
    pid = tmp_path / "pid"
    running = efsync.start("copy", "--from-command", f"echo $$ > {pid}; exec sleep 600", tmp_path / "dump")
    wait_until(lambda: pid.exists() and pid.read_text())
    running.send_signal(signal.SIGTERM)
    running.wait(code=128 + signal.SIGTERM)
    assert not Path(f"/proc/{int(pid.read_text())}").exists()
    assert not (tmp_path / "dump").exists()


def test_the_library_runs_a_command_only_when_its_output_is_wanted(tmp_path):
    dst, ran = tmp_path / "dst", tmp_path / "ran"

    def copy(command, to=dst / "dump", **options):
        return library.copy_from_command(command, to, state_dir=tmp_path / "state", **options)

    assert copy([sys.executable, "-c", "print('$HOME')"]).copied == 1
    assert copy(f"touch {ran}", no_overwrite=True).skipped == 1
    assert copy(f"touch {ran}", dry_run=True).ok
    assert "cannot run" in copy([str(tmp_path / "missing")]).errors[0].message
    for command, to in [(" ", dst / "dump"), (f"touch {ran}", dst), (f"touch {ran}", "-")]:
        with pytest.raises(library.UsageError):
            copy(command, to)
    assert (trees.read(dst), ran.exists()) == ({"dump": b"$HOME\n"}, False)
