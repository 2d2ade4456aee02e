"""Runs units as the tasks of an existing Dask cluster, whose workers may join and leave meanwhile."""

import pickle
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from efsync.config.locations import Location
from efsync.config.options import Options
from efsync.core.errors import FatalError
from efsync.runners.base import Done, Runner
from efsync.runners.dask.board import Board, address_and_security
from efsync.runners.dask.fingerprints import mark
from efsync.runners.dask.members import IN_FLIGHT, Members, WorkerState
from efsync.runners.dask.secrets import refuse_secrets
from efsync.runners.dask.session import run_task
from efsync.work.context import Context
from efsync.work.units import Begin, Commit, EnterMany, Scan, Unit, WalkUnit

_MOST_PROCESSES = 16
_POLL_SECONDS = 0.02  # while a worker may be waiting for the orchestrator
_LAZY_SECONDS = 0.1
_HASTE_SECONDS = 0.5
_GATHER_SECONDS = 1.0
_REVIEW_SECONDS = 0.25
_EXIT_SECONDS = 4.0
_TASK_WEIGHT = 64
# Tickets for each worker. The most is some 10 s of work: an adaptive cluster grows when it sees over 5 s.
_FIRST_WINDOW, _MOST_WINDOW = 256, 2048


class _Task(NamedTuple):
    future: Any
    tickets: list[int]
    workers: list[str] | None  # the only ones that may run it


class _Call(NamedTuple):
    """Unpickling it makes the call. So a task can be `pickle.loads`, and the scheduler needs no efsync."""

    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return run_task, self.arguments


class DaskRunner(Runner):
    on_this_host = False

    def __init__(self, options: Options, locations: Iterable[Location], warn: Callable[[str], None]) -> None:
        """Finds the cluster at once, so that a wrong address is reported before anything is created."""
        refuse_secrets(options, locations)
        self._options = options
        self._warn = warn
        self._units: dict[int, Unit] = {}  # that have no outcome yet
        self._unsent: list[int] = []
        self._tasks: dict[str, _Task] = {}
        self._lost: dict[int, WorkerState] = {}  # tickets that wait for a lease to end
        self._returned = 0
        self._reviewed = self._staffed = self._flushed = self._hasty_until = time.monotonic()
        self._members: Members | None = None
        self._address, security = address_and_security(options.scheduler)
        try:
            self._board = Board(self._address, security, f"efsync-{uuid.uuid4().hex}", options.timeout)
        except Exception:  # whatever listens there may answer anything
            tls = " and Dask's TLS settings" * self._address.startswith("tls:")
            raise FatalError(
                f"no Dask scheduler answers at {self._address}; check the address{tls}, "
                "or start one with `dask scheduler`, which comes with efsync's `dask` extra"
            ) from None
        self._is_open = True
        try:
            with self._talking():
                # The board lives as long as this task does. It also wakes a cluster that has shrunk to nothing.
                self._anchor = self._board.client.submit(int, key=self._board.run)
                self.processes = sum(self._first_workers().values())
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = "does not answer" if isinstance(error, TimeoutError) else "was lost"
            raise FatalError(
                f"the Dask scheduler at {self._address} {problem}; run again to resume"
            ) from None

    def _workers(self) -> dict[str, int]:
        threads = self._board.call(self._board.client.nthreads)
        return {
            address: self._options.processes or min(count, _MOST_PROCESSES)
            for address, count in threads.items()
        }

    def _first_workers(self) -> dict[str, int]:
        began, patience, has_warned = time.monotonic(), self._options.timeout, False
        while not (workers := self._workers()):
            problem, waited = (
                f"the Dask scheduler at {self._address} has no workers",
                time.monotonic() - began,
            )
            if waited > patience:
                raise FatalError(
                    f"{problem}; install efsync with its `dask` extra on each host, "
                    f"and run `dask worker {self._address}` there"
                )
            if waited > 5 and not has_warned:
                self._warn(f"{problem}; waiting up to {patience:g} s (--timeout) for one")
                has_warned = True
            time.sleep(0.1)
        return workers

    def start(self, context: Context) -> None:
        self._context = context
        if not context.read_only:
            mark(context.destination)
        self._members = members = Members(self._board, context)
        with self._talking():
            workers, unfit = self._workers(), list[WorkerState]()
            while True:
                unfit += members.review(workers)
                if len(unfit) + len(members.admitted) >= len(workers):
                    break
                time.sleep(_POLL_SECONDS)
            workers = self._workers()
        if unfit := [member for member in unfit if member.address in workers]:  # the others have only left
            raise FatalError(f"{unfit[0]}" + f" ({len(unfit) - 1} more failed the check)" * (len(unfit) > 1))
        self.threads = members.threads_for(max(workers.values(), default=1))
        self._staffed = time.monotonic()
        self._resize(members)

    def _resize(self, members: Members) -> None:
        hosts = max(1, len(members.admitted))
        self.processes = max(1, sum(member.processes for member in members.admitted))
        # It opens slowly, because each of the first tickets may hand back a large directory's worth.
        self.window = min(_FIRST_WINDOW * hosts + self._returned, _MOST_WINDOW * hosts)

    def submit(self, ticket: int, unit: Unit) -> None:
        self._units[ticket] = unit
        self._unsent.append(ticket)

    def collect(self, timeout: float) -> list[Done]:
        members, deadline = self._members, time.monotonic() + timeout
        assert members
        with self._talking():
            while True:
                is_due = time.monotonic() - self._reviewed > _REVIEW_SECONDS
                self._send(members)
                pause = _POLL_SECONDS if time.monotonic() < self._hasty_until else _LAZY_SECONDS
                time.sleep(max(0, min(pause, deadline - time.monotonic())))
                # A task reports before it ends, so one that had ended by now has nothing more on its way.
                ended = {key for key, task in self._tasks.items() if task.future.done()} if is_due else set()
                done = self._receive(members)
                if is_due:
                    done += self._review(members, ended)
                self._returned += len(done)
                self._resize(members)
                if done or time.monotonic() >= deadline:
                    return done

    def _send(self, members: Members) -> None:
        """Tickets wait for others to fill a task, unless the workers are short of work."""
        now, hosts = time.monotonic(), max(1, len(members.admitted))
        allowed = [member.address for member in members.admitted] if members.barred else None
        if members.stopping or allowed == [] or not self._unsent:
            return
        is_short = len(self._units) - len(self._unsent) < IN_FLIGHT * hosts
        if flush := is_short or now - self._flushed > _GATHER_SECONDS:
            self._flushed, self._hasty_until = now, now + _HASTE_SECONDS if is_short else self._hasty_until
        # While few tickets are out, tasks are small and subtrees soon come back, so that no host idles.
        most = min(_TASK_WEIGHT, max(4, len(self._units) // (4 * hosts)))
        seconds = 0.1 if hosts > 1 and len(self._units) < 4 * hosts else 1.0
        kinds: dict[type, list[int]] = {}
        for ticket in self._unsent:
            kinds.setdefault(type(self._units[ticket]), []).append(ticket)
        self._unsent = []
        for kind, tickets in kinds.items():
            size = min(most, -(-len(tickets) // hosts)) if is_short else most
            share, weight = [], 0
            for ticket in tickets:
                share.append(ticket)
                weight += _weight(self._units[ticket])
                if weight >= size or (ticket == tickets[-1] and (flush or kind in (Begin, Commit))):
                    self._start_task(share, (seconds, members.lease_seconds), allowed)
                    share, weight = [], 0
            self._unsent += share

    def _start_task(self, tickets: list[int], times: tuple[float, float], workers: list[str] | None) -> None:
        first = self._units[tickets[0]]
        key = f"efsync-{type(first).__name__.lower()}-{uuid.uuid4().hex}"  # the dashboard groups by this name
        units = [(ticket, self._units[ticket]) for ticket in tickets]
        call = pickle.dumps(_Call((self._board.run, key, units, *times)))
        future = self._board.client.submit(
            pickle.loads, call, key=key, workers=workers, priority=_priority(first)
        )
        self._tasks[key] = _Task(future, tickets, workers)

    def _receive(self, members: Members) -> list[Done]:
        done: list[Done] = []
        for report in self._board.receive():
            member = members.by_session[report.session]
            member.heard = time.monotonic()
            done += [(ticket, out) for ticket, out in report.done if self._units.pop(ticket, None)]
            members.note_pause(member, report.pause)
            if report.questions:
                self._hasty_until = member.heard + _HASTE_SECONDS
                answers = [self._context.stores.recall(*question) for question in report.questions]
                self._board.post(report.session, (report.questions, answers))
            if report.ended and member.verdict == "":
                members.dismiss(member, report.ended)
                member.gone_at = time.monotonic()
        return done

    def _review(self, members: Members, ended: set[str]) -> list[Done]:
        """Follows the workers, and takes back the tickets of each task that will not report them."""
        for member in members.review(self._workers()):
            self._warn(f"{member}. The others go on")
        for address in members.barred:
            with suppress(KeyError):
                ended.update(self._board.tasks_on(address))
        admitted = {member.address for member in members.admitted}
        for key, task in list(self._tasks.items()):
            left = [ticket for ticket in task.tickets if ticket in self._units]
            if key in ended or (task.workers and admitted.isdisjoint(task.workers)):
                if left:
                    self._take_back(members, key, left)
                del self._tasks[key]
        self._reviewed = now = time.monotonic()
        if admitted or self._lost:
            self._staffed = now
        elif now - self._staffed > self._options.timeout:
            latest = "".join([f" ({each})" for each in members.by_session.values() if each.complaint][-1:])
            raise FatalError(
                f"the Dask cluster at {self._address} has had no usable worker for "
                f"{self._options.timeout:g} s{latest}; run again to resume"
            )
        if self._anchor.cancelled():
            raise ConnectionError("it has forgotten this run")
        over = [ticket for ticket, member in self._lost.items() if now > member.gone_at]
        for ticket in over:
            del self._lost[ticket]
        return [(ticket, None) for ticket in over if self._units.pop(ticket, None)]

    def _take_back(self, members: Members, key: str, tickets: list[int]) -> None:
        signer = self._board.claim(key, "")
        if not signer:  # nobody began it, and now nobody can
            self._unsent += tickets
            return
        member = members.by_session[signer]
        members.dismiss(member, "was lost")
        if member not in self._lost.values():
            self._warn(f"{member}. The others go on")
        self._lost |= dict.fromkeys(tickets, member)

    def stop(self) -> None:
        if self._members:
            self._members.stopping = True
            with suppress(FatalError), self._talking():
                self._members.post()

    def close(self) -> None:
        if not self._is_open:
            return
        self._is_open = False
        with suppress(FatalError), self._talking():
            if self._members:
                working = {member.session for member in self._members.admitted}
                self._board.post("state", None)
                deadline = time.monotonic() + _EXIT_SECONDS
                while working and time.monotonic() < deadline:
                    time.sleep(_POLL_SECONDS)
                    working -= {report.session for report in self._board.receive() if report.ended}
        with suppress(FatalError), self._talking():
            self._board.close()


def _weight(unit: Unit) -> int:
    """A task holds at most 512 MiB of work, and few of the units that carry a listing."""
    return 8 if isinstance(unit, Scan | EnterMany) else max(1, getattr(unit, "size", 0) >> 23)


def _priority(unit: Unit) -> int:
    """What moves no data goes first, as more work waits for it."""
    return 0 if hasattr(unit, "size") else 1 if isinstance(unit, WalkUnit) else 2
