"""Changes to the names in a directory.

After a reconnect, an NFS request that worked can answer EEXIST or ENOENT. So these functions look at
the result, and do not trust the answer.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from efsync.core.errors import ItemError
from efsync.stores.posix.syscalls import revalidate

T = TypeVar("T")
LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
NOT_EMPTY = (errno.ENOTEMPTY, errno.EEXIST)
UNSUPPORTED = {errno.EPERM, errno.ENOTSUP, errno.EINVAL, errno.ENOSYS, 524}  # 524: the kernel's ENOTSUPP
NO_LINK = {errno.EMLINK, errno.EXDEV, *UNSUPPORTED}
OTHER_SPELLING = (
    "the destination takes this name for another one that it has, as it ignores case or accents; "
    "rename one of the two, or leave one out with --exclude"
)


def lstat(directory: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=directory)
    except FileNotFoundError:
        return None


def look_up_again(directory: int, name: str) -> None:
    """Drops what this host has cached of a name that another host may have made or replaced."""
    revalidate(directory)  # enough for NFS; FUSE looks again only at a name that is to be created
    with suppress(OSError):  # a directory can have no second name, so this never makes one
        os.link(".", name, src_dir_fd=directory, dst_dir_fd=directory, follow_symlinks=False)


def is_directory(directory: int, name: str) -> bool:
    info = lstat(directory, name)
    return info is not None and stat.S_ISDIR(info.st_mode)


def has_inode(directory: int, name: str, inode: int) -> bool:
    info = lstat(directory, name)
    return info is not None and info.st_ino == inode


def is_spelled_otherwise(directory: int, name: str) -> bool:
    """Whether the name leads to an entry with another name, as `b` leads to `B` on SMB."""
    if name.isascii() and not lstat(directory, name.swapcase()):  # case counts here, so spare the listing
        return False
    opened = os.open(".", LIST, dir_fd=directory)
    try:
        return name not in os.listdir(opened) and lstat(directory, name) is not None
    finally:
        os.close(opened)


def refuse_other_spelling(directory: int, name: str) -> None:
    if is_spelled_otherwise(directory, name):
        raise ItemError(OTHER_SPELLING)


def unlink(directory: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=directory)


def create_file(directory: int, name: str, mode: int) -> int:
    """O_EXCL can cost a request on NFS, but without it two writers could share one file."""
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=directory)


def create(directory: int, name: str, make: Callable[[], T]) -> T:
    """Makes a name that nobody else may use. Whatever is there is removed, never written over."""
    try:
        return make()
    except FileExistsError:
        unlink(directory, name)
        return make()


def rename(directory: int, old: str, new: str, inode: int) -> None:
    try:
        os.rename(old, new, src_dir_fd=directory, dst_dir_fd=directory)
    except (FileNotFoundError, FileExistsError):
        if not has_inode(directory, new, inode):
            raise


def replace(directory: int, temporary: str, name: str, inode: int) -> None:
    """Renames a file over another file, or over an empty directory."""
    try:
        rename(directory, temporary, name, inode)
    except IsADirectoryError:
        try:
            os.rmdir(name, dir_fd=directory)
        except OSError as error:
            if error.errno in NOT_EMPTY:
                raise ItemError(
                    "the destination has a directory of this name that is not empty; --delete replaces it"
                ) from None
            if error.errno != errno.ENOENT:
                raise
        rename(directory, temporary, name, inode)


def open_to_change(directory: int, name: str) -> int:
    """Opens a directory, and makes it writable if it is ours."""
    opened = os.open(name, LIST, dir_fd=directory)
    mode = os.fstat(opened).st_mode
    if mode & 0o700 != 0o700:
        with suppress(PermissionError):
            os.fchmod(opened, mode | 0o700)
    return opened


def remove_tree(directory: int, name: str) -> None:
    """Removes a file or a whole tree. It follows no symlink, and lists each directory once."""
    if not is_directory(directory, name):
        unlink(directory, name)
        return
    trail = [("", directory, [name])]  # name, descriptor, and the subdirectories that are left
    try:
        while len(trail) > 1 or trail[0][2]:
            _, current, waiting = trail[-1]
            if waiting:
                child = waiting.pop()
                trail.append((child, current := open_to_change(current, child), waiting := []))
                with os.scandir(current) as found:
                    children = [(item.name, item.is_dir(follow_symlinks=False)) for item in found]
                for child, is_dir in children:
                    if is_dir:
                        waiting.append(child)
                    else:
                        unlink(current, child)
            else:
                emptied = trail.pop()[0]
                os.close(current)
                with suppress(FileNotFoundError):
                    os.rmdir(emptied, dir_fd=trail[-1][1])
    finally:
        for _, opened, _ in trail[1:]:
            os.close(opened)
