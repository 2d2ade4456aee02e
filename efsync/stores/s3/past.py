"""A versioned bucket as it was at one moment, for --as-of."""

import json
import os
import stat
import time
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple
from xml.etree.ElementTree import Element

from efsync.core.errors import Denied, FatalError, ItemError, UsageError
from efsync.core.model import SECOND, Entry, Kind, Times
from efsync.core.quantities import format_moment, nanoseconds
from efsync.core.text import counted
from efsync.stores.s3 import lifecycle, metadata
from efsync.stores.s3.client import Client
from efsync.stores.s3.listing import Lister, Page, Row, directories_in, row_of, time_of
from efsync.stores.s3.prefix import Prefix
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.transport import Response
from efsync.stores.s3.versions import NULL, Marker, VersionPage, read_page

_DAY = 86400 * SECOND
_FILES_ASKED = 16
_FIRST_LOOK = 32  # versions in the first page of a search for one key


def refuse_unknown_past(client: Client, prefix: str) -> None:
    """Raises UsageError if the bucket's settings show that it may have dropped what it held then."""
    moment = nanoseconds(client.context.options.as_of or "")
    try:
        reason = _why_unknown(client, prefix, time.time_ns() - moment)
    except Denied as error:
        reason = f"that takes s3:GetBucketVersioning and s3:GetLifecycleConfiguration ({error})"
    except ItemError as error:
        raise FatalError(f"cannot find out which versions {client.endpoint.bucket} keeps: {error}") from None
    if reason:
        place = f"s3://{client.endpoint.bucket}/{prefix}"
        raise UsageError(f"cannot tell what {place} held at {format_moment(moment)}: {reason}")


def _why_unknown(client: Client, prefix: str, age: int) -> str:
    if age < 0:
        return "that is in the future"
    status = versioning_status(client)
    if status == "Suspended":
        return "the bucket's versioning is suspended, so objects may have been replaced without a trace"
    if status != "Enabled":
        return "the bucket has never kept versions"
    for rule in lifecycle.read_configuration(client)["Rules"]:
        expiry, covered = rule.get("NoncurrentVersionExpiration"), lifecycle.prefix_of(rule)
        overlaps = prefix.startswith(covered) or covered.startswith(prefix)
        # A version that was current then has been noncurrent for no longer than `age`.
        if expiry and overlaps and rule.get("Status") == "Enabled":
            days = expiry.get("NoncurrentDays", 0)
            if age >= days * _DAY:
                return f"the lifecycle rule '{rule.get('ID', '')}' removes old versions after {counted(days, 'day')}"
    return ""


def versioning_status(client: Client) -> str:
    """Enabled, Suspended, or "" for a bucket that has never kept versions."""
    if client.endpoint.is_directory_bucket:
        return ""
    with client.boto() as s3:
        return str(s3.get_bucket_versioning(Bucket=client.endpoint.bucket).get("Status", ""))


def stand_in_for_marker(prefix: Prefix, entries: Sequence[Entry]) -> Entry | None:
    """MinIO keeps no versions of directory markers, so a directory that has none now may have been private.

    It is then closed to the group, or to others, if one of its first files is. None if it needs no closing.
    """
    readers = 0o044
    for entry in islice((entry for entry in entries if entry.kind is Kind.FILE), _FILES_ASKED):
        try:
            response = prefix.head(entry.name, version_id=entry.version_id)
        except S3Error:
            continue  # its copy reports that
        if response is None or response.headers.get("server") != "MinIO":
            return None
        mode = metadata.described(entry, response.headers).mode
        readers &= readers if mode is None else mode
        if not readers:
            break
    mode = stat.S_IFDIR | 0o700 | readers | readers >> 2
    return None if readers == 0o044 else Entry("", Kind.DIRECTORY, mode=mode, times=Times.UPLOADED)


class _Position(NamedTuple):
    """Where a listing goes on. One key's versions can span pages."""

    key_marker: str
    version_marker: str = ""
    settled: str | None = None  # the last key whose version has been found; its older ones do not count


class PastLister(Lister):
    """Its pages hold each key's version of that moment, and only directories that had a key then."""

    def _page(self, deep: bool = True, after: str = "", token: str | None = None, few: bool = False) -> Page:
        options = self._client.context.options
        start = _Position(*json.loads(token)) if token else _Position(after and self._prefix + after)
        size = min(_FIRST_LOOK, options.page_size) if few and not token else options.page_size
        found = read_page(self._client, self._prefix, deep, Marker(*start[:2]), size, self._remarks)
        page = self._of_the_moment(found, start)
        rows = [row for row in page.rows if not after or row[0] > after]
        return Page(rows, [key for key in page.directories if self._below(key).has_keys()], page.token)

    def _of_the_moment(self, page: VersionPage, start: _Position) -> Page:
        if page.is_seaweedfs:
            raise UsageError(
                "--as-of cannot be trusted on SeaweedFS, which leaves keys out when it lists versions"
            )
        moment = nanoseconds(self._client.context.options.as_of or "")
        rows: list[Row] = []
        settled = set() if start.settled is None else {start.settled}
        for key, written, item in page.versions:
            if key in settled:
                continue
            version_id = item.findtext("VersionId") or NULL
            if version_id == NULL:
                self._judge_null_version(key, item, is_later=written > moment)
            if written <= moment:
                settled.add(key)
                rows += [row_of(item, key, version_id)] if item.tag == "Version" else []
        directories = directories_in(page.root, self._prefix)
        if page.following is None:
            return Page(rows, directories, None)
        last = max(settled, key=os.fsencode, default=None)  # the server's order is that of the keys' bytes
        return Page(rows, directories, json.dumps(_Position(*page.following, last)))

    def _judge_null_version(self, key: str, item: Element, is_later: bool) -> None:
        warnings, key = self._remarks.warnings, self._prefix + key
        if key.endswith("/"):  # MinIO keeps no versions of these, even in a bucket that keeps all others
            if is_later:
                warnings["past markers"] = (
                    f"directory markers such as {key} have no earlier versions, "
                    "so empty directories and the modes of directories may not be as they were"
                )
        elif is_later:
            raise FatalError(
                f"cannot tell what the bucket held then: it kept no versions when {key} was written, "
                f"at {format_moment(time_of(item))}; give --as-of a later time"
            )
        else:
            warnings["null versions"] = (
                f"objects such as {key} were written while the bucket kept no versions; "
                "what was deleted before versioning was turned on is not known, and is left out"
            )

    def own_row(self) -> Row | None:
        """The object whose key is the prefix itself. It is listed before all others."""
        page = self._page(few=True)
        while page.token and not page.rows and _Position(*json.loads(page.token)).settled is None:
            page = self._page(token=page.token)
        return page.rows[0] if page.rows and not page.rows[0][0] else None


class PastPrefix(Prefix):
    """The journal's cache is not used: it describes current objects, and versions can share an ETag."""

    def lister(self, below: str = "") -> PastLister:
        return PastLister(self.client, self.key(below), self.remarks)

    def head(self, name: str, headers: Mapping[str, str] = {}, version_id: str = "") -> Response | None:
        if not version_id:
            if (row := self.lister(name).own_row()) is None:
                return None
            version_id = row[-1]
        response = super().head(name, headers, version_id)
        if response is None:  # unlike an object that vanishes, this makes the past incomplete
            raise S3Error("its version of that moment has been removed from the bucket")
        return response._replace(headers={**response.headers, "x-amz-version-id": version_id})

    def entry_from(self, name: str, headers: Mapping[str, str], known: Entry | None = None) -> Entry:
        version_id = known.version_id if known else headers["x-amz-version-id"]
        return super().entry_from(name, headers, known)._replace(version_id=version_id)

    def remember(self, name: str, entry: Entry, server_time: float | None) -> None:
        return None

    def with_cached_metadata(self, entries: list[Entry]) -> list[Entry]:
        return entries
