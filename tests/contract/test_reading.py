"""Finding a root, listing it and reading files."""

import contextlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from efsync.core import hidden
from efsync.core.errors import SourceChanged, Vanished
from efsync.core.model import WHOLE, Kind, Place, Span
from efsync.stores.base import Remarks, subplace
from tests.contract.sites import JOB, pages
from tests.support.trees import noise


def content_of(folder, entry):
    with folder.open(entry) as reader:
        content = b"".join(map(bytes, reader.chunks(0, reader.load().size)))
        reader.confirm()
    return content


def walk(site, folder, hint=None):
    """{path: size}, with each directory's hint handed down as the pipeline does."""
    first = folder.scan(WHOLE, hint)
    listings = [first, *pages(folder, Span(first.reached))] if first.reached else [first]
    keys = [key for listing in listings for key in listing.keys]
    assert keys == sorted(set(keys))
    found = {}
    for listing in listings:
        for entry in folder.entries(listing):
            place = subplace(folder.place, entry.name, new=False)
            if entry.kind is Kind.DIRECTORY:
                found |= walk(site, site.enter(folder.store, place), listing.details.get(entry.key))
            else:
                found[place.path] = entry.size
    return found


def test_a_location_is_nothing_a_directory_or_a_file(site):
    assert site.store(is_source=True).inspect() is None
    site.write({"data/file": b"12345", "data2/other": b""})
    assert site.store("/dat", is_source=True).inspect() is None
    assert site.store("/data", is_source=True).inspect().kind is Kind.DIRECTORY

    store = site.store("/data/file", is_source=True)
    assert store.inspect()[1:3] == (Kind.FILE, 5)
    assert store.split_off_name() == "file"
    assert store.address("file") == f"{site.url}/data/file"
    folder = site.enter(site.store("/data/file", True, store.handover(True)))
    assert content_of(folder, folder.stat("file")) == b"12345"


def test_stat_agrees_with_the_listing_on_any_name(site):
    names = ["a b", "a+b", "a%2Fb", "ü☃", "*[x]?", "#&<>\"'", "-", "back\\slash"]
    site.write({name: name.encode() for name in names} | {"sub/x": b"", hidden.temporary_name(JOB): b""})
    folder = site.folder(is_source=True)
    entries = folder.entries(folder.scan(WHOLE))
    assert [entry.key for entry in entries] == sorted([*names, "sub/"])
    for entry in entries:
        assert folder.stat(entry.name)[:3] == entry[:3]
        assert entry.kind is Kind.DIRECTORY or content_of(folder, entry) == entry.name.encode()
    assert folder.stat("su") is None


def test_a_missing_directory_is_vanished_or_an_empty_prefix(site):
    site.write({"file": b""})
    folder = site.enter(site.folder(is_source=True).store, Place("gone", "gone"))
    if folder.store.traits.is_object_store:
        assert not folder.scan(WHOLE).keys
    else:
        with pytest.raises(Vanished):
            folder.scan(WHOLE)


def test_pages_and_spans_cover_colliding_names_exactly_once(site):
    # "-" and "." sort before "/", and "0" after it, so a directory's key lies among its namesakes.
    chance = random.Random(1)
    names = ["a" + "".join(tail) for length in range(3) for tail in itertools.product("-.0", repeat=length)]
    files = {}
    for name in names:
        inside = chance.sample(names, chance.choice([0, 0, 1, 4]))
        paths = [f"{name}/{inner}" + chance.choice(["", "/a"]) for inner in inside] or [name]
        files |= {path: bytes(chance.randrange(9)) for path in paths}
    site.write(files)
    keys = sorted({"".join(path.partition("/")[:2]) for path in files})
    for page_size in (1, 2, 3, 1000):
        folder = site.folder(is_source=True, page_size=page_size)
        assert walk(site, folder) == {path: len(content) for path, content in files.items()}
        for _ in range(4):
            span = Span(*sorted(chance.sample(sorted({*names, *keys}), 2)))
            listed = [key for listing in pages(folder, span) for key in listing.keys]
            assert listed == list(filter(span.holds, keys)), (page_size, span)


def test_ranges_are_read_in_any_order_and_side_by_side(site):
    content = noise(700_001)
    site.write({"file": content})
    folder = site.folder(is_source=True)
    entry = folder.stat("file")

    def read(offset):
        with folder.store.folder(folder.place, Remarks()) as own, own.open(entry, whole=False) as reader:
            reader.load()
            with reader.piece(offset, min(50_000, entry.size - offset)) as piece:
                return bytes(piece)

    offsets = random.Random(2).sample(range(0, entry.size, 50_000), 15)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read, offsets)) == [content[offset:][:50_000] for offset in offsets]


@pytest.mark.parametrize("later", [b"short", noise(200_001, 1)], ids=["shrinks", "grows"])
def test_a_file_that_changes_is_never_confirmed_as_a_mixture(site, later):
    site.write({"file": noise(200_000)})
    folder = site.folder(is_source=True)
    entry = folder.stat("file")
    with folder.open(entry, whole=False) as reader:
        assert len(b"".join(map(bytes, reader.chunks(0, 100_000)))) == 100_000
        site.write({"file": later})
        is_kept = folder.store.traits.keeps_snapshots  # then the old version can still be read
        with contextlib.nullcontext() if is_kept else pytest.raises(SourceChanged):
            rest = b"".join(map(bytes, reader.chunks(100_000, 100_000)))
            reader.confirm()
        assert not is_kept or rest == noise(200_000)[100_000:]
    assert folder.stat("file").version != entry.version
    assert content_of(folder, folder.stat("file")) == later


def test_a_file_that_is_gone_has_vanished(site):
    site.write({"file": b"content", "other": b""})
    folder = site.folder(is_source=True)
    entry = folder.stat("file")
    assert not folder.store.writer(folder).remove([entry])  # as a move does
    with pytest.raises(Vanished):
        content_of(folder, entry)
