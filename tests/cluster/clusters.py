"""A real Dask cluster on loopback or in namespaces, as a context manager that needs no pytest."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from distributed import Client

from tests.cluster.network import relay
from tests.support import trees
from tests.support.command import alive, children, wait_until
from tests.support.servers import LOOPBACK, Server

NO_DASHBOARD = ("--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0")
CREDENTIALS = {"AWS_ACCESS_KEY_ID": Server.access_key, "AWS_SECRET_ACCESS_KEY": Server.secret_key}


@dataclass
class Worker:
    process: subprocess.Popen
    name: str
    address: str = ""

    def job_processes(self):
        """What efsync has started in it: launchers and their workers."""
        launchers = children(self.process.pid)
        return list(filter(alive, launchers + [pid for launcher in launchers for pid in children(launcher)]))

    def signal_host(self, number):
        """Signal it together with all that it has started, as when a whole host stops."""
        os.killpg(self.process.pid, number)


class Cluster:
    def __init__(self, stack, hub=None):
        """The scheduler runs in the namespace `hub`, if one is given. It cannot import efsync."""
        self._stack = stack
        self._names = map("worker-{}".format, count())
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="efsync-dask-")))
        self.workers = []
        contact = self._folder / "scheduler.json"
        bare = trees.write(self._folder / "bare", {"efsync.py": "raise ImportError('not on the scheduler')"})
        where = {"host": hub.address, "prefix": hub.prefix} if hub else {}
        arguments = ["--port", "0", "--scheduler-file", contact]
        self.scheduler = self._start("scheduler", arguments, {"PYTHONPATH": bare}, **where)
        self._wait(lambda: contact.exists() and contact.read_text().endswith("}"), self.scheduler)
        self.address = nearby = json.loads(contact.read_text())["address"]
        if hub:
            target = hub.address, urlsplit(self.address).port
            nearby = f"tcp://{LOOPBACK}:{stack.enter_context(relay(socket.socket(), hub.socket, target))}"
        self.client = stack.enter_context(Client(nearby, set_as_default=False))

    def _start(self, role, arguments, env=None, prefix=(), host=LOOPBACK):
        kept = {
            name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ
        }
        own = {"HOME": self._folder, "TMPDIR": self._folder, "AWS_EC2_METADATA_DISABLED": "true"}
        module = f"distributed.cli.dask_{role}"
        with open(self._folder / "log", "ab") as log:
            process = subprocess.Popen(
                [*map(str, prefix), sys.executable, "-m", module, "--host", host, *NO_DASHBOARD, *arguments],
                env={name: str(value) for name, value in (kept | own | (env or {})).items()},
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._stack.callback(_end, process)
        return process

    def _wait(self, condition, process):
        found = wait_until(lambda: process.poll() is not None or condition(), "Dask")
        assert process.poll() is None, f"Dask did not start:\n{self.log()}"
        return found

    def log(self):
        return (self._folder / "log").read_text()

    def _addresses(self):
        listed = self.client.sync(self.client.scheduler.identity)["workers"]
        return {worker["name"]: address for address, worker in listed.items()}

    def add_workers(self, *settings):
        """Start a worker for each dict of `env`, `prefix` and `host`, and return them once they have joined."""
        workers = []
        for setting in settings:
            name = next(self._names)
            arguments = [self.address, "--name", name, "--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
            workers.append(Worker(self._start("worker", arguments, **setting), name))
        for worker in workers:
            worker.address = self._wait(lambda name=worker.name: self._addresses().get(name), worker.process)
        self.workers += workers
        return workers

    def remove(self, *workers):
        for worker in workers:
            _end(worker.process)
            self.workers.remove(worker)
        wait_until(
            lambda: not self._addresses().keys() & {worker.name for worker in workers}, "workers to go"
        )


def _end(process):
    if process.returncode is None:  # Until it has been waited for, its group id is still its own.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def after_mounting(*command):
    """A prefix that gives a worker mounts of its own, and runs this command there first."""
    words = " ".join(f'"${{{number}}}"' for number in range(1, len(command) + 1))
    script = f'{words} && shift {len(command)} && exec "$@"'
    return ("unshare", "--mount", "sh", "-c", script, "sh", *command)


@contextlib.contextmanager
def dask_cluster():
    with contextlib.ExitStack() as stack:
        yield Cluster(stack)
