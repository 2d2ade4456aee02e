"""The members of a zip or tar file, as a tree in which no name leads outside."""

import os
import stat
import tarfile
import time
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from efsync.core.model import SECOND, Entry, Kind, Times, join, split

_IMPLIED = Entry("", Kind.DIRECTORY, times=Times.UPLOADED)
_UNIX = 3
_MAX_LINK_TARGET = 4095
_MAX_SECONDS = 1 << 33


class ArchiveMember(NamedTuple):
    entry: Entry
    record: Any = None  # the ZipInfo or TarInfo that has its content


def normal(name: str) -> str:
    """Without ./ and leading or doubled slashes."""
    return "/".join(part for part in name.split("/") if part not in ("", "."))


class ArchiveTree:
    def __init__(self, members: Iterator[tuple[str, ArchiveMember]]) -> None:
        """Of two members with one name the later counts, as it does when an archive is unpacked."""
        self.directories: dict[str, dict[str, ArchiveMember]] = {"": {}}
        for name, member in members:
            path = normal(name)
            if ".." in path.split("/"):
                path = "/".join(path.split("/")[: path.split("/").index("..") + 1])
                problem = f"the member {name} has '..' in its name, which could lead outside the destination"
                member = ArchiveMember(Entry("", Kind.FILE, problem=problem))
            if path:
                self._add(path, member)
        for path in filter(None, self.directories):
            above, name = split(path)
            if name in self.directories[above]:
                problem = "the archive has both this member and members below it; only one can have the name"
                self.directories[above][name] = ArchiveMember(Entry("", Kind.FILE, problem=problem))

    def _add(self, path: str, member: ArchiveMember) -> None:
        above, name = "", split(path)[1]
        for parent in path.split("/")[:-1]:
            self.directories[above].setdefault(parent + "/", ArchiveMember(_IMPLIED))
            above = join(above, parent)
            self.directories.setdefault(above, {})
        if member.entry.kind is Kind.DIRECTORY:
            self.directories.setdefault(path, {})
            name += "/"
        self.directories[above][name] = member

    def find(self, path: str) -> ArchiveMember:
        above, name = split(normal(path))
        siblings = self.directories.get(above, {})
        found = siblings.get(name + "/") or siblings.get(name) if name else ArchiveMember(_IMPLIED)
        if found is None:
            raise FileNotFoundError(path)
        return found


def zip_members(archive: zipfile.ZipFile) -> Iterator[tuple[str, ArchiveMember]]:
    for record in archive.infolist():
        stored = record.external_attr >> 16 if record.create_system == _UNIX else 0
        mtime_ns = int(time.mktime((*record.date_time, 0, 0, -1))) * SECOND  # zip keeps local time
        entry = Entry("", Kind.FILE, record.file_size, mtime_ns)
        if record.filename.endswith("/"):
            entry = entry._replace(kind=Kind.DIRECTORY, size=0)
        elif record.flag_bits & 1:
            entry = entry._replace(problem="it is encrypted; unpack it with unzip")
        elif stat.S_ISLNK(stored):
            target = archive.read(record) if record.file_size <= _MAX_LINK_TARGET else b""
            entry = _link(entry, os.fsdecode(target))
        yield record.filename, ArchiveMember(_with_mode(entry, stored) if stored & 0o777 else entry, record)


def tar_members(archive: tarfile.TarFile) -> Iterator[tuple[str, ArchiveMember]]:
    files: dict[str, tarfile.TarInfo] = {}
    for record in archive:
        content = files.get(normal(record.linkname), record) if record.islnk() else record
        mtime_ns = round(record.mtime * 10**6) * 1000 if abs(record.mtime) < _MAX_SECONDS else 0
        entry = Entry("", Kind.FILE, content.size, mtime_ns)
        if content.isdir():
            entry = entry._replace(kind=Kind.DIRECTORY, size=0)
        elif content.issym():
            entry = _link(entry, content.linkname)
        elif not content.isreg():
            problem = "it is a special file, or a hard link to no member; leave it out with --exclude"
            entry = entry._replace(problem=problem)
        files[normal(record.name)] = content
        yield record.name, ArchiveMember(_with_mode(entry, record.mode), content)


def _link(entry: Entry, target: str) -> Entry:
    if not target or "\0" in target:
        return entry._replace(problem="the archive calls it a symlink, but it has no valid target")
    return entry._replace(kind=Kind.SYMLINK, size=len(os.fsencode(target)), target=target)


def _with_mode(entry: Entry, mode: int) -> Entry:
    return entry._replace(mode=mode & 0o777 | (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)[entry.kind])
