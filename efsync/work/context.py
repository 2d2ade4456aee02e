"""What each process builds from a job: its stores, its filters, and what follows from its options."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, TypeVar

from efsync.core.model import Place, split
from efsync.core.quantities import MIB
from efsync.selection.filters import Filter
from efsync.stores import open_store
from efsync.stores.base import Folder, Remarks, Store
from efsync.stores.buffers import Buffers
from efsync.stores.capabilities import MultipartStore
from efsync.stores.context import BURSTS_A_SECOND
from efsync.work.allowance import Allowance
from efsync.work.bounds import Bounds
from efsync.work.job import ONE_SIDED, Job, backup_context, store_context

if TYPE_CHECKING:
    from efsync.selection.wildcards import Wildcard
    from efsync.work.expected import ExpectedFiles

T = TypeVar("T")
TRIES = 3


def _wildcard(job: Job) -> "Wildcard | None":
    if not job.source.wildcard:
        return None
    from efsync.selection.wildcards import Wildcard

    return Wildcard(job.source.wildcard, whole_directories=job.recursive)


class Context:
    def __init__(self, job: Job, source: Store, destination: Store, backup: Store | None = None) -> None:
        self.job = job
        if backup:
            self.backup = backup
        self.options = options = job.options
        self.source = source
        self.destination = destination
        self.stores = destination.context
        self.filter = Filter(options.exclude, options.include, _wildcard(job))
        self.bounds = Bounds(options)
        self.allowance = Allowance(job)
        self.filters = self.filter.active or self.bounds.active
        self.read_only = destination.context.read_only
        self.between_file_systems = source.traits.is_file_system and destination.traits.is_file_system
        # An object is hashed from its copy, or by itself, so that it still moves in ranges or on the server.
        self.hashes_reads = options.hash is not None and not source.traits.is_object_store
        self.needs_entries = bool(options.manifest or options.verify) or job.command == "move"
        self.threshold = 1 << 63  # larger files go in parts
        if isinstance(destination, MultipartStore) and not self.read_only:
            self.threshold = destination.threshold(source.traits)
        self.crosses_network = source.traits.crosses_network or destination.traits.crosses_network
        self.surveys_objects = job.command in ("ls", "du") and source.traits.is_object_store
        self.rule = options  # by which a file counts as unchanged
        if job.command == "move" and not options.dry_run:
            self.rule = replace(options, checksum=True, no_overwrite=False)
        rechecks = job.recheck_since_ns is not None or job.changes is not None
        self.compares_content = (
            job.command in ("verify", "audit") or self.rule.checksum or rechecks or options.hash is not None
        )
        self.lists_files = options.verbose or options.dry_run
        scattered = job.source.names if job.source.is_scattered else ()
        self._homes = {name: directory for directory, name in map(split, scattered)}

    @classmethod
    def in_worker(cls, job: Job) -> "Context":
        stores = store_context(job.command, job.source, job.destination, job.options, job.umask)
        stores.job, stores.destination, stores.other_hosts = job.id, job.destination_address, job.on_cluster
        stores.shallow = not job.recursive
        stores.buffers = Buffers(job.options.max_memory // (4 * job.processes))
        has_notes = job.source.is_remote or job.destination.is_remote or job.command == "move"
        if job.index and has_notes:
            from efsync.journal.index import IndexReader

            stores.recall = IndexReader(job.index).recall
        elif job.on_cluster and job.command not in ONE_SIDED and has_notes:
            stores.recall = lambda scope, names: (
                stores.ask("recall", (scope, [min(names), max(names)])) if stores.ask and names else {}
            )
        source = open_store(job.source, stores, True, job.handovers[0])
        if job.command in ONE_SIDED:
            return cls(job, source, source)
        return cls(job, source, open_store(job.destination, stores, False, job.handovers[1]))

    def close(self) -> None:
        self.source.close()
        self.destination.close()
        if "backup" in vars(self):
            self.backup.close()

    @cached_property
    def backup(self) -> Store:
        """The store of --backup-dir. A worker opens it late, when its link to the orchestrator is set up."""
        assert self.job.backup
        return open_store(self.job.backup[0], backup_context(self.stores), False, self.job.backup[1])

    @cached_property
    def expected(self) -> "ExpectedFiles":
        from efsync.work.expected import ExpectedFiles

        return ExpectedFiles(self.job.expected)

    def source_folder(self, path: str, remarks: Remarks) -> Folder:
        if not self._homes:
            return self.source.folder(Place(path, path), remarks)
        from efsync.stores.scattered import ScatteredFolder

        return ScatteredFolder(self.source, remarks, self._homes)  # the job has no other directory

    def selects_directory(self, path: str) -> bool:
        """Whether the filters take a directory for its own sake, and not only for files in it."""
        return not self.bounds.active and self.filter.includes(path, True)

    def memory_for(self, size: int, is_part: bool = False) -> int:
        """The buffers that moving `size` bytes in one go takes."""
        source = self.source.traits
        reading = 0 if source.is_file_system else min(size, source.read_buffer)
        return reading + self.destination.write_buffer(size, is_part)

    def most_carried(self) -> int:
        """The bytes of an archive's members that one outcome may hold. Each is copied a few times on its way."""
        share = self.options.max_memory // (4 * self.job.processes * self.stores.threads)
        return min(4 * MIB, max(MIB // 4, share))

    def batch_limits(self, files: int) -> tuple[int, int]:
        """Files and bytes in a batch: many where calls return at once, few where each one waits."""
        most, size = 256, 32 * MIB
        if self.destination.traits.keeps_snapshots:  # the whole batch travels in its outcome
            size = 4 * MIB
        if self.crosses_network:  # four batches fill a directory's lock; objects have none, and wait longer
            share = max(6, -(-files // 4)) if self.between_file_systems else max(2, files // 12)
            most, size = min(16, share), 4 * MIB
        return most, min(size, self.options.bwlimit // BURSTS_A_SECOND) if self.options.bwlimit else size


class Recoverable(Protocol):
    def recover(self, error: OSError) -> bool: ...


def retry_recoverable(folders: Recoverable, action: Callable[..., T], *arguments: object) -> T:
    """Runs an action again after an error that the stores can mend, such as a stale NFS handle."""
    for _ in range(TRIES - 1):
        try:
            return action(*arguments)
        except OSError as error:
            if not folders.recover(error):
                raise
    return action(*arguments)
