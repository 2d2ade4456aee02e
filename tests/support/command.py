"""Runs the installed efsync command in real processes, cut off from the caller's settings."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

PATIENCE = 60  # Seconds. Only a hang ever uses them up.


def executable():
    search = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    found = os.environ.get("EFSYNC_TEST_COMMAND") or shutil.which("efsync", path=search)
    assert found, "efsync is not installed; run the tests with scripts/test"
    return found


def wait_until(condition, what="the condition"):
    """Poll for a state that no event announces, and return the condition's value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def _process_state(pid):
    """The state letter and the parent's id, or None once the process is gone."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:2]
    except (OSError, ValueError):
        return None
    return state, int(parent)


def alive(pid):
    found = _process_state(pid)
    return found is not None and found[0] != b"Z"


def children(pid):
    states = {int(name): _process_state(name) for name in os.listdir("/proc") if name.isdigit()}
    return [child for child, found in states.items() if found and found[1] == pid]


@dataclass
class Result:
    args: list[str]
    code: int  # Negative: ended by that signal.
    stdout_bytes: bytes
    stderr_bytes: bytes

    @property
    def stdout(self):
        return os.fsdecode(self.stdout_bytes)

    @property
    def stderr(self):
        return os.fsdecode(self.stderr_bytes)

    @property
    def output(self):
        return self.stdout + self.stderr

    @cached_property
    def events(self):
        assert "--json" in self.args, "pass --json to get events"
        # Strict decoding: every line must be valid UTF-8 and valid JSON.
        return [json.loads(line.decode()) for line in self.stdout_bytes.splitlines()]

    @property
    def summary(self):
        assert self.events and self.events[-1]["event"] == "summary", f"no summary from {self}"
        return self.events[-1]

    def of(self, event):
        """The events of one kind."""
        return [each for each in self.events if each["event"] == event]

    def counts(self, *fields):
        return tuple(self.summary[field] for field in fields)

    def __repr__(self):
        return f"efsync {self.args}: exit {self.code}\n{self.stdout[-3000:]}\n{self.stderr[-3000:]}"


class Running:
    """A command that has been started. Its output is collected as it comes."""

    def __init__(self, args, prefix, env, cwd, input):
        self.args = [os.fsdecode(arg) if isinstance(arg, bytes) else str(arg) for arg in args]
        self.process = subprocess.Popen(
            [*map(str, prefix), executable(), *self.args],
            stdin=subprocess.DEVNULL if input is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=env,
            cwd=cwd,
            start_new_session=True,
        )
        self.pid = self.process.pid
        self._stdout, self._stderr = bytearray(), bytearray()
        self._readers = [
            _in_thread(_drain, self.process.stdout, self._stdout),
            _in_thread(_drain, self.process.stderr, self._stderr),
        ]
        if input is not None:
            _in_thread(_feed, self.process.stdin, os.fsencode(input) if isinstance(input, str) else input)

    def poll(self):
        return self.process.poll()

    def send_signal(self, number):
        """Signal the orchestrator alone."""
        self.process.send_signal(number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def interrupt(self):
        """Ctrl-C: a terminal signals the whole process group."""
        os.killpg(self.pid, signal.SIGINT)

    def workers(self):
        return [worker for launcher in children(self.pid) for worker in children(launcher)]

    def wait_for_event(self, matches):
        """Return the first JSON event that `matches` accepts, waiting for it if need be."""

        def found():
            ended = not self._readers[0].is_alive()
            events = map(json.loads, bytes(self._stdout).split(b"\n")[:-1])
            event = next(filter(matches, events), None)
            assert event or not ended, f"ended without the event: {self.wait(code=None)}"
            return event

        return wait_until(found, "an event")

    def wait(self, code=0):
        """Wait for the command, and for every process that shares its output."""
        self.process.wait(PATIENCE)
        for reader in self._readers:
            reader.join(PATIENCE)
            assert not reader.is_alive(), f"a process outlived efsync {self.args}"
        result = Result(self.args, self.process.returncode, bytes(self._stdout), bytes(self._stderr))
        assert code is None or result.code == code, f"expected exit {code} from {result}"
        assert "--debug" in self.args or "Traceback (most recent call" not in result.stderr, str(result)
        return result

    def stop(self):
        """End whatever a failed test left of this command's own process group."""
        if self.poll() is None or any(reader.is_alive() for reader in self._readers):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.process.wait(PATIENCE)


def _in_thread(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def _drain(pipe, into):
    with pipe:
        while chunk := pipe.read(1 << 16):
            into += chunk


def _feed(pipe, data):
    rest = memoryview(data)
    with pipe, contextlib.suppress(BrokenPipeError):
        while rest:
            rest = rest[pipe.write(rest) :]


class Command:
    """Call it to run efsync to its end. In `env`, a value of None removes the variable."""

    def __init__(self, home):
        self.home = Path(home)
        self.state_dir = self.home / "state"
        self._started = []
        # Bound but never listening: a run that is given no endpoint is refused here, on loopback.
        self._dead_end = socket.socket()
        self._dead_end.bind(("127.0.0.1", 0))
        self.env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "EFSYNC_STATE_DIR": str(self.state_dir),
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._dead_end.getsockname()[1]}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH", "TMPDIR"):
            if name in os.environ:
                self.env[name] = os.environ[name]

    def __call__(self, *args, code=0, **how):
        return self.start(*args, **how).wait(code)

    def start(self, *args, env=None, cwd=None, input=None, prefix=()):
        merged = {name: str(value) for name, value in (self.env | (env or {})).items() if value is not None}
        self._started.append(Running(args, prefix, merged, cwd or self.home, input))
        return self._started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for running in self._started:
            running.stop()
        self._dead_end.close()
