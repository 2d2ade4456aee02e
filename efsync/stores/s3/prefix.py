"""The keys below one prefix: their names, their headers, and the journal's cache of their metadata."""

from collections.abc import Mapping

from efsync.core.model import NAMELESS, SECOND, Entry, Kind
from efsync.stores.base import Remarks
from efsync.stores.s3 import metadata, replies
from efsync.stores.s3.client import Call, Client
from efsync.stores.s3.listing import STANDARD, Lister, listed
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.transport import Response

WITH_CHECKSUM = {"x-amz-checksum-mode": "ENABLED"}
"""Asks for an object's checksum. On a KMS object that takes kms:Decrypt, so send it only when needed."""


def version_query(version_id: str) -> dict[str, str]:
    return {"versionId": version_id} if version_id else {}


class Prefix:
    """A directory's folder, readers and writers share one of these."""

    def __init__(self, client: Client, path: str, remarks: Remarks) -> None:
        """`path` is empty or ends in a slash."""
        self.client = client
        self.path = path.replace(NAMELESS, "")
        self.remarks = remarks
        self.options = client.context.options
        self._cache_scope = f"{client.endpoint.url}/{self.path}"

    def key(self, name: str) -> str:
        return self.path + name.replace(NAMELESS, "")

    def lister(self, below: str = "") -> Lister:
        return Lister(self.client, self.key(below), self.remarks)

    def send(self, call: Call) -> Response:
        return self.client.send(call, self.remarks)

    def head(self, name: str, headers: Mapping[str, str] = {}, version_id: str = "") -> Response | None:
        """None if there is no such object."""
        try:
            return self.send(Call("HeadObject", "HEAD", self.key(name), version_query(version_id), headers))
        except S3Error as error:
            if error.status == 404:
                return None
            raise

    def entry_from(self, name: str, headers: Mapping[str, str], known: Entry | None = None) -> Entry:
        """Reads the headers of a whole object. `known` is its listed entry, which has a finer time."""
        modified = int(replies.http_time(headers.get("last-modified")) or 0)
        size, etag = replies.number(headers.get("content-length")), replies.etag_of(headers.get("etag"))
        if known is None or (known.size, known.etag, known.ctime_ns // SECOND) != (size, etag, modified):
            row = name, size, etag, modified * SECOND, headers.get("x-amz-storage-class", STANDARD), ""
            known = listed(name, row, Kind.FILE if name else Kind.DIRECTORY)
        entry = metadata.described(known, headers)
        self.remember(name, entry, modified)
        return entry

    def remember(self, name: str, entry: Entry, server_time: float | None) -> None:
        if server_time and entry.etag:
            self.remarks.notes.append((self._cache_scope, name, metadata.note_of(entry, server_time)))

    def with_cached_metadata(self, entries: list[Entry]) -> list[Entry]:
        notes = self.client.context.recall(self._cache_scope, [entry.name for entry in entries])
        return [metadata.from_note(entry, notes.get(entry.name)) for entry in entries] if notes else entries
