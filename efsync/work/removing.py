"""What move and rm have in common: they remove from the source."""

import errno
from collections import Counter

from efsync.core.model import NAMELESS, WHOLE, Entry, Kind, Place, join
from efsync.work.visit import Visit

_IN_USE = (errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY)


def count_removed(visit: Visit, entry: Entry, action: str) -> None:
    visit.counts.removed += 1
    visit.counts.removed_bytes += entry.size
    visit.list_file(action, entry.name, entry.size)


def count_kept(visit: Visit, entry: Entry, reason: str) -> None:
    """For a file that a move leaves in the source. The summary gives the `reason`."""
    # Not +=, which would change the class's default.
    visit.counts.kept = visit.counts.kept + Counter([reason])
    visit.record(entry, "kept")


def remove_directory(visit: Visit, name: str) -> bool:
    """Removes a subdirectory of the source if it is empty. In a bucket, that is its marker."""
    store = visit.context.source
    if store.traits.is_object_store:
        path = join(visit.path, name)
        with store.folder(Place(path, path), visit.out) as folder:
            listing = folder.scan(WHOLE)
            if listing.keys or listing.reached is not None or (listing.marker and listing.marker.size):
                return False
            errors = store.writer(folder).remove([Entry(NAMELESS, Kind.FILE)] if listing.marker else [])
    else:
        errors = store.writer(visit.source).remove([Entry(name, Kind.DIRECTORY)])
    for error in errors.values():
        if getattr(error, "errno", None) in _IN_USE or _has_entries(visit, name):
            return False
        raise error
    return True


def _has_entries(visit: Visit, name: str) -> bool:
    """Not every store says why a directory could not be removed."""
    path = join(visit.path, name)
    with visit.context.source.folder(Place(path, path), visit.out) as folder:
        listing = folder.scan(WHOLE)
    return bool(listing.keys or listing.hidden)
