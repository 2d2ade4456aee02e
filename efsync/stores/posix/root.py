"""What all the directories of one POSIX store share in one process."""

import os
import threading
from contextlib import suppress
from functools import cached_property

from efsync.core.errors import FatalError
from efsync.host.mounts import mount_of
from efsync.stores.context import StoreContext
from efsync.stores.posix.attributes import RESOLUTION_NOTE, Attributes
from efsync.stores.posix.data import Copier

WALK = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


def _identity_of(descriptor: int) -> tuple[int, int]:
    info = os.fstat(descriptor)
    return info.st_dev, info.st_ino


class Root:
    def __init__(
        self, path: str, context: StoreContext, is_source: bool, resolution: int = 0, may_unlock: bool = False
    ) -> None:
        self.path = path
        self.context = context
        self.is_source = is_source
        self.may_unlock = may_unlock  # the source's root is read-only, so this one may be for that reason
        self.mount = mount_of(path)
        self.crosses_network = self.mount.is_network
        self.copier = Copier(context)
        self._resolution = resolution
        self.expected: tuple[int, int] | None = None  # in a worker: the orchestrator's `identity`
        self._descriptor = -1
        self._lock = threading.Lock()
        # What writing has shown of the file system so far.
        self.has_rename_flags = True
        self.folds_case: bool | None = None

    @cached_property
    def attributes(self) -> Attributes:
        noted = str(self._resolution or self.context.recall(RESOLUTION_NOTE, [self.path]).get(self.path))
        return Attributes(self.context, self.path, int(noted) if noted.isdigit() else 1)

    @cached_property
    def destination_identity(self) -> tuple[int, int] | None:
        with suppress(OSError):
            if self.context.destination.startswith("/"):
                info = os.stat(self.context.destination)
                return info.st_dev, info.st_ino
        return None

    def open(self) -> int:
        """A new descriptor of the directory that the path led to at first use."""
        with self._lock:
            if self._descriptor < 0:
                self._descriptor = self._open_expected()
            return os.dup(self._descriptor)

    def _open_expected(self) -> int:
        """A worker may start late in a run, when someone has put another directory or a symlink at the path."""
        opened = os.open(self.path, WALK)
        if self.expected and self.expected != _identity_of(opened):
            os.close(opened)
            raise FatalError(f"{self.path} was replaced during the run")
        return opened

    def identity(self) -> tuple[int, int] | None:
        """The device and inode of the directory that this process uses, for its workers on the same host."""
        try:
            opened = self.open()
        except OSError:
            return None
        try:
            return _identity_of(opened)
        finally:
            os.close(opened)

    def close(self) -> None:
        """The next `open` looks the path up again."""
        with self._lock:
            if self._descriptor >= 0:
                os.close(self._descriptor)
                self._descriptor = -1
