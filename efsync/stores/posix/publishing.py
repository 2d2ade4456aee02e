"""Gives a finished file or stage its final name, and replaces only what it is meant to."""

import errno
import os
from contextlib import ExitStack

from efsync.core.errors import AlreadyThere, ItemError
from efsync.core.model import Entry
from efsync.stores.posix import names
from efsync.stores.posix.directory import DirectoryHandle
from efsync.stores.posix.reading import entry_of
from efsync.stores.posix.syscalls import rename_no_replace
from efsync.stores.posix.xattrs import Xattrs


def publish_file(
    directory: DirectoryHandle, temporary: str, name: str, inode: int, replaces: bool | None = None
) -> None:
    """`replaces` says whether the caller saw an entry under this name, and wants it gone.

    None is for a caller that has only just been cleared to replace whatever is there.
    """
    fd, context = directory.fd, directory.root.context
    keeps = context.options.no_overwrite or (replaces is False and context.spares_new_names)
    if replaces and not keeps:
        names.replace(fd, temporary, name, inode)
    elif not _move_if_free(directory, fd, temporary, fd, name, by_link=keeps):
        names.refuse_other_spelling(fd, name)
        if names.has_inode(fd, name, inode):  # the move worked, and its reply was lost
            names.unlink(fd, temporary)
        elif keeps and names.lstat(fd, name):
            raise AlreadyThere
        else:
            names.replace(fd, temporary, name, inode)
    sync_if_asked(directory, ".")


def confirm_same(directory: DirectoryHandle, name: str, old: Entry) -> None:
    """Raises AlreadyThere if another file has taken the place of the one that was judged or backed up."""
    now = names.lstat(directory.fd, name) if directory.root.context.spares_new_names else None
    if now and (now.st_ino, now.st_mtime_ns) != (old.inode, old.mtime_ns):
        raise AlreadyThere


def _move_if_free(
    directory: DirectoryHandle, source: int, old: str, target: int, new: str, by_link: bool = True
) -> bool:
    """Moves a file unless its new name is taken. After False, the caller must look at what is there.

    NFS has no RENAME_NOREPLACE. A link and an unlink do the same for one more request, so they are
    used only where asked for, or where two of the source's names could be one name here.
    """
    root = directory.root
    try:
        if root.has_rename_flags:
            try:
                rename_no_replace(source, old, target, new)
                return True
            except OSError as error:
                if error.errno not in names.UNSUPPORTED:
                    raise
                root.has_rename_flags = False
        if by_link := by_link or directory.folds_case(old):
            try:
                os.link(old, new, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
                names.unlink(source, old)
                return True
            except OSError as error:
                if error.errno not in names.NO_LINK:
                    raise
        if (by_link or not new.isascii()) and names.lstat(target, new):
            return False
        os.rename(old, new, src_dir_fd=source, dst_dir_fd=target)
        return True
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOENT, errno.EISDIR):
            raise
        return False


def publish_stage(directory: DirectoryHandle, stage: str, name: str, inode: int) -> None:
    """If a directory of the final name has appeared meanwhile, the stage is merged into it."""
    fd = directory.fd

    def refuse_other_spelling() -> None:
        if names.lstat(fd, name) and names.is_spelled_otherwise(fd, name):
            discard(directory, stage)
            raise ItemError(names.OTHER_SPELLING)

    try:
        # A plain rename would replace an empty directory, which here may be another one of the source's.
        if not (directory.folds_case(stage) and _move_if_free(directory, fd, stage, fd, name)):
            refuse_other_spelling()
            names.rename(fd, stage, name, inode)
    except NotADirectoryError:
        refuse_other_spelling()
        _make_room(directory, fd, name)
        names.rename(fd, stage, name, inode)
    except OSError as error:
        if error.errno not in names.NOT_EMPTY:
            raise
        refuse_other_spelling()
        if _merge(directory, fd, stage, fd, name) and not directory.root.context.options.no_overwrite:
            raise ItemError("files of the same names appeared in it during the run; run again") from None
    sync_if_asked(directory, ".")


def discard(directory: DirectoryHandle, name: str) -> None:
    """Removes a temporary. A stage is renamed first, so that no run takes over or publishes half of it."""
    if info := names.lstat(directory.fd, name):
        doomed = directory.temporary_name()
        names.rename(directory.fd, name, doomed, info.st_ino)
        names.remove_tree(directory.fd, doomed)


def sync_if_asked(directory: DirectoryHandle, name: str) -> None:
    if directory.root.context.options.fsync:
        opened = os.open(name, names.LIST, dir_fd=directory.fd)
        try:
            os.fsync(opened)
        finally:
            os.close(opened)


def _spares_names(directory: DirectoryHandle) -> bool:
    context = directory.root.context
    return context.options.no_overwrite or context.spares_new_names


def _make_room(directory: DirectoryHandle, fd: int, name: str) -> None:
    """Removes a file that has appeared where a directory belongs."""
    names.refuse_other_spelling(fd, name)
    if _spares_names(directory):
        raise ItemError("a file has appeared where a directory belongs, and it stays")
    names.unlink(fd, name)


def _merge(directory: DirectoryHandle, above_source: int, old: str, above_target: int, new: str) -> int:
    """Returns how many files were dropped, because their names were taken."""
    names.refuse_other_spelling(above_target, new)
    spared = 0
    root, entry = (
        directory.root,
        entry_of(new, os.lstat(old, dir_fd=above_source), Xattrs(above_source, old).read()),
    )
    with ExitStack() as opened:
        opened.callback(os.close, source := names.open_to_change(above_source, old))
        opened.callback(os.close, target := names.open_to_change(above_target, new))
        for name in os.listdir(source):
            if names.is_directory(source, name):
                if not names.is_directory(target, name):
                    if names.lstat(target, name):
                        _make_room(directory, target, name)
                    os.mkdir(name, 0o700, dir_fd=target)
                spared += _merge(directory, source, name, target, name)
            elif not _move_if_free(directory, source, name, target, name):
                names.refuse_other_spelling(target, name)
                if _spares_names(directory) and names.lstat(target, name):
                    spared += 1
                else:
                    os.rename(name, name, src_dir_fd=source, dst_dir_fd=target)
                names.unlink(source, name)
        root.attributes.apply(above_target, new, entry, os.fstat(target), directory.remarks)
        root.attributes.set_mtime(above_target, new, entry, directory.remarks)
    os.rmdir(old, dir_fd=above_source)
    return spared
