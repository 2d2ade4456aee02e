"""Reports each thing that gc does as an event, and adds it to the totals of the result."""

from efsync.core.errors import explain
from efsync.core.events import Failure, Listener, Notice, Pack, Snapshot, Temporary, Upload
from efsync.core.results import GcResult


class Ledger:
    def __init__(self, listener: Listener, dry_run: bool) -> None:
        self.result = GcResult(dry_run=dry_run)
        self.dry_run = dry_run
        self._listener = listener

    def warn(self, message: str) -> None:
        self._listener(Notice(message))

    def fail(self, path: str, error: Exception) -> None:
        self.result.failed += 1
        self.result.exit_code = 1
        self.result.errors.append(Failure(explain(error), path))
        self._listener(self.result.errors[-1])

    def add(self, event: Upload | Temporary | Snapshot | Pack) -> None:
        result, gone = self.result, event.action != "kept"
        result.kept += not gone
        result.bytes += event.bytes * (gone and not isinstance(event, Snapshot))
        if isinstance(event, Snapshot):
            result.snapshots_dropped += 1
        elif isinstance(event, Pack):
            result.packs_removed += 1
            result.early_deletion_fee += event.early_deletion_fee
            result.packs.append(event)
        elif isinstance(event, Upload):
            result.aborted += gone
            result.monthly_cost += event.monthly_cost * gone
            result.uploads.append(event)
        else:
            result.removed += gone
            result.temporaries.append(event)
        self._listener(event)
