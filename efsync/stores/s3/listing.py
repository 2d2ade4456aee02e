"""Lists one directory of a bucket in as few requests as its shape allows.

A page without a delimiter also brings whole subdirectories. Their rows are passed down as a hint, so they
cost no request of their own. A long directory comes a few pages at a time, with cuts: keys from which
other workers can list the rest side by side.
"""

import math
import os
import sys
from collections import defaultdict
from itertools import pairwise, starmap
from operator import lt
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element

from efsync import native
from efsync.core.model import NAMELESS, SECOND, WHOLE, Entry, Kind, Listing, Span, Times
from efsync.stores.base import Remarks
from efsync.stores.s3 import replies
from efsync.stores.s3.client import Call, Client
from efsync.stores.s3.keyspace import PAGES_A_SPAN, cut_after, guess_cuts
from efsync.stores.summing import Admits, Summed

Row = tuple[str, int, str, int, str, str]
"""An object: its key below the directory, size, ETag, LastModified in nanoseconds, class and version id."""

STANDARD = "STANDARD"  # the class of an object whose reply names none

SHADOWED = "the bucket has both this key and keys below it, and only one can have the name"

_FEW = 32  # subdirectories

_Found = tuple[Listing, bool]
"""A listing from a span's start, which may run past its end, and whether it has the directory's last key."""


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
        self.stem = ""  # it need list only the names that start so
        self._remarks = remarks

    def _page(self, deep: bool = True, after: str = "", token: str | None = None, few: bool = False) -> Page:
        """Unless `deep`, a subdirectory is one key. `few` says that only the first row is wanted."""
        size = 1 if few else self._client.context.options.page_size
        if not after.startswith(self.stem):  # MinIO refuses a start outside the prefix
            if after > self.stem:
                return Page([], [], None)
            after = ""
        query = {
            "list-type": "2",
            "encoding-type": "url",
            "prefix": self._prefix + self.stem,
            "max-keys": str(size),
        }
        query |= {} if deep else {"delimiter": "/"}
        query |= (
            {"continuation-token": token} if token else {"start-after": self._prefix + after} if after else {}
        )
        call = Call("ListObjectsV2", "GET", query=query)

        def attempt() -> Page:
            response = self._client.attempt(call)
            if response.headers.get("server", "").startswith("SeaweedFS"):
                # It sorts the directory `a/` as `a`, so a listing that starts after `a` or `a-b` leaves it out.
                self._client.lists_in_order = False
            return parse_page(response.body, self._prefix)

        return self._client.retrying(attempt, self._remarks)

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
            found = self._in_order(span, deep, begun)
        if found is None:
            self._client.lists_in_order = False
            found = self._everything()
        listing, complete = found
        reached = None if complete else _reached(listing, span)
        mine = listing.within(Span(span.after, reached or span.until)) or Listing()
        if is_source:
            mark_shadowed(mine, listing, [] if complete else self._twins_beyond(mine, listing.keys[-1]))
        return mine._replace(reached=reached, cuts=listing.cuts if reached else (), marker=listing.marker)

    def _twins_beyond(self, listing: Listing, last: str) -> list[str]:
        """Directories that share a name with a listed file, and sort after the page's last key."""
        undecided = [
            key + "/" for key in listing.keys if last.startswith(key) and last < key + "/" and key[-1] != "/"
        ]
        return [key for key in undecided if self._below(key).has_keys()]

    def _in_order(self, span: Span, deep: bool, begun: Begun | None = None) -> _Found | None:
        """At least one key past the span's start, or all that are left. None if keys come unsorted."""
        page_size = self._client.context.options.page_size
        if begun and (listing := group(begun.rows, [])).keys:
            if 2 * _unfinished(listing) > len(begun.rows):
                return self._past_large_subdirectory(span, listing)
            listing = _without_unfinished(listing)
            cuts = self._cuts(span, listing, len(begun.rows) / page_size, deep)
            return listing._replace(cuts=cuts), False
        if may_overrun_page(span.after, page_size):
            return self._everything()
        start, rows = self._start_after(span.after)
        directories: list[str] = []
        token, pages, longest = None, 0, 1
        while True:
            page = self._page(deep, start, token)
            keys = [rows[-1][0] if rows else start, *(row[0] for row in page.rows)]
            if not all(starmap(lt, pairwise(keys if keys[0] else keys[1:]))):
                return None
            rows += page.rows
            directories += page.directories
            token, pages, longest = page.token, pages + 1, max(longest, len(page.rows))
            if not (self._client.lists_in_order or (not token and pages == 1 and not start)):
                return None
            if not token:
                return group(rows, directories), True
            last = max(["".join(rows[-1][0].partition("/")[:2]) if rows else "", *directories])
            if last <= span.after:
                continue
            if span.until is not None and last > span.until:
                return _without_unfinished(group(rows, directories)), False
            self._client.cut_budget.earn(len(page.rows) / page_size)
            is_unfinished = deep and last[-1] == "/" and last not in directories
            if is_unfinished and len(rows) >= longest and rows[-longest][0].startswith(last):
                return self._past_large_subdirectory(span, group(rows, directories))
            # Most directories that fill one page end on the next, and need no cuts.
            if pages == 1 + (span == WHOLE) or pages > PAGES_A_SPAN:
                listing = _without_unfinished(group(rows, directories))
                cuts = self._cuts(span, listing, (len(rows) + len(directories)) / page_size, deep)
                if (cuts or pages > PAGES_A_SPAN) and len(listing.keys) > 1:
                    return listing._replace(cuts=cuts), False

    def _cuts(self, span: Span, listing: Listing, pages: float, deep: bool) -> list[str]:
        """Keys beyond the listing, at which other workers can start."""
        budget, keys = self._client.cut_budget, listing.keys
        if not budget:
            return []
        cuts = guess_cuts(keys, span.until, pages)
        has_few_names = deep and len(keys) * _FEW < pages * self._client.context.options.page_size
        if has_few_names and (cuts or span.until is None):
            # One request with a delimiter then gives the true names for many pages.
            budget.spend(1)
            page = self._page(deep=False, after=_start_for(keys[-1]))
            names = sorted(key for key in page.directories if key > keys[-1] and span.holds(key))
            step = math.ceil(len(keys) * PAGES_A_SPAN / pages)
            cuts = [cut_after(key) for key in names[step - 1 : len(names) - step // 2 : step]]
        return self._affordable(cuts, keys[-1], span)

    def _affordable(self, cuts: list[str], last: str, span: Span) -> list[str]:
        page_size = self._client.context.options.page_size
        usable = {
            cut for cut in cuts if cut > last and span.holds(cut) and not may_overrun_page(cut, page_size)
        }
        return self._client.cut_budget.afford(sorted(usable))

    def _past_large_subdirectory(self, span: Span, listing: Listing) -> _Found | None:
        """For a listing whose last subdirectory fills a page. That one gets listings of its own."""
        last = listing.keys[-1]
        details = {**listing.details, last: Begun(listing.details[last])}
        listing = listing._replace(details=details)
        if last == span.until or len(listing.keys) > _FEW:
            return listing, False
        # Its neighbours may be large too. A delimiter finds them faster than paging through them.
        shallow = self._in_order(span, deep=False)
        if shallow is None:
            return None
        names, complete = shallow
        later = [key for key in names.keys if key[-1] == "/" and key > last and span.holds(key)]
        if len(later) <= _FEW:
            return names._replace(details={**details, **names.details}), complete
        # These are too many to give each a request unseen, as they may be small. Each part finds that out.
        cuts = [cut_after(key) for key in later[_FEW // 2 :: _FEW // 2]]
        return listing._replace(cuts=self._affordable(cuts, last, span)), False

    def _start_after(self, key: str) -> tuple[str, list[Row]]:
        """Where a listing of what follows `key` starts, and the object that such a start passes over.

        The start is never inside a subdirectory. After `a/x`, MinIO counts the keys that begin `a-` or `a.`
        against the page, and then calls a short listing complete.
        """
        start = _start_for(key)
        if not key.endswith("/") or start != key[:-1] + "0":
            return start, []
        row = self._below(start).own_row()
        return start, [(start, *row[1:])] if row else []

    def _everything(self) -> _Found:
        pages = [self._page(deep=False)]
        while token := pages[-1].token:
            pages.append(self._page(deep=False, token=token))
        rows = [row for page in pages for row in page.rows]
        return group(rows, [key for page in pages for key in page.directories]), True


def _start_for(key: str) -> str:
    """A start-after in valid UTF-8. For a subdirectory, it is the first name that sorts after all in it."""
    start = os.fsdecode(os.fsencode(key).decode(errors="replace").partition("\ufffd")[0].encode())
    return start[:-1] + "0" if start.endswith("/") else start  # "0" follows the slash


def _unfinished(listing: Listing) -> int:
    """How many rows belong to a subdirectory that the listing ends in."""
    last = listing.keys[-1]
    return len(listing.details.get(last, ())) if last[-1] == "/" else 0


def _without_unfinished(listing: Listing) -> Listing:
    """The subdirectory that a page ends in may have more keys, so its rows are no hint."""
    assert isinstance(listing.details, dict)
    if listing.keys[-1][-1] == "/":
        listing.details.pop(listing.keys[-1], None)
    return listing


def _reached(listing: Listing, span: Span) -> str | None:
    """Up to where the span is known, from a listing that more keys follow. None if all of it is."""
    keys = listing.keys
    if span.until is not None and keys[-1] >= span.until:
        return None
    if isinstance(listing.details.get(keys[-1]), Begun) or len(keys) < 2 or keys[-2] <= span.after:
        return keys[-1]
    # The last key stays for the next page: it shows that the one before has no directory twin.
    # A subdirectory takes a request more to get past than the name after it, if that is known to be unused.
    following = keys[-2][:-1] + "0"
    return following if keys[-2][-1] == "/" and following < keys[-1].rstrip("/") else keys[-2]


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


def sum_up(listing: Listing, subdirectories: bool, admits: Admits | None) -> Summed:
    """See `ListingSummer`."""
    files: list[Row] = []
    rest: list[str] = []
    directories = left_out = 0
    waiting = [("", listing)]
    while waiting:
        path, current = waiting.pop()
        for key in current.keys:
            detail = current.details.get(key)
            if type(detail) is tuple:
                if admits and not admits(path + key, False):
                    left_out += 1
                else:
                    files.append(detail)
                continue
            if not (subdirectories and type(detail) is list):
                rest.append(key)
                continue
            nested = [row for row in detail if "/" in row[0] or not row[0]]
            if nested and [
                row for row in nested if row[0][-1:] in "/" and row[1]
            ]:  # a marker that holds data
                rest.append(key)
            elif admits and not admits(path + (key[:-1] or NAMELESS), True):
                left_out += 1
            else:
                directories += 1
                if admits:
                    waiting.append((f"{path}{key[:-1] or NAMELESS}/", group(detail, [])))
                elif nested:
                    directories += _count_directories(nested)
                    files += [row for row in detail if row[0][-1:] not in "/"]
                else:
                    files += detail
    classes = {}
    for name in {row[4] for row in files}:
        sizes = [row[1] for row in files if row[4] == name]
        classes[name] = len(sizes), sum(sizes)
    return Summed(classes, directories, left_out, listing._replace(keys=rest))


def _count_directories(rows: list[Row]) -> int:
    """Those on the way to any of the rows."""
    found: set[str] = set()
    for path in {row[0][: row[0].rfind("/") + 1] for row in rows}:
        while path and path not in found:
            found.add(path)
            path = path[: path.rfind("/", 0, -1) + 1]
    return len(found)


def parse_page(body: bytes, prefix: str) -> Page:
    if native.AVAILABLE and (parsed := native.http.parse_page(body, os.fsencode(prefix))):
        return Page(*parsed)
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
