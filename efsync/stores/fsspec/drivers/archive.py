"""zip and tar files, read-only, through the standard library.

fsspec's drivers walk the whole archive for each directory, and lose symlinks and names under ./.
Members are read in any order, so an archive that is remote or compressed as a whole is first put into
a nameless temporary file, which the workers on this host share.
"""

import os
import posixpath
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import IO, Any

from efsync.core.errors import FatalError, SourceChanged
from efsync.core.model import Entry, Kind
from efsync.core.quantities import MIB
from efsync.stores.fsspec.drivers.base import Cursor, Driver, Target
from efsync.stores.fsspec.drivers.members import ArchiveTree, normal, tar_members, zip_members
from efsync.stores.fsspec.urls import parse_url

_MAX_LINKS = 40


class ArchiveDriver(Driver):
    connections = 1  # each has its own index

    def __init__(self, target: Target) -> None:
        self.root = normal(target.url.path)
        self._files = ExitStack()
        with self._files:
            self._file, self._changed_ns = self._shared_file(target.shared) or self._own_file(target)
            self._stamp = self._stamp_now()
            self._open_member: Callable[[Any], Any]
            if target.url.protocol == "zip":
                zipped = zipfile.ZipFile(self._file)
                self._tree, self._open_member = ArchiveTree(zip_members(zipped)), zipped.open
            else:
                tarred = tarfile.TarFile(fileobj=self._file)
                self._tree, self._open_member = ArchiveTree(tar_members(tarred)), tarred.extractfile
                self._file.seek(tarred.offset)
                if self._file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                    # tarfile takes a bad header for the end, and --delete would act on the short list.
                    raise FatalError("the archive is damaged or cut short")
            self._files = self._files.pop_all()

    def _stamp_now(self) -> tuple[int, int, int]:
        found = os.fstat(self._file.fileno())
        return found.st_ino, found.st_size, found.st_mtime_ns

    def share(self) -> tuple[str, int, int]:
        return f"/proc/{os.getpid()}/fd/{self._file.fileno()}", self._stamp[0], self._changed_ns

    def _shared_file(self, shared: tuple[str, int, int] | None) -> tuple[IO[bytes], int] | None:
        with suppress(OSError):
            if shared and os.stat(shared[0]).st_ino == shared[1]:
                return self._files.enter_context(open(shared[0], "rb")), shared[2]
        return None

    def _own_file(self, target: Target) -> tuple[IO[bytes], int]:
        """The archive, seekable and decompressed, and the time of its last change."""
        file: IO[bytes]
        if "://" in target.url.container:
            file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            changed_ns = _download(target._replace(url=parse_url(target.url.container)), file)
        else:
            file = self._files.enter_context(open(target.url.container, "rb"))  # noqa: SIM115
            changed_ns = os.fstat(file.fileno()).st_ctime_ns
        file.seek(0)
        return self._unpacked(file) if target.url.protocol == "tar" else file, changed_ns

    def _unpacked(self, file: IO[bytes]) -> IO[bytes]:
        try:
            with tarfile.open(fileobj=file) as archive:  # this finds out the compression
                content: Any = archive.fileobj
                if content is not file:
                    file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                    content.seek(0)
                    shutil.copyfileobj(content, file, MIB)
        except tarfile.ReadError:
            raise FatalError("the archive is damaged, or is no tar file") from None
        file.seek(0)
        return file

    def real_path(self, path: str) -> str:
        """Follows symlinks, within the archive."""
        reached, ahead, links = "", path.split("/"), 0
        while ahead:
            step = posixpath.normpath(posixpath.join(reached, ahead.pop(0)))
            target = self._tree.find(step).entry.target
            links += target is not None
            if links > _MAX_LINKS or (target or "").startswith("/"):
                raise FileNotFoundError(path)
            reached, ahead = (reached, target.split("/") + ahead) if target else (normal(step), ahead)
        return reached

    def stat(self, path: str, follow: bool = False) -> Entry:
        if self._stamp_now() != self._stamp:
            raise FatalError("the archive changed while it was read; run again when it is at rest")
        above, name = posixpath.split(path)
        found = self._tree.find(self.real_path(path) if follow else f"{self.real_path(above)}/{name}")
        return found.entry._replace(ctime_ns=self._changed_ns)

    def list(self, path: str) -> dict[str, Entry | None]:
        members = self._tree.directories.get(self.real_path(path))
        if members is None:
            raise NotADirectoryError(path)
        return {key: member.entry._replace(ctime_ns=self._changed_ns) for key, member in members.items()}

    def open(self, path: str, size: int) -> Cursor:
        return _MemberCursor(self._open_member(self._tree.find(self.real_path(path)).record))

    def close(self) -> None:
        self._files.close()


class _MemberCursor(Cursor):
    def read_into(self, view: memoryview, offset: int) -> int:
        if not isinstance(self.file, zipfile.ZipExtFile):
            return super().read_into(view, offset)
        # zipfile checks the CRC at a member's end, unless a seek has jumped over some of it.
        if offset < self.file.tell():
            self.file.seek(0)
        while self.file.tell() < offset and self.file.read(min(MIB, offset - self.file.tell())):
            pass
        return self.read_on(view)


def _download(target: Target, into: IO[bytes]) -> int:
    with closing(target.driver_for(target.url)(target)) as driver:
        entry = driver.stat(driver.root, follow=True)
        if entry.kind is not Kind.FILE or entry.problem:
            raise FatalError(entry.problem or "the archive is no file")
        view = memoryview(bytearray(8 * MIB))
        with closing(driver.open(driver.root, entry.size)) as cursor:
            for offset in range(0, entry.size, len(view)):
                into.write(view[: cursor.read_into(view[: entry.size - offset], offset)])
        if into.tell() != entry.size or driver.stat(driver.root, follow=True).version != entry.version:
            raise SourceChanged("the archive changed while it was fetched")
        return entry.mtime_ns
