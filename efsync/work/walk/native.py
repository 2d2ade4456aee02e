"""Offers a span to the native walker, and reports what it did as the general path would have."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping

from efsync import native
from efsync.core import hidden
from efsync.core.events import Files
from efsync.core.model import MAX_DEPTH, WHOLE, Checksum, Listing, Place, join, split
from efsync.stores.walker import NEVER, Action, Done, Packing, Rest, Row, Rules, Walker
from efsync.work.context import Context
from efsync.work.job import ONE_SIDED
from efsync.work.results import Share
from efsync.work.units import Directory, Scan
from efsync.work.walk.rules import rules_for
from efsync.work.walk.visitor import Visitor

_LOCAL_SECONDS, _REMOTE_SECONDS = 0.25, 1.0  # of a turn, after which the user sees its progress
_SECONDS_A_THREAD = 0.008
_MOST_LISTED = 4000  # names that one turn reports, which keeps memory flat
_LEAST_ENTRIES = 32  # on a slow mount, shorter turns would spend more on handing back than on the work


def walks_natively(context: Context) -> bool:
    is_tree = not context.job.single_name and context.job.command != "audit"  # an audit goes by its list
    # The extension gives names back as UTF-8, whatever the locale.
    is_usable = native.AVAILABLE and sys.getfilesystemencoding() == "utf-8"
    packs = context.source.traits.is_file_system and rules_for(context).packs_below is not None
    return is_usable and (context.between_file_systems or packs) and is_tree


class _Guide:
    def __init__(self, visitor: Visitor, rules: Rules) -> None:
        self._context = visitor.context
        self._lists = rules.lists_paths or rules.lists_entries
        self._began = time.monotonic()
        self.make_top = visitor.make_unmade

    def select(self, path: str, keys: str) -> tuple[bool, list[str]]:
        context = self._context
        return context.selects_directory(path), context.filter.left_out(path, keys)

    def is_turn_over(self, entries: int, size: int) -> bool:
        if size and self._context.allowance.spend(size) <= 0:
            return True  # it has reached --bwlimit
        stores, is_remote = self._context.stores, self._context.crosses_network
        seconds = max(stores.shard_seconds, _REMOTE_SECONDS if is_remote else _LOCAL_SECONDS)
        is_time_up = entries >= _LEAST_ENTRIES and time.monotonic() - self._began > seconds
        is_time_up |= entries >= _MOST_LISTED and self._lists
        # The more threads a walk has, the less an idle process adds, and the more directories it must hand back.
        return is_time_up or stores.should_yield(self._began + (stores.threads - 1) * _SECONDS_A_THREAD)


def walk(visitor: Visitor, unit: Scan) -> Rest | None:
    """Returns what is left of the span. None if all of it is."""
    visit, context, directory = visitor.visit, visitor.context, unit.directory
    is_usual = not (directory.extra or directory.refusal or visit.takes_over_stage)
    if not (is_usual and walks_natively(context) and isinstance(visit.source, Walker)):
        return None
    if unit.only is None:
        keys, old_keys = (unit.source or Listing()).keys, (unit.destination or Listing()).keys
    else:  # nothing was listed, so any of these names may be in the destination
        keys = list(unit.only)
        old_keys = [] if directory.place.new else keys
    rules, suspect = rules_for(context), visitor.suspect_since_ns
    one_sided = context.job.command in ONE_SIDED
    if rules.packs_below is not None:  # the walker cannot look into an archive, so it gets only the new names
        known = {key.rstrip("/") for key in old_keys}
        if all(key.rstrip("/") in known for key in keys):
            return None
        one_sided, rules = (
            True,
            rules._replace(guarded=rules.guarded.union(join(visit.path, name) for name in known)),
        )
    rules = rules._replace(
        guarded=rules.guarded.union(join(visit.path, name) for name in _doubtful(visitor, unit, keys)),
        levels=max(0, min(rules.levels * visitor.enters_all, MAX_DEPTH - 1 - visit.path.count("/"))),
        largest=min(rules.largest, context.allowance.largest_file(context.stores.threads)),
        packed_a_turn=context.most_carried(),
        suspect_since=(NEVER if suspect is None else suspect, rules.suspect_since[1]),
    )
    if context.job.on_cluster and context.stores.thread_is_idle and rules.copies:
        # The hosts are short of work, so they get the subdirectories at once.
        rules = rules._replace(levels=0)
    exists = not (one_sided or directory.unmade or (directory.place.new and context.read_only))
    try:
        destination = None if one_sided else visit.destination
        found = visit.source.walk(destination, (keys, old_keys), exists, rules, _Guide(visitor, rules))
    except BaseException:  # it may have left anything behind
        visit.result.leftovers = visit.result.touched = rules.copies and not rules.dry_run
        visit.out.unconfirmed |= directory.place.staged
        raise
    if found is None:
        return None
    if isinstance(context.destination, Packing) and found[1].touched:
        visitor.make_unmade()
        context.destination.take_packed(found[0].packed, visit.out)
    _report(visitor, *found, rules)
    return found[1]


def _doubtful(visitor: Visitor, unit: Scan, keys: Iterable[str]) -> set[str]:
    """The names about which the span knows something that the walker does not."""
    context, span, names = visitor.context, unit.span, set(unit.aliases)
    if unit.only is not None:
        if context.job.command == "du":  # it may show each of them by itself
            return set(unit.only)
        path, admits = visitor.visit.path, context.filter.admits
        return names | {
            name for name, inside in unit.only.items() if inside or not admits(join(path, name), False)
        }
    if span != WHOLE and not unit.directory.place.new:  # another span may have the name as another kind
        names.update(
            key.rstrip("/") for key in keys if not span.holds(key[:-1] if key[-1] == "/" else key + "/")
        )
    if unit.stages:
        subdirectories = (key[:-1] for key in keys if key[-1] == "/")
        names.update(
            name for name in subdirectories if hidden.stage_stem(context.job.id, name) in unit.stages
        )
    return names


def _report(visitor: Visitor, done: Done, rest: Rest, rules: Rules) -> None:
    visit, counts = visitor.visit, visitor.visit.counts
    copied, unchanged, skipped, matched, removed, counted, left_out, compared = done.tallies
    visit.out.wrote |= done.wrote
    counts.directories += done.directories
    counts.staged += done.staged
    counts.left_out += left_out[0]
    counts.found_files += copied[0] + unchanged[0] + skipped[0] + matched[0] + removed[0]
    read = copied[1] + (matched if rules.checksum else compared)[1]  # with --checksum, symlinks count too
    counts.found_bytes += read
    counts.moved += read
    counts.matched += matched[0]
    counts.removed += removed[0]
    counts.removed_bytes += removed[1]
    if rules.lists_entries:
        places = {visit.path: visit.directory.place, **{place.path: place for place in _made(rest)}}
        for row in done.rows:
            _report_entries(visitor, row, _place_of(row.path, places), rules.hash)
        return
    counts.copied += copied[0]
    counts.skipped += unchanged[0] + skipped[0]
    counts.found_files += counted[0]
    counts.matched += counted[0]
    if done.paths:
        action = "copied" if rules.copies else "matched" if rules.verifies else "deleted"
        visit.out.events.append(Files(action, done.paths, done.sizes))
    if rules.sums_metadata:
        visit.out.digests += [
            (row.path, *row.identity, row.metadata_sum, *row.tallies[Action.COUNTED], row.newest_ctime)
            for row in done.rows
        ]
    elif rules.lists_directories:
        shown = [row for row in done.rows if row.is_selected or row.tallies[Action.COUNTED][0]]
        visit.out.shares += [Share(row.path, "", *row.tallies[Action.COUNTED]) for row in shown]
    elif counted[0]:
        visit.out.shares.append(Share(visit.path, "", *counted))


def _made(rest: Rest) -> Iterator[Place]:
    for entered in rest.below:
        if entered.made:
            yield entered.made
        yield from _made(entered.rest)


def _place_of(path: str, places: Mapping[str, Place]) -> Place:
    """Where a directory is now. One of the `places` above it may still have its hidden name."""
    above = path
    while above not in places:
        above = split(above)[0]
    return Place(path, join(places[above].at, path[len(above) :].lstrip("/")))


def _report_entries(above: Visitor, row: Row, place: Place, algorithm: str) -> None:
    with above.visit.other(Directory(place)) as visit:
        visitor = type(above)(visit)
        for action, entry, digest in row.entries:
            if digest and algorithm == "sha256":
                visit.digests[entry.name] = digest
            elif digest:
                visit.checksums[entry.name] = Checksum(algorithm, int.from_bytes(digest))
            visitor.walked(action, entry)
        visitor.flush()
