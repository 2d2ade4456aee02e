"""Follows which workers a Dask cluster has, checks each, and keeps a line to those that pass."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from distributed.comm.addressing import parse_address
from distributed.comm.core import connect
from distributed.comm.registry import get_backend
from distributed.core import send_recv
from distributed.security import Security

from efsync.config.locations import PATH, mask_secrets
from efsync.core.errors import FatalError, UsageError, explain
from efsync.runners.base import Done
from efsync.runners.dask.agent import Offer
from efsync.runners.dask.fingerprints import RootFingerprint, mismatch, sight
from efsync.runners.dask.line import CONNECT_SECONDS, Gone, Line, Unfit
from efsync.work.context import Context

T = TypeVar("T")
_POLL_SECONDS = 0.5
_FIRST_WORKER_SECONDS = 3.0
_EXIT_SECONDS = 4.0
_LEAST_LEASE_SECONDS = 2.0
_MOST_PROCESSES = 16


class Joined(NamedTuple):
    line: Line


class Results(NamedTuple):
    line: Line
    done: list[Done]


class Left(NamedTuple):
    """A worker is out of the run, or was never let in."""

    line: Line
    complaint: str


News = Joined | Results | Left


class Roster:
    """Has an event loop on a thread of its own, so that a caller's loop or slow callback delays nothing."""

    def __init__(self, scheduler: Any, processes: int | None) -> None:
        self.address, self._security = _address_and_security(scheduler)
        self.news: queue.SimpleQueue[News] = queue.SimpleQueue()
        self.listed: dict[str, int] = {}  # the scheduler's workers, and the processes each is to run
        self._processes = processes
        self._comm: Any = None
        self._tried: set[str] = set()
        self._serving: dict[Line, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="efsync-dask", daemon=True)
        self._thread.start()

    def call(self, action: Callable[..., None], *arguments: Any) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(action, *arguments)

    def wait_for(self, action: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(action, self._loop).result()

    async def find_workers(self) -> None:
        deadline = time.monotonic() + _FIRST_WORKER_SECONDS
        while not await self._list_workers():
            if time.monotonic() > deadline:
                raise FatalError(
                    f"the Dask scheduler at {self.address} has no workers; install efsync with its `dask` "
                    f"extra on each host, and run `dask worker {self.address}` there"
                )
            await asyncio.sleep(0.1)

    async def _list_workers(self) -> dict[str, int]:
        try:
            async with asyncio.timeout(CONNECT_SECONDS + 1):
                self._comm = self._comm or await connect(self.address, CONNECT_SECONDS, **self._security)
                threads = await send_recv(self._comm, op="ncores")
                self.listed = {
                    address: self._processes or max(1, min(count, _MOST_PROCESSES))
                    for address, count in threads.items()
                }
        except Exception as error:  # whatever listens there may answer anything
            self._drop_scheduler()
            cause = getattr(error.__cause__, "__cause__", None)
            detail = f" ({cause.strerror})" if isinstance(cause, OSError) and cause.strerror else ""
            tls = " and Dask's TLS settings" * self.address.startswith("tls:")
            raise FatalError(
                f"no Dask scheduler answers at {self.address}{detail}; check the address{tls}, "
                "or start one with `dask scheduler`, which comes with efsync's `dask` extra"
            ) from None
        return self.listed

    def _drop_scheduler(self) -> None:
        if self._comm:
            self._comm.abort()
            self._comm = None

    async def recruit(self, context: Context) -> None:
        """Returns once the present workers have passed, and goes on looking for more."""
        self._context = context
        self._remote = {
            store: await _in_thread(partial(sight, store))
            for store in (context.source, context.destination)
            if store.location.scheme != PATH
        }
        lines = self._new_lines()
        verdicts = await asyncio.gather(*map(self._admit, lines))
        if any(verdicts):
            with suppress(FatalError):
                await self._list_workers()
        unfit = [
            _complaint(line, verdict)
            for line, verdict in zip(lines, verdicts, strict=True)
            if verdict and (line.address in self.listed or not isinstance(verdict, Gone))
        ]
        if unfit:
            raise FatalError(unfit[0] + f" ({len(unfit) - 1} more failed the check)" * (len(unfit) > 1))
        self._spawn(self._watch())

    def _new_lines(self) -> list[Line]:
        job = self._context.job
        lease = max(job.options.timeout, _LEAST_LEASE_SECONDS)
        new = sorted(self.listed.keys() - self._tried)
        self._tried.update(new)
        return [Line(address, Offer(job, self.listed[address], lease)) for address in new]

    def _spawn(self, action: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(action)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(FatalError):  # the workers that have a line need no scheduler
                await self._list_workers()
                self._tried &= self.listed.keys() | {line.address for line in self._serving}
                for line in self._new_lines():
                    self._spawn(self._admit_late(line))

    async def _admit_late(self, line: Line) -> None:
        verdict = await self._admit(line)
        if verdict and line.address in self.listed:
            self.news.put(Left(line, _complaint(line, verdict)))
        if isinstance(verdict, Gone):
            self._tried.discard(line.address)

    async def _admit(self, line: Line) -> Unfit | None:
        try:
            await self._check(line)
        except BaseException as error:
            line.hang_up()
            if not isinstance(error, Exception):
                raise
            return error if isinstance(error, Unfit) else Unfit(f"could not be checked: {explain(error)}")
        self.news.put(Joined(line))
        self._serving[line] = self._spawn(self._serve(line))
        return None

    async def _check(self, line: Line) -> None:
        before = await _in_thread(self._own_sightings)
        theirs = await line.open(self._security)
        after = await _in_thread(self._own_sightings)
        stores = {"source": self._context.source, "destination": self._context.destination}
        for (side, store), *sightings in zip(stores.items(), before, theirs, after, strict=True):
            if reason := mismatch(*sightings):
                is_path = store.location.scheme == PATH
                hint = "mount it at the same path on every host" if is_path else "check its own access to it"
                raise Unfit(f"does not see the same {side}, {store.address()}: it {reason}; {hint}")

    def _own_sightings(self) -> list[RootFingerprint]:
        stores = self._context.source, self._context.destination
        return [self._remote.get(store) or sight(store) for store in stores]

    async def _serve(self, line: Line) -> None:
        reason = Unfit("was lost")
        try:
            await line.serve(lambda done: self.news.put(Results(line, done)))
            self._tried.discard(line.address)  # if it is still listed, it may come back
        except Exception as error:
            reason = error if isinstance(error, Unfit) else Unfit(f"failed: {explain(error)}")
        finally:
            line.hang_up()
            del self._serving[line]
            self.news.put(Left(line, _complaint(line, reason)))

    def close(self) -> None:
        if self._loop.is_closed():
            return
        try:
            self.wait_for(self._dismiss())
        finally:
            self.call(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _dismiss(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in self._tasks - set(self._serving.values()):
            task.cancel()
        for line in self._serving:
            line.end()
        if self._serving:
            await asyncio.wait(self._serving.values(), timeout=_EXIT_SECONDS)
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        self._drop_scheduler()
        await asyncio.sleep(0)  # lets the closed streams run their callbacks


def _complaint(line: Line, reason: Unfit) -> str:
    return f"the Dask worker {line.address} {reason}"


def _address_and_security(scheduler: Any) -> tuple[str, dict[str, Any]]:
    """A caller's Client lends these two, and is not otherwise touched."""
    if isinstance(scheduler, str):
        address, security = scheduler, None
    else:
        address = getattr(getattr(scheduler, "scheduler", None), "address", "")
        security = getattr(scheduler, "security", None)
        if not address:
            raise UsageError("scheduler must be an address, 'inline', or a distributed.Client that is open")
    try:
        scheme, place = parse_address(address)
        backend = get_backend(scheme)
        if "@" in place or (
            scheme in ("tcp", "tls") and not 0 < backend.get_address_host_port(place)[1] < 1 << 16
        ):
            raise ValueError
    except (ValueError, KeyError):
        raise UsageError(
            f"--scheduler: {mask_secrets(address)!r} is neither an address like tcp://host:8786 nor 'inline'"
        ) from None
    try:
        return address, (security or Security()).get_connection_args("client")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot use Dask's TLS settings: {explain(error)}") from None


async def _in_thread(action: Callable[[], T]) -> T:
    """Unlike asyncio.to_thread, lets the program end while the action hangs on a dead mount."""
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(action())
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=run, name="efsync", daemon=True).start()
    return await asyncio.wrap_future(result)
