"""Walks both sides of a directory together, and cuts a long one into spans for other workers."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

from efsync.core import hidden
from efsync.core.errors import EfsyncError, ItemError, Vanished
from efsync.core.model import MAX_DEPTH, WHOLE, Entry, Kind, Listing, Place, Span, join
from efsync.selection.listfiles import Selection
from efsync.stores.base import Folder, subplace
from efsync.stores.capabilities import BatchComparer
from efsync.work.context import Context, Folders, retry_recoverable
from efsync.work.outcome import Opened, Outcome
from efsync.work.pairing import Pairing
from efsync.work.units import Directory, Enter, Scan

_NOTHING = Listing()
_SPAN_KEYS = 900  # a little under a page of S3, so that one request lists the other side
_NAMED_PER_SPAN = 16


def run_enter(context: Context, unit: Enter, out: Outcome) -> None:
    parent, entry, old = unit.directory, unit.entry, unit.old
    named = entry or old
    assert named is not None
    path = join(parent.place.path, named.name)
    try:
        if path.count("/") >= MAX_DEPTH:
            raise ItemError(f"it is nested deeper than the limit of {MAX_DEPTH:,} directories")
        if entry is None:
            _enter_extra(context, unit, named, out)
        else:
            _enter(context, unit, entry, out)
    except (OSError, EfsyncError) as error:
        inside = out.opened.directory.place if out.opened else parent.place._replace(new=old is None)
        out.unconfirmed |= inside.staged and not inside.new
        out.fail(path, "the source is gone" if isinstance(error, Vanished) and not path else error)


def _enter(context: Context, unit: Enter, entry: Entry, out: Outcome) -> None:
    path = join(unit.directory.place.path, entry.name)
    source, changes = _NOTHING, None
    exists = unit.old is not None and unit.old.kind is Kind.DIRECTORY
    if unit.only is None and context.drops_unchanged and not unit.stage and not unit.directory.place.staged:
        with Folders(context, Place(path, path, not exists), out) as folders:
            if isinstance(folders.destination, BatchComparer):
                changes = folders.destination.compare(folders.source)
    if changes:
        source = changes.source
        out.found_files += changes.unchanged
        out.skipped += changes.unchanged
    elif unit.only is None:
        with context.source.folder(Place(path, path), out) as folder:
            source = retry_recoverable(folder, partial(folder.scan, WHOLE, unit.hints[0]))
            if source.marker and source.marker.size:
                out.fail(path + "/", "an object whose key ends in / holds data, which no directory can")
            entry = _with_marker(folder, entry, source)
    directory = _open(context, unit, entry, out)
    old = unit.old if unit.old and unit.old.kind is Kind.DIRECTORY else None
    with Folders(context, directory.place, out) as folders:
        destination = _NOTHING
        if changes and exists:
            destination = changes.destination
        elif not directory.place.new and unit.only is None:
            destination = _list_destination(folders, WHOLE, unit.hints[1])
            old = old and _with_marker(folders.destination, old, destination)
        empty = unit.only is None and not source.keys and source.reached is None
        if directory.refusal and empty:
            out.fail(path, directory.refusal)
        stale = partial(folders.destination.needs_finish, entry, old, empty)
        finishes = not (context.reads_only or directory.refusal or context.job.renamed)
        out.opened = Opened(directory, entry, old, finishes and stale(False), finishes and stale(True))
        if context.job.verifying and path and not directory.unmade and stale(False):
            _report_directory(folders.destination, path, entry, unit.old and (old or unit.old), out)
        stages = _note_leftovers(context, destination, out)
        if unit.only is not None and context.job.rerun and not directory.place.new:
            out.leftovers = context.destination.traits.is_file_system  # nothing was listed that could tell
        _scan(context, Scan(directory, WHOLE, source, destination, stages, unit.only), folders, out)
    if not (out.follow or out.members or out.leftovers or out.unconfirmed or directory.unmade):
        _finish_now(context, unit.directory, out)


def _finish_now(context: Context, parent: Directory, out: Outcome) -> None:
    """A small directory with none below it is done in one unit."""
    assert out.opened
    directory, entry, old, stale, stale_if_touched = out.opened
    if entry and (stale or (stale_if_touched and out.touched_inside)):
        with Folders(context, parent.place, out) as folders:
            retry_recoverable(folders, partial(folders.writer.finish_directory, directory.place, entry, old))
    out.opened = None


def _with_marker(folder: Folder, entry: Entry, listing: Listing) -> Entry:
    try:
        return folder.describe(listing.marker)._replace(name=entry.name) if listing.marker else entry
    except Vanished:
        return entry


def _report_directory(folder: Folder, path: str, entry: Entry, old: Entry | None, out: Outcome) -> None:
    if old and old.kind is not Kind.DIRECTORY:
        out.differs(path, "differs", "kind")
    elif old is None or old.mode is None:
        out.differs(
            path, "missing" if old is None else "differs", "directory" if old is None else "no marker"
        )
    else:
        out.differs(path, "differs", ", ".join(folder.differences(entry, old)))


def _open(context: Context, unit: Enter, entry: Entry, out: Outcome) -> Directory:
    """Makes the directory in the destination, unless it is there or cannot or need not be."""
    parent, old = unit.directory, unit.old
    if not entry.name:
        return parent
    path = join(parent.place.path, entry.name)
    exists = old is not None and old.kind is Kind.DIRECTORY
    directory = Directory(
        subplace(parent.place, entry.name, not exists), path if entry.is_mount else parent.volume
    )
    if exists and not parent.refusal:
        return directory
    with Folders(context, parent.place, out) as folders:
        refusal = parent.refusal or folders.destination.why_unwritable(entry.name, entry, None)
        if refusal:
            return directory._replace(refusal=refusal)
        if old is None and not context.filter.includes(path, True):
            return directory._replace(unmade=(*parent.unmade, entry))
        if context.reads_only:
            return directory
        make_unmade(context, parent, out)
        stage = unit.stage if context.job.staging and not parent.place.staged else None
        out.touched = True
        return directory._replace(
            place=retry_recoverable(folders, partial(folders.writer.make_directory, entry, old, stage))
        )


def make_unmade(context: Context, directory: Directory, out: Outcome) -> None:
    if not directory.unmade or context.reads_only:
        return
    above = len(directory.unmade)
    path, at = ("/".join(text.split("/")[:-above]) for text in directory.place[:2])
    place = Place(path, at)
    for entry in directory.unmade:
        with Folders(context, place, out) as folders:
            place = retry_recoverable(folders, partial(folders.writer.make_directory, entry, None, None))
    out.made = True


def _enter_extra(context: Context, unit: Enter, old: Entry, out: Outcome) -> None:
    directory = Directory(subplace(unit.directory.place, old.name, False), extra=True)
    with Folders(context, directory.place, out) as folders:
        listing = _list_destination(folders, WHOLE, unit.hints[1])
        old = old._replace(etag=listing.marker.etag or "-") if listing.marker else old
        if unit.replacement and not (listing.keys or listing.hidden):
            replace_directory(context, unit.directory, old, unit.replacement, out)
            return
        if unit.replacement and not context.options.delete:
            raise ItemError(
                "the destination has a directory of this name that is not empty; --delete replaces it"
            )
        out.opened = Opened(directory, unit.replacement, old)
        wanted = context.filter.includes(directory.place.path, True)
        out.spared = not wanted or any(not hidden.belongs_to(name, context.job.id) for name in listing.hidden)
        is_real = context.destination.traits.is_file_system or (listing.marker and not listing.keys)
        if context.job.verifying and wanted and is_real:
            out.differs(directory.place.path, "extra", "directory")
        _note_leftovers(context, listing, out)
        _scan(context, Scan(directory, WHOLE, _NOTHING, listing), folders, out)


def replace_directory(
    context: Context, parent: Directory, old: Entry, new: Entry | None, out: Outcome
) -> None:
    """Removes an empty directory, and plans the copy of the file that takes its name."""
    with Folders(context, parent.place, out) as folders:
        # A prefix with no marker is gone with its last object.
        if not context.reads_only and (old.etag or not context.destination.traits.keeps_markers):
            out.touched = True
            for error in folders.writer.remove([old]).values():
                raise error
        if new:
            pairing = Pairing(context, Scan(parent, WHOLE, None, None), folders, out)
            pairing.sorter.add(new, None)
            pairing.finish(own_batch=context.reads_only)


def _list_destination(folders: Folders, span: Span, hint: object = None) -> Listing:
    try:
        return retry_recoverable(folders, partial(folders.destination.scan, span, hint))
    except Vanished:
        raise ItemError("its directory in the destination vanished during the run; run again") from None


def _note_leftovers(context: Context, listing: Listing, out: Outcome) -> Mapping[str, str]:
    ours = [name for name in listing.hidden if hidden.belongs_to(name, context.job.id)]
    out.leftovers = bool(ours) and not context.reads_only
    return {hidden.stem_of(name): name for name in ours}


def run_scan(context: Context, unit: Scan, out: Outcome) -> None:
    with Folders(context, unit.directory.place, out) as folders:
        try:
            if unit.source is None:
                unit = unit._replace(
                    source=retry_recoverable(folders, partial(folders.source.scan, unit.span))
                )
            if unit.destination is None:
                unit = unit._replace(destination=_list_destination(folders, unit.span))
            _scan(context, unit, folders, out)
        except (OSError, EfsyncError) as error:
            out.unconfirmed |= unit.directory.place.staged and not unit.directory.place.new
            out.fail(unit.directory.place.path, error)


def _scan(context: Context, unit: Scan, folders: Folders, out: Outcome) -> None:
    source, destination, span = unit.source or _NOTHING, unit.destination or _NOTHING, unit.span
    if unit.only is not None and len(unit.only) > _NAMED_PER_SPAN:
        out.follow += [unit._replace(only=names) for names in _in_groups(unit.only)]
        return
    cuts = _cuts(span, source, destination)
    for after, until in pairwise([span.after, *cuts, span.until]) if cuts else ():
        piece = Span(after or "", until)
        out.follow.append(
            unit._replace(span=piece, source=source.within(piece), destination=destination.within(piece))
        )
    if not cuts:
        pairing = Pairing(context, unit, folders, out)
        pairing.compare(source, destination)
        if unit.directory.unmade and pairing.has_files():
            make_unmade(context, unit.directory, out)
        pairing.finish(own_batch=True)


def _in_groups(only: Selection) -> list[Selection]:
    items = list(only.items())
    return [dict(items[start : start + _NAMED_PER_SPAN]) for start in range(0, len(items), _NAMED_PER_SPAN)]


def _cuts(span: Span, *listings: Listing) -> list[str]:
    cuts = {listing.reached for listing in listings if listing.reached is not None}
    for listing in listings:
        if len(listing.keys) > 1000:
            cuts.update(listing.keys[_SPAN_KEYS - 1 : -1 : _SPAN_KEYS])
    if not any(listing.keys and listing.reached is None for listing in listings):
        cuts.update(
            next((listing.cuts for listing in listings if listing.cuts), ())
        )  # else real names cut better
    return sorted(cut for cut in cuts if span.holds(cut) and cut != span.until)
