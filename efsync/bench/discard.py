"""Times a download that is thrown away, to show the network's speed without a disk's."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from efsync.bench.results import Run
from efsync.bench.targets import ROOT, Target
from efsync.core.errors import FatalError
from efsync.core.quantities import MIB
from efsync.stores.base import Remarks
from efsync.stores.buffers import Buffers

RANGE = 8 * MIB
CONNECTIONS = 32


def timed_discard(target: Target, directory: str, name: str) -> Run:
    with closing(target.open(directory)) as store, store.folder(ROOT, Remarks()) as folder:
        store.context.buffers = Buffers(RANGE * CONNECTIONS)
        entry = folder.stat(name)
        if entry is None:
            raise FatalError(f"{store.address(name)} was written, and is gone")

        def fetch(offset: int) -> None:
            length = min(RANGE, entry.size - offset)
            with folder.open(entry, whole=False) as reader, reader.piece(offset, length):
                pass

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            try:
                started = time.perf_counter()
                list(pool.map(fetch, range(0, entry.size, RANGE)))
                return Run(time.perf_counter() - started, folder.remarks.retried)
            finally:
                store.context.stop.set()  # After an error or Ctrl-C, the other ranges end at once.
