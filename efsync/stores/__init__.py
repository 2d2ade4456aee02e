"""The kinds of storage. Each is imported only when a run needs it."""

from typing import Any

from efsync.locations import PATH, S3, Location
from efsync.stores.base import Setting, Store


def open_store(location: Location, setting: Setting, is_source: bool, handover: Any = None) -> Store:
    if location.scheme == PATH:
        from efsync.stores.posix.store import PosixStore

        return PosixStore(location, setting, is_source, handover)
    if location.scheme == S3:
        from efsync.stores.s3.store import S3Store

        return S3Store(location, setting, is_source, handover)
    from efsync.stores.fsspec.store import FsspecStore

    return FsspecStore(location, setting, is_source, handover)
