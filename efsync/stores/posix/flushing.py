"""Makes what a run wrote survive a power cut or a detached volume."""

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import suppress

from efsync.core.errors import FatalError, explain
from efsync.host.limits import boot_id
from efsync.host.mounts import Mount, is_within, mounts
from efsync.stores.posix.root import Root
from efsync.stores.posix.syscalls import sync_file_system

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY
_HAS_NO_FSYNC = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP)


class Flusher:
    """Flushes one store at the end of a run. On a network mount, each file was flushed as it was written."""

    def __init__(self, root: Root) -> None:
        self._root = root
        self._new_parents: list[str] = []
        self._descriptor = -1

    def begin(self) -> None:
        """Call before the root is made."""
        self.close()
        path = self._root.path
        while not os.path.exists(path):
            path = os.path.dirname(path)
            self._new_parents.append(path)
        if not self._root.mount.is_network:
            # syncfs is sure to report only the write errors that came after its descriptor was opened.
            with suppress(OSError):
                self._descriptor = os.open(path, _DIRECTORY)

    def flush(self, names: Sequence[str] | None) -> None:
        """`names` are all that changed, if they are known. Then other programs' writes are not waited for."""
        top, mount = self._root.path, self._root.mount
        directories = [top, *self._new_parents]
        if caches_entries(mount):
            with suppress(PermissionError):  # a directory that may be written but not read
                _sync_each(directories)
        if names is not None:
            with suppress(PermissionError):
                if not mount.is_network:
                    _sync_each([*(os.path.join(top, name) for name in names), *directories])
                return
        if self._descriptor >= 0:
            sync_file_system(self._descriptor)
        elif not mount.is_network:
            _sync_mount(top)
        for below in mounts():
            is_local = not (below.is_network or below.type == "autofs")  # opening autofs would mount it
            if is_local and below.point != top and is_within(below.point, top):
                with suppress(FileNotFoundError, NotADirectoryError):  # the run cannot have entered it
                    _sync_mount(below.point)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1


def flush_entries(root: Root, parent: int, name: str) -> None:
    """Flushes the renames in a finished directory, on a mount where syncfs would not."""
    if not caches_entries(root.mount):
        return
    with suppress(PermissionError):
        # A failure to open has lost nothing, and may be retried.
        opened = os.open(name, _DIRECTORY, dir_fd=parent)
        try:
            _sync(opened)
        except OSError as error:
            raise FatalError(f"the destination could not be flushed: {explain(error)}") from None


def cache_identity(mount: Mount) -> str:
    """Changes whenever the page cache of a local mount is lost: at a reboot, and when it is mounted anew."""
    if mount.is_network:
        return ""
    try:
        # ext4 and XFS make this directory at each mount, and it gets a new inode number each time.
        device = os.path.basename(os.readlink(f"/sys/dev/block/{mount.device}"))
        number = os.stat(f"/sys/fs/{mount.type}/{device}").st_ino
    except OSError:
        number = 0
    return f"{boot_id()} {number}"


def caches_entries(mount: Mount) -> bool:
    """An NFS server commits a rename before it answers. A FUSE daemon need not, and syncfs never reaches it."""
    return mount.is_network and not mount.type.startswith(("nfs", "efs"))


def _sync_mount(path: str) -> None:
    try:
        opened = os.open(path, _DIRECTORY)
    except PermissionError:
        os.sync()
        return
    try:
        sync_file_system(opened)
    finally:
        os.close(opened)


def _sync_each(paths: Sequence[str]) -> None:
    """Symlinks and special files have no data. They are flushed with their directory."""
    for path in paths:
        with suppress(FileNotFoundError):  # another program has taken it already
            if stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFREG, stat.S_IFDIR):
                _sync(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW))


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _HAS_NO_FSYNC:
            raise
    finally:
        os.close(descriptor)
