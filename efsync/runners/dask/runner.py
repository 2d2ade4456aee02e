"""Runs units on the workers of an existing Dask cluster, which may join and leave meanwhile."""

import queue
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from efsync.config.locations import URL, Location, mask_secrets
from efsync.config.options import Options
from efsync.core.errors import FatalError, UsageError
from efsync.runners.base import Done, Runner
from efsync.runners.dask.fingerprints import mark
from efsync.stores.fsspec.arguments import read_arguments
from efsync.work.context import Context
from efsync.work.units import Unit

if TYPE_CHECKING:
    from efsync.runners.dask.line import Line
    from efsync.runners.dask.roster import News

_IN_FLIGHT = 96  # on a worker: an NFS mount has 64 slots, and some units are always on their way
_SECRET_NAME = re.compile(r"pass|secret|token|key$|credential|auth|cookie|header|connection_string|sas", re.I)


class DaskRunner(Runner):
    on_this_host = False

    def __init__(self, options: Options, locations: Iterable[Location], warn: Any = None) -> None:
        """Finds the cluster at once, so that a wrong address is reported before anything is created."""
        _refuse_secrets(options, locations)
        try:
            from efsync.runners.dask.roster import Roster
        except ImportError as error:
            raise UsageError(
                f"--scheduler needs efsync's `dask` extra ({error}); in its checkout: pip install '.[dask]'"
            ) from None
        self._patience = options.timeout
        self._tickets: dict[Line, set[int]] = {}
        self._unsent: list[tuple[int, Unit]] = []
        self._complaints: list[str] = []
        self._deserted_at = time.monotonic()
        self._stopping = False
        self._roster = Roster(options.scheduler, options.processes)
        try:
            self._roster.wait_for(self._roster.find_workers())
        except BaseException:
            self.close()
            raise
        self.processes = sum(self._roster.listed.values())

    def start(self, context: Context) -> None:
        on_each = self.processes / len(self._roster.listed)
        self.threads = context.options.threads or (
            max(8, round(_IN_FLIGHT / on_each)) if context.waits else 4
        )
        if not context.read_only:
            mark(context.destination)
        self._roster.wait_for(self._roster.recruit(context))

    def submit(self, ticket: int, unit: Unit) -> None:
        self._unsent.append((ticket, unit))

    def _send(self) -> None:
        """One message for each worker, however many units it gets."""
        if self._stopping or not self._tickets:
            return
        batches: dict[Line, list[tuple[int, Unit]]] = {}
        for ticket, unit in self._unsent:
            line = min(self._tickets, key=lambda line: len(self._tickets[line]) / line.processes)
            self._tickets[line].add(ticket)
            batches.setdefault(line, []).append((ticket, unit))
        self._unsent = []
        for line, batch in batches.items():
            self._roster.call(line.send, batch, self.threads)

    def collect(self, timeout: float) -> list[Done]:
        self._send()
        done: list[Done] = []
        with suppress(queue.Empty):
            done += self._take_in(self._roster.news.get(timeout=timeout))
            for _ in range(self._roster.news.qsize()):
                done += self._take_in(self._roster.news.get())
        # Outcomes are a runner's only way to the user.
        if self._complaints and (outcome := next((out for _, out in done if out), None)):
            outcome.warnings |= {text: f"{text}. The others go on" for text in self._complaints}
            self._complaints = []
        if not (done or self._tickets) and time.monotonic() - self._deserted_at > self._patience:
            latest = "".join(f" ({text})" for text in self._complaints[-1:])
            raise FatalError(
                f"the Dask cluster at {self._roster.address} has had no usable worker for "
                f"{self._patience:g} s{latest}; run again to resume"
            )
        return done

    def _take_in(self, news: "News") -> list[Done]:
        from efsync.runners.dask.roster import Joined, Results

        line, lost = news.line, set[int]()
        if isinstance(news, Results):
            self._tickets[line].difference_update(ticket for ticket, _ in news.done)
            return news.done
        if isinstance(news, Joined):
            self._tickets[line] = set()
        else:
            self._complaints.append(news.complaint)
            if line in self._tickets:
                lost, self._deserted_at = self._tickets.pop(line), time.monotonic()
        self.processes = max(1, sum(line.processes for line in self._tickets))
        return [(ticket, None) for ticket in lost]

    def stop(self) -> None:
        self._stopping = True
        for line in self._tickets:
            self._roster.call(line.stop)

    def close(self) -> None:
        self._roster.close()


def _refuse_secrets(options: Options, locations: Iterable[Location]) -> None:
    hint = (
        "which efsync never sends to a cluster; give each worker its own, "
        "in its environment, its SSH keys or fsspec's configuration (~/.config/fsspec)"
    )
    for location in locations:
        if location.scheme == URL and mask_secrets(location.path) != location.path:
            raise UsageError(f"{location} holds a password or a query, {hint}")
    for name in _secret_names(read_arguments(options.storage_options)):
        raise UsageError(f"the storage option {name!r} may hold a secret, {hint}")


def _secret_names(given: Mapping[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        if isinstance(value, Mapping):
            yield from _secret_names(value)
        is_setting = value is None or isinstance(value, bool) or value in ("anon", "cloud", "google_default")
        if (_SECRET_NAME.search(str(name)) and not is_setting) or mask_secrets(str(value)) != str(value):
            yield str(name)
