"""SFTP, with the arguments of fsspec's driver but straight on paramiko.

fsspec's calls check no host key, follow symlinks, set no mtime and wait for the reply to each write.
"""

import logging
import os
import posixpath
import stat
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

from efsync.core.errors import ItemError
from efsync.core.model import SECOND, Entry, Kind
from efsync.stores.fsspec.arguments import for_protocol
from efsync.stores.fsspec.drivers.base import Cursor, Driver, Target
from efsync.stores.fsspec.drivers.host_keys import HostCheck
from efsync.stores.fsspec.urls import Url

paramiko = import_module("paramiko")
logging.getLogger("paramiko").addHandler(logging.NullHandler())  # or it prints tracebacks

_REQUEST = 32768  # bytes that every server takes at once


class _SftpCursor(Cursor):
    def read_into(self, view: memoryview, offset: int) -> int:
        if len(view) <= _REQUEST:
            return super().read_into(view, offset)
        requests = [(offset + at, min(_REQUEST, len(view) - at)) for at in range(0, len(view), _REQUEST)]
        filled = 0
        with suppress(EOFError):
            for (_, length), data in zip(requests, self.file.readv(requests), strict=True):
                view[filled : filled + len(data)] = data
                filled += len(data)
                if len(data) < length:
                    break
        return filled


class SftpDriver(Driver):
    keeps_attributes = True
    renames = True

    def __init__(self, target: Target) -> None:
        waits = dict.fromkeys(("timeout", "banner_timeout", "auth_timeout"), target.timeout)
        arguments = {**waits, **target.url.login(), **for_protocol(target.arguments, target.url.protocol)}
        check = HostCheck(
            arguments["hostname"], arguments.get("port"), arguments.pop("host_key_policy", None)
        )
        self.root = posixpath.normpath(target.url.path or "/")
        self._client = paramiko.SSHClient()
        self._client.set_missing_host_key_policy(paramiko.AutoAddPolicy())  # `check` has judged it by then
        try:
            self._client.connect(**arguments, transport_factory=check.transport)
            self._sftp = self._client.open_sftp()
        except BaseException:
            self._client.close()
            raise
        self._sftp.get_channel().settimeout(target.timeout)
        self.warning = check.warning

    @classmethod
    def can_write(cls, url: Url) -> bool:
        return True

    def _entry(self, path: str, found: Any) -> Entry:
        mode, mtime_ns = found.st_mode or 0, (found.st_mtime or 0) * SECOND
        if stat.S_ISDIR(mode):
            return Entry("", Kind.DIRECTORY, 0, mtime_ns, mode)
        if stat.S_ISLNK(mode):
            target = self._sftp.readlink(path)
            return Entry("", Kind.SYMLINK, len(os.fsencode(target)), mtime_ns, mode, target=target)
        if stat.S_ISREG(mode):
            return Entry("", Kind.FILE, found.st_size, mtime_ns, mode)
        return Entry("", Kind.SPECIAL, 0, mtime_ns, mode)

    def stat(self, path: str, follow: bool = False) -> Entry:
        return self._entry(path, (self._sftp.stat if follow else self._sftp.lstat)(path))

    def list(self, path: str) -> dict[str, Entry | None]:
        try:
            listed = self._sftp.listdir_attr(path)
        except UnicodeError:
            raise ItemError("a name in it is not UTF-8, which SFTP names must be; rename that") from None
        found: dict[str, Entry | None] = {}
        for item in listed:
            with suppress(FileNotFoundError):
                entry = self._entry(posixpath.join(path, item.filename), item)
                found[item.filename + "/" * (entry.kind is Kind.DIRECTORY)] = entry
        return found

    def real_path(self, path: str) -> str:
        return str(self._sftp.normalize(path))

    def open(self, path: str, size: int) -> Cursor:
        return _SftpCursor(self._sftp.open(path, "rb"))

    def write(self, path: str, entry: Entry, chunks: Iterable[memoryview]) -> None:
        with self._sftp.open(path, "wbx", bufsize=0) as file:
            if entry.mode is not None:
                with suppress(OSError):  # gateways to object stores keep no modes
                    file.chmod(entry.mode & 0o777)
            for chunk in chunks:
                file.set_pipelined(True)
                file.write(bytes(chunk[:-_REQUEST]))
                # Only a write that waits looks at the replies to those before it.
                file.set_pipelined(False)
                file.write(bytes(chunk[-_REQUEST:]))
        with suppress(OSError):
            self.set_attributes(path, None, entry.mtime_ns)

    def set_attributes(self, path: str, mode: int | None, mtime_ns: int | None) -> None:
        if mode is not None:
            self._sftp.chmod(path, mode)
        if mtime_ns is not None:
            self._sftp.utime(path, (min(max(mtime_ns // SECOND, 0), (1 << 32) - 1),) * 2)

    def rename(self, old: str, new: str) -> None:
        try:
            self._sftp.posix_rename(old, new)
        except OSError as error:
            if "unsupported" not in str(error).lower():
                raise
            with suppress(FileNotFoundError):  # plain SFTP renames only onto a free name
                self._sftp.remove(new)
            self._sftp.rename(old, new)

    def rename_if_free(self, old: str, new: str) -> bool:
        with suppress(FileNotFoundError):  # some servers' plain rename replaces, against the standard
            self._sftp.lstat(new)
            return False
        try:
            self._sftp.rename(old, new)
        except OSError:
            with suppress(FileNotFoundError):  # a taken name has no error code of its own
                self._sftp.lstat(new)
                return False
            raise
        return True

    def remove(self, path: str) -> None:
        self._sftp.remove(path)

    def make_directory(self, path: str) -> None:
        self._sftp.mkdir(path)

    def make_parents(self, path: str) -> None:
        try:
            self._sftp.stat(path)
        except FileNotFoundError:
            if posixpath.dirname(path) != path:
                self.make_parents(posixpath.dirname(path))
            self._sftp.mkdir(path)

    def remove_directory(self, path: str) -> None:
        self._sftp.rmdir(path)

    def is_lost(self, error: Exception) -> bool:
        broken = isinstance(error, EOFError | paramiko.SSHException) or self._sftp.get_channel().closed
        return broken or super().is_lost(error)

    def close(self) -> None:
        self._client.close()
