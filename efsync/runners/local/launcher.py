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
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from efsync import native
from efsync.host.limits import fit_address_space, raise_descriptor_limit
from efsync.runners.local.channel import Channel
from efsync.runners.local.link import Answer, Link
from efsync.runners.local.threads import ThreadPool
from efsync.work.context import Context
from efsync.work.outcome import Outcome

_HOLD_SECONDS = 0.02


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
    gc.set_threshold(20_000)
    control, forked = socket.socket(fileno=control_descriptor), 0
    with suppress(ConnectionError):
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            forked += 1
            if os.fork() == 0:
                control.close()
                _work(Channel(socket.socket(fileno=descriptors[0])), forked)
            os.close(descriptors[0])
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


class _Outbox:
    """Sends the outcomes of quick units together: waking the orchestrator costs more than they do."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._held: list[tuple[int, Outcome]] = []
        self._lock = threading.Lock()
        self._sent_at = time.monotonic()
        self._cpu_seconds = time.process_time()

    def deliver(self, ticket: int, outcome: Outcome, more_soon: bool) -> None:
        with self._lock:
            self._held.append((ticket, outcome))
            if more_soon and not outcome.error and time.monotonic() - self._sent_at < _HOLD_SECONDS:
                return
            before, self._cpu_seconds, self._sent_at = (
                self._cpu_seconds,
                time.process_time(),
                time.monotonic(),
            )
            outcome.cpu_seconds = self._cpu_seconds - before
            batch, self._held = self._held, []
            try:
                self._channel.send(batch)
            except Exception:  # dying gets the units run again; a dead thread would leave them hanging
                os._exit(1)


def _keep_to_one_cpu(number: int, processes: int) -> None:
    """Dozens of threads pass the GIL around at each call, which is cheaper on one CPU.

    Only where every CPU gets the same number of workers, so that none is left idle.
    """
    cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if cpus and processes % len(cpus) == 0:
        with suppress(OSError):
            os.sched_setaffinity(0, [cpus[number % len(cpus)]])


def _work(channel: Channel, number: int) -> NoReturn:
    """Serves until the orchestrator's end closes, for whatever reason, and then dies at once."""
    try:
        while not (messages := channel.receive()):
            pass
        context = Context.in_worker(messages.pop(0))
        if not context.job.destination.is_remote:
            os.umask(0)  # files are created with their final mode, which saves a request
        if context.waits and context.between_file_systems and not native.AVAILABLE:
            _keep_to_one_cpu(number, context.job.processes)
        link = Link(context.stores, channel.send)
        pool = ThreadPool(context, _Outbox(channel).deliver)
        while True:
            for message in messages:
                if message is None:
                    context.stores.stop.set()
                elif isinstance(message, Answer):
                    link.take(message)
                elif isinstance(message, bool):
                    context.stores.process_is_idle = message
                elif isinstance(message, float):  # a lease: SIGALRM ends even a process that was frozen
                    signal.setitimer(signal.ITIMER_REAL, max(1e-6, message - time.monotonic()))
                else:
                    pool.add(*message)
            messages = channel.receive()
    except EOFError:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
