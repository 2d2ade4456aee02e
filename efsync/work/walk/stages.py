"""Sorts out a stage that an earlier attempt left, in which a file under its final name may be incomplete."""

from efsync.config.options import Options
from efsync.core.errors import EfsyncError
from efsync.core.model import Entry, Kind
from efsync.stores.capabilities import Staging
from efsync.stores.compare import Verdict, decide
from efsync.work.visit import Visit

_BY_SIZE_AND_TIME = Options()


def if_complete(visit: Visit, source: Entry, destination: Entry) -> Entry | None:
    """The stage's entry, or None after removing it. Size and mtime decide, whatever the flags say."""
    if _is_complete(visit, source, destination):
        return destination
    discard(visit, destination)
    return None


def _is_complete(visit: Visit, source: Entry, destination: Entry) -> bool:
    if Kind.DIRECTORY in (source.kind, destination.kind):
        return source.kind is destination.kind and not source.problem
    try:
        source = visit.source.describe(source) if source.size == destination.size else source
    except EfsyncError:
        return False
    resolution = visit.context.destination.time_resolution()
    return decide(source, destination, _BY_SIZE_AND_TIME, resolution) is Verdict.SAME


def discard(visit: Visit, entry: Entry) -> None:
    assert isinstance(visit.writer, Staging)
    visit.result.touched = True
    visit.retry(visit.writer.discard, entry.name)
