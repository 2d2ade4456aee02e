"""A directory tree on a local or network file system."""

import errno
import os
import threading
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from efsync.config.locations import Location
from efsync.core.errors import FatalError, UsageError, explain
from efsync.core.model import Entry, Kind, Place
from efsync.core.quantities import MIB
from efsync.host.mounts import mount_of, unmounted_fstab_point
from efsync.stores.base import Identity, Remarks, Traits
from efsync.stores.capabilities import MultipartStore
from efsync.stores.context import StoreContext
from efsync.stores.posix import xattrs
from efsync.stores.posix.attributes import RESOLUTION_NOTE, Attributes
from efsync.stores.posix.data import Copier
from efsync.stores.posix.ranges import PosixFolder
from efsync.stores.posix.reading import WALK, entry_of
from efsync.stores.posix.syscalls import sync_file_system


class _Handover(NamedTuple):
    root: str
    resolution: int
    may_unlock_root: bool


class PosixStore(MultipartStore):
    def __init__(
        self, location: Location, context: StoreContext, is_source: bool, handover: _Handover | None
    ):
        super().__init__(location, context, is_source)
        self._handed_over = handover
        self._root = handover.root if handover else os.path.realpath(location.path)
        self.may_unlock_root = bool(handover and handover.may_unlock_root)
        self._root_descriptor = -1
        self._lock = threading.Lock()
        self._mount = mount_of(self._root)
        self.traits = Traits(
            self._mount.type,
            waits=self._mount.is_network,
            is_file_system=True,
            keeps_symlinks=True,
            late_parts_are_safe=False,
        )
        self.copier = Copier(context)
        # O_EXCL costs a request on NFS, and a name that is random or in a fresh stage needs none.
        self.create_flags = os.O_WRONLY | os.O_CREAT | (os.O_NOFOLLOW if self.traits.waits else os.O_EXCL)

    @cached_property
    def attributes(self) -> Attributes:
        if self._handed_over:
            return Attributes(self.context, self._root, self._handed_over.resolution)
        noted = self.context.recall(RESOLUTION_NOTE, [self._root]).get(self._root, "")
        return Attributes(self.context, self._root, int(noted) if noted.isdigit() else 1)

    @cached_property
    def destination_identity(self) -> tuple[int, int] | None:
        with suppress(OSError):
            if self.context.destination.startswith("/"):
                info = os.stat(self.context.destination)
                return info.st_dev, info.st_ino
        return None

    def folder(self, place: Place, remarks: Remarks) -> PosixFolder:
        return PosixFolder(self, place, remarks)

    def open_root(self) -> int:
        """A new descriptor of the directory that the root was at first use."""
        with self._lock:
            if self._root_descriptor < 0:
                self._root_descriptor = os.open(self._root, WALK)
            return os.dup(self._root_descriptor)

    def forget_root(self) -> None:
        with self._lock:
            if self._root_descriptor >= 0:
                os.close(self._root_descriptor)
                self._root_descriptor = -1

    close = forget_root

    def open_writer(self, folder: PosixFolder) -> PosixFolder:
        return folder

    def open_multipart(self, folder: PosixFolder) -> PosixFolder:
        return folder

    def inspect(self) -> Entry | None:
        point = unmounted_fstab_point(self._root)
        if point:
            raise UsageError(f"{point} is listed in /etc/fstab but is not mounted; mount it first")
        try:
            try:
                return self._root_entry()
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
                return self._root_entry()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise FatalError(f"{self.location}: {error.strerror}") from None

    def _root_entry(self) -> Entry:
        entry = entry_of("", os.stat(self._root))
        if entry.kind is Kind.DIRECTORY and self.context.options.xattrs:
            return entry._replace(xattrs=xattrs.read(self._shared_descriptor(), "."))
        return entry

    def _shared_descriptor(self) -> int:
        os.close(self.open_root())
        return self._root_descriptor

    def descend(self) -> str:
        self.forget_root()
        self._root, name = os.path.split(self._root)
        return name

    def address(self, name: str = "") -> str:
        return os.path.join(self._root, name) if name else self._root

    def create_root(self, entry: Entry | None) -> None:
        self.may_unlock_root = entry is not None and entry.mode is not None and not entry.mode & 0o200
        if os.path.isdir(self._root):
            return
        try:
            os.makedirs(self._root if entry is None else os.path.dirname(self._root), exist_ok=True)
            if entry is not None:
                os.makedirs(self._root, self.attributes.first_mode(entry), exist_ok=True)
                # Set now: to a later run this root is one that existed, and keeps what it has.
                writable = entry if entry.mode is None else entry._replace(mode=entry.mode | 0o700)
                self.attributes.apply(
                    self._shared_descriptor(), ".", writable, os.stat(self._root), Remarks()
                )
        except OSError as error:
            raise FatalError(f"cannot create {self._root}: {explain(error)}") from None

    def anchor(self) -> object:
        try:
            info = os.stat(self._root)
        except OSError:
            return None
        return info.st_dev, info.st_ino

    def identity(self) -> Identity:
        # Not the source of a local mount: device names change from boot to boot.
        is_nfs = self._mount.type.startswith("nfs")
        return Identity(mount=f"{self._mount.source if is_nfs else self._mount.type} on {self._mount.point}")

    def flush(self) -> None:
        if not self.traits.waits:  # there, each file was flushed before it was published
            opened = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
            try:
                sync_file_system(opened)
            finally:
                os.close(opened)

    def time_resolution(self) -> int:
        return self.attributes.resolution

    def threshold(self, source: Traits) -> int:
        options = self.context.options
        usual = 128 * MIB if source.is_file_system else source.read_buffer
        chosen = options.multipart_threshold
        return (options.part_size or usual) if chosen is None else chosen

    def stream_part_size(self, number: int) -> int:
        return min(8 * MIB, self.context.options.max_memory // 4)

    def handover(self, secrets: bool) -> _Handover:
        return _Handover(self._root, self.attributes.resolution, self.may_unlock_root)
