"""The common case between two local disks, with nothing but its system calls.

Where calls return at once, the layers of the general path cost as much as the kernel does. This path
keeps the same promise in the same order: hidden name, data, check the source, mtime, rename. Anything
unusual is left to the general path.
"""

import os
import time
from typing import TYPE_CHECKING

from efsync import hidden
from efsync.errors import is_fatal
from efsync.model import SECOND, Entry, Kind
from efsync.quantities import MIB
from efsync.stores.posix import names

if TYPE_CHECKING:
    from efsync.stores.posix.reading import ReadingFolder

_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_LARGEST = 4 * MIB


class PlainCopier:
    """Serves one batch, for files with the mode and owner of a `model` that needed no mending there."""

    def __init__(self, source: "ReadingFolder", target: "ReadingFolder", model: Entry) -> None:
        self._source = source.fd
        self._target = target.fd
        self._call = target.store.copier.kernel_call
        self._like = (Kind.FILE, model.mode, model.uid, model.gid, False)
        self._now = time.time_ns()
        self._working = hidden.temporary_name(target.store.setting.job)

    def copy(self, entry: Entry) -> bool:
        """False if nothing was published and the general path must decide."""
        name, kind, size, mtime_ns, mode, uid, gid, ctime_ns, inode = entry[:9]
        unusual = (kind, mode, uid, gid, entry.has_holes) != self._like or size > _LARGEST
        if unusual or self._call is None or ctime_ns > self._now - 2 * SECOND:
            return False
        try:
            source = os.open(name, _READ, dir_fd=self._source)
        except OSError:
            return False
        directory, working, published = self._target, self._working, False
        try:
            target = os.open(working, _CREATE, mode or 0, dir_fd=directory)
            try:
                moved = size and self._call(source, target, 0, size)
                now = os.fstat(source)
                if (moved, now.st_ctime_ns, now.st_mtime_ns, now.st_ino) != (size, ctime_ns, mtime_ns, inode):
                    return False
                os.utime(target, ns=(self._now, mtime_ns))
            finally:
                os.close(target)
            os.rename(working, name, src_dir_fd=directory, dst_dir_fd=directory)
            published = True
        except OSError as error:
            if is_fatal(error):
                raise
            return False  # the general path meets it again, and knows what it means
        finally:
            os.close(source)
            if not published:
                names.unlink(directory, working)
        return True
