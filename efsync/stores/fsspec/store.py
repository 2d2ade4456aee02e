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
from efsync.stores.fsspec.reading import ALTERED, GONE, FsspecFolder, kept_mode
from efsync.stores.fsspec.root import Root
from efsync.stores.fsspec.urls import parse_url
from efsync.stores.fsspec.writing import FsspecWriter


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
        driver = driver_class(url)
        if not (is_source or context.verifying or driver.can_write(url)):
            raise UsageError(f"{url.protocol}:// is read-only, so {location} cannot be the destination")
        if "memory" in url.protocols and options.scheduler != "inline" and not handover:
            raise UsageError("memory:// lives in one process only; add --scheduler inline")
        last = posixpath.basename(url.path.rstrip("/"))
        if not is_source and last.strip(".") and driver.alters(url, f"parent/{last}"):
            raise UsageError(f"{location} cannot be the destination: {ALTERED}")
        path, single, started_ns, warning, shared = handover or _Handover("", "", time.time_ns(), "", None)
        arguments = read_arguments(options.storage_options)
        target = Target(url, arguments, options.timeout, driver_class, shared)
        pool = Pool(
            lambda: driver(target), driver.connections, context, Redactor(url, arguments), str(location)
        )
        pool.reached = handover is not None
        self._root = Root(url, driver, pool, path, single, started_ns, warning)
        self.traits = Traits(url.protocol, read_buffer=min(8 * MIB, max(256 * KIB, options.max_memory // 4)))

    def folder(self, place: Place, remarks: Remarks) -> FsspecFolder:
        return FsspecFolder(self, self._root, place, remarks)

    def open_writer(self, folder: FsspecFolder) -> FsspecWriter:
        return FsspecWriter(folder)

    def inspect(self) -> Entry | None:
        try:
            with self._root.pool.lend() as driver:
                self._root.path, self._root.warning = driver.root, driver.warning
                entry = driver.stat(self._root.path, follow=True)
        except GONE:
            return None
        except (OSError, ItemError) as error:
            raise FatalError(f"{self.location}: {explain(error)}") from None
        if entry.problem and self.is_source:
            raise FatalError(f"{self.location}: {entry.problem}")
        return entry if entry.mtime_ns else entry._replace(mtime_ns=self._root.started_ns)

    def split_off_name(self) -> str:
        self._root.url = self._root.url.parent()
        self._root.path, self._root.single = posixpath.split(self._root.path)
        if not self._root.single:
            raise UsageError(f"{self.location} names no file")
        return self._root.single

    def address(self, name: str = "") -> str:
        return mask_secrets(str(self._root.url.child(name)))

    def identity(self) -> Identity:
        return Identity(
            container=self._root.url.container if self._root.url.container.startswith("/") else ""
        )

    def create_root(self, entry: Entry | None) -> None:
        try:
            with self._root.pool.lend() as driver:
                with suppress(*GONE):
                    if driver.stat(self._root.path, follow=True).kind is Kind.DIRECTORY:
                        return
                driver.make_parents(self._root.path)
                with suppress(OSError):
                    driver.set_attributes(self._root.path, entry and kept_mode(entry), None)
        except (OSError, ItemError) as error:
            raise FatalError(f"cannot create {self.address()}: {explain(error)}") from None

    def time_resolution(self) -> int:
        return SECOND if self._root.driver.keeps_attributes else 1

    def write_buffer(self, size: int, is_part: bool) -> int:
        return min(size, 16 * MIB)

    def handover(self, secrets: bool) -> _Handover:
        with self._root.pool.lend() as driver:
            shared = driver.share() if secrets else None
        return _Handover(
            self._root.path, self._root.single, self._root.started_ns, self._root.warning, shared
        )

    def close(self) -> None:
        self._root.pool.close()
