"""What a store knows of the run that it serves."""

import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import field
from typing import Any

from efsync.config.options import Options
from efsync.core.errors import Stopped
from efsync.core.quantities import MIB
from efsync.core.records import Record, record
from efsync.stores.buffers import Buffers

Recall = Callable[[str, Sequence[str]], Mapping[str, str]]
"""Looks up (scope, names) among the notes of earlier runs. A pure cache: it may know nothing."""

BURSTS_A_SECOND = 8  # under --bwlimit, what goes at full speed in one go is an eighth of a second's bytes
_LEAST_TURN_SECONDS = 0.003  # handing work back sooner would cost more than doing it


@record
class StoreContext(Record):
    """What a store needs to know of the run and the process it is in."""

    options: Options = field(default_factory=Options)
    job: str = "0" * 12
    umask: int = 0o022
    from_objects: bool = False  # modes and owners come from object metadata, which anyone may write
    verifying: bool = False  # a stand-in for metadata that cannot be read is not good enough
    read_only: bool = False  # verify or a dry run: the stores hand out no writer that changes anything
    destination: str = ""  # its address, which a scan of the source must never enter
    between_buckets: bool = False  # then every key is copied as it is, even `x` beside `x/0`
    shallow: bool = False  # no subdirectory will be entered, so listing one ahead is wasted
    surveying: bool = False  # ls, du or rm: nothing is copied, so no xattrs are read
    other_hosts: bool = False  # they write to the destination too, behind this host's caches
    spares_new_names: bool = False  # a write with no `old` entry raises AlreadyThere if the name is taken
    recall: Recall = lambda scope, names: {}
    stop: threading.Event = field(default_factory=threading.Event)
    threads: int = 1  # how many operations this process should have in flight now
    shard_seconds: float = 0.1  # how long a worker may keep a subtree before it hands back the rest
    thread_is_idle: bool = False  # this host has room for more units
    process_is_idle: bool = False  # one of its worker processes has none at all
    buffers: Buffers = field(default_factory=lambda: Buffers(64 * MIB))
    on_pause: Callable[[Hashable, str], None] | None = None
    """Hears who waits for a server and why, and an empty reason when that wait is over."""
    answers: dict[str, Callable[[Any], Any]] = field(default_factory=dict)
    """In the orchestrator: what its workers may ask for, by topic."""
    ask: Callable[[str, Any], Any] | None = None
    """In a worker on the orchestrator's host: calls one of the orchestrator's `answers`."""

    @property
    def retry_for(self) -> float:
        """How long to wait for a server that is away. Only transfers wait: gc and doctor say so at once."""
        return self.options.retry_for if self.on_pause or self.other_hosts else 0

    def should_yield(self, began: float = 0.0, to_threads: bool = False) -> bool:
        """Whether long work should hand back what is left. `began` is its start on the monotonic clock.

        Work that runs on threads of its own yields only to another process, unless `to_threads`.
        """
        is_wanted = self.process_is_idle or (to_threads and self.thread_is_idle)
        return self.stop.is_set() or (is_wanted and time.monotonic() - began > _LEAST_TURN_SECONDS)

    def checkpoint(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def wait(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise Stopped


class Pace:
    """Holds one unit's bytes to --bwlimit. The orchestrator spaces the units themselves."""

    def __init__(self, context: StoreContext) -> None:
        self._context = context
        self._due = time.monotonic()

    def __call__(self, size: int) -> None:
        """Call before moving `size` bytes."""
        self._context.checkpoint()
        if self._context.options.bwlimit:
            self._due += size / self._context.options.bwlimit
            self._context.wait(self._due - time.monotonic())
