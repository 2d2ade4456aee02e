"""A directory behind an fsspec URL."""

import posixpath
import time
from contextlib import suppress
from typing import Any, NamedTuple

from efsync.config.locations import Location, mask_secrets
from efsync.core.errors import FatalError, ItemError, UsageError, explain
from efsync.core.model import SECOND, Entry, Kind, Place
from efsync.core.quantities import KIB, MIB
from efsync.stores.base import Identity, Remarks, Store, Traits
from efsync.stores.context import StoreContext
from efsync.stores.fsspec.arguments import Redactor, read_arguments
from efsync.stores.fsspec.drivers import driver_class
from efsync.stores.fsspec.drivers.base import Target
from efsync.stores.fsspec.pool import Pool
from efsync.stores.fsspec.reading import GONE
from efsync.stores.fsspec.urls import parse_url
from efsync.stores.fsspec.writing import FsspecFolder, kept_mode


class _Handover(NamedTuple):
    root: str
    single: str
    started_ns: int
    warning: str
    shared: Any


class FsspecStore(Store):
    def __init__(
        self, location: Location, context: StoreContext, is_source: bool, handover: _Handover | None
    ):
        super().__init__(location, context, is_source)
        options, url = context.options, parse_url(location.path)
        self._url = url
        self.driver = driver_class(url)
        if not (is_source or context.verifying or self.driver.can_write(url)):
            raise UsageError(f"{url.protocol}:// is read-only, so {location} cannot be the destination")
        if "memory" in url.protocols and options.scheduler != "inline" and not handover:
            raise UsageError("memory:// lives in one process only; add --scheduler inline")
        self.root, self.single, self.started_ns, self.warning, shared = handover or _Handover(
            "", "", time.time_ns(), "", None
        )
        arguments = read_arguments(options.storage_options)
        target = Target(url, arguments, options.timeout, shared)
        redact = Redactor(url, arguments)
        self.pool = Pool(lambda: self.driver(target), self.driver.connections, context, redact, str(location))
        self.pool.reached = handover is not None
        self.traits = Traits(url.protocol, read_buffer=min(8 * MIB, max(256 * KIB, options.max_memory // 4)))

    def folder(self, place: Place, remarks: Remarks) -> FsspecFolder:
        return FsspecFolder(self, place, remarks)

    def open_writer(self, folder: FsspecFolder) -> FsspecFolder:
        return folder

    def inspect(self) -> Entry | None:
        try:
            with self.pool.lend() as driver:
                self.root, self.warning = driver.root, driver.warning
                entry = driver.stat(self.root, follow=True)
        except GONE:
            return None
        except (OSError, ItemError) as error:
            raise FatalError(f"{self.location}: {explain(error)}") from None
        if entry.problem and self.is_source:
            raise FatalError(f"{self.location}: {entry.problem}")
        return entry if entry.mtime_ns else entry._replace(mtime_ns=self.started_ns)

    def descend(self) -> str:
        self._url = self._url.parent()
        self.root, self.single = posixpath.split(self.root)
        if not self.single:
            raise UsageError(f"{self.location} names no file")
        return self.single

    def address(self, name: str = "") -> str:
        return mask_secrets(str(self._url.child(name)))

    def identity(self) -> Identity:
        return Identity(container=self._url.container if self._url.container.startswith("/") else "")

    def create_root(self, entry: Entry | None) -> None:
        try:
            with self.pool.lend() as driver:
                with suppress(*GONE):
                    if driver.stat(self.root, follow=True).kind is Kind.DIRECTORY:
                        return
                driver.make_parents(self.root)
                with suppress(OSError):
                    driver.set_attributes(self.root, entry and kept_mode(entry), None)
        except (OSError, ItemError) as error:
            raise FatalError(f"cannot create {self.address()}: {explain(error)}") from None

    def time_resolution(self) -> int:
        return SECOND if self.driver.keeps_attributes else 1

    def write_buffer(self, size: int, is_part: bool) -> int:
        return min(size, 16 * MIB)

    def handover(self, secrets: bool) -> _Handover:
        with self.pool.lend() as driver:
            shared = driver.share() if secrets else None
        return _Handover(self.root, self.single, self.started_ns, self.warning, shared)

    def close(self) -> None:
        self.pool.close()
