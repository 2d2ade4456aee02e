"""Reads ListObjectVersions: its pages for --as-of, and whole histories for `ls --versions`."""

import os
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from efsync.core.details import Version
from efsync.core.events import Listed
from efsync.core.quantities import format_moment
from efsync.stores.base import Remarks
from efsync.stores.s3 import replies
from efsync.stores.s3.client import Call, Client
from efsync.stores.s3.listing import STANDARD, below_prefix, time_of
from efsync.stores.s3.replies import BadReply

NULL = "null"  # the id of a version that was written while the bucket kept no versions


class Marker(NamedTuple):
    """Where a listing goes on."""

    key: str = ""
    version: str = ""


class VersionPage(NamedTuple):
    versions: list[
        tuple[str, int, Element]
    ]  # each one's key below the prefix, and its time. The newest first
    root: Element
    following: Marker | None
    is_seaweedfs: bool  # that pages in another order than it sorts, and so leaves keys out


def read_page(
    client: Client, prefix: str, deep: bool, start: Marker, size: int, remarks: Remarks
) -> VersionPage:
    query = {
        "prefix": prefix,
        "delimiter": "" if deep else "/",
        "key-marker": start.key,
        "version-id-marker": start.version,
    }
    query = {name: value for name, value in query.items() if value}
    query |= {"versions": "", "encoding-type": "url", "max-keys": str(size)}

    def attempt() -> VersionPage:
        response = client.attempt(Call("ListObjectVersions", "GET", query=query))
        root = replies.document(response.body, "ListVersionsResult")
        is_seaweedfs = response.headers.get("server", "").startswith("SeaweedFS")
        return VersionPage(_versions_in(root, prefix), root, _following(root, start), is_seaweedfs)

    return client.retrying(attempt, remarks)


def _versions_in(root: Element, prefix: str) -> list[tuple[str, int, Element]]:
    encoded = replies.is_url_encoded(root)
    versions = [
        (below_prefix(item, "Key", prefix, encoded), time_of(item), item)
        for item in root
        if item.tag in ("Version", "DeleteMarker")
    ]
    if not all(written for _, written, _ in versions):
        raise BadReply("the server listed a version without its time")
    # Some servers list the delete markers apart from the versions. Equal times keep the server's order.
    return sorted(versions, key=lambda found: (found[0], -found[1], found[2].findtext("IsLatest") != "true"))


def _following(root: Element, start: Marker) -> Marker | None:
    if not replies.is_truncated(root):
        return None
    key = replies.key_of(replies.text_of(root, "NextKeyMarker"), replies.is_url_encoded(root))
    following = Marker(key, root.findtext("NextVersionIdMarker") or "")
    if following == start:
        raise BadReply("the server's listing of versions does not advance")
    return following


def history(client: Client, key: str, recursive: bool, remarks: Remarks) -> Iterator[Version | Listed]:
    """See `History.versions`. A key that has ever existed outranks a prefix of that name."""
    is_key = False
    if key and not key.endswith("/"):
        for event in _listed(client, key, False, remarks):
            if event.path:  # a key is listed before all others that begin with it
                break
            event.path, is_key = key.rpartition("/")[2], True
            yield event
        key += "/"
    if recursive or not is_key:
        for event in _listed(client, key, recursive, remarks):
            event.path = event.path or "./"
            yield event


def _listed(client: Client, prefix: str, deep: bool, remarks: Remarks) -> Iterator[Version | Listed]:
    start: Marker | None = Marker()
    last_directory = ""
    while start:
        page = read_page(client, prefix, deep, start, client.context.options.page_size, remarks)
        start, encoded = page.following, replies.is_url_encoded(page.root)
        if start and page.is_seaweedfs:
            remarks.warnings["versions"] = (
                "SeaweedFS may leave keys out when it lists versions in several pages"
            )
        found: list[tuple[str, Version | Listed]] = [(each[0], _version(*each)) for each in page.versions]
        for item in page.root.iterfind("CommonPrefixes"):
            if (name := below_prefix(item, "Prefix", prefix, encoded)) not in ("", last_directory):
                last_directory = name
                found.append((name, Listed(name[:-1] or "/", "directory", 0, "")))
        for _, event in sorted(found, key=lambda each: os.fsencode(each[0])):
            yield event


def _version(key: str, written: int, item: Element) -> Version:
    is_latest, is_delete_marker = item.findtext("IsLatest") == "true", item.tag == "DeleteMarker"
    version = Version(
        key, item.findtext("VersionId") or NULL, format_moment(written), is_latest, is_delete_marker
    )
    if not is_delete_marker:
        version.size, version.etag = (
            replies.number(item.findtext("Size")),
            replies.etag_of(item.findtext("ETag")),
        )
        version.storage_class = item.findtext("StorageClass") or STANDARD
    return version
