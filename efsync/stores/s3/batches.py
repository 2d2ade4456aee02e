"""Gets and puts small objects side by side, from one thread.

Each request is sent once. What does not go smoothly is left to the general path, which retries it, and
words the error.
"""

from collections.abc import Sequence
from contextlib import suppress

from efsync.config.options import Options
from efsync.core.errors import ItemError
from efsync.core.model import Entry, Kind
from efsync.core.quantities import KIB
from efsync.stores.base import Folder
from efsync.stores.capabilities import BatchResult
from efsync.stores.s3.choice import is_native
from efsync.stores.s3.client import Call
from efsync.stores.s3.creation import ObjectCreator
from efsync.stores.s3.objects import ObjectReader
from efsync.stores.s3.prefix import WITH_CHECKSUM, Prefix


def size_limit(options: Options) -> int:
    """Objects below this size go in batches. None does where the user has set the pace."""
    return 128 * KIB if is_native(options) and not (options.threads or options.bwlimit) else 0


def _fitting(entries: Sequence[Entry], options: Options) -> list[Entry]:
    limit = size_limit(options)
    chosen = [entry for entry in entries if entry.size < limit and entry.kind is Kind.FILE]
    return chosen if len(chosen) > 1 else []


def fetch(folder: Folder, prefix: Prefix, entries: Sequence[Entry]) -> dict[str, ObjectReader]:
    """Readers, by name, that hold their whole content and have confirmed it."""
    readers = [ObjectReader(entry, folder, prefix, True) for entry in _fitting(entries, prefix.options)]
    calls = [reader.call(0, reader.entry.size, None, WITH_CHECKSUM) for reader in readers]
    fetched = {}
    responses = prefix.client.attempt_all(calls, prefix.remarks) if calls else []
    for reader, response in zip(readers, responses, strict=True):
        if response:
            with suppress(ItemError):
                reader.hold(memoryview(response.body), response)
                reader.load()
                reader.confirm()
                fetched[reader.entry.name] = reader
    return fetched


def put(creator: ObjectCreator, source: Folder, entries: Sequence[Entry]) -> Sequence[BatchResult]:
    prefix = creator.prefix
    calls: list[Call] = []
    read: list[Entry] = []
    for entry in _fitting(entries, prefix.options) if source.store.traits.is_file_system else ():
        with suppress(OSError, ItemError), source.open(entry) as reader:
            body = memoryview(bytearray(entry.size))
            if reader.fill(body, 0) == entry.size:
                reader.confirm()
                calls.append(creator.put_call(entry.name, entry, body))
                read.append(entry)
    published = set()
    responses = prefix.client.attempt_all(calls, prefix.remarks) if calls else []
    for entry, call, response in zip(read, calls, responses, strict=True):
        if response:
            with suppress(ItemError):
                prefix.remarks.unchecked += not creator.confirm_put(entry.name, entry, call, response)
                published.add(entry.name)
    return [entry if entry.name in published else None for entry in entries]
