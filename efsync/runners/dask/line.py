"""The orchestrator's connection to one Dask worker.

Units do not become Dask tasks, because Dask runs a lost task again without telling anyone, and runs no
more at once than a worker has threads. They go over a Dask comm of their own, past the scheduler.
"""

import asyncio
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from distributed.comm.core import connect
from distributed.core import send_recv

from efsync.runners.base import Done
from efsync.runners.dask.agent import BEAT_SECONDS, HANDLER, Answer, Offer, Orders, enlist
from efsync.runners.dask.fingerprints import RootFingerprint
from efsync.version import __version__
from efsync.work.units import Unit

CONNECT_SECONDS = 4.0
_LEAST_CHECK_SECONDS = 20.0
_FENCE_SECONDS = 0.5  # for an expired lease to take effect


class Unfit(Exception):
    """Why a worker cannot take part. It reads as the rest of a sentence about that worker."""


class Gone(Unfit):
    """It may only have left the cluster."""


class Line:
    """Its methods belong to the event loop."""

    def __init__(self, address: str, offer: Offer) -> None:
        self.address = address
        self.processes = offer.processes
        self._offer = offer
        self._comm: Any = None
        self._heard = 0.0
        self._units: list[tuple[int, Unit]] = []
        self._threads = 1
        self._stop = self._end = False
        self._news = asyncio.Event()

    async def open(self, security: Mapping[str, Any]) -> tuple[RootFingerprint, RootFingerprint]:
        """Offers the job, and returns what the worker sees at its two ends. Raises Unfit."""
        patience = max(self._offer.lease_seconds, _LEAST_CHECK_SECONDS)
        try:
            async with asyncio.timeout(patience):
                self._comm = await connect(self.address, CONNECT_SECONDS, **security)
                await self._compare_versions()
                await self._comm.write({"op": HANDLER, "reply": False})
                await self._comm.write(pickle.dumps(self._offer))
                answer = await self._read()
        except TimeoutError:
            raise Gone(f"did not answer in {patience:g} s; is it busy, or does a mount hang?") from None
        except OSError:
            raise Gone(
                "cannot be reached from this host; open its port (dask worker --worker-port)"
            ) from None
        if answer.sightings is None:
            raise Unfit(f"cannot run this job: {answer.trouble}")
        return answer.sightings

    async def _compare_versions(self) -> None:
        try:
            reply = await send_recv(self._comm, op="run", function=pickle.dumps(enlist))
        except (ImportError, AttributeError) as error:
            raise Unfit(f"lacks efsync {__version__} ({error}); install it there") from None
        except ValueError as error:  # such as a handler that the cluster's settings block
            raise Unfit(f"refuses to run efsync: {error}") from None
        if (version := reply.get("result")) != __version__:
            raise Unfit(
                f"has efsync {version}, and this host {__version__}; install one version and restart it"
            )

    async def _read(self) -> Answer:
        answer: Answer = pickle.loads(await self._comm.read())
        self._heard = answer.sent
        return answer

    async def serve(self, deliver: Callable[[list[Done]], None]) -> None:
        """Returns when the worker is gone, or has been silent beyond its lease. Raises Unfit."""
        writer = asyncio.create_task(self._write())
        try:
            with suppress(OSError):
                while True:
                    async with asyncio.timeout(self._offer.lease_seconds + _FENCE_SECONDS):
                        answer = await self._read()
                    if answer.trouble:
                        raise Unfit(f"gave up: {answer.trouble}")
                    if answer.done:
                        deliver(answer.done)
        finally:
            writer.cancel()

    async def _write(self) -> None:
        with suppress(OSError):
            while not self._end:
                units, self._units = self._units, []
                await self._comm.write(pickle.dumps(Orders(self._heard, units, self._threads, self._stop)))
                with suppress(TimeoutError):
                    async with asyncio.timeout(BEAT_SECONDS):
                        await self._news.wait()
                self._news.clear()
            await self._comm.write(pickle.dumps(None))

    def send(self, units: list[tuple[int, Unit]], threads: int) -> None:
        self._units += units
        self._threads = threads
        self._news.set()

    def stop(self) -> None:
        self._stop = True
        self._news.set()

    def end(self) -> None:
        """The worker hangs up once its processes are gone."""
        self._end = True
        self._news.set()

    def hang_up(self) -> None:
        if self._comm:
            self._comm.abort()
