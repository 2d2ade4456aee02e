"""The part of a run that lives in a Dask worker: one thread, from the worker's check to the run's end.

Units run in child processes, so the Dask worker keeps its umask, signal handlers and memory. The children
hold a lease. Without it, a host that thawed could rename an old copy over what a later run has written.
"""

import asyncio
import queue
import threading
import time
from collections.abc import Hashable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from typing import Any, NamedTuple

from distributed import Security, get_worker, secede

from efsync.core.errors import explain
from efsync.runners.dask.board import Board, Report, State
from efsync.runners.dask.fingerprints import RootFingerprint, sight, stores_of
from efsync.runners.dask.host import Host, Task
from efsync.runners.local.processes import WORKER_MODULES, ProcessRunner
from efsync.work.context import Context
from efsync.work.job import Job
from efsync.work.units import Unit

_STEP_SECONDS = 0.005
_RENEW_SECONDS = 0.25  # also the longest that an outcome waits for others to go with it
_HASTE_SECONDS = 0.02  # the same, while the host waits for the orchestrator
_sessions: dict[tuple[str, str], "Session"] = {}  # by run and worker: a process may hold several of each


class Offer(NamedTuple):
    run: str
    session: str
    job: Job  # its `processes` are this worker's
    threads: int
    lease_seconds: float


async def open_session(offer: Offer, dask_worker: Any) -> list[RootFingerprint] | str:
    """Returns what this worker finds at the job's ends, or why it cannot run the job."""
    session = _sessions[offer.run, dask_worker.address] = Session(offer, dask_worker)
    threading.Thread(target=session.serve, name="efsync-job", daemon=True).start()
    return await asyncio.wrap_future(session.opened)


def run_task(run: str, key: str, tickets: list[tuple[int, Unit]], seconds: float, patience: float) -> None:
    """The Dask task. The outcomes go by the queue, each when it is ready, so none is lost with a worker."""
    address, task, deadline = get_worker().address, Task(key, tickets, seconds), time.monotonic() + patience
    while not (session := _sessions.get((run, address))):  # a new worker, which is about to be checked
        if time.monotonic() > deadline:
            return
        time.sleep(_HASTE_SECONDS)
    session.add(task)
    task.started.wait()
    if not task.done.is_set():
        secede()  # its last units must not keep the next task from a host that has room
        task.done.wait()


class Session:
    def __init__(self, offer: Offer, worker: Any) -> None:
        self.opened: Future[list[RootFingerprint] | str] = Future()
        self._offer = offer
        self._worker = worker
        self._lock = threading.Lock()
        self._tasks: set[Task] | None = set()  # None once the session has ended
        self._arrivals: queue.SimpleQueue[Task] = queue.SimpleQueue()
        self._questions: queue.SimpleQueue[tuple[Any, Future[Mapping[str, str]]]] = queue.SimpleQueue()
        self._asked: list[tuple[Any, Future[Mapping[str, str]]]] = []
        self._looked = 0.0  # for the answers
        self._pauses: dict[Hashable, str] = {}  # why each child waits for a server, or ""

    def add(self, task: Task) -> None:
        with self._lock:
            if self._tasks is None:
                task.end()
            else:
                self._tasks = {task, *(other for other in self._tasks if not other.done.is_set())}
                self._arrivals.put(task)

    def serve(self) -> None:
        offer, board, ended = self._offer, None, "was lost"
        try:
            with ExitStack() as stack:
                modules = (
                    WORKER_MODULES[offer.job.source.scheme] + WORKER_MODULES[offer.job.destination.scheme]
                )
                runner = stack.enter_context(closing(ProcessRunner(offer.job.processes, modules)))
                context = stack.enter_context(closing(Context.in_worker(offer.job)))
                stores = stores_of(context).values()
                found = list(map(sight, stores))
                for store in stores:  # the children ask for this worker's credentials, as in a local run
                    store.handover(secrets=True)
                context.stores.answers["recall"] = self._recall
                context.stores.on_pause = self._pauses.__setitem__
                runner.threads = offer.threads
                runner.start(context)
                security = _as_client(self._worker.security)
                board = Board(self._worker.scheduler.address, security, offer.run, offer.lease_seconds)
                self.opened.set_result(found)
                self._work(board, runner, Host(context, runner))
        except Exception as error:
            path = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
            ended = f"cannot run this job: {path}{explain(error)}"
        finally:
            self._end(board, ended)

    def _work(self, board: Board, runner: ProcessRunner, host: Host) -> None:
        name, state, finished = self._offer.session, State(), list[Task]()
        renewed = reported = time.monotonic()
        expires = renewed + self._offer.lease_seconds
        while (now := time.monotonic()) < expires:
            admitted = state.sessions.get(name)
            if now - renewed > (_RENEW_SECONDS if admitted else _HASTE_SECONDS):
                state, renewed = board.read("state") or State(), now
                if name not in state.sessions or time.monotonic() > expires:
                    return
                expires, host.memory = now + self._offer.lease_seconds, state.memory
                runner.lease(expires)
                if state.stopping:
                    runner.stop()
            with suppress(queue.Empty):
                while admitted:
                    self._accept(board, host, self._arrivals.get(not host.running, _STEP_SECONDS))
                    if not host.running:
                        break
            finished += host.step(_STEP_SECONDS if host.running or not admitted else 0)
            self._take_answers(board, now)
            asks = not (self._asked or self._questions.empty())
            urgent = asks or (host.done and (host.has_room or state.stopping))
            if now - reported > (_HASTE_SECONDS if urgent else _RENEW_SECONDS):
                if asks:
                    self._asked = [self._questions.get() for _ in range(self._questions.qsize())]
                    self._looked = now
                questions = [question for question, _ in self._asked if asks]
                board.send(Report(name, host.done, questions, max(self._pauses.values(), default="")))
                host.done, reported = [], now
                while finished:  # only now, as a task that ends without its outcomes counts as lost
                    finished.pop().end()

    def _accept(self, board: Board, host: Host, task: Task) -> None:
        """Dask may start a task again elsewhere, or here long after it was given up. Only one start counts."""
        is_first = board.claim(task.key, self._offer.session) is None
        if is_first and task.key in board.tasks_on(self._worker.address):
            host.add(task)
        else:
            task.end()

    def _take_answers(self, board: Board, now: float) -> None:
        if self._asked and now - self._looked > _HASTE_SECONDS:
            self._looked, (questions, answers) = now, board.read(self._offer.session) or ((), ())
            if questions == [question for question, _ in self._asked]:
                for (_, future), notes in zip(self._asked, answers, strict=True):
                    future.set_result(notes)
                self._asked = []

    def _recall(self, question: tuple[str, list[str]]) -> Mapping[str, str]:
        """Asks the orchestrator's index for a child. The index is a cache, so no answer is a right one too."""
        answer: Future[Mapping[str, str]] = Future()
        self._questions.put((question, answer))
        while self._tasks is not None:
            with suppress(TimeoutError):
                return answer.result(_RENEW_SECONDS)
        return {}

    def _end(self, board: Board | None, why: str) -> None:
        if _sessions.get(key := (self._offer.run, self._worker.address)) is self:
            del _sessions[key]
        if not self.opened.done():
            self.opened.set_result(why)
        if board:
            with suppress(Exception), closing(board):  # the scheduler may be what has failed
                board.send(Report(self._offer.session, [], [], ended=why))
        with self._lock:
            tasks, self._tasks = self._tasks, None
        for task in tasks or ():
            task.end()


def _as_client(security: Any) -> Security:
    """`dask worker --tls-cert` gives a worker no certificate for the role of a client."""
    return Security(
        require_encryption=security.require_encryption,
        tls_ca_file=security.tls_ca_file,
        tls_client_cert=security.tls_client_cert or security.tls_worker_cert,
        tls_client_key=security.tls_client_key if security.tls_client_cert else security.tls_worker_key,
    )
