"""Reads and writes extended attributes, which is also how Linux keeps ACLs."""

import errno
import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from efsync.core import acl

_KERNEL_ENOTSUPP = 524  # some NFS clients let this internal number out
UNSUPPORTED = {errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, _KERNEL_ENOTSUPP}
_REFUSED = {errno.EPERM, errno.EACCES, errno.EINVAL, errno.E2BIG, errno.ERANGE, errno.ENOSPC, *UNSUPPORTED}
PRIVILEGED = ("security.", "trusted.")
# Labels belong to the policy of their host. The others are a file system's own records.
_LEFT_TO_THE_HOST = (
    *("security.selinux", "security.SMACK64", "security.evm", "security.ima"),
    *("trusted.SGI_", "user.s3files."),
)
_LUSTRE = {f"trusted.{name}" for name in ("fid", "hsm", "link", "lma", "lmv", "lov", "som", "version")}
_HAS_PROC = os.path.isdir("/proc/self/fd")


def is_copied(name: str) -> bool:
    if name.startswith(_LEFT_TO_THE_HOST) or name in _LUSTRE:
        return False
    return name.startswith("user.") or name in acl.NAMES or (name.startswith(PRIVILEGED) and not os.geteuid())


class Xattrs:
    """The attributes of one entry: `name` in `directory`, or the open `file` if that is given."""

    def __init__(self, directory: int, name: str, follow: bool = False, file: int = -1) -> None:
        self._directory = directory
        self._name = name
        self._follow = follow
        self._file = file

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """These system calls take no directory descriptor, so they go through /proc or an open file."""
        directory, name, follow = self._directory, self._name, self._follow
        if self._file >= 0:
            return function(self._file, *arguments)
        if _HAS_PROC and name == ".":  # with no look-up, which on a network mount may be a request
            return function(f"/proc/self/fd/{directory}", *arguments)
        if _HAS_PROC:
            return function(f"/proc/self/fd/{directory}/{name}", *arguments, follow_symlinks=follow)
        mode = os.stat(name, dir_fd=directory, follow_symlinks=follow).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
        file = os.open(name, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW), dir_fd=directory)
        try:
            return function(file, *arguments)
        finally:
            os.close(file)

    def read(self, only_acls: bool = False) -> dict[str, bytes] | None:
        """Those that a copy keeps. None where the file system has none."""
        if not hasattr(os, "listxattr"):
            return None
        try:
            keys = self._call(os.listxattr)
        except OSError as error:
            if error.errno in UNSUPPORTED:
                return None
            raise
        found = {}
        for key in keys:
            if key in acl.NAMES or (not only_acls and is_copied(key)):
                try:
                    value = self._call(os.getxattr, key)
                except OSError as error:
                    if error.errno != errno.ENODATA and error.errno not in UNSUPPORTED:
                        raise
                    continue  # it has gone since, or NFS listed one that the server does not have
                if not acl.is_trivial(key, value):
                    found[key] = value
        return found

    def write(
        self, wanted: Mapping[str, bytes], present: Mapping[str, bytes], mode: int
    ) -> dict[str, OSError]:
        """Turns `present` into `wanted`, and returns what was refused. `mode` is the entry's present one."""
        refused = {}
        # An ACL can take away the write permission that the others need, so it goes last.
        for key in sorted({*wanted, *present}, key=acl.NAMES.__contains__):
            try:
                if key not in wanted:
                    self._remove(key, mode)
                elif present.get(key) != wanted[key]:
                    self._call(os.setxattr, key, wanted[key])
            except OSError as error:
                if error.errno not in _REFUSED:
                    raise
                refused[key] = error
                if key in wanted and key in present:  # an outdated ACL may grant what the new one does not
                    with suppress(OSError):
                        self._remove(key, mode)
        return refused

    def _remove(self, key: str, mode: int) -> None:
        if key == acl.NFS4:
            self._call(os.setxattr, key, acl.trivial_nfs4(mode))
        else:
            self._call(os.removexattr, key)


class XattrReader:
    """Reads the attributes of a store's entries, and stops asking a file system that has none."""

    def __init__(self, only_acls: bool) -> None:
        self._only_acls = only_acls
        self._devices_without: set[int] = set()

    def read(
        self, directory: int, name: str, info: os.stat_result, follow: bool = False
    ) -> dict[str, bytes] | None:
        if info.st_dev in self._devices_without:
            return None
        found = Xattrs(directory, name, follow).read(self._only_acls)
        if found is None and stat.S_ISREG(info.st_mode):
            self._devices_without.add(info.st_dev)
        return found
