"""The library inside somebody else's program, which it must leave as it found it."""

import subprocess
import sys

import pytest

from tests.support import trees
from tests.support.command import PATIENCE

# No main guard: a worker that imported this script would print its last line again.
SCRIPT = """
import asyncio, gc, logging, os, resource, signal, sys, threading
from concurrent.futures import ThreadPoolExecutor
import efsync

def own_handler(number, frame):
    raise KeyboardInterrupt

def state():
    return (
        [signal.getsignal(number) for number in signal.Signals],
        signal.pthread_sigmask(signal.SIG_BLOCK, []),
        [line for line in open("/proc/self/status") if line.startswith("Umask")],
        resource.getrlimit(resource.RLIMIT_NOFILE),
        os.getcwd(), dict(os.environ), gc.get_threshold(), list(logging.root.handlers),
        sorted(os.listdir("/proc/self/fd")), threading.enumerate(),
    )

src, dst = sys.argv[1:]
os.umask(0o027)
signal.signal(signal.SIGINT, own_handler)
before = state()
{body}
assert state() == before, (state(), before)
try:
    os.waitpid(-1, os.WNOHANG)
except ChildProcessError:
    print("no process is left")
"""
WAYS_TO_CALL = {
    "plainly": "efsync.copy(src, dst, processes=2)",
    "inline": "efsync.copy(src, dst, scheduler='inline')",
    "from threads": """
with ThreadPoolExecutor() as pool:
    list(pool.map(lambda pattern: efsync.copy(src, dst, include=pattern), ["/a", "/large"]))
    pool.submit(efsync.copy, src, dst).result()
""",
    "under an event loop": """
async def notebook_cell():
    efsync.copy(src, dst)
asyncio.run(notebook_cell())
""",
}
CUT_SHORT = """
def listen(event):
    if isinstance(event, efsync.Progress) and event.bytes > 100:
        {action}
try:
    efsync.copy(src, dst, processes=2, part_size="16K", bwlimit="128K", on_event=listen)
except {error}:
    print("caught")
"""


@pytest.fixture
def run_script(efsync, tmp_path):
    src = trees.write(tmp_path / "src", {"a": b"a", "d/b": b"b", "large": trees.noise(4 << 20)})
    (src / "a").chmod(0o666)

    def run(body):
        script = tmp_path / "script.py"
        script.write_text(SCRIPT.format(body=body))
        command = [sys.executable, script, src, tmp_path / "dst"]
        # This returns only when every process that shares the pipes has gone.
        done = subprocess.run(command, env=efsync.env, capture_output=True, text=True, timeout=PATIENCE)
        assert done.stderr == ""
        return done.stdout

    return run


@pytest.mark.parametrize("way", WAYS_TO_CALL)
def test_a_copy_prints_nothing_and_leaves_the_process_as_it_was(run_script, tmp_path, way):
    assert run_script(WAYS_TO_CALL[way]) == "no process is left\n"
    trees.assert_mirror(tmp_path / "src", tmp_path / "dst")


@pytest.mark.parametrize(
    ("action", "error"),
    [("signal.raise_signal(signal.SIGINT)", "KeyboardInterrupt"), ("1 / 0", "ZeroDivisionError")],
)
def test_an_exception_reaches_the_caller_and_leaves_no_worker(run_script, tmp_path, action, error):
    assert run_script(CUT_SHORT.format(action=action, error=error)) == "caught\nno process is left\n"
    assert not (tmp_path / "dst/large").exists()
