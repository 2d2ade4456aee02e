"""The child side of the process runner: one process that imports once and forks the workers.

Forking here is safe, as this process has no threads. Sixteen workers then cost little more than one.
It is a copy of the command, or for a library's caller a fresh interpreter, which needs no main guard.
"""

import gc
import importlib
import os
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from efsync import native
from efsync.core.threads import ThreadPool
from efsync.host.limits import fit_address_space, raise_descriptor_limit
from efsync.runners.local.link import Answer, Link, locked
from efsync.work.context import Context
from efsync.work.execute import execute
from efsync.work.units import Unit


def main(control_descriptor: int, modules: Sequence[str]) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # the orchestrator decides how a run ends
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for module in modules:
        with suppress(ImportError):  # the store that needs it will say so
            importlib.import_module(module)
    raise_descriptor_limit()
    fit_address_space()
    gc.freeze()  # keeps the imported objects' pages shared
    gc.set_threshold(100_000)  # listings make many tuples, and hardly any cycles
    control, forked = socket.socket(fileno=control_descriptor), 0
    with suppress(ConnectionError):
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            forked += 1
            if os.fork() == 0:
                control.close()
                _work(Connection(descriptors[0]), forked)
            os.close(descriptors[0])
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


class _Outbox:
    """Sends each outcome with the CPU time that the process has used since the last."""

    def __init__(self, send: Callable[[object], None]) -> None:
        self._send = send
        self._lock = threading.Lock()
        self._cpu_seconds = time.process_time()

    def run(self, context: Context, ticket: int, unit: Unit) -> None:
        try:
            outcome = execute(context, unit)
            with self._lock:
                before, self._cpu_seconds = self._cpu_seconds, time.process_time()
                outcome.cpu_seconds = self._cpu_seconds - before
            self._send((ticket, outcome))
            outcome.changes.clear()  # megabytes, which the shard's cycles would hold until a collection
        except BaseException:  # dying gets the units run again; a dead thread would leave them hanging
            os._exit(1)


def _keep_to_one_cpu(number: int, processes: int) -> None:
    """Dozens of threads pass the GIL around at each call, which is cheaper on one CPU.

    Only where every CPU gets the same number of workers, so that none is left idle.
    """
    cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if cpus and processes % len(cpus) == 0:
        with suppress(OSError):
            os.sched_setaffinity(0, [cpus[number % len(cpus)]])


def _receive(channel: Connection) -> Any:
    try:
        return channel.recv()
    except (EOFError, OSError):
        os._exit(0)


def _work(channel: Connection, number: int) -> NoReturn:
    """Serves until the orchestrator's end closes, for whatever reason, and then dies at once."""
    try:
        context, send = Context.in_worker(_receive(channel)), locked(channel.send)
        if not context.job.destination.is_remote:
            os.umask(0)  # files are created with their final mode, which saves a request
        if context.crosses_network and context.between_file_systems and not native.AVAILABLE:
            _keep_to_one_cpu(number, context.job.processes)
        link, pool, outbox = Link(context.stores, send), ThreadPool(1), _Outbox(send)
        while True:
            message = _receive(channel)
            if message is None:
                context.stores.stop.set()
            elif isinstance(message, Answer):
                link.take(message)
            elif isinstance(message, float):  # a lease: SIGALRM ends even a process that was frozen
                signal.setitimer(signal.ITIMER_REAL, max(1e-6, message - time.monotonic()))
            else:
                demand, units = message
                demand.apply(context.stores)
                pool.size = demand.threads
                for ticket, unit in units:
                    pool.submit(outbox.run, context, ticket, unit)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
