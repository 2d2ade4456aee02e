"""Gets and puts small objects side by side, from one thread.

Each request is sent once. What does not go smoothly is left to the general path, which retries it, and
words the error.
"""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Self

from efsync.config.options import Options
from efsync.core.errors import ItemError
from efsync.core.model import Entry, Kind
from efsync.core.quantities import MIB
from efsync.stores.base import Folder
from efsync.stores.buffers import Buffers
from efsync.stores.capabilities import BatchResult
from efsync.stores.context import BURSTS_A_SECOND
from efsync.stores.joint import RequestBatch
from efsync.stores.s3.choice import is_native
from efsync.stores.s3.client import Call
from efsync.stores.s3.creation import ObjectCreator, with_checksum_of
from efsync.stores.s3.objects import ObjectReader
from efsync.stores.s3.prefix import WITH_CHECKSUM, Prefix
from efsync.stores.s3.transport import Response


def size_limit(options: Options) -> int:
    """Objects below this size go in batches."""
    limit = min(MIB, options.max_memory // 32)
    if options.bwlimit:  # a batch goes in one burst, and may hold eight objects of this size
        limit = min(limit, options.bwlimit // BURSTS_A_SECOND // 8)
    return limit + 1 if is_native(options) else 0


class _Batch(RequestBatch):
    def __init__(self, prefix: Prefix) -> None:
        self.prefix = prefix
        self._calls: list[Call] = []
        self._is_sent = False

    def _fitting(self, entries: Sequence[Entry]) -> list[Entry]:
        limit = size_limit(self.prefix.options)
        return [entry for entry in entries if entry.size < limit and entry.kind is Kind.FILE]

    @abstractmethod
    def _take(self, index: int, call: Call, response: Response) -> None:
        """Gets the reply to each call that succeeded."""

    @classmethod
    def send(cls, batches: Sequence[Self]) -> None:
        prefix, calls = batches[0].prefix, [call for batch in batches for call in batch._calls]
        responses = iter(prefix.client.attempt_all(calls, prefix.remarks) if calls else ())
        for batch in batches:
            for index, call in enumerate(batch._calls):
                if response := next(responses):
                    with suppress(ItemError):
                        batch._take(index, call, response)
            batch._calls, batch._is_sent = [], True

    def _send_alone(self, source: Folder, entries: Sequence[Entry]) -> None:
        """Does nothing if the batch went out with those of other directories."""
        if not self._is_sent:
            fitting = self._fitting(entries)
            self.prepare(source, fitting if len(fitting) > 1 else ())
            self.send([self])
        self._is_sent = False


class _Block:
    """One pooled buffer for all replies of a batch. It goes back when each of its users has released it."""

    def __init__(self, buffers: Buffers, size: int, users: int) -> None:
        self._loan = ExitStack()
        # Few sizes, so that the pool has one that fits.
        self._rest = self._loan.enter_context(buffers.borrow(1 << size.bit_length()))
        self._users = users

    def take(self, size: int) -> memoryview:
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            self._loan.close()


class Downloads(_Batch):
    _block: _Block | None = None

    def prepare(self, source: Folder, entries: Sequence[Entry]) -> None:
        self.close()
        self._readers = [ObjectReader(entry, source, self.prefix, True) for entry in self._fitting(entries)]
        self._fetched: dict[str, ObjectReader] = {}

    @classmethod
    def send(cls, batches: Sequence[Self]) -> None:
        size = sum(reader.entry.size for batch in batches for reader in batch._readers)
        block = _Block(batches[0].prefix.client.context.buffers, max(0, size - 1), len(batches))
        for batch in batches:
            batch._calls = [
                reader.call(0, reader.entry.size, block.take(reader.entry.size), WITH_CHECKSUM)
                for reader in batch._readers
            ]
        super().send(batches)
        for batch in batches:  # not after an error: an abandoned request may still write into it
            batch._block = block

    def _take(self, index: int, call: Call, response: Response) -> None:
        reader = self._readers[index]
        assert call.into is not None
        reader.hold(call.into, response)
        reader.load()
        reader.confirm()
        self._fetched[reader.entry.name] = reader

    def close(self) -> None:
        """The readers' content is gone after this."""
        block, self._block = self._block, None
        if block:
            block.release()

    def fetch(self, source: Folder, entries: Sequence[Entry]) -> dict[str, ObjectReader]:
        """Readers, by name, that hold their whole content and have confirmed it."""
        self._send_alone(source, entries)
        self._readers = []
        return self._fetched


class Uploads(_Batch):
    def __init__(self, creator: ObjectCreator) -> None:
        super().__init__(creator.prefix)
        self._creator = creator

    def prepare(self, source: Folder, entries: Sequence[Entry]) -> None:
        self._calls = []
        self._read: list[Entry] = []
        self._published: dict[str, Entry] = {}
        self._creator.expects_absent = self.prefix.client.context.spares_new_names
        try:
            for entry in self._fitting(entries) if source.store.traits.is_file_system else ():
                with suppress(OSError, ItemError), source.open(entry) as reader:
                    body = memoryview(bytearray(entry.size))
                    if reader.fill(body, 0) == entry.size:
                        reader.confirm()
                        self._calls.append(self._creator.put_call(entry.name, entry, body))
                        self._read.append(entry)
        finally:
            self._creator.expects_absent = False

    def _take(self, index: int, call: Call, response: Response) -> None:
        entry = self._read[index]
        self.prefix.remarks.unchecked += not self._creator.confirm_put(entry.name, entry, call, response)
        self._published[entry.name] = with_checksum_of(call, entry) if self.prefix.options.manifest else entry

    def put(self, source: Folder, entries: Sequence[Entry]) -> Sequence[BatchResult]:
        self._send_alone(source, entries)
        return [self._published.get(entry.name) for entry in entries]
