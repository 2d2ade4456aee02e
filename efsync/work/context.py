"""A job as workers get it, and what each worker builds from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from efsync.config.locations import S3, Location
from efsync.config.options import Options
from efsync.core.model import Entry, Place
from efsync.core.quantities import MIB
from efsync.selection.filters import Filter
from efsync.stores import open_store
from efsync.stores.base import Folder, Remarks, Store
from efsync.stores.buffers import Buffers
from efsync.stores.capabilities import Multipart, MultipartStore
from efsync.stores.context import StoreContext

T = TypeVar("T")
TRIES = 3


@dataclass(frozen=True)
class Job:
    id: str
    source: Location
    destination: Location
    destination_address: str
    options: Options
    verifying: bool
    renamed: str | None  # the name in the destination, when the source is one file
    staging: bool
    rerun: bool  # an earlier run of this job did not finish
    umask: int
    processes: int
    index: str | None  # the database that `recall` reads, for workers on this host
    handovers: tuple[Any, Any]
    on_cluster: bool = False


class Context:
    def __init__(self, job: Job, source: Store, destination: Store) -> None:
        self.job = job
        self.options = job.options
        self.source = source
        self.destination = destination
        self.stores = destination.context
        self.filter = Filter(job.options.exclude, job.options.include)
        in_parts = isinstance(destination, MultipartStore) and not destination.context.read_only
        self.threshold = (
            destination.threshold(source.traits)
            if in_parts and isinstance(destination, MultipartStore)
            else 1 << 63
        )
        self.waits = source.traits.waits or destination.traits.waits
        self.between_file_systems = source.traits.is_file_system and destination.traits.is_file_system
        self.reads_only = job.verifying or job.options.dry_run
        options = job.options
        rereads = job.verifying or options.checksum or options.ignore_times
        self.drops_unchanged = self.between_file_systems and not (rereads or self.filter.active)
        self.lists_files = job.options.verbose or job.options.dry_run

    @classmethod
    def in_worker(cls, job: Job) -> "Context":
        setting = StoreContext(
            job.options,
            job.id,
            job.umask,
            job.source.is_remote,
            job.verifying,
            job.verifying or job.options.dry_run,
            job.destination_address,
        )
        setting.between_buckets = job.source.scheme == job.destination.scheme == S3
        setting.other_hosts = job.on_cluster
        setting.buffers = Buffers(job.options.max_memory // (4 * job.processes))
        if job.index and (job.source.is_remote or job.destination.is_remote):
            from efsync.journal.index import IndexReader

            setting.recall = IndexReader(job.index).recall
        source = open_store(job.source, setting, True, job.handovers[0])
        return cls(job, source, open_store(job.destination, setting, False, job.handovers[1]))

    def close(self) -> None:
        self.source.close()
        self.destination.close()

    def name_for(self, entry: Entry) -> str:
        return self.job.renamed or entry.name

    def memory_for(self, size: int, is_part: bool = False) -> int:
        """The buffers that moving `size` bytes in one go takes."""
        source = self.source.traits
        reading = 0 if source.is_file_system else min(size, source.read_buffer)
        return reading + self.destination.write_buffer(size, is_part)

    def fan_out(self) -> int:
        """Small files to fetch side by side: doing one step for several in a row takes less CPU time.

        Not where the writes would then wait in turn, nor where the user has set the pace.
        """
        paced = self.options.threads or self.options.bwlimit or self.job.on_cluster
        return (
            1
            if paced
            or not self.source.traits.keeps_markers
            or self.reads_only
            or self.destination.traits.waits
            else 32
        )

    def batch_limits(self, files: int) -> tuple[int, int]:
        """Files and bytes in a batch: many where calls return at once, few where each one waits."""
        most, size = 256, 32 * MIB
        if self.waits:  # four batches fill a directory's lock; objects have none, and wait longer
            share = max(6, -(-files // 4)) if self.between_file_systems else max(2, files // 12)
            most, size = min(16, share), 4 * MIB
        return most, min(size, self.options.bwlimit // 8) if self.options.bwlimit else size


class Folders:
    """One directory on both sides, for the length of a unit."""

    def __init__(self, context: Context, place: Place, remarks: Remarks) -> None:
        self.source = context.source.folder(Place(place.path, place.path), remarks)
        self.destination = context.destination.folder(place, remarks)
        self.writer = context.destination.writer(self.destination)

    @property
    def multipart(self) -> Multipart:
        store = self.destination.store
        assert isinstance(store, MultipartStore)
        return store.multipart(self.destination)

    def __enter__(self) -> "Folders":
        return self

    def __exit__(self, *error: object) -> None:
        self.source.close()
        self.destination.close()

    def recover(self, error: OSError) -> bool:
        return self.source.recover(error) | self.destination.recover(error) | self.writer.recover(error)


def retry_recoverable(folders: Folders | Folder, action: Callable[[], T]) -> T:
    """Runs an action again after an error that the stores can mend, such as a stale NFS handle."""
    for _ in range(TRIES - 1):
        try:
            return action()
        except OSError as error:
            if not folders.recover(error):
                raise
    return action()
