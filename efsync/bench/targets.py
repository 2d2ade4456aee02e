"""The storage to measure, and the fresh folder or prefix in which that happens."""

import dataclasses
import os
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import ClassVar
from urllib.parse import urlsplit

from efsync.bench import caches
from efsync.bench.copies import Copies
from efsync.bench.scratch import IN_MEMORY, check_room, remove_tree
from efsync.config.locations import PATH, S3, Location, parse_location
from efsync.config.options import Options
from efsync.core.errors import EfsyncError, UsageError
from efsync.core.model import WHOLE, Entry, Kind, Place
from efsync.host.limits import current_umask
from efsync.host.mounts import mount_of
from efsync.stores import open_store
from efsync.stores.base import Folder, Remarks, Store
from efsync.stores.context import Pace, StoreContext
from efsync.stores.memory import MemoryReader
from efsync.stores.posix.reading import entry_of
from efsync.stores.posix.syscalls import revalidate, sync_file_system

ROOT = Place("", "")
LABELLED = re.compile(r"([^/:=]+)=(.*)", re.S)


class Target(ABC):
    is_bucket: ClassVar[bool]
    is_local = False
    kind: str
    priced_as: str  # the AWS service whose prices apply
    folder: str

    def __init__(self, label: str, location: Location, options: Options) -> None:
        self.label = label
        self.location = location
        self.options = options

    def below(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def open(self, name: str, options: Options | None = None) -> Store:
        context = StoreContext(options or self.options, umask=current_umask())
        return open_store(parse_location(self.below(name)), context, is_source=False)

    @abstractmethod
    def check(self, room: int) -> None:
        """Raises unless the target exists and has room. Changes nothing."""

    @abstractmethod
    def create(self) -> None:
        """Makes the fresh folder. Raises unless it can be written, listed, read and emptied."""

    @abstractmethod
    def clear(self, name: str, copies: Copies) -> None:
        """Removes all below `name`. With "", the fresh folder itself, if there is one."""

    def flush(self) -> None:
        return None

    def cool(self, name: str, drop_names: bool) -> None:
        """Drops what is below `name` from this host's caches."""
        return None

    def stat(self, folder: Folder, name: str) -> Entry | None:
        """It goes past this host's caches, where that takes no privilege."""
        return folder.stat(name)

    @abstractmethod
    def cache_state(self, file: str, drop_names: bool) -> str:
        """Says in words how well `cool` worked, judging by one file."""


class DirectoryTarget(Target):
    is_bucket = False

    def __init__(self, label: str, location: Location, options: Options) -> None:
        super().__init__(label, location, options)
        self.path = os.path.realpath(location.path)
        self.folder = os.path.join(self.path, _fresh_name())
        self._mount = mount = mount_of(self.path)
        self.is_local = not mount.is_network
        place = "network" if mount.is_network else "memory" if mount.type in IN_MEMORY else "local"
        self.kind, self.priced_as = f"{place}, {mount.type}", "efs" if mount.is_network else "ebs"

    def check(self, room: int) -> None:
        with closing(open_store(self.location, StoreContext(self.options), is_source=False)) as store:
            entry = store.inspect()
        if entry is None or entry.kind is not Kind.DIRECTORY:
            raise UsageError("it is not an existing directory")
        check_room(self.path, room)

    def create(self) -> None:
        os.mkdir(self.folder, 0o700)

    def clear(self, name: str, copies: Copies) -> None:
        path = self.below(name)
        if not os.path.isdir(path):
            return
        if not self.is_local and os.listdir(path):
            with suppress(EfsyncError):  # A parallel delete is faster. remove_tree takes what it leaves.
                copies.empty(path)
        remove_tree(path)

    def flush(self) -> None:
        # Not Store.flush, which does nothing on a network mount.
        descriptor = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            sync_file_system(descriptor)
        finally:
            os.close(descriptor)

    def cool(self, name: str, drop_names: bool) -> None:
        caches.evict_content(self.below(name))
        if drop_names:
            caches.drop_names()

    def stat(self, folder: Folder, name: str) -> Entry | None:
        if self.is_local:
            return folder.stat(name)
        file = os.open(folder.store.address(name), os.O_PATH)
        try:
            revalidate(file)
            return entry_of(name, os.fstat(file))
        finally:
            os.close(file)

    def cache_state(self, file: str, drop_names: bool) -> str:
        if self._mount.type in IN_MEMORY:
            return "warm: it is memory"
        share = caches.cached_share(self.below(file))
        content = "perhaps warm" if share is None else "cold" if share < 0.05 else f"{share:.0%} warm"
        return f"content {content}, names {'cold' if drop_names else 'warm'}"


class Prefix(Target):
    is_bucket = True
    priced_as = "s3"

    def __init__(self, label: str, location: Location, options: Options) -> None:
        super().__init__(label, location, options)
        self.folder = f"{str(location).removesuffix('/')}/{_fresh_name()}"
        self.kind = "S3"
        self._used = False

    def check(self, room: int) -> None:
        with closing(self.open("")) as store:
            store.inspect()
            if endpoint := store.identity().service:
                self.kind = f"S3 at {urlsplit(endpoint).hostname}"

    def create(self) -> None:
        # Try writing last: without the right to list and delete, bench could not clean up after it.
        strict = dataclasses.replace(self.options, delete=True)
        with closing(self.open("", strict)) as store, store.folder(ROOT, Remarks()) as folder:
            folder.scan(WHOLE)
            entry = Entry("probe", Kind.FILE, size=1)
            folder.stat(entry.name)
            for error in folder.store.writer(folder).remove([entry]).values():
                raise error
            self._used = True
            folder.store.writer(folder).put(
                entry.name, MemoryReader(entry, folder, b"1"), None, Pace(store.context)
            )

    def clear(self, name: str, copies: Copies) -> None:
        if self._used:
            copies.empty(self.below(name))

    def cache_state(self, file: str, drop_names: bool) -> str:
        return "none on this host"


def _fresh_name() -> str:
    return f"efsync-bench-{secrets.token_hex(6)}"


def parse_targets(words: Sequence[str], options: Options) -> list[Target]:
    targets: dict[str, Target] = {}
    for word in words:
        labelled = None if os.path.isdir(word) else LABELLED.fullmatch(word)
        location = parse_location(labelled[2] if labelled else word)
        if location.scheme == PATH and labelled:  # A shell expands no ~ after a label such as "gp-3=".
            location = location._replace(path=os.path.expanduser(location.path))
        label = labelled[1] if labelled else str(location)
        if location.scheme not in (PATH, S3):
            raise UsageError(f"bench measures directories and s3:// prefixes, and {location} is neither")
        if label in targets:
            raise UsageError(f"two targets are called {label}; label them apart, as in a=PATH b=PATH")
        targets[label] = (Prefix if location.scheme == S3 else DirectoryTarget)(label, location, options)
    return list(targets.values())
