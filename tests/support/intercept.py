"""Watches, holds and fails the file calls of a running efsync, from outside.

A preloaded library (intercept.c) reports each call below the watched roots before making it. The
test's handler runs while that call waits, so it can change a file or send a signal at an exact step.

    with intercept([dst], Once(is_a("write"), lambda call: errno.EIO)) as watch:
        efsync("copy", src, dst, env=watch.env, code=1)
"""

import contextlib
import os
import socket
import struct
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.support import needs
from tests.support.command import PATIENCE, wait_until
from tests.support.mounts import compiled

# The other kinds are open, close, read, stat, getxattr, listxattrat, readlink, list and readdir.
CHANGING = frozenset(
    {"create", "write", "sync", "truncate", "utime", "chmod", "chown", "setxattr"}
    | {"mkdir", "mknod", "remove", "rename", "link", "symlink"}
)


@dataclass(frozen=True)
class Call:
    kind: str
    pid: int
    path: Path  # For a rename or a link, the new name.
    native: bool = False  # The Rust extension made it.

    def below(self, root):
        return self.path.is_relative_to(root)


@dataclass
class Watch:
    env: dict  # Pass this to the command.
    calls: list


def after_doing_it(code):
    """A handler's answer: make the call, then report this errno, as after a lost reply."""
    return -code


def returning(value):
    """A handler's answer: skip the call, and report this result."""
    return (1 << 20) + value


@contextlib.contextmanager
def intercept(roots, handler=lambda call: None):
    """The handler answers None to let a call go on, or an errno. It runs on many threads at once."""
    needs.program("cc")
    library = compiled(Path(__file__).with_suffix(".c"), "-shared", "-fPIC", "-ldl")
    answers = []

    def answer(line):
        with line:
            if question := line.recv(16384):
                kind, pid, native, path = os.fsdecode(question).split(" ", 3)
                call = Call(kind, int(pid), Path(path), native == "1")
                watch.calls.append(call)
                reply = struct.pack("i", handler(call) or 0)
                with contextlib.suppress(ConnectionError):  # The caller may have been killed.
                    line.send(reply)

    def accept():
        with contextlib.suppress(OSError):  # Shutting the listener down ends this loop.
            while True:
                answers.append(pool.submit(answer, listener.accept()[0]))

    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
        ThreadPoolExecutor(512) as pool,
    ):
        listener.bind(f"{folder}/socket")
        listener.listen(1024)
        env = {
            "LD_PRELOAD": library,
            "INTERCEPT_SOCKET": listener.getsockname(),
            "INTERCEPT_ROOTS": "".join(f"{root}\n" for root in roots),
        }
        watch = Watch(env, [])
        acceptor = threading.Thread(target=accept)
        acceptor.start()
        try:
            yield watch
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            acceptor.join()
            if isinstance(handler, Hold):
                handler.release()
    for each in answers:
        each.result()  # A handler's exception belongs to the test.


def is_a(*kinds, named=None, below=None):
    """A test for calls of these kinds, optionally on this base name or below this path."""
    return lambda call: (
        call.kind in kinds
        and (named is None or call.path.name == named)
        and (below is None or call.below(below))
    )


def always(matches, code):
    """A handler that fails every matching call."""
    return lambda call: code if matches(call) else None


class Once:
    """A handler that passes `skip` matching calls and answers the next with `action(call)`."""

    def __init__(self, matches, action, skip=0):
        self.call = None  # The call that it acted on.
        self._matches, self._action, self._left = matches, action, skip
        self._lock = threading.Lock()

    def __call__(self, call):
        with self._lock:
            if self.call or not self._matches(call):
                return None
            self._left -= 1
            if self._left >= 0:
                return None
            self.call = call
        return self._action(call)


class Hold:
    """A handler that passes `skip` matching calls and holds all later ones until `release`.

    With `one_process`, only the first process to be held is held up.
    """

    def __init__(self, matches, skip=0, one_process=False):
        self.held = []
        self._matches, self._left, self._one_process = matches, skip, one_process
        self._lock, self._released = threading.Lock(), threading.Event()

    def __call__(self, call):
        with self._lock:
            if not self._matches(call):
                return
            self._left -= 1
            if self._left >= 0 or (self._one_process and self.held and call.pid != self.held[0].pid):
                return
            self.held.append(call)
        self._released.wait(PATIENCE)

    def wait(self, running):
        """Return the first held call of this running command."""
        wait_until(lambda: self.held or running.poll() is not None, "a call to hold")
        assert self.held, f"no call was held: {running.wait(code=None)}"
        return self.held[0]

    def release(self):
        self._released.set()


def journal_write(efsync):
    """A test for the calls that change this command's journal on disk. Watch `efsync.state_dir`."""
    return is_a("write", "sync", "truncate", "remove", "rename", below=efsync.state_dir)


def count_steps(efsync, args, roots, matches):
    """Run the command to its end and count the matching calls."""
    with intercept(roots) as watch:
        efsync(*args, env=watch.env)
    steps = sum(map(matches, watch.calls))
    assert steps, "no call was intercepted"
    return steps


def kill_at(efsync, args, roots, matches, step):
    """SIGKILL the orchestrator just before matching call number `step`, counted from 0.

    Returns that call, once every worker has gone too, or None if the run ended before the step.
    """
    hold = Hold(matches, skip=step)
    with intercept(roots, hold) as watch:
        running = efsync.start(*args, env=watch.env)
        wait_until(lambda: hold.held or running.poll() is not None, "the step")
        running.kill()
        running.wait(code=None if hold.held else 0)
    return hold.held[0] if hold.held else None


def fail_at(efsync, args, roots, matches, step, code):
    """Fail matching call number `step` with an errno. Returns the result and that call, or None."""
    fault = Once(matches, lambda call: code, skip=step)
    with intercept(roots, fault) as watch:
        return efsync(*args, env=watch.env, code=None), fault.call
