"""Writes one file of a store to a stream, and fetches its pieces ahead on several threads."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from typing import Any

from efsync.core.model import Entry, Place, Sums
from efsync.core.pipes import write_all
from efsync.core.quantities import MIB
from efsync.stores.background import Background
from efsync.stores.base import Remarks, Store
from efsync.stores.context import Pace

THREADS = 8
_ROOT = Place("", "")


def send(
    file: Any,
    store: Store,
    entry: Entry,
    remarks: Remarks,
    first: int = 0,
    end: int | None = None,
    on_moved: Callable[[int], None] = lambda size: None,
) -> None:
    """Writes the bytes from `first` up to `end` of an entry of the store's root.

    If that is the whole file, its last piece is held back until all has passed the checksum.
    """
    options, pace = store.context.options, Pace(store.context)
    step, threads = min(store.traits.read_buffer, 8 * MIB), options.threads or THREADS
    ahead = max(1, min(threads, options.max_memory // step - 1))

    def fetch(offset: int, length: int) -> tuple[ExitStack, memoryview, Sums]:
        with ExitStack() as held, store.folder(_ROOT, remarks) as folder, folder.open(entry, False) as reader:
            piece = held.enter_context(reader.piece(offset, length))
            reader.confirm_version()
            return held.pop_all(), piece, reader.sums()

    with (
        store.folder(_ROOT, remarks) as folder,
        folder.open(entry, whole=False) as reader,
        closing(Background(threads, store.context)) as background,
    ):
        entry = reader.load()
        end = entry.size if end is None else min(end, entry.size)
        is_whole = (first, end) == (0, entry.size)
        waiting: deque[Future[tuple[ExitStack, memoryview, Sums]]] = deque()
        offsets, sums = iter(range(first, end, step)), list[tuple[int, int, int]]()
        for start in range(first, end, step):
            while len(waiting) < ahead and (offset := next(offsets, None)) is not None:
                waiting.append(background.submit(fetch, offset, min(step, end - offset)))
            held, piece, more = waiting.popleft().result()
            with held:
                if is_whole:
                    sums += more
                    reader.observe(start, piece)
                    if start + step >= end:
                        reader.confirm(tuple(sums))
                pace(len(piece))
                write_all(file, piece)
                on_moved(len(piece))
        if not entry.size:
            reader.confirm()
