"""The orchestrator's end of the launcher: starts it, asks it for workers, and ends it."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from efsync.core.errors import FatalError
from efsync.host import process
from efsync.runners.local import launcher

_BOOT = "import sys; sys.path[:] = {path!r}; from efsync.runners.local.launcher import main; main({fd}, {modules!r})"


class _Fork:
    """A copy of this process, which has its imports done already. It is used as a Popen is."""

    def __init__(self, control: int, modules: Sequence[str]) -> None:
        self._pid = os.fork()
        if self._pid:
            return
        try:
            null = os.open(os.devnull, os.O_RDWR)
            os.dup2(null, 0)
            os.dup2(null, 1)
            os.closerange(3, control)
            os.closerange(control + 1, os.sysconf("SC_OPEN_MAX"))
            launcher.main(control, modules)
        finally:
            os._exit(1)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> None:
        with suppress(ChildProcessError):  # SIGCHLD is ignored, so the kernel has reaped it
            os.waitpid(self._pid, 0)


def _spawn(control: int, modules: Sequence[str]) -> subprocess.Popen[bytes]:
    boot = _BOOT.format(path=[str(entry) for entry in sys.path], fd=control, modules=list(modules))
    command = [sys.executable, "-P", "-X", f"utf8={sys.flags.utf8_mode}", "-c", boot]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, pass_fds=[control])


class Launcher:
    def __init__(self, modules: Sequence[str], may_fork: bool) -> None:
        """`may_fork` says that no store or journal is open yet, whose state a copy would inherit."""
        forks = may_fork and process.is_ours() and threading.active_count() == 1
        self._control, theirs = socket.socketpair()
        # It inherits this thread's mask, so a Ctrl-C cannot reach it before it ignores that.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
        try:
            with theirs:
                start = _Fork if forks else _spawn
                self._process = start(theirs.fileno(), modules)
        except OSError as error:
            self._control.close()
            raise FatalError(f"cannot start worker processes: {error.strerror}") from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def fork_worker(self, channel: int) -> bool:
        """`channel` is the descriptor on which the worker is to listen. False if the launcher has died."""
        try:
            socket.send_fds(self._control, [b"w"], [channel], getattr(socket, "MSG_NOSIGNAL", 0))
        except ConnectionError:
            return False
        return True

    def close(self, patience: float) -> None:
        """It exits after its last worker has, unless it is still importing, or a worker is stuck."""
        with self._control, suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
            self._control.settimeout(patience)
            self._control.recv(1)
        self._process.kill()
        self._process.wait()
