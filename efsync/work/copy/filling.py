"""Lets the store copy the ordinary part of a new directory by itself, with no Python step for each file."""

from itertools import pairwise

from efsync.core.model import Listing, Span
from efsync.stores.capabilities import BatchFiller
from efsync.work.units import Scan
from efsync.work.visit import Visit

_KEYS_THAT_WAIT = 16


def fill_new(visit: Visit, unit: Scan) -> Scan:
    """Returns the part of the scan that is left for now. What was not reached becomes new scans."""
    context, directory, listing = visit.context, visit.directory, unit.source
    # Nothing but a count may be needed of each file, as of one that is unchanged.
    is_plain = context.drops_unchanged and not (context.lists_files or directory.refusal)
    if not (
        is_plain
        and directory.place.new
        and listing
        and listing.keys
        and isinstance(visit.writer, BatchFiller)
    ):
        return unit
    keys = listing.keys[:_KEYS_THAT_WAIT] if context.waits else listing.keys
    filled = visit.writer.fill(visit.source, keys, context.threshold)
    if filled is None:
        return unit
    counts, (files, directories, size) = visit.counts, filled.copied
    counts.found_files += files
    counts.copied += files
    counts.found_bytes += size
    counts.moved += size
    counts.directories += directories
    for name, error in filled.errors.items():
        visit.fail(name, error)
    visit.result.touched = True
    visit.result.leftovers |= filled.leftovers
    span, later = unit.span, listing.keys[filled.reached :]
    if later:  # in pieces, so that other workers can share it
        step = min(-(-len(later) // 2), _KEYS_THAT_WAIT if context.waits else len(later))
        last = listing.keys[filled.reached - 1]
        for after, until in pairwise([last, *later[step - 1 : -1 : step], span.until]):
            piece = Span(after or "", until)
            visit.result.follow.append(unit._replace(span=piece, source=listing.within(piece)))
        span = Span(span.after, last)
    return unit._replace(span=span, source=Listing(filled.passed_over, listing.details))
