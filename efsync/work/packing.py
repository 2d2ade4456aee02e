"""Packs entries for the trip through the orchestrator, which never looks inside."""

import pickle
from collections.abc import Sequence

from efsync.core.model import Entry, Listing

Item = tuple[Entry, Entry | None, bool]
"""A source entry, what the destination has, and whether mending is enough."""


class PackedItems:
    """Items that turn into bytes only when they leave their worker, as a shard runs most of its batches itself."""

    def __init__(self, content: Sequence[Item] | bytes) -> None:
        self.content = content

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        content = self.content
        if not isinstance(content, bytes):  # plain tuples pickle several times faster than named ones
            content = pickle.dumps([(ours[:], theirs and theirs[:], mend) for ours, theirs, mend in content])
        return PackedItems, (content,)


def pack_items(items: Sequence[Item]) -> PackedItems:
    return PackedItems(list(items))


def unpack_items(packed: PackedItems) -> Sequence[Item]:
    if not isinstance(packed.content, bytes):
        return packed.content
    make = tuple.__new__
    return [
        (make(Entry, source), destination and make(Entry, destination), mend)
        for source, destination, mend in pickle.loads(packed.content)
    ]


def pack_names(entries: Sequence[Entry]) -> bytes:
    return pickle.dumps([entry[:2] for entry in entries])


def unpack_names(packed: bytes) -> list[Entry]:
    return [Entry(name, kind) for name, kind in pickle.loads(packed)]


def pack_keys(listing: Listing | None) -> Listing | None:
    """A span of a file system with its keys as one string. A million separate ones would take 70 MiB."""
    return listing._replace(keys="\0".join(listing.keys)) if listing and listing.keys else listing


def unpack_keys(listing: Listing) -> Listing:
    return listing._replace(keys=listing.keys.split("\0")) if isinstance(listing.keys, str) else listing
