"""Enters a directory on both sides, and cuts a long one into spans that other workers can share."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from efsync.core import hidden
from efsync.core.errors import EfsyncError, ItemError, Vanished
from efsync.core.model import MAX_DEPTH, WHOLE, Entry, Kind, Listing, Place, Span, join
from efsync.core.text import shell_word
from efsync.stores.base import Folder, subplace
from efsync.stores.walker import Entered, Rest, Walker
from efsync.work.context import Context, retry_recoverable
from efsync.work.packing import pack_keys, unpack_keys
from efsync.work.results import Opened
from efsync.work.units import Check, Directory, Enter, Finish, Scan
from efsync.work.visit import Visit
from efsync.work.walk import native
from efsync.work.walk.aliases import find_absent, find_aliases
from efsync.work.walk.pairing import Pairing, pair_marker_objects, show_file
from efsync.work.walk.visitor import Visitor

_NOTHING = Listing()
_SPAN_KEYS = 900  # a little under a page of S3, so that one request lists the other side
_LONGEST_UNCUT = 1000
_NAMED_PER_SPAN = 16  # each costs the general path a request on both sides
_FILES_A_PIECE = 32
_PIECES_ON_A_CLUSTER = 16  # a walk cannot tell when other hosts are idle, so it always leaves them a share
_MOST_PIECES = 4  # into which the rest of one directory is cut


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
    source, context = _NOTHING, above.context
    only_holds_sources = not entry.name and context.job.source.is_gathered
    if listed:
        path = join(above.path, entry.name)
        with context.source.folder(Place(path, path), above.out) as folder:
            source = retry_recoverable(folder, folder.scan, WHOLE, unit.hints[0])
            if not context.surveys_objects:
                entry = _with_marker(folder, entry, source)
    with above.other(parent.open_directory(unit, entry) if entry.name else above.directory) as visit:
        visitor, destination, directory = type(parent)(visit), _NOTHING, visit.directory
        if listed and not directory.place.new:
            destination = _list_destination(visit, WHOLE, unit.hints[1])
        old = _with_marker(visit.destination, old, destination) if old else unit.destination
        has_data = source.marker and source.marker.size  # that object is copied like a file
        empty = listed and not (source.keys or source.reached is not None or has_data)
        source, destination = visitor.listed(source, destination)
        visit.counts.directories += 1
        opened = Opened(directory, entry, old) if only_holds_sources else visitor.entered(entry, old, empty)
        above.result.below.append((opened, visit.result))
        visit.result.touched |= bool(unit.losses)  # a lost attempt may have changed it since its stat
        if (
            only_holds_sources
            and context.job.staging
            and context.job.rerun
            and not (listed or directory.place.new)
        ):
            destination = Listing(hidden=_list_destination(visit, WHOLE).hidden)
        stages = _note_leftovers(visit, destination)
        if unit.only is None:
            if not only_holds_sources:
                pair_marker_objects(visitor, source, destination)
            source, destination, aliases = find_aliases(visit, source, destination)
        else:
            aliases = find_absent(visit, unit.only)
            rerun = visit.context.job.rerun or unit.losses
            if rerun and not directory.place.new:  # nothing was listed that could tell
                visit.result.leftovers = visit.context.destination.traits.is_file_system
        whole = Scan(directory, WHOLE, source, destination, stages, unit.only, aliases, min(unit.losses, 1))
        _scan(visitor, whole, first_cuts=[] if entry.name else _shares_of_root(context, source))


def _shares_of_root(context: Context, root: Listing) -> list[str]:
    """On a network mount, each process gets a span at once. Cutting up a walk that is under way costs more."""
    if not ((context.crosses_network or context.job.on_cluster) and native.walks_natively(context)):
        return []
    directories = [key for key in root.keys if key[-1] == "/"]
    shares = _PIECES_ON_A_CLUSTER if context.job.on_cluster else context.job.processes
    step = -(-len(directories) // shares) or 1
    return directories[step - 1 : -1 : step]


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
    if not listing.hidden:
        return {}
    ours = [name for name in listing.hidden if hidden.belongs_to(name, visit.context.job.id)]
    if ours and not visit.context.read_only:
        visit.result.leftovers = True
    return {hidden.stem_of(name): name for name in ours}


def scan(visitor: Visitor, unit: Scan) -> None:
    visit = visitor.visit
    try:
        source = unpack_keys(unit.source or visit.retry(visit.source.scan, unit.span))
        destination = unpack_keys(unit.destination or _list_destination(visit, unit.span))
        unit = unit._replace(source=source, destination=destination)
        _scan(visitor, unit, is_stale=bool(unit.losses))
    except (OSError, EfsyncError) as error:
        visit.out.unconfirmed |= visit.takes_over_stage
        visit.fail("", error)


def _scan(visitor: Visitor, unit: Scan, is_stale: bool = False, first_cuts: Sequence[str] = ()) -> None:
    """`is_stale` says that a lost attempt may have changed the destination since it was listed."""
    source, destination, span = unit.source or _NOTHING, unit.destination or _NOTHING, unit.span
    follow = visitor.visit.result.follow
    is_native = native.walks_natively(visitor.context) and isinstance(visitor.visit.source, Walker)
    most_named = _SPAN_KEYS if is_native else _NAMED_PER_SPAN
    if unit.only is not None and len(unit.only) > most_named:
        named = list(unit.only.items())
        for start in range(0, len(named), most_named):
            follow.append(unit._replace(only=dict(named[start : start + most_named])))
    elif cuts := _cuts(span, source, destination) or first_cuts:
        for after, until in pairwise([span.after, *cuts, span.until]):
            part = Span(after or "", until)
            ours, theirs = source.within(part), destination.within(part)
            if visitor.context.between_file_systems:
                ours, theirs = pack_keys(ours), pack_keys(theirs)
            follow.append(unit._replace(span=part, source=ours, destination=theirs))
    elif not is_stale and (rest := native.walk(visitor, unit)):
        _take_rest(visitor, unit, rest)
    else:
        Pairing(visitor, visitor.narrowed(_matching(visitor.visit, unit))).run()
    visitor.flush()


def _matching(visit: Visit, unit: Scan) -> Scan:
    """Drops what a source's wildcard does not match. --delete acts only in a directory that it does match."""
    wildcard, source, destination = visit.context.filter.wildcard, unit.source, unit.destination
    if not (wildcard and source and destination) or wildcard.takes_whole(visit.path):
        return unit
    keys = [key for key in source.keys if wildcard.admits(join(visit.path, key.rstrip("/")), key[-1] == "/")]
    if not visit.takes_over_stage:  # there, what the source lacks may be incomplete, and must go
        ending = "" if visit.context.stores.between_buckets else "/"  # in a bucket, `x` is unrelated to `x/`
        names = {key.rstrip(ending) for key in keys}
        destination = destination._replace(
            keys=[key for key in destination.keys if key.rstrip(ending) in names]
        )
    return unit._replace(source=source._replace(keys=keys), destination=destination)


def _take_rest(visitor: Visitor, unit: Scan, rest: Rest) -> None:
    """Pairs the keys that the native walker would not judge, and makes scans of those that it did not reach."""
    result, later, old_keys = visitor.visit.result, sorted(rest.unreached), set(rest.old_keys)
    result.touched |= rest.touched
    result.leftovers |= rest.leftovers
    if result.made:
        unit = unit._replace(directory=unit.directory._replace(unmade=()))

    def narrowed_to(keys: list[str], theirs: set[str]) -> Scan:
        if unit.only is not None:
            return unit._replace(only={name: unit.only[name] for name in keys})
        return unit._replace(source=Listing(keys), destination=Listing(sorted(theirs)))

    worth = len(later) // _FILES_A_PIECE + sum(key[-1] == "/" for key in later)
    job = visitor.context.job
    most = _PIECES_ON_A_CLUSTER if job.on_cluster else min(job.processes, _MOST_PIECES)
    step = -(-len(later) // max(1, min(most, worth))) or 1
    for keys in (later[start : start + step] for start in range(0, len(later), step)):
        result.follow.append(narrowed_to(keys, old_keys.intersection(keys)))
    for entered in rest.below:
        _take_up(visitor, entered)
    if rest.odd or visitor.wants_extras:
        Pairing(visitor, narrowed_to(sorted(rest.odd), old_keys.difference(later))).run()


def _take_up(parent: Visitor, entered: Entered) -> None:
    """Goes on with a subdirectory that the native walker has entered."""
    above, (entry, old, made, is_empty, rest) = parent.visit, entered
    directory = Directory(made, above.directory.volume) if made else None
    with above.other(directory or parent.open_directory(Enter(above.directory, entry, old), entry)) as visit:
        visitor = type(parent)(visit)
        visit.counts.directories += 1
        above.result.below.append((visitor.entered(entry, old, is_empty), visit.result))
        try:
            _, theirs, aliases = find_aliases(
                visit, Listing(rest.odd + rest.unreached), Listing(rest.old_keys)
            )
            unit = Scan(visit.directory, WHOLE, _NOTHING, _NOTHING, aliases=aliases)
            _take_rest(visitor, unit, rest._replace(old_keys=list(theirs.keys)))
            visitor.flush()
        except (OSError, EfsyncError) as error:
            visit.fail("", error)


def _cuts(span: Span, *listings: Listing) -> list[str]:
    if all(listing.reached is None and len(listing.keys) <= _LONGEST_UNCUT for listing in listings):
        return []
    cuts = {listing.reached for listing in listings if listing.reached is not None}
    for listing in listings:
        if len(listing.keys) > _LONGEST_UNCUT:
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
