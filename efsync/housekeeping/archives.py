"""`snapshots`, and `gc` of an archive of packs."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from efsync.config.locations import PACK, Location
from efsync.config.options import Options
from efsync.core import events
from efsync.core.errors import FatalError, SourceNotFoundError, UsageError, explain
from efsync.core.events import Failure, Listener
from efsync.core.model import SECOND, Entry
from efsync.core.quantities import format_duration, format_moment
from efsync.core.results import SnapshotsResult
from efsync.housekeeping import prices
from efsync.housekeeping.ledger import Ledger
from efsync.stores.context import StoreContext
from efsync.stores.pack import discovery, pruning, snapshots
from efsync.stores.pack.layout import INDEX, PACKS, SNAPSHOTS, WRITERS, BadIndex
from efsync.stores.pack.repository import Repository
from efsync.stores.pack.snapshots import Snapshot


@contextmanager
def _opened(target: Location, options: Options, may_be_lost: bool = False) -> Iterator[Repository]:
    if target.scheme != PACK:
        raise UsageError(f"{target} is no archive; write pack:{target}")
    repository, inner = discovery.find_archive(target, StoreContext(options), False)
    with closing(repository):
        if inner:
            raise UsageError(f"{target} is a path inside an archive; name its root, {repository.address}")
        if inner is None and not may_be_lost:
            discovery.refuse_lost_snapshots(repository, Snapshot())
            raise SourceNotFoundError(f"there is no archive at {target}")
        yield repository


def _event(snapshot: Snapshot, action: str = "kept") -> events.Snapshot:
    return events.Snapshot(
        action,
        snapshot.number,
        format_moment(snapshot.time_ns) if snapshot.time_ns else "",
        snapshot.command,
        snapshot.files,
        snapshot.bytes,
        snapshot.written,
        snapshot.written_bytes,
        snapshot.removed,
    )


def list_snapshots(target: Location, rebuild: bool, options: Options, listener: Listener) -> SnapshotsResult:
    result, started = SnapshotsResult(), time.monotonic()

    def fail(path: str, error: Exception) -> None:
        result.errors.append(Failure(explain(error), path))
        listener(result.errors[-1])

    def show(snapshot: Snapshot) -> None:
        result.snapshots.append(_event(snapshot))
        result.bytes = snapshot.bytes
        listener(result.snapshots[-1])

    if options.restore and not rebuild:
        raise UsageError("--restore goes only with --rebuild; the snapshots can always be read")
    with _opened(target, options, may_be_lost=rebuild) as repository:
        if rebuild:
            from efsync.stores.pack import rebuilding

            show(rebuilding.rebuild(repository, fail))
        else:
            for stored in repository.list(SNAPSHOTS):
                try:
                    show(snapshots.load(repository, stored))
                except BadIndex as error:
                    fail(f"snapshot {snapshots.number_of(stored)}", error)
            if not (result.snapshots or result.errors):
                discovery.refuse_lost_snapshots(repository, Snapshot())
    result.failed, result.exit_code = len(result.errors), int(bool(result.errors))
    result.seconds = round(time.monotonic() - started, 3)
    return result


def prune(
    target: Location, keep: float | None, older_than: float, options: Options, ledger: Ledger
) -> Location | None:
    """Returns where the archive's own files are, unless a run that gc must spare has work under way there."""
    with _opened(target, options) as repository:
        garbage = pruning.find_garbage(repository, keep, older_than)
        for stored in garbage.snapshots:  # the oldest first, so that those which remain have no gap
            snapshot = Snapshot(snapshots.number_of(stored))
            with suppress(BadIndex):
                snapshot = snapshots.load(repository, stored)
            _remove(repository, SNAPSHOTS, [stored], ledger)
            ledger.add(_event(snapshot, "dropped"))
        _remove(repository, INDEX, garbage.index_files, ledger)
        _remove(repository, WRITERS, garbage.rows, ledger)
        garbage = pruning.without_resumed(repository, garbage)
        for start in range(0, len(garbage.packs), 1000):
            _remove(repository, PACKS, packs := garbage.packs[start : start + 1000], ledger)
            for pack in packs:
                days = (time.time_ns() - (pack.ctime_ns or pack.mtime_ns)) / SECOND / 86400
                fee = prices.early_deletion_fee(pack.storage_class, pack.size, days)
                ledger.add(events.Pack("removed", f"{PACKS}/{pack.name}", pack.size, pack.storage_class, fee))
        _remove(repository, WRITERS, garbage.leases, ledger)
        for lease in garbage.spared:
            idle = f"has been idle for only {format_duration(lease.idle_seconds)}"
            ledger.warn(
                f"job {lease.job} {'is running' if lease.may_be_running else idle}, so all that it needs stays"
            )
        return (
            None if garbage.spared else repository.root._replace(path=os.path.join(repository.root.path, ""))
        )


def _remove(repository: Repository, folder: str, entries: Sequence[Entry], ledger: Ledger) -> None:
    """Each step counts on the one before, so a failure ends them all."""
    if ledger.dry_run or not entries:
        return
    for name, error in repository.remove(folder, entries).items():
        raise FatalError(f"cannot remove {folder}/{name}: {explain(error)}")
    repository.store().flush()
