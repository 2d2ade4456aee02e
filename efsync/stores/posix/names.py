"""Changes to the names in a directory.

After a reconnect, an NFS request that worked can answer EEXIST or ENOENT. So here the state that
results decides, not the answer.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from efsync.core.errors import ItemError

T = TypeVar("T")
_LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
NOT_EMPTY = (errno.ENOTEMPTY, errno.EEXIST)
DIRECTORY_IN_THE_WAY = "the destination has a directory of this name that is not empty; --delete replaces it"


def lstat(directory: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=directory)
    except FileNotFoundError:
        return None


def is_directory(directory: int, name: str) -> bool:
    info = lstat(directory, name)
    return info is not None and stat.S_ISDIR(info.st_mode)


def unlink(directory: int, name: str) -> None:
    try:  # noqa: SIM105 (this runs for each file, and suppress is slower)
        os.unlink(name, dir_fd=directory)
    except FileNotFoundError:
        pass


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
        arrived = lstat(directory, new)
        if arrived is None or arrived.st_ino != inode:
            raise


def publish_file(directory: int, temporary: str, name: str, inode: int) -> None:
    try:
        rename(directory, temporary, name, inode)
    except IsADirectoryError:
        try:
            os.rmdir(name, dir_fd=directory)
        except OSError as error:
            if error.errno in NOT_EMPTY:
                raise ItemError(DIRECTORY_IN_THE_WAY) from None
            if error.errno != errno.ENOENT:
                raise
        rename(directory, temporary, name, inode)


def publish_stage(directory: int, stage: str, name: str, inode: int, overwrite: bool = True) -> None:
    """If a directory of the final name has appeared meanwhile, the stage is merged into it."""
    try:
        rename(directory, stage, name, inode)
    except NotADirectoryError:
        _make_room(directory, name, overwrite)
        rename(directory, stage, name, inode)
    except OSError as error:
        if error.errno not in NOT_EMPTY:
            raise
        _merge(directory, stage, directory, name, overwrite)


def _make_room(directory: int, name: str, overwrite: bool) -> None:
    """For a directory, where a file may have appeared."""
    if not overwrite and lstat(directory, name):
        raise ItemError("a file has appeared where a directory belongs, and --no-overwrite keeps it")
    unlink(directory, name)


def _open_to_change(directory: int, name: str) -> int:
    opened = os.open(name, _LIST, dir_fd=directory)
    mode = os.fstat(opened).st_mode
    if mode & 0o700 != 0o700:
        with suppress(PermissionError):
            os.fchmod(opened, mode | 0o700)
    return opened


def _merge(above_source: int, source_name: str, above_target: int, target_name: str, overwrite: bool) -> None:
    before = os.lstat(source_name, dir_fd=above_source)
    source = _open_to_change(above_source, source_name)
    try:
        target = _open_to_change(above_target, target_name)
        try:
            for name in os.listdir(source):
                if is_directory(source, name):
                    if not is_directory(target, name):
                        _make_room(target, name, overwrite)
                        os.mkdir(name, 0o700, dir_fd=target)
                    _merge(source, name, target, name, overwrite)
                elif overwrite or not lstat(target, name):
                    os.rename(name, name, src_dir_fd=source, dst_dir_fd=target)
                else:
                    unlink(source, name)
            with suppress(PermissionError):
                os.fchown(target, before.st_uid, before.st_gid)
            os.fchmod(target, before.st_mode & 0o7777)
            os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))
        finally:
            os.close(target)
    finally:
        os.close(source)
    os.rmdir(source_name, dir_fd=above_source)


def remove_tree(directory: int, name: str) -> None:
    """Removes a temporary of either kind, following no symlink."""
    if not is_directory(directory, name):
        unlink(directory, name)
        return
    trail = [(name, _open_to_change(directory, name))]
    try:
        while trail:
            current = trail[-1][1]
            with os.scandir(current) as found:
                children = [(item.name, item.is_dir(follow_symlinks=False)) for item in found]
            for child, is_dir in children:
                if not is_dir:
                    unlink(current, child)
            deeper = next((child for child, is_dir in children if is_dir), None)
            if deeper:
                trail.append((deeper, _open_to_change(current, deeper)))
                continue
            emptied, _ = trail.pop()
            os.close(current)
            with suppress(FileNotFoundError):
                os.rmdir(emptied, dir_fd=trail[-1][1] if trail else directory)
    finally:
        for _, opened in trail:
            os.close(opened)
