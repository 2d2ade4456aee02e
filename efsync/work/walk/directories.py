"""Enters a directory on both sides, and cuts a long one into spans that other workers can share."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

from efsync.core import hidden
from efsync.core.errors import EfsyncError, ItemError, Vanished
from efsync.core.model import MAX_DEPTH, WHOLE, Entry, Kind, Listing, Span, join
from efsync.core.text import shell_word
from efsync.stores.base import Folder, subplace
from efsync.stores.capabilities import BatchComparer, Changes
from efsync.work.results import Opened
from efsync.work.units import Check, Directory, Enter, Finish, Scan
from efsync.work.visit import Visit
from efsync.work.walk.aliases import find_absent, find_aliases
from efsync.work.walk.pairing import Pairing, pair_marker_objects, show_file
from efsync.work.walk.visitor import Visitor

_NOTHING = Listing()
_SPAN_KEYS = 900  # a little under a page of S3, so that one request lists the other side
_NAMED_PER_SPAN = 16


def enter(parent: Visitor, unit: Enter) -> None:
    visit, named = parent.visit, unit.source or unit.destination
    assert named is not None
    path, entered = join(visit.path, named.name), len(visit.result.below)
    try:
        if path.count("/") >= MAX_DEPTH and not visit.context.stores.between_buckets:
            raise ItemError(f"it is nested deeper than the limit of {MAX_DEPTH:,} directories")
        if unit.source is None:
            _enter_extra(parent, unit, named)
        else:
            _enter(parent, unit, unit.source)
    except (OSError, EfsyncError) as error:
        place = visit.directory.place._replace(new=unit.destination is None)
        for opened, result in visit.result.below[entered:]:
            place, result.spared = opened.directory.place, True
        visit.out.unconfirmed |= place.staged and not place.new
        visit.fail(named.name, "the source is gone" if isinstance(error, Vanished) and not path else error)


def _enter(parent: Visitor, unit: Enter, entry: Entry) -> None:
    above, listed = parent.visit, unit.only is None
    old = unit.destination if unit.destination and unit.destination.kind is Kind.DIRECTORY else None
    source, changes = _NOTHING, None
    if listed:
        place = subplace(above.directory.place, entry.name, old is None) if entry.name else None
        with above.other(Directory(place or above.directory.place._replace(new=old is None))) as early:
            changes = _compare_natively(early, parent.sums_up(early.directory.place), unit.hints[0])
            source = changes.source if changes else early.retry(early.source.scan, WHOLE, unit.hints[0])
            if not early.context.surveys_objects:
                entry = _with_marker(early.source, entry, source)
    with above.other(parent.open_directory(unit, entry) if entry.name else above.directory) as visit:
        visitor, destination, directory = type(parent)(visit), _NOTHING, visit.directory
        if changes and (summed := changes.summed).files:
            visitor.summed(summed)
        if changes and old:
            destination = changes.destination
        elif listed and not directory.place.new:
            destination = _list_destination(visit, WHOLE, unit.hints[1])
        old = _with_marker(visit.destination, old, destination) if old else unit.destination
        empty = listed and not (
            source.keys or source.reached is not None or (changes and changes.summed.files)
        )
        empty = empty and not (source.marker and source.marker.size)  # that object is copied like a file
        source, destination = visitor.listed(source, destination)
        visit.counts.directories += 1
        opened = visitor.entered(entry, old, empty)
        above.result.below.append((opened, visit.result))
        visit.result.touched |= bool(unit.losses)  # a lost attempt may have changed it since its stat
        stages = _note_leftovers(visit, destination)
        if unit.only is None:
            pair_marker_objects(visitor, source, destination)
            source, destination, aliases = find_aliases(visit, source, destination)
        else:
            aliases = find_absent(visit, unit.only)
            rerun = visit.context.job.rerun or unit.losses
            if rerun and not directory.place.new:  # nothing was listed that could tell
                visit.result.leftovers = visit.context.destination.traits.is_file_system
        _scan(
            visitor,
            Scan(directory, WHOLE, source, destination, stages, unit.only, aliases, min(unit.losses, 1)),
        )


def _compare_natively(visit: Visit, sums: bool, hint: object) -> Changes | None:
    applies = visit.context.between_file_systems and (sums or visit.directory.place.new)
    if applies and isinstance(visit.destination, BatchComparer):
        return visit.destination.compare(visit.source, sums, hint)
    return None


def _with_marker(folder: Folder, entry: Entry, listing: Listing) -> Entry:
    """In a bucket, a directory's metadata is that of the empty object which marks it."""
    if listing.marker and not listing.marker.size:
        with suppress(Vanished):
            return folder.describe(listing.marker)._replace(name=entry.name)
    return entry


def _enter_extra(parent: Visitor, unit: Enter, entry: Entry) -> None:
    above, context = parent.visit, parent.context
    directory = Directory(subplace(above.directory.place, entry.name, False), extra=True)
    with above.other(directory) as visit:
        listing = _list_destination(visit, WHOLE, unit.hints[1])
        entry = entry._replace(etag=listing.marker.etag or "-") if listing.marker else entry
        if not parent.extra_directory(unit, entry, listing):
            return
        above.result.below.append((Opened(directory, unit.replacement, entry), visit.result))
        wanted = context.selects_directory(visit.path)
        foreign = any(not hidden.belongs_to(name, context.job.id) for name in listing.hidden)
        if foreign and wanted:
            visit.warn(
                "",
                "it holds a hidden temporary of another job, so --delete leaves it; if that job is over, "
                f"run: efsync gc {shell_word(context.job.destination_address)} --older-than 0s",
            )
        visit.result.spared = foreign or not wanted
        _note_leftovers(visit, listing)
        _scan(type(parent)(visit), Scan(directory, WHOLE, _NOTHING, listing))


def _list_destination(visit: Visit, span: Span, hint: object = None) -> Listing:
    try:
        return visit.retry(visit.destination.scan, span, hint)
    except Vanished:
        if visit.context.read_only:
            return _NOTHING  # what it held is missing
        raise ItemError("its directory in the destination vanished during the run; run again") from None


def _note_leftovers(visit: Visit, listing: Listing) -> Mapping[str, str]:
    """Returns this job's hidden names by their stems, among which a subdirectory finds its stage."""
    ours = [name for name in listing.hidden if hidden.belongs_to(name, visit.context.job.id)]
    if ours and not visit.context.read_only:
        visit.result.leftovers = True
    return {hidden.stem_of(name): name for name in ours}


def scan(visitor: Visitor, unit: Scan) -> None:
    visit = visitor.visit
    try:
        if unit.source is None:
            unit = unit._replace(source=visit.retry(visit.source.scan, unit.span))
        if unit.destination is None:
            unit = unit._replace(destination=_list_destination(visit, unit.span))
        _scan(visitor, unit)
    except (OSError, EfsyncError) as error:
        visit.out.unconfirmed |= visit.takes_over_stage
        visit.fail("", error)


def _scan(visitor: Visitor, unit: Scan) -> None:
    source, destination, span = unit.source or _NOTHING, unit.destination or _NOTHING, unit.span
    follow = visitor.visit.result.follow
    if unit.only is not None and len(unit.only) > _NAMED_PER_SPAN:
        named = list(unit.only.items())
        for start in range(0, len(named), _NAMED_PER_SPAN):
            follow.append(unit._replace(only=dict(named[start : start + _NAMED_PER_SPAN])))
    elif cuts := _cuts(span, source, destination):
        for after, until in pairwise([span.after, *cuts, span.until]):
            part = Span(after or "", until)
            follow.append(
                unit._replace(span=part, source=source.within(part), destination=destination.within(part))
            )
    else:
        Pairing(visitor, visitor.narrowed(unit)).run()
    visitor.flush()


def _cuts(span: Span, *listings: Listing) -> list[str]:
    cuts = {listing.reached for listing in listings if listing.reached is not None}
    for listing in listings:
        if len(listing.keys) > 1000:
            cuts.update(listing.keys[_SPAN_KEYS - 1 : -1 : _SPAN_KEYS])
    # A store's guesses at where its keys lie are of use only if neither side has all the real names.
    if cuts and not any(listing.keys and listing.reached is None for listing in listings):
        cuts.update(next((listing.cuts for listing in listings if listing.cuts), ()))
    return sorted(cut for cut in cuts if span.holds(cut) and cut != span.until)


def check(visitor: Visitor, unit: Check) -> None:
    visit = visitor.visit
    for source, listed in unit.pairs:
        visit.context.stores.checkpoint()
        try:
            source, destination = visit.source.describe(source), None
            if not unit.unfiltered:
                with suppress(Vanished):
                    destination = listed and visit.destination.describe(listed)
                visitor.check(source, destination)
            elif visit.context.bounds.admits(source):
                show_file(visitor, source, listed, _NOTHING)
            else:
                visit.counts.left_out += 1
        except (OSError, EfsyncError) as error:
            visit.fail(source.name, error)
    visitor.flush()


def finish(visitor: Visitor, unit: Finish) -> None:
    visit = visitor.visit
    try:
        try:
            visitor.finish(unit.place, unit.source, unit.destination)
        except FileNotFoundError:
            if not (unit.losses and visit.destination.stat(unit.source.name)):  # a lost attempt published it
                raise ItemError("it vanished from the destination during the run; run again") from None
    except (OSError, EfsyncError) as error:
        visit.out.fail(unit.place.path, error)
