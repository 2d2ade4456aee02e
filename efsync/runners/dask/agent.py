"""The part of the Dask runner that lives in a Dask worker.

It checks the job's two ends and runs the units in worker processes of its own, as a local run does.
So the Dask worker keeps its umask, signal handlers, threads and memory, and a job leaves nothing in it.
"""

import asyncio
import pickle
import queue
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from efsync.core.errors import explain
from efsync.runners.base import Done
from efsync.runners.dask.fingerprints import RootFingerprint, sight
from efsync.runners.local.processes import WORKER_MODULES, ProcessRunner
from efsync.version import __version__
from efsync.work.context import Context, Job
from efsync.work.units import Unit

HANDLER = "efsync"
BEAT_SECONDS = 0.25
_POLL_SECONDS = 0.002
_GATHER_SECONDS = 0.02  # a message costs the orchestrator more than the outcomes in it


class Offer(NamedTuple):
    """The orchestrator's first message."""

    job: Job
    processes: int
    lease_seconds: float


class Orders(NamedTuple):
    """Each later one. None in its place ends the job."""

    heard: float  # the newest `Answer.sent` that has arrived
    units: list[tuple[int, Unit]]
    threads: int
    stop: bool


class Answer(NamedTuple):
    sent: float  # by the worker's own clock
    done: list[Done]
    sightings: tuple[RootFingerprint, RootFingerprint] | None = None  # in the first
    trouble: str = ""  # in the last


def enlist(dask_worker: Any) -> str:
    """Lets a worker take jobs. Every version must keep this name and result, to be told from the others."""
    dask_worker.handlers[HANDLER] = _serve
    return __version__


async def _serve(comm: Any) -> None:
    """Carries one job's messages, for as long as its connection lasts."""
    loop = asyncio.get_running_loop()
    inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    outbox: asyncio.Queue[bytes | None] = asyncio.Queue()

    def send(answer: Answer | None) -> None:
        with suppress(RuntimeError):  # the worker has shut down
            loop.call_soon_threadsafe(outbox.put_nowait, answer and pickle.dumps(answer))

    async def write() -> None:
        with suppress(OSError):
            while data := await outbox.get():
                await comm.write(data)
            await comm.close()

    threading.Thread(target=_work, args=(inbox, send), name="efsync-job", daemon=True).start()
    writer = asyncio.create_task(write())
    try:
        with suppress(OSError):
            while True:
                inbox.put(await comm.read())
    finally:
        inbox.put(None)
        writer.cancel()
        comm.abort()


def _work(inbox: queue.SimpleQueue[bytes | None], send: Callable[[Answer | None], None]) -> None:
    try:
        offer: Offer | None = _decoded(inbox.get())
        if offer is None:
            return
        job = offer.job
        modules = WORKER_MODULES[job.source.scheme] + WORKER_MODULES[job.destination.scheme]
        with closing(ProcessRunner(offer.processes, modules)) as runner:
            with closing(Context.in_worker(job)) as context:
                sightings = sight(context.source), sight(context.destination)
                runner.start(context)
            send(Answer(time.monotonic(), [], sightings))
            _relay(runner, offer.lease_seconds, inbox, send)
    except Exception as error:
        path = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        send(Answer(time.monotonic(), [], trouble=path + explain(error)))
    finally:
        send(None)


def _decoded(data: bytes | None) -> Any:
    return data and pickle.loads(data)


def _relay(
    runner: ProcessRunner,
    lease_seconds: float,
    inbox: queue.SimpleQueue[bytes | None],
    send: Callable[[Answer], None],
) -> None:
    """Works under a lease, which runs from the last answer that the orchestrator is known to have heard.

    The orchestrator waits longer than that before it gives a silent worker's units to others.
    """
    answered = time.monotonic()
    expires, unfinished = answered + lease_seconds, 0
    runner.lease(expires)
    done: list[Done] = []
    while True:
        fresh = runner.collect(_POLL_SECONDS if unfinished else 0)
        done += fresh
        unfinished -= len(fresh)
        running_low = 4 * len(done) > unfinished
        if running_low or time.monotonic() - answered >= (_GATHER_SECONDS if done else BEAT_SECONDS):
            answered = time.monotonic()
            send(Answer(answered, done))
            done = []
        with suppress(queue.Empty):
            while True:
                orders: Orders | None = _decoded(inbox.get(not unfinished, BEAT_SECONDS))
                if orders is None or time.monotonic() > expires:
                    return
                if orders.heard + lease_seconds > expires + BEAT_SECONDS:
                    expires = orders.heard + lease_seconds
                    runner.lease(expires)
                runner.threads = orders.threads
                for ticket, unit in orders.units:
                    runner.submit(ticket, unit)
                unfinished += len(orders.units)
                if orders.stop:
                    runner.stop()
                if inbox.empty():
                    break
        if time.monotonic() > expires:
            return
