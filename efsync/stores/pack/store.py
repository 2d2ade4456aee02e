"""A tree inside an archive of packs."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from efsync.config.locations import Location
from efsync.core.errors import SourceNotFoundError, UsageError
from efsync.core.model import Entry, Kind, Place, Times, join, split
from efsync.core.quantities import KIB, MIB, nanoseconds
from efsync.host import process
from efsync.host.limits import reuse_freed_memory
from efsync.stores import walker
from efsync.stores.base import Identity, Remarks, Store, Traits
from efsync.stores.capabilities import MultipartStore
from efsync.stores.context import StoreContext
from efsync.stores.pack import discovery, snapshots
from efsync.stores.pack.changes import Finished, Members, Packed, Removed
from efsync.stores.pack.index import Index
from efsync.stores.pack.large import LargeWriter
from efsync.stores.pack.reading import PackFolder
from efsync.stores.pack.repository import Repository
from efsync.stores.pack.rows import is_safe_name
from efsync.stores.pack.snapshots import Snapshot
from efsync.stores.pack.transaction import Transaction
from efsync.stores.pack.view import Handover, View
from efsync.stores.pack.writing import PackWriter
from efsync.stores.transactions import Transactional

_LARGEST_MEMBER = 16 * MIB  # of a pack that it shares with others


class PackStore(MultipartStore, Transactional, walker.Packing):
    def __init__(self, location: Location, context: StoreContext, is_source: bool, handover: Handover | None):
        super().__init__(location, context, is_source)
        options = context.options
        self._handed_over = handover
        self._snapshot = Snapshot()
        self._exists = False
        self._transaction: Transaction | None = None
        self._has_caught_up = False
        self._warnings: dict[str, str] = {}
        self.traits = Traits(
            "S3 packs" if location.bucket else "packs",
            crosses_network=False,  # a file costs no request of its own
            keeps_symlinks=True,
            late_parts_are_safe=bool(location.bucket),
            read_buffer=min(_LARGEST_MEMBER, max(256 * KIB, options.max_memory // 4)),
            keeps_snapshots=True,
        )
        if process.is_ours():
            reuse_freed_memory()
        if options.backup_dir and not is_source:
            raise UsageError("--backup-dir cannot go with pack:, whose snapshots keep what a run replaces")

    @cached_property
    def _view(self) -> View:
        if handover := self._handed_over:
            repository = Repository(handover.root, self.context, self.is_source, handover.repository)
            return View(repository, handover.inner, handover.levels, handover.run)
        repository, inner = discovery.find_archive(self.location, self.context, self.is_source)
        try:
            if inner and not all(map(is_safe_name, inner.split("/"))):
                raise UsageError(f"{self.location} has a name that is empty, '.' or '..'")
            self._exists = inner is not None
            self._snapshot = self._choose_snapshot(repository)
        except BaseException:
            repository.close()
            raise
        return View(repository, inner or "", self._snapshot.levels, None)

    def _choose_snapshot(self, repository: Repository) -> Snapshot:
        moment = self.context.options.as_of
        if self.is_source and moment and self._exists:
            if past := snapshots.as_of(repository, nanoseconds(moment)):
                return past
            raise SourceNotFoundError(
                f"{repository.address} has no snapshot from {moment} or before; see `efsync snapshots`"
            )
        latest = snapshots.latest(repository)
        if not (self.is_source and latest.number and self.context.read_only):
            discovery.refuse_lost_snapshots(repository, latest)
        return latest

    def inspect(self) -> Entry | None:
        view = self._view
        if row := view.index.get(view.inner):
            return view.entry(row)._replace(name="")
        if self.is_source and not self._snapshot.number:
            if self._exists:
                raise SourceNotFoundError(
                    f"{view.repository.address} is empty, as no run into it has finished"
                )
            return None
        if not self._exists and (found := self.holder().inspect()) and found.kind is not Kind.DIRECTORY:
            raise UsageError(f"{self.location.unpacked} is a file, and an archive needs a directory")
        # A new archive is a directory already, so that one file goes into it, and does not become it.
        return None if view.inner else Entry("", Kind.DIRECTORY, times=Times.UPLOADED)

    def split_off_name(self) -> str:
        self._view.inner, name = split(self._view.inner)
        return name

    def address(self, name: str = "") -> str:
        return join(self._view.repository.address, self._view.path(name))

    def holder(self) -> Store:
        return self._view.repository.store()

    def identity(self) -> Identity:
        return self.holder().identity()

    def anchor(self) -> object:
        return self.holder().anchor()

    def folder(self, place: Place, remarks: Remarks) -> PackFolder:
        return PackFolder(self, place, remarks, self._view)

    def open_writer(self, folder: PackFolder) -> PackWriter:
        return PackWriter(folder, self.threshold(self.traits))

    def open_multipart(self, folder: PackFolder) -> LargeWriter:
        return LargeWriter(folder)

    def packs_below(self) -> str | None:
        view, options = self._view, self.context.options
        maps_owners = options.usermap or options.groupmap or options.chown
        return view.inner if view.run and not (view.finished or maps_owners) else None

    def take_packed(self, packed: walker.Packed, remarks: Remarks) -> None:
        remarks.changes += [Members(packed.data, packed.files)] * bool(packed.files)
        remarks.changes += [Finished(*directory, differs=True) for directory in packed.directories]

    def threshold(self, source: Traits) -> int:
        options = self.context.options
        chosen = _LARGEST_MEMBER if options.multipart_threshold is None else options.multipart_threshold
        return min(chosen, max(options.max_memory // 16, MIB))

    def write_buffer(self, size: int, is_part: bool) -> int:
        return size if is_part else 2 * size

    def stream_part_size(self, number: int) -> int:
        raise UsageError("a stream cannot go into an archive, as tar needs each file's size first")

    def create_root(self, entry: Entry | None) -> None:
        view = self._view
        if self._exists:
            view.repository.create_folders()  # a copy of the archive may lack the empty ones
        elif not discovery.create_archive(view.repository):
            self._warnings["conditional"] = (
                "this server ignores conditional writes, so never let two runs write to this archive at once"
            )
        self._transaction = transaction = Transaction(view.repository, self._snapshot)
        transaction.prepare()
        self._snapshot = transaction.base
        self._view = View(view.repository, view.inner, transaction.base.levels, transaction.run)

    def handover(self, secrets: bool) -> Handover:
        view = self._view
        return Handover(
            view.repository.root, self.holder().handover(secrets), view.inner, view.index.levels, view.run
        )

    def begin(self, command: str, is_stopping: Callable[[], bool]) -> None:
        if self._transaction is None:  # a source, from which move or rm removes
            self._view.repository.create_folders()
            self._transaction = Transaction(self._view.repository, self._snapshot)
        self._transaction.begin("rm" if self.is_source else command, is_stopping)

    def take_in(self, changes: Sequence[Any]) -> int:
        assert self._transaction
        ours = [
            each for each in changes if self.is_source == (isinstance(each, Removed) and each.from_source)
        ]
        self._transaction.take_in(ours)
        return sum(change.resumed for change in ours if isinstance(change, Packed))

    def commit(self, remarks: Remarks, resumable: bool = False) -> Mapping[str, str]:
        assert self._transaction
        remarks.warnings |= self._warnings
        refused, inner = self._transaction.commit(remarks, resumable), self._view.inner
        return {path.removeprefix(inner).lstrip("/"): reason for path, reason in refused.items()}

    def directory_id(self, path: str) -> object:
        levels = self._view.index.levels  # the oldest changes seldom, and its files have names like no others
        return levels[-1].files[:1] if levels else self.address(), self._view.path(path)

    def catch_up(self) -> None:
        if not self._has_caught_up:
            view = self._view
            view.index = Index(view.repository, snapshots.latest(view.repository).levels)
            self._has_caught_up = True

    def close(self) -> None:
        if self._transaction:
            self._transaction.close()
        if "_view" in vars(self):
            self._view.repository.close()
