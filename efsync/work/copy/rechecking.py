"""After a crash or a failed flush, a file in the destination may have its size and mtime but not its data."""

import os

from efsync.core.errors import SourceChanged, Vanished
from efsync.core.model import Entry, Kind
from efsync.stores.base import Reader
from efsync.work.context import Context
from efsync.work.visit import Visit


def may_be_torn(context: Context, destination: Entry) -> bool:
    since = context.job.recheck_since_ns
    return since is not None and destination.kind is Kind.FILE and destination.ctime_ns >= since


def prepare_recheck(visit: Visit, destination: Entry) -> None:
    """Call before the content is compared. After a failed flush, the cache holds data that the disk lacks."""
    if may_be_torn(visit.context, destination):
        try:
            with visit.destination.open(destination, whole=False) as reader:
                drop_from_cache(reader)
        except (Vanished, SourceChanged):
            pass  # the comparison reports it


def drop_from_cache(reader: Reader) -> None:
    """Makes the next reads go to the disk or the server."""
    if reader.descriptor is not None and hasattr(os, "posix_fadvise"):
        os.fdatasync(reader.descriptor)  # the kernel drops only pages that are written out
        os.posix_fadvise(reader.descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
