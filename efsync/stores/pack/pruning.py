"""Works out which files of an archive nobody needs. It is the only part that can lead to a loss.

Writers take no lock, so the order of the listings matters. A writer has its lease before its first file,
and keeps it until its snapshot is there. So each listed file's writer shows among the leases, which are
listed later, or among the snapshots, which are listed last.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from efsync.core.model import SECOND, Entry
from efsync.stores.pack import discovery, leases, snapshots
from efsync.stores.pack.index import Index, Level
from efsync.stores.pack.layout import INDEX, PACKS, SNAPSHOTS, WRITERS, writer_of
from efsync.stores.pack.leases import Lease
from efsync.stores.pack.repository import Repository
from efsync.stores.pack.snapshots import Snapshot, number_of


class Garbage(NamedTuple):
    """To be removed in the order of these fields."""

    snapshots: list[Entry]
    index_files: list[Entry]
    rows: list[Entry]
    packs: list[Entry]
    leases: list[Entry]
    spared: list[Lease]  # of runs that may still be going, or may be resumed


def find_garbage(repository: Repository, keep: float | None, older_than: float) -> Garbage:
    """`keep` is how far back --as-of must still reach. An unfinished run goes once it is `older_than` that."""
    packs, index, before = (repository.list(folder) for folder in (PACKS, INDEX, SNAPSHOTS))
    records = repository.list(WRITERS)
    spared = [
        lease
        for lease in leases.read_leases(repository, records)
        if lease.may_be_running or lease.idle_seconds < older_than
    ]
    stored = repository.list(SNAPSHOTS)
    # A run whose lease came too late for the listing starts from the last of `before`, or a later one.
    needed_from = min(
        [*map(number_of, before[-1:]), *(each.base for each in spared if each.may_be_running)], default=0
    )
    kept = _kept_snapshots(repository, stored, needed_from, keep)
    discovery.refuse_lost_snapshots(repository, kept[-1] if kept else Snapshot())
    needed, writers = _needed_files(repository, kept), protected_writers(spared)

    def unneeded(entries: Sequence[Entry]) -> list[Entry]:
        return [each for each in entries if each.name not in needed and writer_of(each.name) not in writers]

    return Garbage(
        stored[: len(stored) - len(kept)],
        unneeded(index),
        unneeded([entry for entry in records if ".rows." in entry.name]),
        unneeded(packs),
        unneeded([entry for entry in records if ".rows." not in entry.name]),
        spared,
    )


def protected_writers(spared: Sequence[Lease]) -> set[str]:
    return {writer for lease in spared for writer in (lease.writer, *lease.inherited)}


def without_resumed(repository: Repository, garbage: Garbage) -> Garbage:
    """Call once `garbage.rows` are gone. A run that began meanwhile may have read them, and so use their packs."""
    writers = {writer_of(entry.name) for entry in garbage.leases}
    if not writers:
        return garbage
    running = [
        each for each in leases.read_leases(repository, repository.list(WRITERS)) if each.may_be_running
    ]
    held, needed = protected_writers(running), _needed_files(repository, [snapshots.latest(repository)])
    return garbage._replace(
        packs=[
            each for each in garbage.packs if writer_of(each.name) not in held and each.name not in needed
        ],
        leases=[each for each in garbage.leases if writer_of(each.name) not in held],
        spared=[
            *garbage.spared,
            *(each for each in running if each.writer not in protected_writers(garbage.spared)),
        ],
    )


def _kept_snapshots(
    repository: Repository, stored: Sequence[Entry], needed_from: int, keep: float | None
) -> list[Snapshot]:
    """The oldest comes first. It is the one that was current when the period began."""
    kept: list[Snapshot] = []
    since = time.time_ns() - int((keep or 0) * SECOND)
    for entry in reversed(stored):
        if keep is not None and kept and kept[-1].time_ns <= since and number_of(entry) < needed_from:
            break
        kept.append(snapshots.load(repository, entry))
    return kept[::-1]


def _needed_files(repository: Repository, kept: Sequence[Snapshot]) -> set[str]:
    """The names of their index files and packs."""
    needed: set[str] = set()
    for snapshot in kept:
        # Levels that an earlier snapshot has too can only have lost rows since.
        new: list[Level] = [
            level for level in snapshot.levels if not all(file.name in needed for file in level.files)
        ]
        needed.update(file.name for level in new for file in level.files)
        needed.update(pack for row in Index(repository, new).between() for pack in row.packs)
    return needed
