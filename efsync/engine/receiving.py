"""Makes a file of a stream. Whatever goes wrong, nothing is published and the upload is aborted."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from efsync.config.options import stored_options
from efsync.core.errors import AlreadyThere, ItemError
from efsync.core.model import Entry, Kind, Place
from efsync.core.pipes import read_some
from efsync.core.quantities import MIB
from efsync.engine import registry
from efsync.engine.sending import THREADS
from efsync.journal.journal import JobRecord, Journal, Settings
from efsync.stores.base import Remarks, Store
from efsync.stores.uploading import StreamWriter, Upload


def receive(
    open_source: Callable[[], AbstractContextManager[Any]],
    store: Store,
    name: str,
    remarks: Remarks,
    on_moved: Callable[[int], None],
    warn: Callable[[str], None],
) -> None:
    """The source is closed before the file is published, so it can still fail the copy by raising then."""
    options, entry = store.context.options, Entry(name, Kind.FILE, mtime_ns=time.time_ns())
    store.create_root(None)
    with store.folder(Place("", ""), remarks) as folder, _UploadRecord(store, name, warn) as record:
        if options.no_overwrite and folder.stat(name):
            raise AlreadyThere
        if problem := folder.why_unwritable(name, entry, None):
            raise ItemError(problem)
        with StreamWriter(folder, entry, options.threads or THREADS, record.note) as writer:
            chunk, reported = memoryview(bytearray(MIB)), 0
            with open_source() as file:
                while count := read_some(file, chunk):
                    writer.write(chunk[:count])
                    if writer.sent > reported:
                        on_moved(writer.sent - reported)
                        reported = writer.sent
            if not (writer.size or options.allow_empty_source) and (old := folder.stat(name)) and old.size:
                raise ItemError(
                    "the stream was empty, so the file stays as it was; --allow-empty-source empties it"
                )
            writer.commit()
            on_moved(writer.sent - reported)
    store.flush([name])


class _UploadRecord(ExitStack):
    """Keeps an upload in parts in the journal while it is open, so that gc finds it after a kill."""

    _journal: Journal
    _row: int

    def __init__(self, store: Store, name: str, warn: Callable[[str], None]) -> None:
        super().__init__()
        self._store = store
        self._name = name
        self._warn = warn

    def note(self, upload: Upload) -> None:
        if upload.partial:
            self._journal.record_begun(self._row, "", upload.partial)
            return
        store, options = self._store, self._store.context.options
        stored = stored_options(options) | dict(store.identity().pinned_options)
        settings: Settings = {"options": stored, "single": True, "obstacle": "a stream cannot be resumed"}
        job = JobRecord(store.context.job, "-", store.address(self._name), settings)
        self._journal = journal = self.enter_context(Journal(options.state_dir, self._warn))
        self.enter_context(registry.running(journal, job))
        journal.start_job(job)
        self.callback(journal.drop_job, job.id)
        self._row = journal.intend(job.id, self._name)
        self.callback(self._drop_row, upload)

    def _drop_row(self, upload: Upload) -> None:
        if not upload.is_open:
            self._journal.drop_transfer(self._row)
