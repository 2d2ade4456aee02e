"""A prefix of a bucket."""

import os
from functools import cached_property
from typing import NamedTuple

from efsync.config.locations import Location
from efsync.core.errors import Denied, FatalError, ItemError, UsageError
from efsync.core.model import Entry, Kind, Place, Times
from efsync.core.quantities import KIB, MIB
from efsync.stores.base import Identity, Remarks, Traits
from efsync.stores.capabilities import MultipartStore
from efsync.stores.context import StoreContext
from efsync.stores.s3 import headers
from efsync.stores.s3.client import Client
from efsync.stores.s3.config import Endpoint, Keys
from efsync.stores.s3.listing import Lister
from efsync.stores.s3.multipart import MIN_PART, S3Folder
from efsync.stores.s3.writing import MAX_PARTS, MAX_SINGLE_REQUEST


class _Handover(NamedTuple):
    endpoint: Endpoint
    prefix: str
    keys: Keys | None


class S3Store(MultipartStore):
    def __init__(
        self, location: Location, context: StoreContext, is_source: bool, handover: _Handover | None
    ):
        super().__init__(location, context, is_source)
        options, key = context.options, location.path
        self._handed_over = handover
        self.prefix = handover.prefix if handover else key + "/" if key and key[-1] != "/" else key
        share = max(256 * KIB, options.max_memory // 4)
        self.largest_buffer = min(32 * MIB, share)
        self.traits = Traits("S3", keeps_symlinks=True, keeps_markers=True, read_buffer=min(16 * MIB, share))
        self.algorithm = "" if options.checksum_algorithm == "none" else options.checksum_algorithm
        self.common_headers = headers.storage_headers(options) | headers.overrides(options)
        if not is_source and (options.part_size or MIN_PART) < MIN_PART:
            raise UsageError("--part-size is below S3's limit of 5 MiB")

    @cached_property
    def client(self) -> Client:
        if self._handed_over:
            return Client.resumed(self._handed_over.endpoint, self._handed_over.keys, self.context)
        return Client.connect(self.location.bucket, self.context, self.is_source, self.prefix)

    @property
    def part_size(self) -> int | None:
        chosen = self.context.options.part_size or self.client.endpoint.part_size
        return chosen and min(max(chosen, MIN_PART), MAX_SINGLE_REQUEST)

    def folder(self, place: Place, remarks: Remarks) -> S3Folder:
        return S3Folder(self, place, remarks)

    def open_writer(self, folder: S3Folder) -> S3Folder:
        return folder

    def open_multipart(self, folder: S3Folder) -> S3Folder:
        return folder

    def inspect(self) -> Entry | None:
        key, denied = self.location.path, None
        try:
            if self.is_source and key != self.prefix:
                try:
                    above = self.folder(Place("", ""), Remarks())
                    above.prefix = ""
                    if response := above.head(key):
                        return above.entry_from(key, response.headers)
                except Denied as error:  # without s3:ListBucket, that is also the answer for no such key
                    denied = error
            exists = self.client.probe_had_keys or not (key or self.is_source)
            if exists or Lister(self.client, self.prefix, Remarks()).has_keys():
                return Entry("", Kind.DIRECTORY, times=Times.UPLOADED)
            if denied:
                raise denied
        except ItemError as error:
            if self.is_source or not isinstance(error, Denied):
                raise FatalError(f"{self.location}: {denied or error}") from None
        return None

    def descend(self) -> str:
        above, slash, name = self.location.path.rpartition("/")
        self.prefix = above + slash
        return name

    def address(self, name: str = "") -> str:
        return f"s3://{self.location.bucket}/{self.prefix}{name}"

    def identity(self) -> Identity:
        endpoint, side = self.client.endpoint, "source_" if self.is_source else ""
        keys_given = "AWS_ACCESS_KEY_ID" in os.environ  # they outrank AWS_PROFILE, but not --profile
        found = {
            "endpoint_url": endpoint.custom_url,
            "region": endpoint.region,
            "profile": endpoint.profile or (None if keys_given else os.environ.get("AWS_PROFILE")),
        }
        pinned = {side + name: value for name, value in found.items() if value}
        return Identity(endpoint.custom_url or "", pinned_options=pinned)

    def threshold(self, source: Traits) -> int:
        options = self.context.options
        choices = (options.multipart_threshold, self.client.endpoint.threshold, options.part_size, 16 * MIB)
        chosen = next(choice for choice in choices if choice is not None)
        # A single PUT is held in memory, so that its CRC can go ahead of it.
        return min(chosen, MAX_SINGLE_REQUEST, max(options.max_memory // 2, MIB))

    def write_buffer(self, size: int, is_part: bool) -> int:
        return MIB if is_part and size > self.largest_buffer else size

    def stream_part_size(self, number: int) -> int:
        """Doubles after each tenth of S3's parts: from 8 MiB, that carries 7.8 TiB."""
        return min((self.part_size or 8 * MIB) << (number - 1) // (MAX_PARTS // 10), MAX_SINGLE_REQUEST)

    def handover(self, secrets: bool) -> _Handover:
        credentials = self.client.credentials
        return _Handover(
            self.client.endpoint, self.prefix, credentials.current() if secrets and credentials else None
        )

    def close(self) -> None:
        if "client" in self.__dict__:
            self.client.close()
