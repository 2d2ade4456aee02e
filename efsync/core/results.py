"""What a run comes to. The fields are those of the JSON summary."""

from dataclasses import field
from typing import Any

from efsync.core.events import Difference, Event, Failure, Pack, Snapshot, Temporary, Upload
from efsync.core.records import record


@record
class Summary(Event):
    event = "summary"
    failed: int = 0
    bytes: int = 0
    seconds: float = 0.0
    interrupted: bool = False
    exit_code: int = 0
    errors: list[Failure] = field(default_factory=list, repr=False)

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def as_dict(self) -> dict[str, Any]:
        # The lists repeat events that had lines of their own.
        return {name: value for name, value in super().as_dict().items() if not isinstance(value, list)}


@record
class CopyResult(Summary):
    copied: int = 0
    skipped: int = 0
    deleted: int = 0
    mended: int = 0
    bytes_resumed: int = 0
    unchecked: int = 0
    dry_run: bool = False
    unsupported: int = 0  # the part of `skipped` that DST cannot hold, such as special files
    pending: int = 0  # archived objects that are being restored
    pending_bytes: int = 0
    verified: int = 0  # the part of `copied` that --verify read back


@record
class MoveResult(CopyResult):
    removed: int = 0  # from SRC
    kept: int = 0  # in SRC: left out, skipped, failed or still changing
    kept_because: dict[str, int] = field(default_factory=dict)  # the files in `kept`, by reason


@record
class UsageResult(Summary):
    """Of ls and du. `bytes` is the size of the files."""

    files: int = 0
    directories: int = 0
    storage_classes: dict[str, dict[str, int]] = field(default_factory=dict)  # `files` and `bytes` of each


@record
class RemoveResult(Summary):
    deleted: int = 0
    dry_run: bool = False


@record
class VerifyResult(Summary):
    matched: int = 0
    missing: int = 0
    extra: int = 0
    differing: int = 0
    differences: list[Difference] = field(default_factory=list, repr=False)


@record
class GcResult(Summary):
    aborted: int = 0
    removed: int = 0
    kept: int = 0
    monthly_cost: float = 0.0
    dry_run: bool = False
    uploads: list[Upload] = field(default_factory=list, repr=False)
    temporaries: list[Temporary] = field(default_factory=list, repr=False)
    snapshots_dropped: int = 0
    packs_removed: int = 0
    early_deletion_fee: float = 0.0
    packs: list[Pack] = field(default_factory=list, repr=False)


@record
class SnapshotsResult(Summary):
    """`bytes` is the size of the latest snapshot's tree."""

    snapshots: list[Snapshot] = field(default_factory=list, repr=False)
