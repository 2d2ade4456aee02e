"""Streams, and the standard descriptors in the states that other programs leave them in."""

import array
import fcntl
import json
import os
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from tests.support import mounts, needs, trees
from tests.support.command import PATIENCE, executable, wait_until

DATA = trees.noise(300_000)


@pytest.fixture(params=["", "1"], ids=["buffered", "unbuffered"])
def env(request):
    return {"PYTHONUNBUFFERED": request.param or None}


@pytest.fixture
def file(src):
    return trees.write(src, {"f": DATA}) / "f"


@pytest.fixture
def spawn(efsync, env):
    """Starts the command on descriptors of the test's own."""
    started = []

    def start(*args, **descriptors):
        variables = efsync.env | {name: value for name, value in env.items() if value}
        started.append(subprocess.Popen([executable(), *args], env=variables, **descriptors))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def in_bash(script):
    return ("bash", "-c", script, "bash")


def waiting_in(pipe):
    count = array.array("i", [0])
    fcntl.ioctl(pipe, termios.FIONREAD, count)
    return count[0]


def state(process):
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[0]


def wait_until_stalled(process, condition):
    """Until the command sleeps on its pipe, or has wrongly given up on it."""
    wait_until(lambda: process.poll() is not None or (condition() and state(process) == "S"))


def small_pipe(blocking):
    read, write = os.pipe()
    fcntl.fcntl(write, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(write, blocking)
    return read, write


def drain(read):
    with open(read, "rb") as pipe:
        return pipe.read()


def feed_with_a_pause(spawn, args, first, second):
    read, write = os.pipe()
    os.set_blocking(read, False)
    os.write(write, first)
    process = spawn(*args, stdin=read)
    wait_until_stalled(process, lambda: not waiting_in(read))
    with open(write, "wb") as pipe:
        pipe.write(second)
    os.close(read)
    assert process.wait(PATIENCE) == 0


def test_a_pause_on_non_blocking_stdin_is_not_its_end(spawn, dst):
    feed_with_a_pause(spawn, ["copy", "-", dst], b"before ", b"after")
    assert dst.read_bytes() == b"before after"


def test_a_list_on_non_blocking_stdin_is_read_to_its_end(spawn, src, dst):
    trees.write(src, {"a": "1", "b": "2", "c": "3"})
    feed_with_a_pause(spawn, ["copy", src, dst, "--files-from", "-"], b"a\n", b"b\n")
    assert list(trees.read(dst)) == ["a", "b"]


@pytest.mark.parametrize("blocking", [True, False], ids=["stopped and continued", "non-blocking"])
def test_a_full_pipe_gets_every_byte(spawn, file, blocking):
    read, write = small_pipe(blocking)
    process = spawn("copy", file, "-", stdout=write)
    os.close(write)
    wait_until_stalled(process, lambda: waiting_in(read) == 4096)
    if blocking:  # this makes the waiting write return what it has done so far
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: state(process) == "T")
        process.send_signal(signal.SIGCONT)
    assert drain(read) == DATA
    assert process.wait(PATIENCE) == 0


def test_json_on_a_non_blocking_pipe_is_complete(spawn, src, dst):
    names = {f"{'x' * 200}{number}" for number in range(100)}
    trees.write(src, dict.fromkeys(names, ""))
    read, write = small_pipe(blocking=False)
    process = spawn("copy", src, dst, "--json", "-nv", "--scheduler=inline", stdout=write)
    os.close(write)
    wait_until_stalled(process, lambda: waiting_in(read))  # the next write is larger than the pipe
    events = [json.loads(line) for line in drain(read).splitlines()]
    assert {event["path"] for event in events if event["event"] == "file"} == names
    assert (events[-1]["event"], process.wait(PATIENCE)) == ("summary", 0)


def test_data_that_does_not_fit_on_the_disk_fails(efsync, env, file, tmp_path):
    needs.mounting()
    with mounts.tmpfs(tmp_path / "small", size="64k") as small:
        result = efsync("copy", file, "-", prefix=in_bash('"$@" >out'), cwd=small, env=env, code=1)
    assert "No space" in result.stderr


def test_json_that_cannot_be_written_fails_the_run_but_not_the_copy(efsync, env, file, dst):
    result = efsync("copy", file, dst, "--json", prefix=in_bash('"$@" >/dev/full'), env=env, code=1)
    assert "No space" in result.stderr and dst.read_bytes() == DATA


@pytest.mark.parametrize(
    "script",
    [
        'cat f | "$@" /dev/stdin out',
        '"$@" <(cat f) out',
        '"$@" f >(cat >out) && wait $!',
        'mkfifo p; cat f >p & "$@" p out',
        'mkfifo p; cat p >out & "$@" f p || { : >p; exit 1; }; wait',
        'mkdir d; mkfifo out; cat f >out & "$@" out d && mv d/out out',
        'ln -s /proc/self/fd/1 link; "$@" f link | cat >out',
    ],
)
def test_a_stream_by_name_works_as_a_dash_does(efsync, file, src, script):
    efsync("copy", prefix=in_bash(script), cwd=src)
    assert (src / "out").is_file() and (src / "out").read_bytes() == DATA


def test_a_descriptor_by_name_keeps_its_place_in_the_file(efsync, file, src):
    trees.write(src, {"out": "earlier ", "link": trees.Symlink("/proc/self/fd/1")})
    efsync("copy", "f", "link", prefix=in_bash('"$@" >>out'), cwd=src)
    assert (src / "out").read_bytes() == b"earlier " + DATA


def test_a_descriptor_that_is_not_open_is_refused(efsync, file):
    assert "not open" in efsync("copy", file, "/dev/fd/4", code=2).stderr


def test_stdin_cannot_serve_twice(efsync, src, dst):
    efsync("copy", "-", dst, "--exclude-from", "-", input="data\n", code=2)
    efsync("copy", src, dst, "--files-from", "-", "--exclude-from", "-", input="data\n", code=2)
    assert not dst.exists()


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_copy_needs_no_standard_descriptor(efsync, file, src, dst, closed):
    efsync("copy", src, dst, "-v", prefix=in_bash(f'exec "$@" {closed}'))
    trees.assert_mirror(src, dst)


def test_no_file_takes_the_number_of_a_closed_standard_descriptor(efsync, file, src, dst):
    closing = in_bash('exec "$@" <&- >&- 2>&-')
    running = efsync.start("copy", src, dst, "--bwlimit=10K", "-P1", prefix=closing)
    wait_until(lambda: running.poll() is not None or trees.hidden(dst))
    for pid in (running.pid, *running.workers()):
        assert {os.readlink(f"/proc/{pid}/fd/{number}") for number in range(3)} == {os.devnull}


def test_a_closed_stream_is_an_error_and_not_an_empty_one(efsync, file, dst):
    assert "closed" in efsync("copy", "-", dst, prefix=in_bash('"$@" <&-'), code=1).stderr
    assert not dst.exists()
    efsync("copy", file, "-", prefix=in_bash('"$@" >&-'), code=1)
