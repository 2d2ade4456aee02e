"""The kinds of storage. Each is imported only when a run needs it."""

from typing import Any

from efsync.config.locations import PACK, PATH, S3, Location
from efsync.stores.base import Store
from efsync.stores.context import StoreContext


def open_store(location: Location, context: StoreContext, is_source: bool, handover: Any = None) -> Store:
    if location.scheme == PATH:
        from efsync.stores.posix.store import PosixStore

        return PosixStore(location, context, is_source, handover)
    if location.scheme == S3:
        from efsync.stores.s3.store import S3Store

        return S3Store(location, context, is_source, handover)
    if location.scheme == PACK:
        from efsync.stores.pack.store import PackStore

        return PackStore(location, context, is_source, handover)
    from efsync.stores.fsspec.store import FsspecStore

    return FsspecStore(location, context, is_source, handover)
