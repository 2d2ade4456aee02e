"""What a run reports as it goes. Each event's fields are those of its JSON line."""

from collections.abc import Callable, Iterator
from dataclasses import field
from itertools import repeat
from typing import Any, ClassVar

from efsync.core.records import Record, record


class Event(Record):
    event: ClassVar[str]

    def as_dict(self) -> dict[str, Any]:
        return {"event": self.event, **vars(self)}


Listener = Callable[[Event], object]


@record
class Start(Event):
    event = "start"
    job: str
    source: str
    destination: str
    source_kind: str
    destination_kind: str
    processes: int
    threads: int
    staging: bool
    dry_run: bool
    as_of: str | None = None


@record
class File(Event):
    event = "file"
    action: str  # copied, linked, mended, deleted, removed (from SRC, by move), matched or pending
    path: str
    bytes: int = 0


@record
class Files(Event):
    """Many File events at once, which cost far less. A program's listener gets them one by one."""

    event = "file"
    action: str
    paths: list[str]
    sizes: list[int]

    def each(self) -> Iterator[File]:
        return map(File, repeat(self.action), self.paths, self.sizes)


@record
class Progress(Event):
    event = "progress"
    files: int
    files_total: int
    bytes: int
    bytes_total: int
    scanning: bool  # the totals are still growing
    phase: str = "copying"  # or scanning, comparing, linking, deleting, waiting for the server
    bytes_resumed: int = 0  # the part of `bytes` that an earlier run moved
    staged: int = 0  # the new directories that this run has begun to fill under a hidden name


@record
class Notice(Event):
    event = "warning"
    message: str
    path: str | None = None


class Aside(Notice):
    """A warning about how the run went, where nothing was lost or left out. --quiet hides only these."""


@record
class Failure(Event):
    event = "error"
    message: str
    path: str | None = None


@record
class Difference(Event):
    event = "difference"
    path: str
    kind: str  # missing, extra or differs
    detail: str = ""
    source: dict[str, str] = field(default_factory=dict)  # the values that differ, such as {"size": "10"}
    destination: dict[str, str] = field(default_factory=dict)


@record
class Listed(Event):
    event = "entry"
    path: str
    kind: str  # file, directory, symlink or special
    size: int
    mtime: str  # ISO, in UTC. Empty if it has none
    mode: int | None = None  # st_mode, with the type bits
    uid: int | None = None
    gid: int | None = None
    target: str | None = None
    storage_class: str = ""


@record
class Usage(Event):
    event = "usage"
    path: str
    files: int
    bytes: int


@record
class Upload(Event):
    event = "upload"
    action: str  # aborted or kept
    bucket: str
    key: str
    upload_id: str
    reason: str
    bytes: int
    monthly_cost: float


@record
class Temporary(Event):
    event = "temporary"
    action: str  # removed or kept
    path: str
    reason: str
    bytes: int


@record
class Snapshot(Event):
    event = "snapshot"
    action: str  # kept, or dropped by gc
    number: int
    taken: str  # ISO, in UTC. As --as-of, it chooses this snapshot
    command: str  # copy, move, rm or rebuild
    files: int  # in the whole tree
    bytes: int
    written: int  # files, by its run
    written_bytes: int
    removed: int


@record
class Pack(Event):
    event = "pack"
    action: str  # removed
    path: str
    bytes: int
    storage_class: str
    early_deletion_fee: float  # dollars, for the rest of the least time that its class bills


@record
class JobStatus(Event):
    event = "job"
    id: str
    source: str
    destination: str
    state: str  # running, interrupted or failed
    bytes_done: int
    open_transfers: int
    idle_seconds: float
    lifecycle_deadline: str | None
    command: str = "copy"
    failed: int = 0
    files_done: int = 0
    files_total: int | None = None  # None if the scan has not ended
    bytes_total: int | None = None
    failures: dict[str, str] = field(default_factory=dict)  # the message for each path, if asked for
    bytes_per_second: int | None = None  # these two are known only to --watch
    seconds_left: float | None = None


@record
class CatalogueStatus(Event):
    event = "catalogue"
    id: str
    command: str  # copy or verify. This, the source and the destination are empty if it cannot be read
    source: str
    destination: str
    files: int
    bytes: int  # of the catalogue itself
    idle_seconds: float


@record
class Pass(Event):
    """Of --watch."""

    event = "pass"
    number: int
    copied: int
    mended: int
    deleted: int
    verified: int
    failed: int
    bytes: int
    seconds: float


@record
class PastRun(Event):
    event = "run"
    job: str
    command: str
    source: str
    destination: str
    started: str  # ISO, in UTC
    seconds: float | None  # None if it has not ended in order
    outcome: str  # done, failed, pending, interrupted, killed or running
    copied: int
    failed: int
    bytes: int


@record
class Estimate(Event):
    """Of a dry run. The costs are dollars at list prices."""

    event = "estimate"
    requests: int = 0  # to S3
    cost: float = 0.0  # once
    monthly_cost: float = 0.0  # to keep what would be copied
    priced_as: list[str] = field(default_factory=list)  # S3, EFS, EBS
    least_seconds: float | None = None  # onto NFS: the least time that the fullest directory allows
    fullest_directory: str | None = None
    left_out: list[str] = field(default_factory=list)  # the costs that it does not know
