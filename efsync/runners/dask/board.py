"""What the orchestrator and its workers share on the scheduler: task metadata, and a queue of reports.

Dask drops a task's metadata with the task. So all of it goes when the orchestrator does, however it ends.
"""

import logging
import pickle
import threading
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from distributed import Client, Queue, Security
from distributed.comm.addressing import parse_address
from distributed.comm.registry import get_backend

from efsync.config.locations import mask_secrets
from efsync.core.errors import UsageError, explain
from efsync.runners.base import Done

CONNECT_SECONDS = 4.0
_CLIENT_LOG = logging.getLogger("distributed.client")


class State(NamedTuple):
    """The orchestrator posts it, and each session reads it to renew its lease."""

    sessions: Mapping[str, bool] = {}  # those that may live, and whether each has passed its check
    memory: int = 0  # for each
    stopping: bool = False


class Report(NamedTuple):
    """From a session to the orchestrator."""

    session: str
    done: list[Done]
    questions: list[tuple[str, list[str]]]  # for the index; the answers are posted under the session's name
    pause: str = ""  # why it waits for a server
    ended: str | None = None  # why, once its processes are gone


class Board:
    def __init__(self, address: str, security: Any, run: str, patience: float) -> None:
        """`run` is the key of a task that the orchestrator holds for as long as the run lasts."""
        self.client = Client(
            address, timeout=CONNECT_SECONDS, set_as_default=False, security=security, name="efsync"
        )
        self.run = run
        self._patience = patience
        self._reports = Queue(run, self.client)
        # The client would log a traceback for a lost scheduler, which efsync reports in its own words.
        thread = self.client.sync(_this_thread)
        self._is_foreign: Callable[[logging.LogRecord], bool] = lambda record: record.thread != thread
        _CLIENT_LOG.addFilter(self._is_foreign)

    def call(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Calls a method of the client, but does not wait for ever on a frozen scheduler."""
        if self.client.status != "running":
            raise ConnectionError("the connection has closed")
        return self.client.sync(method, *arguments, callback_timeout=self._patience, **keywords)

    def post(self, name: str, value: object) -> None:
        self.call(self.client.set_metadata, [self.run, name], pickle.dumps(value))

    def read(self, name: str) -> Any:
        found = self.call(self.client.get_metadata, [self.run, name], None)
        return found and pickle.loads(found)

    def claim(self, task: str, session: str) -> str | None:
        """Signs for a task. None if this is the first signature, and otherwise the first signer."""
        attempt = uuid.uuid4().hex
        self.call(self.client.set_metadata, [task, attempt], session)
        signatures = self.call(self.client.get_metadata, [task], {})
        first = next(iter(signatures), "")
        return None if first == attempt else str(signatures.get(first, ""))

    def tasks_on(self, worker: str) -> list[str]:
        """Raises KeyError if the scheduler has no such worker."""
        return list(self.call(self.client.processing, [worker])[worker])

    def send(self, report: Report) -> None:
        self.call(self._reports.put, pickle.dumps(report))

    def receive(self) -> list[Report]:
        return list(map(pickle.loads, self.call(self._reports.get, batch=True)))

    def close(self) -> None:
        if self.client.status == "running":
            self._reports.close()
        try:
            self.client.close(CONNECT_SECONDS)
        finally:
            _CLIENT_LOG.removeFilter(self._is_foreign)


async def _this_thread() -> int:
    return threading.get_ident()


def address_and_security(scheduler: Any) -> tuple[str, Security]:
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
        (security := security or Security()).get_connection_args("client")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot use Dask's TLS settings: {explain(error)}") from None
    return address, security
