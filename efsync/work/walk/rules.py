"""Turns a run's command and flags into the Rules of the native walker."""

from weakref import WeakKeyDictionary

from efsync.core.quantities import MIB, nanoseconds
from efsync.stores.walker import NEVER, Packing, Rules
from efsync.work.content import ALGORITHM
from efsync.work.context import Context
from efsync.work.safety.paths import guarded_paths

_LARGEST = 8 * MIB  # a larger file is worth a unit of its own, which any worker can take
_LEVELS = 16  # each holds two descriptors
_known: WeakKeyDictionary[Context, Rules] = WeakKeyDictionary()


def rules_for(context: Context) -> Rules:
    if context not in _known:
        _known[context] = _rules(context)
    return _known[context]


def _rules(context: Context) -> Rules:
    job, options, command = context.job, context.options, context.job.command
    copies, verifies = command in ("copy", "move"), command == "verify"
    packs_below = context.destination.packs_below() if isinstance(context.destination, Packing) else None
    return Rules(
        copies=copies,
        verifies=verifies,
        removes=command == "rm",
        dry_run=options.dry_run or packs_below is not None,
        has_patterns=context.filter.active,
        sizes=(
            _clamped(options.min_size or 0),
            2**64 - 1 if options.max_size is None else _clamped(options.max_size),
        ),
        mtimes=(
            _clamped(nanoseconds(options.max_age)) if options.max_age else -NEVER - 1,
            _clamped(nanoseconds(options.min_age)) if options.min_age else NEVER,
        ),
        guarded=guarded_paths(context).union(job.changes.unknown if job.changes else ()),
        follow_symlinks=options.follow_symlinks,
        levels=_LEVELS if job.recursive else 0,
        size_only=options.size_only,
        checksum=options.checksum or (verifies and not job.changes),
        ignore_times=options.ignore_times,
        update=options.update,
        no_overwrite=options.no_overwrite,
        suspect_since=(NEVER, NEVER if job.recheck_since_ns is None else job.recheck_since_ns),
        new_only=command == "move",
        replaces=copies and not job.backup,
        wants_extras=verifies or options.delete,
        largest=min(_LARGEST, context.threshold),
        sparse=options.sparse,
        stages=job.staging,
        hides_directories=options.stage_dirs and not context.destination.traits.crosses_network,
        packs_below=packs_below,
        packed_a_turn=context.most_carried(),
        hash=options.hash or (ALGORITHM if options.manifest else ""),
        lists_paths=context.lists_files,
        lists_entries=context.needs_entries or command == "ls",
        lists_directories=job.depth > 0 or command == "digest",
        sums_metadata=command == "digest",
    )


def _clamped(number: int) -> int:
    """The extension counts in 64 bits, and hands back any file that lies beyond them."""
    return max(-NEVER, min(number, NEVER - 1))
