"""Copies from or to a stream: `-`, a pipe, or a path such as /dev/stdin.

A stream can be read only once, in order, and by this process alone, and its size is unknown. So its parts go
through threads here rather than through the scheduler's workers, and nothing is kept for a resume.
"""

import dataclasses
import mmap
import os
import tempfile
import time
from collections import deque
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from itertools import count
from typing import Any

from efsync.config.locations import STREAM, Location
from efsync.config.options import Options, stored_options
from efsync.core.errors import AlreadyThere, EfsyncError, FatalError, ItemError, UsageError, explain
from efsync.core.events import Start
from efsync.core.model import Entry, Extent, Kind, OpenTransfer, PartRecord, Place, Sums
from efsync.core.pipes import is_stdin, named_descriptor, open_stream, read_into, write_all
from efsync.core.quantities import MIB
from efsync.engine import plan, registry
from efsync.engine.background import Background
from efsync.engine.pauses import Pauses
from efsync.engine.report import Report
from efsync.host.limits import current_umask
from efsync.journal.journal import JobRecord, Journal
from efsync.stores import open_store
from efsync.stores.base import Folder, Store
from efsync.stores.buffers import Buffers
from efsync.stores.capabilities import MultipartStore
from efsync.stores.context import Pace, StoreContext
from efsync.stores.memory import MemoryReader
from efsync.work.context import retry_recoverable
from efsync.work.outcome import Outcome

_ROOT = Place("", "")
_THREADS = 8
NOT_RESUMABLE = "a stream cannot be resumed"


def run_stream(source: Location, destination: Location, options: Options, report: Report) -> None:
    if source.scheme == destination.scheme:
        raise UsageError("only one side can be a stream")
    if options.delete or options.files_from is not None or options.retry_failed:
        raise UsageError("--delete, --files-from and --retry-failed need a directory as the source")
    incoming = source.scheme == STREAM
    if incoming and is_stdin(source.path) and any(map(is_stdin, options.exclude_from)):
        raise UsageError("the data and --exclude-from cannot both come from standard input")
    stream, other = (source, destination) if incoming else (destination, source)
    buffers, out = Buffers(options.max_memory // 4), Outcome()
    context = StoreContext(options, umask=current_umask(), from_objects=True, buffers=buffers)
    context.on_pause = Pauses(report.announce_pause)
    with closing(open_store(other, context, not incoming)) as store:
        entry = (
            Entry(plan.place_one_file(store, _own_name(stream)), Kind.FILE)
            if incoming
            else plan.find_source(store)
        )
        if entry.kind is Kind.DIRECTORY:
            raise UsageError(f"{source} is a directory, so it cannot go to a stream; name one file")
        ends = [(stream.path, "stream"), (store.address(entry.name), store.traits.label)]
        names, kinds = zip(*(ends if incoming else ends[::-1]), strict=True)
        context.job = plan.job_id(names, os.urandom(8).hex())
        threads = options.threads or _THREADS
        report.emit(
            Start(context.job, names[0], names[1], kinds[0], kinds[1], 1, threads, False, options.dry_run)
        )
        report.total.found_files, report.total.found_bytes = 1, entry.size
        try:
            if not options.dry_run:
                with open_stream(stream.path, "rb" if incoming else "wb") as file:
                    (_Receiver if incoming else _Sender)(file, store, entry, report, out).run()
                if incoming:
                    store.flush([entry.name])
            report.total.copied += 1
        except AlreadyThere:
            report.total.skipped += 1
        except FatalError as error:
            report.fatal = error
        except (OSError, EfsyncError) as error:
            report.fail(explain(error), entry.name)
        report.absorb(out)


def _own_name(stream: Location) -> str | None:
    """Only a named pipe has a name to give to its copy."""
    is_anonymous = stream.path == "-" or named_descriptor(stream.path) is not None
    return None if is_anonymous else plan.last_name(stream)


class _Stream:
    def __init__(self, file: Any, store: Store, entry: Entry, report: Report, out: Outcome) -> None:
        self._file = file
        self._store = store
        self._entry = entry
        self._report = report
        self._out = out
        self._options = store.context.options
        self._threads = self._options.threads or _THREADS
        self._pace = Pace(store.context)

    def _pool(self) -> Background:
        return Background(self._threads, self._store.context)

    def _folder(self) -> Folder:
        return self._store.folder(_ROOT, self._out)

    def _moved(self, size: int) -> None:
        self._report.total.moved += size
        self._report.progress(scanning=not self._entry.size)


class _Sender(_Stream):
    """To a stream. The last part is held back until the whole has passed its checksum."""

    def run(self) -> None:
        step = min(self._store.traits.read_buffer, 8 * MIB)
        ahead = max(1, min(self._threads, self._options.max_memory // step - 1))
        with self._folder() as folder, folder.open(self._entry, whole=False) as reader, self._pool() as pool:
            entry = reader.load()
            waiting: deque[Future[tuple[ExitStack, memoryview, Sums]]] = deque()
            offsets, sums = iter(range(0, entry.size, step)), list[tuple[int, int, int]]()
            for start in range(0, entry.size, step):
                while len(waiting) < ahead and (offset := next(offsets, None)) is not None:
                    waiting.append(pool.submit(self._fetch, entry, offset, min(step, entry.size - offset)))
                held, piece, more = waiting.popleft().result()
                with held:
                    sums += more
                    if start + step >= entry.size:
                        reader.confirm(tuple(sums))
                    self._pace(len(piece))
                    write_all(self._file, piece)
                    self._moved(len(piece))
            if not entry.size:
                reader.confirm()

    def _fetch(self, entry: Entry, offset: int, length: int) -> tuple[ExitStack, memoryview, Sums]:
        with ExitStack() as stack, self._folder() as folder, folder.open(entry, whole=False) as reader:
            piece = stack.enter_context(reader.piece(offset, length))
            reader.confirm_version()
            return stack.pop_all(), piece, reader.sums()


class _Receiver(_Stream):
    """From a stream. Whatever goes wrong, nothing is published and the upload is aborted."""

    def run(self) -> None:
        self._entry = self._entry._replace(mtime_ns=time.time_ns())
        self._store.create_root(None)
        with self._folder() as folder, ExitStack() as held:
            old = folder.stat(self._entry.name) if self._options.no_overwrite else None
            if old:
                raise AlreadyThere
            if problem := folder.why_unwritable(self._entry.name, self._entry, None):
                raise ItemError(problem)
            size = self._store.stream_part_size(1) if isinstance(self._store, MultipartStore) else 0
            first = self._read(size, held) if size else self._spool(None, held)
            if len(first) == size > 0:
                self._in_parts(folder, first, held.pop_all())
                return
            self._pace(len(first))
            reader = MemoryReader(self._entry._replace(size=len(first)), folder, first)
            retry_recoverable(
                folder,
                lambda: self._store.writer(folder).put(self._entry.name, reader, None, _unpaced(self._store)),
            )
            self._moved(len(first))

    @property
    def _in_parts_store(self) -> MultipartStore:
        assert isinstance(self._store, MultipartStore)
        return self._store

    def _read(self, size: int, held: ExitStack) -> memoryview:
        if size > self._options.max_memory:
            return self._spool(size, held)
        view = held.enter_context(self._store.context.buffers.borrow(size))
        return view[: read_into(self._file, view)]

    def _spool(self, limit: int | None, held: ExitStack) -> memoryview:
        """A part that is larger than --max-memory waits in a temporary file."""
        file = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        chunk = memoryview(bytearray(MIB))
        while filled := read_into(self._file, chunk[: None if limit is None else limit - file.tell()]):
            file.write(chunk[:filled])
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), 0) if file.tell() else b"")

    def _in_parts(self, folder: Folder, first: memoryview, held: ExitStack) -> None:
        store, name = self._store, self._entry.name
        settings = {
            "options": stored_options(self._options) | dict(store.identity().pinned_options),
            "single": True,
        }
        record = JobRecord(
            store.context.job, "-", store.address(name), {**settings, "obstacle": NOT_RESUMABLE}
        )
        with (
            Journal(self._options.state_dir, self._report.warn) as journal,
            registry.running(journal, record),
        ):
            journal.start_job(record)
            row, token = journal.intend(record.id, name), None
            try:
                partial = (
                    self._in_parts_store.multipart(folder)
                    .begin(name, MemoryReader(self._entry, folder, b""))
                    .partial
                )
                token = partial.token
                journal.record_begun(row, "", partial)
                parts = self._send_parts(partial, first, held)
                whole = self._entry._replace(size=sum(part.size for part in parts))
                self._in_parts_store.multipart(folder).commit(
                    name, partial, parts, MemoryReader(whole, folder, b"")
                )
            except BaseException:
                with suppress(OSError, EfsyncError):  # if this fails, the row stays for gc
                    self._in_parts_store.multipart(folder).abort(name, token)
                    journal.drop_transfer(row)
                raise
            else:
                journal.drop_transfer(row)
            finally:
                journal.drop_job(record.id)

    def _send_parts(self, partial: OpenTransfer, data: memoryview, held: ExitStack) -> list[PartRecord]:
        parts: list[PartRecord] = []
        waiting: deque[Future[PartRecord]] = deque()
        offset = 0
        with self._pool() as pool:
            for number in count(1):
                if data:
                    self._pace(len(data))
                    waiting.append(
                        pool.submit(self._send, partial, Extent(number, offset, len(data)), data, held)
                    )
                offset, size = offset + len(data), self._in_parts_store.stream_part_size(number + 1)
                ended = len(data) < self._in_parts_store.stream_part_size(number)
                most = 0 if ended else min(self._threads, self._options.max_memory // size - 1)
                while waiting and (len(waiting) > most or waiting[0].done()):
                    parts.append(waiting.popleft().result())
                    self._moved(parts[-1].size)
                if ended:
                    break
                held = ExitStack()
                data = self._read(size, held)
        return parts

    def _send(self, partial: OpenTransfer, extent: Extent, data: memoryview, held: ExitStack) -> PartRecord:
        with held, self._folder() as folder:
            reader = MemoryReader(self._entry, folder, data, extent.offset)
            return self._in_parts_store.multipart(folder).put_part(
                self._entry.name, partial, extent, reader, _unpaced(self._store)
            )


def _unpaced(store: Store) -> Pace:
    """The stream is paced where it is read."""
    return Pace(dataclasses.replace(store.context, options=Options()))
