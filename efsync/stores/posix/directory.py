"""An open directory below the root, and the rules for making and removing work in progress in it."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from efsync.core import acl, hidden
from efsync.core.errors import ItemError
from efsync.core.model import Place
from efsync.stores.base import Remarks
from efsync.stores.posix import names
from efsync.stores.posix.root import WALK, Root
from efsync.stores.posix.syscalls import close_unwritten, open_without_links, revalidate
from efsync.stores.posix.xattrs import Xattrs

T = TypeVar("T")


class DirectoryHandle:
    def __init__(self, root: Root, place: Place, remarks: Remarks) -> None:
        self.root = root
        self.place = place
        self.remarks = remarks
        self.follows_symlinks = root.is_source and root.context.options.follow_symlinks
        self.ancestors: set[tuple[int, int]] = set()  # device and inode, to find symlink loops
        self._descriptor = -1
        self._inherited: dict[str, bytes] | None = None

    @property
    def fd(self) -> int:
        """Opened without following a symlink; if need be one name at a time, so that no path is too long."""
        if self._descriptor < 0:
            current, at, follow = self.root.open(), self.place.at, self.follows_symlinks
            if "/" in at and not follow and (below := open_without_links(current, at, WALK)) >= 0:
                close_unwritten(current)
                current, at = below, ""
            for name in at.split("/") if at else ():
                try:
                    self._note_ancestor(current)
                    step = partial(os.open, name, WALK if follow else WALK | os.O_NOFOLLOW, dir_fd=current)
                    below = self.past_caches(current, name, step)
                finally:
                    os.close(current)
                current = below
            self._descriptor = current
            self._note_ancestor(current)
        return self._descriptor

    @property
    def inherited(self) -> dict[str, bytes]:
        """The ACLs that this directory passes on to new entries."""
        if self._inherited is None:  # Python 3.11's cached_property would make all threads take turns here
            self._inherited = Xattrs(self.fd, ".").read(only_acls=True) or {}
            self._inherited.pop(acl.ACCESS, None)
        return self._inherited

    def past_caches(self, directory: int, name: str, call: Callable[[], T]) -> T:
        """Makes a call on a name. Another host may have made one that this host remembers as missing."""
        try:
            return call()
        except FileNotFoundError:
            if not self.root.context.other_hosts:
                raise
        names.look_up_again(directory, name)
        return call()

    def _note_ancestor(self, directory: int) -> None:
        if self.follows_symlinks:
            info = os.fstat(directory)
            self.ancestors.add((info.st_dev, info.st_ino))

    def close(self) -> None:
        if self._descriptor >= 0:
            close_unwritten(self._descriptor)
            self._descriptor = -1

    def other(self, at: str) -> "closing[DirectoryHandle]":
        """Another directory of the same root."""
        return closing(DirectoryHandle(self.root, Place(at, at), self.remarks))

    def temporary_name(self) -> str:
        return hidden.temporary_name(self.root.context.job)

    def create_temporary(self, name: str, mode: int) -> int:
        return names.create(self.fd, name, lambda: names.create_file(self.fd, name, mode))

    def folds_case(self, temporary: str = "") -> bool:
        """Whether the file system ignores case in names. It is tried on a hidden name that exists."""
        if self.root.folds_case is None and temporary:
            self.root.folds_case = names.lstat(self.fd, temporary.upper()) is not None
        elif self.root.folds_case is None:
            temporary = self.temporary_name()
            try:
                os.close(self.create_temporary(temporary, 0o600))
                self.folds_case(temporary)
            finally:
                self.drop_working(temporary)
        return bool(self.root.folds_case)

    def drop_working(self, name: str) -> None:
        """Removes an unfinished file: a temporary, or a file of a stage under its final name."""
        for _ in range(2):
            with suppress(OSError, ItemError):
                if hidden.is_hidden(name):
                    names.unlink(self.fd, name)
                elif not names.is_spelled_otherwise(self.fd, name):
                    self.remove_from_stage(name)
                return
        self.remarks.unconfirmed = True

    def remove_from_stage(self, name: str) -> None:
        """Removes an entry with all below it, but only while the stage is still this run's.

        A later run may have renamed the stage, finished it and published it. Our descriptor follows the
        directory, so a plain unlink would remove a published file. The entry is therefore first moved
        to a path that leads through the stage's name, which fails once that name is gone.
        """
        steps = self.place.at.split("/")
        depth = next(n for n, final in enumerate(self.place.path.split("/")) if final != steps[n])
        stage, doomed = steps[depth], self.temporary_name()
        with self.other("/".join(steps[:depth])) as above:
            revalidate(above.fd)

            def move() -> None:
                os.rename(name, f"{stage}/{doomed}", src_dir_fd=self.fd, dst_dir_fd=above.fd)

            try:
                move()
            except FileNotFoundError:
                if not names.lstat(above.fd, stage):
                    raise ItemError("another run has taken over or removed its staged directory") from None
                if names.lstat(self.fd, name):
                    raise
            except PermissionError:
                if not names.is_directory(self.fd, name):
                    raise
                os.close(names.open_to_change(self.fd, name))  # only a writable directory can be moved
                move()
        with self.other("/".join(steps[: depth + 1])) as top:
            names.remove_tree(top.fd, doomed)
