"""Follows which workers a cluster has, checks each, and keeps the list of those that may work."""

import dataclasses
import math
import pkgutil
import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from efsync.config.locations import PATH
from efsync.config.options import Options
from efsync.core.errors import explain
from efsync.runners.dask.board import Board, State
from efsync.runners.dask.fingerprints import RootFingerprint, mismatch, sight, stores_of
from efsync.runners.dask.session import Offer, open_session
from efsync.version import __version__
from efsync.work.context import Context

_LEAST_LEASE_SECONDS = 2.0
_FENCE_SECONDS = 0.5  # for an expired lease to take effect
_CHECK_SECONDS = 20.0
IN_FLIGHT = 96  # on a worker: an NFS mount has 64 slots, and some units are always on their way


@dataclasses.dataclass
class WorkerState:
    """One session of a worker. A worker that comes back gets a new one."""

    address: str
    processes: int
    suspect: bool = False  # it may be frozen, so no task must wait for its check
    session: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    heard: float = dataclasses.field(default_factory=time.monotonic)
    verdict: str | None = None  # of its check: "" if it passed
    admitted: bool = False
    complaint: str = ""
    gone_at: float = math.inf  # once it is dismissed: when its processes are sure to have ended

    def __str__(self) -> str:
        return f"the Dask worker {self.address} {self.complaint}"

    @property
    def may_live(self) -> bool:
        return self.gone_at == math.inf


class Members:
    def __init__(self, board: Board, context: Context) -> None:
        self.by_session: dict[str, WorkerState] = {}
        self.listed: dict[str, WorkerState] = {}  # by address
        self.stopping = False
        self.lease_seconds = max(context.options.timeout / 4, _LEAST_LEASE_SECONDS)
        self._board = board
        self._context = context
        self._state = State()
        self._stores = stores_of(context)
        self._remote = {
            store: sight(store) for store in self._stores.values() if store.location.scheme != PATH
        }

    @property
    def admitted(self) -> list[WorkerState]:
        return [member for member in self.listed.values() if member.admitted]

    @property
    def barred(self) -> list[str]:
        """The workers to which Dask would give tasks that they will not run."""
        return [
            member.address
            for member in self.listed.values()
            if not member.admitted and (member.suspect or not member.may_live)
        ]

    def threads_for(self, processes: int) -> int:
        usual = max(8, round(IN_FLIGHT / processes)) if self._context.crosses_network else 4
        return self._context.options.threads or usual

    def review(self, workers: Mapping[str, int]) -> list[WorkerState]:
        """Takes in the scheduler's workers and their processes. Returns those newly found unfit."""
        now, unfit, new, timeout = time.monotonic(), [], [], self._context.options.timeout
        for address in self.listed.keys() - workers.keys():
            self.dismiss(self.listed.pop(address), "was lost")
        for address, processes in workers.items():
            member = self.listed.get(address)
            if member is None or (member.verdict == "" and now > member.gone_at):
                new.append(member := WorkerState(address, processes, suspect=member is not None))
                self.listed[address] = self.by_session[member.session] = member
            elif member.admitted:
                if (silence := now - member.heard) > max(timeout - self.lease_seconds, self.lease_seconds):
                    self.dismiss(member, f"was lost: it has been silent for {silence:.0f} s")
            elif member.may_live and member.verdict:
                self.dismiss(member, member.verdict)
                unfit.append(member)
            elif member.may_live and member.verdict == "":
                member.admitted, member.heard = True, now
            elif not member.suspect and member.may_live and now - member.heard > max(timeout, _CHECK_SECONDS):
                member.complaint = (
                    f"did not answer in {now - member.heard:.0f} s; is it busy, or does a mount hang?"
                )
                member.suspect = True
                unfit.append(member)
        self.post()
        for member in new:  # on threads that may hang on a dead mount, and yet let the program end
            threading.Thread(target=self._judge, args=(member,), name="efsync", daemon=True).start()
        return unfit

    def dismiss(self, member: WorkerState, complaint: str) -> None:
        if member.may_live:
            member.admitted, member.complaint, member.gone_at = False, complaint, sys.float_info.max
            self.post()  # from now on, it cannot renew its lease
            member.gone_at = time.monotonic() + self.lease_seconds + _FENCE_SECONDS
            self.note_pause(member, "")

    def note_pause(self, member: WorkerState, reason: str) -> None:
        if on_pause := self._context.stores.on_pause:
            on_pause(member.session, reason if member.admitted else "")

    def post(self) -> None:
        options = self._context.options
        # A budget that the user chose, now or for the run that this one resumes, is for all hosts together.
        is_chosen = "max_memory" in options.given or options.max_memory != Options().max_memory
        sharers = max(1, len(self.admitted)) if is_chosen else 1
        sessions = {member.session: member.admitted for member in self.listed.values() if member.may_live}
        if (state := State(sessions, options.max_memory // sharers, self.stopping)) != self._state:
            self._board.post("state", state)
            self._state = state

    def _judge(self, member: WorkerState) -> None:
        try:
            member.verdict = self._check(member)
        except Exception as error:
            member.verdict = f"could not be checked: {explain(error)}"

    def _check(self, member: WorkerState) -> str:
        """Why the worker cannot take part, as the rest of a sentence about it. "" if it can."""

        def run(function: Callable[..., Any], argument: Any) -> Any:
            return self._board.client.run(function, argument, workers=[member.address])[member.address]

        job = dataclasses.replace(self._context.job, processes=member.processes)
        offer = Offer(
            self._board.run, member.session, job, self.threads_for(job.processes), self.lease_seconds
        )
        try:
            if (version := run(pkgutil.resolve_name, "efsync:__version__")) != __version__:
                return (
                    f"has efsync {version}, and this host {__version__}; install one version and restart it"
                )
            before, theirs, after = self._fingerprints(), run(open_session, offer), self._fingerprints()
        except (ImportError, AttributeError) as error:
            return f"lacks efsync {__version__} ({error}); install it there"
        if isinstance(theirs, str):
            return theirs
        for (side, store), *found in zip(self._stores.items(), before, theirs, after, strict=True):
            if reason := mismatch(*found):
                is_path = store.location.scheme == PATH
                hint = "mount it at the same path on every host" if is_path else "check its own access to it"
                return f"does not see the same {side}, {store.address()}: it {reason}; {hint}"
        return ""

    def _fingerprints(self) -> list[RootFingerprint]:
        return [self._remote.get(store) or sight(store) for store in self._stores.values()]
