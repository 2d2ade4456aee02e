"""The common case between two file systems, with little but its system calls.

For a small file, the layers of the general path cost as much as the kernel does. This path keeps the same
promise in the same order: hidden name or stage, data, check the source, flush, mtime, rename. Anything
unusual is left to the general path.
"""

import os
import stat
import time
from typing import TYPE_CHECKING

from efsync import hidden
from efsync.errors import is_fatal
from efsync.model import SECOND, Entry, Kind
from efsync.quantities import MIB
from efsync.stores.posix.syscalls import close_unwritten, revalidate

if TYPE_CHECKING:
    from efsync.stores.posix.reading import ReadingFolder
    from efsync.stores.posix.writing import WritingFolder

_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
_SET_ID = stat.S_ISUID | stat.S_ISGID
_LARGEST = 4 * MIB


class PlainCopier:
    """Serves one batch. It holds the folders' descriptors, and must go when they close."""

    def __init__(self, source: "ReadingFolder", target: "WritingFolder") -> None:
        store = target.store
        self._folder = target
        self._source, self._target = source.fd, target.fd
        self._source_waits, self._target_waits = source.store.traits.waits, store.traits.waits
        self._create = store.create_flags
        self._owner = store.attributes.creator
        self._set_mtime = store.attributes.set_mtime
        self._call = store.copier.kernel_call
        self._born_right: set[int] = set()
        self._now = time.time_ns()
        self._temporary = "" if target.place.staged else hidden.temporary_name(store.setting.job)

    def copy(self, entry: Entry) -> bool:
        """False if nothing was published, and the general path must decide."""
        name, kind, size, mtime_ns, mode, uid, gid, ctime_ns, inode = entry[:9]
        if (
            kind is not Kind.FILE
            or not mode
            or mode & _SET_ID
            or (uid, gid) != self._owner
            or entry.has_holes
        ):
            return False
        if size > _LARGEST or ctime_ns > self._now - 2 * SECOND or self._call is None:
            return False
        directory, working, source, published = self._target, self._temporary or name, -1, False
        try:
            source = os.open(name, _READ, dir_fd=self._source)
            target = os.open(working, self._create, mode, dir_fd=directory)
            try:
                born = None if mode in self._born_right else os.fstat(target)
                if born and born.st_size:  # an earlier file's temporary, which could not be removed
                    return False
                moved = size and self._call(source, target, 0, size)
                if self._source_waits:
                    revalidate(source)
                now = os.fstat(source)
                if (moved, now.st_ctime_ns, now.st_mtime_ns, now.st_ino) != (size, ctime_ns, mtime_ns, inode):
                    return False
                if born and (born.st_mode, born.st_uid, born.st_gid) != (mode, uid, gid):
                    self._folder.seal(working, target, entry, born)
                else:
                    if self._target_waits:
                        os.fsync(target)
                    elif born:  # created with O_EXCL, so the next file of this mode needs no look
                        self._born_right.add(mode)
                    self._set_mtime(directory, working, entry, self._folder.remarks, target)
            finally:
                os.close(target)
            if self._temporary:
                os.rename(working, name, src_dir_fd=directory, dst_dir_fd=directory)
            published = True
        except OSError as error:
            if is_fatal(error):
                raise
            return False  # the general path meets it again, and knows what it means
        finally:
            if source >= 0:
                close_unwritten(source)
                if not published:
                    self._folder.drop_working(working)
        return True
