"""Hands directories and batches of small files to the native extension.

Python decides here what each file should become. The extension only makes the system calls, and gives
back whatever does not go smoothly. The general path then meets the same trouble, and words it.
"""

import stat
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING

from efsync import native
from efsync.config.options import Options
from efsync.core import hidden
from efsync.core.errors import ItemError
from efsync.core.model import MAX_DEPTH, SECOND, Entry, Kind, Listing
from efsync.core.quantities import MIB
from efsync.host.limits import most_threads, usable_cpus
from efsync.stores.base import Folder
from efsync.stores.capabilities import BatchReader, BatchResult, Changes, Filled, Totals
from efsync.stores.context import StoreContext
from efsync.stores.posix import names
from efsync.stores.posix.directory import Directory

if TYPE_CHECKING:
    from efsync.native.files import _Content, _Findings, _Item, _Plan, _Side

_CLOCK_TICK_NS = 20_000_000
_TIME_LIMIT_NS = 2**63  # the extension counts in 64 bits
_NETWORK_THREADS = 32
_FILE, _SYMLINK = Kind.FILE, Kind.SYMLINK


@cache
def _threads(waits: bool) -> int:
    """Of the extension, in the whole process. Each holds the descriptors of several directories."""
    return min(_NETWORK_THREADS if waits else usable_cpus(), most_threads() // 4)


def compare(target: Directory, source: Directory, sums: bool, hint: "_Findings | None") -> Changes | None:
    context = target.root.context
    if not native.AVAILABLE or not context.surveying or source.follows_symlinks:
        return None  # it reads no xattrs
    if target.place.new and not (sums or target.root.waits):
        return None  # `fill` needs only the names
    try:
        directories = source.fd, None if target.place.new else target.fd
    except OSError:
        return None
    threads = _threads(source.root.waits or target.root.waits)
    known = (hint or {}) if sums else None
    found = native.files.compare(*directories, known, hidden.PREFIX, threads, context.stop.is_set)
    if found is None:
        return None
    ours, theirs, summed, hints = found
    return Changes(_listing(ours, hints), _listing(theirs, {}), Totals(*summed))


def _listing(side: "_Side", hints: "_Findings") -> Listing:
    statted, keys, reserved = side
    entries = {
        name: Entry(
            name,
            _FILE if target is None else _SYMLINK,
            size,
            mtime,
            mode,
            uid,
            gid,
            ctime,
            inode,
            links,
            target,
            has_holes=has_holes,
        )
        for name, size, mtime, mode, uid, gid, ctime, inode, links, target, has_holes in statted
    }
    temporaries = []
    for key in reserved:
        if hidden.is_hidden(name := key.rstrip("/")):
            temporaries.append(name)
        else:
            keys.append(key)
    keys += entries
    keys.sort()
    return Listing(keys, entries | hints, hidden=temporaries)


def _is_plain(options: Options) -> bool:
    extras = options.no_overwrite or options.fsync or options.bwlimit or options.sparse
    return native.AVAILABLE and not extras


def fill(target: Directory, source: Directory, keys: Sequence[str], largest: int) -> Filled | None:
    context, attributes = target.root.context, target.root.attributes
    is_deep = target.place.path.count("/") > MAX_DEPTH // 2  # only the walk minds the limit
    if not context.surveying:
        return None  # it reads no xattrs
    if not _is_plain(context.options) or source.follows_symlinks or target.root.waits or is_deep:
        return None
    try:
        directories = source.fd, target.fd
        if target.folds_case():
            return None
    except OSError:
        return None

    def plan(mode: int, uid: int, gid: int) -> "_Plan | None":
        kind = Kind.DIRECTORY if stat.S_ISDIR(mode) else _SYMLINK if stat.S_ISLNK(mode) else _FILE
        found = attributes.plan(Entry("", kind, mode=mode, uid=uid, gid=gid), target.remarks)
        return found[:4] if found else None

    def probes(mtime_ns: int) -> bool:
        """The general path learns from such a file how finely times are kept."""
        return attributes.wants_probe(Entry("", _FILE, mtime_ns=mtime_ns))

    # One thread copies a whole subtree, so it must be smaller where each file waits for a server.
    most_entries, most_bytes = (48, 4 * MIB) if source.root.waits else (256, 32 * MIB)
    largest = min(largest, most_bytes // 4)
    rules = SimpleNamespace(
        prefix=hidden.PREFIX,
        stem=target.temporary_name()[:-5],
        largest=largest,
        most_entries=most_entries,
        most_bytes=most_bytes,
        source_waits=source.root.waits,
        seconds=0.08 if source.root.waits else 0.04,
        changed_before=time.time_ns() - _CLOCK_TICK_NS - 2 * largest,  # see _wait_out_fresh_changes
        mtime_step=2 * SECOND if probes(SECOND) else SECOND if probes(1) else 1,
        own_inode=(source.root.destination_identity or (0, 0))[1],
        plan=plan,
    )
    (copied, passed_over, reached, unfinished), panic = native.files.fill(
        *directories, keys, rules, context.stop.is_set
    )
    with suppress(OSError):
        if unfinished:
            names.remove_tree(target.fd, unfinished)
            unfinished = None
    errors = {keys[panic[0]].rstrip("/"): _internal_error(panic[1])} if panic else {}
    return Filled(Totals(*copied), [keys[place] for place in passed_over], reached, bool(unfinished), errors)


def _internal_error(panic: str) -> ItemError:
    return ItemError(
        f"internal error in the native extension ({panic}); EFSYNC_PURE_PYTHON=1 does without it"
    )


def put_batch(
    target: Directory, source: Directory | Folder, entries: Sequence[Entry], existing: Collection[str]
) -> Sequence[BatchResult]:
    results: list[BatchResult] = [None] * len(entries)
    context = target.root.context
    # The general path gains from this too, as `open` hands the same readers out.
    readers = source.fetch_batch(entries) if isinstance(source, BatchReader) else ()
    if not (_is_plain(context.options) and (isinstance(source, Directory) or any(readers))):
        return results
    try:
        directory, origin = target.fd, source.fd if isinstance(source, Directory) else None
        if target.inherited or (not target.place.staged and target.folds_case()):
            return results  # two names may be one here, and only the general path publishes those safely
    except OSError:
        return results
    contents: Sequence[tuple[Entry, _Content] | None]
    if origin is not None:
        _wait_out_fresh_changes(context, entries)
        contents = [(entry, (entry.size, entry.ctime_ns, entry.inode)) for entry in entries]
    else:
        contents = [(reader.entry, bytes(reader.held or b"")) if reader else None for reader in readers]

    chosen = _choose(target, contents, existing)
    items = [item for _, _, item in chosen]
    waits = isinstance(source, Directory) and source.root.waits, target.root.waits
    states, panic = native.files.put(origin, directory, items, *waits, context.stop.is_set)
    for (index, entry, item), state in zip(chosen, states, strict=True):
        if state == native.files.PUBLISHED:
            results[index] = entry
            if readers and (reader := readers[index]):
                with reader:  # a reader takes the end of its block to mean that its copy is published
                    pass
            continue
        if state == native.files.UNFINISHED:
            target.drop_working(item[1] or entry.name)
        if panic is not None:
            results[index] = _internal_error(panic)
    return results


def _wait_out_fresh_changes(context: StoreContext, entries: Sequence[Entry]) -> None:
    """A write in the same clock tick as our stat, or one still under way, leaves no trace in the times."""
    now = time.time_ns()
    waits = [
        entry.ctime_ns + _CLOCK_TICK_NS + min(2 * entry.size, SECOND) - now
        for entry in entries
        if now - 2 * SECOND < entry.ctime_ns
    ]
    # A time far ahead says that the server's clock is wrong, not that the file is being written.
    if (longest := max((wait for wait in waits if wait < 2 * SECOND), default=0)) > 0:
        context.wait(longest / SECOND)


def _choose(
    target: Directory, contents: "Sequence[tuple[Entry, _Content] | None]", existing: Collection[str]
) -> "list[tuple[int, Entry, _Item]]":
    """The ordinary files and symlinks, each with its place in the batch and its instructions."""
    attributes = target.root.attributes
    stem = None if target.place.staged else target.temporary_name()[:-5]
    plans: dict[object, _Plan | None] = {}
    chosen: list[tuple[int, Entry, _Item]] = []
    may_probe = True
    for index, found in enumerate(contents):
        if found is None:
            continue
        entry, content = found
        name, kind, _, mtime, mode, uid, gid = entry[:7]
        if not stem and name in existing:
            continue  # an earlier attempt left it in this stage, and only the general path removes it safely
        if entry.xattrs or (name in existing and (attributes.heeds_old or None in (mode, uid))):
            continue  # only the general path sets xattrs, and takes facts from the file that is replaced
        if kind is _SYMLINK and entry.target:
            content = entry.target
        elif kind is not _FILE or entry.has_holes:
            continue
        elif may_probe and attributes.wants_probe(entry):
            may_probe = False  # the general path learns from this file how finely times are kept
            continue
        if (key := (mode, uid, gid)) not in plans:
            planned = attributes.plan(entry, target.remarks)
            plans[key] = planned[:4] if planned else None
        if (plan := plans[key]) and abs(mtime) < _TIME_LIMIT_NS:
            # A new name must not replace another spelling of itself. That check costs NFS a request, and
            # an ASCII name has no other spelling where case counts.
            replaces = name in existing or (target.root.waits and name.isascii())
            chosen.append(
                (index, entry, (name, stem and f"{stem}{index:05x}", replaces, mtime, plan, content))
            )
    return chosen
