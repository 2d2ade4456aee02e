"""Lists one directory of a bucket in as few requests as its shape allows.

A page without a delimiter also brings whole subdirectories. Their rows are passed down as a hint, so they
cost no request of their own. A long directory comes a page at a time, with guesses at keys from which
other workers can list the rest in parallel.
"""

import os
import sys
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element

from efsync.core.model import NAMELESS, SECOND, WHOLE, Entry, Kind, Listing, Span, Times
from efsync.stores.base import Remarks
from efsync.stores.s3 import replies
from efsync.stores.s3.client import Call, Client
from efsync.stores.s3.keyspace import guess_cuts

Row = tuple[str, int, str, int, str, str]
"""An object: its key below the directory, size, ETag, LastModified in nanoseconds, class and version id."""

STANDARD = "STANDARD"  # the class of an object whose reply names none

SHADOWED = "the bucket has both this key and keys below it, and only one can have the name"


class Page(NamedTuple):
    rows: list[Row]
    directories: list[str]
    token: str | None


class Begun(NamedTuple):
    """The first rows of a subdirectory, in which its parent's page ended."""

    rows: list[Row]


def listed(name: str, row: Row, kind: Kind = Kind.FILE) -> Entry:
    _, size, etag, modified, storage_class, version_id = row
    return Entry(
        name,
        kind,
        size,
        modified // SECOND * SECOND,
        ctime_ns=modified,
        times=Times.LISTED,
        etag=etag,
        version_id=version_id,
        storage_class=storage_class,
    )


def subdirectory(key: str) -> Entry:
    return Entry(key[:-1] or NAMELESS, Kind.DIRECTORY, times=Times.UPLOADED)


def may_overrun_page(start: str, page_size: int) -> bool:
    """MinIO counts `a` and `a.b` against a page that starts after `a.b.c`, and has few places to spare."""
    return sum(character < "/" for character in start) > 3 + page_size // 16


class Lister:
    def __init__(self, client: Client, prefix: str, remarks: Remarks) -> None:
        self._client = client
        self._prefix = prefix
        self._remarks = remarks

    def _page(self, deep: bool = True, after: str = "", token: str | None = None, few: bool = False) -> Page:
        """Unless `deep`, a subdirectory is one key. `few` says that only the first row is wanted."""
        size = 1 if few else self._client.context.options.page_size
        query = {"list-type": "2", "encoding-type": "url", "prefix": self._prefix, "max-keys": str(size)}
        query |= {} if deep else {"delimiter": "/"}
        query |= (
            {"continuation-token": token} if token else {"start-after": self._prefix + after} if after else {}
        )
        call = Call("ListObjectsV2", "GET", query=query)
        return self._client.retrying(
            lambda: parse_page(self._client.attempt(call).body, self._prefix), self._remarks
        )

    def _below(self, key: str) -> Self:
        return type(self)(self._client, self._prefix + key, self._remarks)

    def has_keys(self) -> bool:
        return self.first_row() is not None

    def first_row(self) -> Row | None:
        page = self._page(few=True)
        while page.token and not page.rows:
            page = self._page(token=page.token, few=True)
        return next(iter(page.rows), None)

    def own_row(self) -> Row | None:
        """The object whose key is the prefix itself. It is listed before all others."""
        row = self.first_row()
        return row if row and not row[0] else None

    def scan(self, span: Span, deep: bool, is_source: bool, begun: Begun | None = None) -> Listing:
        found = None
        if self._client.lists_in_order:
            found = (begun and self._cut_short(span, begun.rows, [])) or self._in_order(span, deep)
        if found is None:
            self._client.lists_in_order = False
            found = self._everything()
        listing, complete = found
        keys, reached = listing.keys, None
        if not complete:
            # The last key stays for the next page: it shows that the one before has no directory twin.
            stays = not isinstance(listing.details.get(keys[-1]), Begun)
            reached = keys[-2] if stays and len(keys) > 1 and keys[-2] > span.after else keys[-1]
            if span.until is not None and keys[-1] >= span.until:
                reached = None
        mine = listing.within(Span(span.after, reached or span.until)) or Listing()
        if is_source:
            mark_shadowed(mine, listing, self._twins_beyond(mine, keys[-1]) if not complete else [])
        cuts = guess_cuts(mine.keys, span.until) if reached else ()
        return mine._replace(reached=reached, cuts=cuts, marker=listing.marker)

    def _twins_beyond(self, listing: Listing, last: str) -> list[str]:
        """Directories that share a name with a listed file, and sort after the page's last key."""
        undecided = [
            key + "/" for key in listing.keys if last.startswith(key) and last < key + "/" and key[-1] != "/"
        ]
        return [key for key in undecided if self._below(key).has_keys()]

    def _in_order(self, span: Span, deep: bool) -> tuple[Listing, bool] | None:
        """At least one key past the span's start, or all that are left. None if keys come unsorted."""
        if may_overrun_page(span.after, self._client.context.options.page_size):
            return self._everything()
        start, rows = self._start_after(span.after)
        page = self._page(deep, start)
        directories: list[str] = []
        while True:
            rows += page.rows
            directories += page.directories
            if not all(a[0] < b[0] for a, b in pairwise(rows)):
                return None
            if start and page.rows and page.rows[0][0] <= start:
                return None
            if not page.token:
                return group(rows, directories), True
            if (found := self._cut_short(span, rows, directories)) or not self._client.lists_in_order:
                return found
            page = self._page(deep, token=page.token)

    def _start_after(self, key: str) -> tuple[str, list[Row]]:
        """Where a listing of what follows `key` starts, and the object that such a start passes over.

        The start is never inside a subdirectory. After `a/x`, MinIO counts the keys that begin `a-` or `a.`
        against the page, and then calls a short listing complete.
        """
        start = os.fsdecode(os.fsencode(key).decode(errors="replace").partition("\ufffd")[0].encode())
        if not start.endswith("/"):
            return start, []
        start = start[:-1] + "0"  # the character after the slash
        row = self._below(start).own_row()
        return start, [(start, *row[1:])] if row else []

    def _cut_short(self, span: Span, rows: list[Row], directories: list[str]) -> tuple[Listing, bool] | None:
        """For sorted rows that more will follow. None if they hold no key past the span's start."""
        listing = group(rows, directories)
        if not (listing.keys and listing.keys[-1] > span.after):
            return None
        details, last = dict(listing.details), listing.keys[-1]
        unfinished = details.pop(last, []) if last.endswith("/") else []
        share = len(unfinished) / self._client.context.options.page_size
        if share > 1 / 4:  # fewer rows are cheaper to list again than to give a request of their own
            details[last] = Begun(unfinished)
        if share > 1 / 2 and (span.until is None or last < span.until):
            # Subdirectories are large here. A delimiter finds them faster than paging through them.
            shallow = self._in_order(span, deep=False)
            if shallow is None:
                self._client.lists_in_order = False
            return shallow and (shallow[0]._replace(details={**details, **shallow[0].details}), shallow[1])
        return listing._replace(details=details), False

    def _everything(self) -> tuple[Listing, bool]:
        pages = [self._page(deep=False)]
        while token := pages[-1].token:
            pages.append(self._page(deep=False, token=token))
        rows = [row for page in pages for row in page.rows]
        return group(rows, [key for page in pages for key in page.directories]), True


def from_hint(rows: list[Row], is_source: bool) -> Listing:
    whole = group(rows, [])
    listing = whole.within(WHOLE) or Listing()
    if is_source:
        mark_shadowed(listing, whole, [])
    return listing._replace(marker=whole.marker)


def group(rows: list[Row], directories: list[str]) -> Listing:
    """A file's detail is its row. A subdirectory's is the rows below it, where the page had them."""
    details: dict[str, Row | list[Row]] = {}
    below, marker = defaultdict[str, list[Row]](list), None
    for row in rows:
        key, size, etag, modified, storage_class, version_id = row
        name, slash, rest = key.partition("/")
        if slash:
            below[name + "/"].append((rest, size, etag, modified, storage_class, version_id))
        elif name:
            details[name] = row
        else:
            marker = listed("", row, Kind.DIRECTORY)
    details |= below
    for key in directories:  # some servers list a directory's marker beside the directory
        details.pop(key, None)
    return Listing(sorted({*details, *directories}), details, marker=marker)


def mark_shadowed(listing: Listing, page: Listing, more: list[str]) -> None:
    """Where both `x` and `x/y` exist the directory wins, and `x` is marked to fail."""
    assert isinstance(listing.details, dict)
    for key in (*page.keys, *more):
        if key[-1] == "/" and key[:-1] in listing.details:
            listing.details[key[:-1]] = None


def entries_of(listing: Listing) -> list[Entry]:
    found = []
    for key in listing.keys:
        if key[-1] == "/":
            found.append(subdirectory(key))
        else:
            row = listing.details[key]
            found.append(listed(key, row) if row else Entry(key, Kind.FILE, problem=SHADOWED))
    return found


def parse_page(body: bytes, prefix: str) -> Page:
    root = replies.document(body, "ListBucketResult")
    encoded = replies.is_url_encoded(root)
    rows = [row_of(item, below_prefix(item, "Key", prefix, encoded)) for item in root.iterfind("Contents")]
    token = replies.text_of(root, "NextContinuationToken") if replies.is_truncated(root) else None
    return Page(rows, directories_in(root, prefix), token)


def below_prefix(item: Element, tag: str, prefix: str, encoded: bool) -> str:
    key = replies.key_of(replies.text_of(item, tag), encoded)
    if not key.startswith(prefix):
        raise replies.BadReply("the server listed a key outside the prefix that was asked for")
    return key[len(prefix) :]


def time_of(item: Element) -> int:
    return round((replies.iso_time(item.findtext("LastModified")) or 0) * 1000) * 10**6


def row_of(item: Element, key: str, version_id: str = "") -> Row:
    size, etag = replies.number(item.findtext("Size")), replies.etag_of(item.findtext("ETag"))
    return key, size, etag, time_of(item), sys.intern(item.findtext("StorageClass") or STANDARD), version_id


def directories_in(root: Element, prefix: str) -> list[str]:
    encoded = replies.is_url_encoded(root)
    directories = [below_prefix(item, "Prefix", prefix, encoded) for item in root.iterfind("CommonPrefixes")]
    if any(key.find("/") != len(key) - 1 for key in directories):
        raise replies.BadReply("the server listed a malformed common prefix")
    return [key for key in directories if key]
