"""gc: looks in an archive, in a bucket, below a path or, with no target, wherever the journal's jobs wrote."""

import time
from contextlib import closing

from efsync.config.locations import PACK, PATH, S3, Location
from efsync.config.options import Options
from efsync.core.errors import FatalError, ItemError, UsageError
from efsync.core.events import Listener
from efsync.core.results import GcResult
from efsync.core.text import counted
from efsync.housekeeping import catalogues
from efsync.housekeeping.ledger import Ledger
from efsync.housekeeping.temporaries import TemporaryCollector
from efsync.journal.journal import Journal


def collect_garbage(
    target: Location | None,
    older_than: float,
    lifecycle_days: int | None,
    options: Options,
    listener: Listener,
    keep: float | None = None,
) -> GcResult:
    if target and target.scheme not in (PATH, S3, PACK):
        raise UsageError("gc works on s3://bucket[/prefix], on a path, or on a pack: archive")
    if keep is not None and not (target and target.scheme == PACK):
        raise UsageError("--keep needs an archive as the target, such as pack:s3://bucket/prefix")
    if lifecycle_days is not None and not (target and target.scheme == S3 and 0 < lifecycle_days < 1 << 31):
        raise UsageError("--set-lifecycle needs 1 day or more, and an s3://bucket[/prefix] as the target")
    ledger, started = Ledger(listener, options.dry_run), time.monotonic()
    if target and target.scheme == PACK:
        from efsync.housekeeping.archives import prune

        if root := prune(target, keep, older_than, options, ledger):
            _collect_unfinished(root, older_than, None, options, ledger)
    else:
        _collect_unfinished(target, older_than, lifecycle_days, options, ledger)
    ledger.result.seconds = round(time.monotonic() - started, 3)
    return ledger.result


def _collect_unfinished(
    target: Location | None, older_than: float, days: int | None, options: Options, ledger: Ledger
) -> None:
    with Journal(options.state_dir, ledger.warn if target else lambda message: None, create=False) as journal:
        if target is None:
            TemporaryCollector(journal, older_than, ledger).in_journal()
            catalogues.collect(journal.database.directory, older_than, ledger)
        if target and target.scheme == PATH:
            TemporaryCollector(journal, older_than, ledger).below(target)
        else:
            _collect_uploads(target, older_than, days, options, journal, ledger)


def _collect_uploads(
    target: Location | None,
    older_than: float,
    days: int | None,
    options: Options,
    journal: Journal,
    ledger: Ledger,
) -> None:
    from efsync.housekeeping.uploads import UploadCollector
    from efsync.stores.context import StoreContext
    from efsync.stores.s3.lifecycle import set_abort_rule
    from efsync.stores.s3.store import S3Store

    collector = UploadCollector(journal, options, older_than, ledger)
    if target is None:
        collector.in_journal()
        journal.insist()
        return
    with closing(S3Store(target, StoreContext(options), False, None)) as store:
        collector.in_bucket(store)
        if days is None:
            return
        try:
            if not options.dry_run:
                set_abort_rule(store.client, store.prefix, days)
        except ItemError as error:
            raise FatalError(f"cannot set the lifecycle rule: {error}") from None
        ledger.warn(
            f"a lifecycle rule {'would abort' if options.dry_run else 'now aborts'} uploads below "
            f"{store.address()} {counted(days, 'day')} after they begin, even if they are still running"
        )
