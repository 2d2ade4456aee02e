"""Times single operations, one at a time, on the store itself and without the engine."""

import dataclasses
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from efsync.bench.results import Latency
from efsync.bench.targets import ROOT, Target
from efsync.core.errors import FatalError
from efsync.core.model import Entry, Kind
from efsync.core.quantities import KIB
from efsync.stores.base import Remarks
from efsync.stores.context import Pace
from efsync.stores.memory import MemoryReader

SIZE = 4 * KIB
FEWEST, MOST = 20, 1000
_FOLDER = "latency"


def latencies(target: Target, seconds: float, drop_names: bool) -> dict[str, Latency]:
    """Half of `seconds` goes to writing, which decides how many files the other operations get."""
    samples: dict[str, list[float]] = {"write": [], "stat": [], "read": [], "delete": []}

    @contextmanager
    def timed(operation: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        samples[operation].append(time.perf_counter() - started)

    with closing(target.open(_FOLDER, dataclasses.replace(target.options, fsync=True))) as store:
        store.create_root(None)
        with store.folder(ROOT, Remarks()) as folder:
            folder.stat("first")  # Opens the connection before the timing starts.
            names: list[str] = []
            deadline = time.monotonic() + seconds / 2
            while len(names) < FEWEST or (len(names) < MOST and time.monotonic() < deadline):
                names.append(f"{len(names):04}")
                entry = Entry(
                    names[-1], Kind.FILE, SIZE, time.time_ns(), 0o100600, os.geteuid(), os.getegid()
                )
                content = MemoryReader(entry, folder, os.urandom(SIZE))
                with timed("write"):
                    folder.store.writer(folder).put(entry.name, content, None, Pace(store.context))
            target.cool(_FOLDER, drop_names)
            entries = []
            for name in names:
                with timed("stat"):
                    found = target.stat(folder, name)
                if found is None:
                    raise FatalError(f"{store.address(name)} was written, and is gone")
                entries.append(found)
            for entry in entries:
                with timed("read"), folder.open(entry) as reader, reader.piece(0, reader.load().size):
                    reader.confirm()
            for entry in entries:
                with timed("delete"):
                    errors = folder.store.writer(folder).remove([entry])
                for error in errors.values():
                    raise error
    return {operation: Latency.of(times) for operation, times in samples.items()}
