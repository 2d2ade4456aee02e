"""A move's notes on the copies whose sources it has not removed. A later move may replace such a copy.

engine/receipts.py writes them into the journal. Without a note, a file counts as the only copy of something.
"""

from efsync.core.model import Entry, Times
from efsync.stores.compare import same_time
from efsync.work.context import Context


def scope_of(context: Context, directory: str) -> str:
    """By the directory's full addresses, so that jobs with other roots or filters share the notes."""
    source, destination = (
        f"{store.identity().service} {store.address(directory).rstrip('/')}"
        for store in (context.source, context.destination)
    )
    return f"moving {source} {destination} {context.job.single_name or ''}"


def note_of(source: Entry) -> str:
    return f"{source.size} {source.mtime_ns} {source.etag}"


def is_own_copy(context: Context, directory: str, source: Entry, old: Entry) -> bool:
    note = context.stores.recall(scope_of(context, directory), [source.name]).get(source.name)
    if not note:
        return False
    size, mtime_ns, etag = note.split(" ", 2)
    if old.size != int(size):
        return False
    if etag and etag == old.etag:
        return True
    copied = source._replace(mtime_ns=int(mtime_ns))
    return old.times is Times.EXACT and same_time(copied, old, context.destination.time_resolution())
