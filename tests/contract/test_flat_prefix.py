"""One long, flat prefix is listed in pieces side by side, whatever its keys look like."""

import bisect
import random
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from efsync.config.options import Options
from efsync.core.model import WHOLE, Span
from efsync.stores.base import Remarks
from efsync.stores.context import StoreContext
from efsync.stores.s3.keyspace import CutBudget
from efsync.stores.s3.listing import SHADOWED, Lister, entries_of
from tests.contract import sites

chance = random.Random(3)
SHAPES = {
    "hashes": [chance.randbytes(8).hex() for _ in range(4000)],
    "counters": [f"part-{n:05}.parquet" for n in range(4000)],
    "unpadded": [f"img{n}.jpg" for n in range(4000)],
    "words": sorted({"".join(chance.choices("etaoinshrdlu", k=7)) for _ in range(4000)}),
    "cyrillic": sorted({"".join(chance.choices("абвгдежзиклмноп", k=7)) for _ in range(4000)}),
    "dates": [
        f"2024-{m:02}-{d:02}T{h:02}.log" for m in range(1, 13) for d in range(1, 29) for h in range(12)
    ],
}


class Index:
    """ListObjectsV2 over a list of keys, for more keys and shapes than a server can be given in a test."""

    lists_in_order = True

    def __init__(self, keys, page_size):
        self.keys, self.requests = sorted(keys), 0
        self.cut_budget = CutBudget()
        self.context = StoreContext(Options(page_size=page_size))

    def retrying(self, attempt, remarks):
        return attempt()

    def attempt(self, call):
        self.requests += 1
        prefix, limit, found = call.query["prefix"], int(call.query["max-keys"]), {}
        start = call.query.get("start-after", "")
        assert "/" not in start[len(prefix) :], "MinIO loses keys after a start inside a subdirectory"
        at = int(call.query.get("continuation-token", bisect.bisect(self.keys, start)))
        more = "<IsTruncated>false</IsTruncated>"
        for number, key in enumerate(self.keys[at:], at):
            if not key.startswith(prefix):
                continue
            name, slash, _ = key[len(prefix) :].partition("/")
            if slash and "delimiter" in call.query:
                item = f"<CommonPrefixes><Prefix>{quote(prefix + name)}/</Prefix></CommonPrefixes>"
            else:
                item = f"<Contents><Key>{quote(key)}</Key><Size>1</Size></Contents>"
            if item not in found and len(found) == limit:
                more = (
                    f"<IsTruncated>true</IsTruncated><NextContinuationToken>{number}</NextContinuationToken>"
                )
                break
            found[item] = True
        body = f"<ListBucketResult><EncodingType>url</EncodingType>{more}{''.join(found)}</ListBucketResult>"
        return SimpleNamespace(body=body.encode(), headers={})

    def scan(self, span, deep=True):
        return Lister(self, "", Remarks()).scan(span, deep, is_source=True)


def in_rounds(folder):
    """Lists all open spans at once, again and again. Returns the keys and the number of rounds."""
    spans, keys, rounds = [WHOLE], [], 0
    while spans:
        current, spans, rounds = spans, [], rounds + 1
        for span in current:
            listing = folder.scan(span)
            keys += listing.keys
            edges = [listing.reached, *listing.cuts, span.until] if listing.reached else []
            spans += [Span(*edges[at : at + 2]) for at in range(len(edges) - 1)]
    return sorted(keys), rounds


@pytest.mark.parametrize("shape", SHAPES)
def test_usual_names_take_far_fewer_rounds_than_pages(shape):
    index, pages = Index(SHAPES[shape], 20), len(SHAPES[shape]) // 20
    keys, rounds = in_rounds(index)
    assert keys == index.keys
    assert rounds <= pages / 3 and index.requests <= 1.5 * pages + 64, (rounds, index.requests, pages)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.sets(st.text("ab0-/é😀", min_size=1, max_size=4), max_size=30), st.integers(1, 5), st.booleans())
def test_any_keys_are_listed_once_and_a_file_with_a_directory_twin_is_marked(keys, page_size, deep):
    index = Index(keys, page_size)
    listings = sites.pages(SimpleNamespace(scan=lambda span: index.scan(span, deep)))
    wanted = sorted({"".join(key.partition("/")[:2]) for key in keys})
    assert [key for listing in listings for key in listing.keys] == wanted
    shadowed = [
        entry.name for listing in listings for entry in entries_of(listing) if entry.problem == SHADOWED
    ]
    assert shadowed == [key for key in wanted if key + "/" in wanted]


def test_a_real_server_is_listed_in_pieces(request):
    keys = sorted(SHAPES["hashes"][:120])
    with sites.bucket(request, "auto") as site:
        site.write(dict.fromkeys(keys, b""))
        listed, rounds = in_rounds(site.folder(is_source=True, page_size=4))
    assert listed == keys and rounds < len(keys) / 4 / 1.5
