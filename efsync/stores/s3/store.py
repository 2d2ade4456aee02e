"""A prefix of a bucket."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from efsync.config.locations import Location
from efsync.core.details import Version
from efsync.core.errors import Denied, FatalError, ItemError, UsageError
from efsync.core.events import Listed
from efsync.core.model import Entry, Kind, Place, Times
from efsync.core.quantities import KIB, MIB
from efsync.stores.base import Identity, Remarks, Traits
from efsync.stores.capabilities import MultipartStore
from efsync.stores.context import StoreContext
from efsync.stores.inspecting import History
from efsync.stores.s3 import batches, headers, metadata
from efsync.stores.s3.client import Client, Handover
from efsync.stores.s3.creation import ObjectCreator, UploadSettings
from efsync.stores.s3.folder import S3Folder
from efsync.stores.s3.limits import MAX_PARTS, MAX_REQUEST, MIN_PART
from efsync.stores.s3.multipart import MultipartWriter
from efsync.stores.s3.past import PastPrefix, refuse_unknown_past
from efsync.stores.s3.prefix import Prefix
from efsync.stores.s3.versions import history
from efsync.stores.s3.writing import ObjectWriter


class _Handover(NamedTuple):
    client: Handover
    prefix: str


class S3Store(MultipartStore, History):
    def __init__(
        self, location: Location, context: StoreContext, is_source: bool, handover: _Handover | None
    ):
        super().__init__(location, context, is_source)
        options, key = context.options, location.path
        self._handed_over = handover
        self._reads_past = is_source and options.as_of is not None
        self.prefix = handover.prefix if handover else key + "/" if key and key[-1] != "/" else key
        share = max(256 * KIB, options.max_memory // 4)
        self._largest_buffer = min(32 * MIB, share)
        self.traits = Traits(
            "S3",
            keeps_symlinks=True,
            is_object_store=True,
            read_buffer=min(16 * MIB, share),
            batches_below=batches.size_limit(options),
        )
        if not is_source and (options.part_size or MIN_PART) < MIN_PART:
            raise UsageError("--part-size is below S3's limit of 5 MiB")

    @cached_property
    def client(self) -> Client:
        if self._handed_over:
            return Client.resumed(self._handed_over.client, self.context)
        return Client.connect(self.location.bucket, self.context, self.is_source, self.prefix)

    @cached_property
    def _settings(self) -> UploadSettings:
        options, endpoint = self.context.options, self.client.endpoint
        opted_out = endpoint.checksums_when_required and "checksum_algorithm" not in options.given
        algorithm = "none" if opted_out else options.checksum_algorithm
        part_size = options.part_size or endpoint.part_size
        return UploadSettings(
            "" if algorithm == "none" else algorithm,
            headers.storage_headers(options) | headers.overrides(options),
            part_size and min(max(part_size, MIN_PART), MAX_REQUEST),
            self._largest_buffer,
        )

    def folder(self, place: Place, remarks: Remarks) -> S3Folder:
        path = f"{self.prefix}{place.path}/" if place.path else self.prefix
        return S3Folder(self, place, self._view(path, remarks))

    def _view(self, path: str, remarks: Remarks) -> Prefix:
        return (PastPrefix if self._reads_past else Prefix)(self.client, path, remarks)

    def open_writer(self, folder: S3Folder) -> ObjectWriter:
        return ObjectWriter(folder, ObjectCreator(folder.prefix, self._settings), self.prefix)

    def open_multipart(self, folder: S3Folder) -> MultipartWriter:
        return MultipartWriter(ObjectCreator(folder.prefix, self._settings), self.open_writer(folder))

    def inspect(self) -> Entry | None:
        key, bucket, found, denied = self.location.path, self._view("", Remarks()), None, None
        if self._reads_past:
            refuse_unknown_past(self.client, self.prefix)
        try:
            if self.is_source and key != self.prefix:
                try:
                    if response := bucket.head(key):
                        found = bucket.entry_from(key, response.headers)
                        if not metadata.marks_directory(response.headers):
                            return found
                except Denied as error:  # without s3:ListBucket, that is also the answer for no such key
                    denied = error
            # The past is always listed, so that a server which cannot be trusted with it is refused here.
            exists = (self.client.probe_had_keys or not key) and not self._reads_past
            if exists or bucket.lister(self.prefix).has_keys() or not key:
                return self._root_marker() or Entry("", Kind.DIRECTORY, times=Times.UPLOADED)
            if denied:
                raise denied
        except ItemError as error:
            if self.is_source or not isinstance(error, Denied):
                raise FatalError(f"{self.location}: {denied or error}") from None
        return found

    def _root_marker(self) -> Entry | None:
        """A download's root must have its mode before the first file arrives in it."""
        if self.is_source and self.prefix and (self._reads_past or self.client.first_key == self.prefix):
            root = self._view(self.prefix, Remarks())
            with suppress(Denied):
                if (response := root.head("")) and response.headers.get("content-length") == "0":
                    return root.entry_from("", response.headers)
        return None

    def versions(self, recursive: bool, remarks: Remarks) -> Iterator[Version | Listed]:
        return history(self.client, self.location.path, recursive, remarks)

    def split_off_name(self) -> str:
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
        return min(chosen, MAX_REQUEST, max(options.max_memory // 2, MIB))

    def write_buffer(self, size: int, is_part: bool) -> int:
        return MIB if is_part and size > self._largest_buffer else size

    def stream_part_size(self, number: int) -> int:
        """Doubles after each tenth of S3's parts: from 8 MiB, that carries 7.8 TiB."""
        first = self._settings.part_size or 8 * MIB
        return min(first << (number - 1) // (MAX_PARTS // 10), MAX_REQUEST)

    def handover(self, secrets: bool) -> _Handover:
        return _Handover(self.client.handover(secrets), self.prefix)

    def close(self) -> None:
        if "client" in self.__dict__:
            self.client.close()
