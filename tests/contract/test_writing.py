"""Writing, mending and removing. Every changing call is made twice, as it may be after a lost reply."""

import contextlib
import stat

import pytest

from efsync.config.options import Options
from efsync.core.errors import AlreadyThere, ItemError, SourceChanged, Unsupported
from efsync.core.model import Entry, Kind
from efsync.core.quantities import MIB
from efsync.stores.capabilities import HardLinks, MultipartStore
from efsync.stores.compare import Verdict, decide
from efsync.stores.context import Pace
from efsync.stores.memory import MemoryReader
from tests.support.trees import LONG_AGO_NS, is_hidden, noise

DIRECTORY = Entry("sub", Kind.DIRECTORY, 0, LONG_AGO_NS, stat.S_IFDIR | 0o750)


class Source(MemoryReader):
    def __init__(self, folder, content, when_confirmed=lambda: None, **fields):
        entry = Entry("source", Kind.FILE, len(content), LONG_AGO_NS, stat.S_IFREG | 0o640)
        super().__init__(entry._replace(**fields), folder, content)
        self.confirm_version = when_confirmed


def writer(folder):
    return folder.store.writer(folder)


def put(folder, name, content, **how):
    source = Source(folder, content, **how)
    writer(folder).put(name, source, folder.stat(name), Pace(folder.store.context))
    return source.entry


def verdict(folder, name, entry):
    return decide(entry, folder.describe(folder.stat(name)), Options(), folder.store.time_resolution())


def visible(site):
    return {name: content for name, content in site.read().items() if not is_hidden(name)}


def test_what_was_put_is_there_and_counts_as_unchanged(site):
    files = {"empty": b"", "a b+%20ü*[x]#?": b"odd", "large": noise(MIB + 1)}
    folder = site.folder()
    for name, content in [*files.items()] * 2:
        entry = put(folder, name, content)
        assert verdict(folder, name, entry) is Verdict.SAME
        assert not folder.differences(entry, folder.describe(folder.stat(name)))
        assert verdict(folder, name, entry._replace(mtime_ns=4 * 10**18)) is Verdict.COPY
    assert site.read() == files


def test_nothing_shows_before_the_source_is_confirmed(site):
    site.write({"file": b"old"})
    folder, seen = site.folder(), []
    put(folder, "file", noise(MIB), when_confirmed=lambda: seen.append(visible(site)))
    assert seen == [{"file": b"old"}]
    assert site.read() == {"file": noise(MIB)}


@pytest.mark.parametrize("error", [SourceChanged(), FileNotFoundError(2, "the source's own")], ids=repr)
def test_a_source_that_fails_leaves_no_trace(site, error):
    def fail():
        raise error

    site.write({"file": b"old"})
    folder = site.folder()
    for name in ("file", "new"):
        with pytest.raises(type(error)) as raised:
            put(folder, name, noise(MIB), when_confirmed=fail)
        assert raised.value is error
    assert site.read() == {"file": b"old"}


def test_no_overwrite_keeps_a_file_that_has_appeared(site):
    folder = site.folder(no_overwrite=True)
    site.write({"file": b"theirs"})
    with pytest.raises(AlreadyThere):
        writer(folder).put("file", Source(folder, b"ours"), None, Pace(folder.store.context))
    assert site.read() == {"file": b"theirs"}


def test_names_that_differ_in_case_are_kept_apart_or_refused(site):
    folder = site.folder()
    pace = Pace(folder.store.context)
    writer(folder).put("Twin", Source(folder, b"first"), None, pace)
    writer(folder).make_directory(DIRECTORY, None, None)
    attempts = [
        lambda: writer(folder).put("twin", Source(folder, b"second"), None, pace),
        lambda: writer(folder).make_directory(DIRECTORY._replace(name="SUB"), None, None),
    ]
    for attempt in attempts:
        with pytest.raises(ItemError, match="another one") if site.folds_case else contextlib.nullcontext():
            attempt()
    assert site.read() == {"Twin": b"first"} | ({} if site.folds_case else {"twin": b"second"})


def test_a_mode_is_mended_where_it_is_kept(site):
    folder = site.folder()
    wanted = put(folder, "file", b"content")._replace(mode=stat.S_IFREG | 0o700)
    old = folder.describe(folder.stat("file"))
    assert folder.differences(wanted, old) == ([] if old.mode is None else ["mode"])
    if folder.store.traits.keeps_snapshots:  # tar would restore the old mode, so it takes a new copy
        assert writer(folder).mend("file", wanted, old) is None
    elif old.mode is not None:
        assert writer(folder).mend("file", wanted, old)
        assert folder.describe(folder.stat("file")).mode == wanted.mode
    assert site.read() == {"file": b"content"}


def test_links_are_kept_as_the_traits_say(site):
    folder = site.folder()
    traits, link = folder.store.traits, {"kind": Kind.SYMLINK, "target": "../x", "mode": stat.S_IFLNK | 0o777}
    if traits.keeps_symlinks:
        put(folder, "link", b"../x", **link)
        with folder.open(folder.stat("link")) as reader:
            assert (reader.load().kind, reader.load().target) == (Kind.SYMLINK, "../x")
    else:
        with pytest.raises(Unsupported):
            put(folder, "link", b"../x", **link)
    put(folder, "file", b"content")
    assert isinstance(writer(folder), HardLinks) == traits.has_inodes
    assert not traits.has_inodes or [writer(folder).link("twin", "file") for _ in range(2)] == [
        True,
        True,
    ]
    assert site.read().get("twin") == (b"content" if traits.has_inodes else None)


def test_a_file_of_another_root_is_linked_over_an_older_one_where_links_exist(site):
    site.write({"file": b"new", "kept/file": b"older"})
    folder, store = site.folder(), site.store("/kept")
    store.inspect()
    linked = store.traits.is_file_system
    if isinstance(other := writer(site.enter(store)), HardLinks):
        assert [other.link_from(folder, "file") for _ in range(2)] == [linked, linked]
    assert site.read() == {"file": b"new", "kept/file": b"new" if linked else b"older"}


def test_a_directory_takes_a_files_place_and_goes_only_when_empty(site):
    site.write({"sub": b"a file", "sub2": b"kept"})
    root = site.folder()
    place = writer(root).make_directory(DIRECTORY, root.stat("sub"), None)
    inner = site.enter(root.store, place)
    names = ["*", "a&b<c", "kept"]
    for name in names:
        put(inner, name, b"x")
    assert writer(root).make_directory(DIRECTORY, None, None).path == place.path == "sub"
    assert root.stat("sub").kind is Kind.DIRECTORY

    doomed = [inner.stat(name) for name in names[:2]]
    assert not writer(inner).remove(doomed) and not writer(inner).remove(doomed)
    writer(root).remove([DIRECTORY])
    assert site.read() == {"sub/kept": b"x", "sub2": b"kept"}
    assert not writer(inner).remove([inner.stat("kept")])
    assert not writer(root).remove([DIRECTORY]) and not writer(root).remove([DIRECTORY])
    assert root.stat("sub") is None


def test_a_name_is_objected_to_or_kept_exactly(site):
    folder, name = site.folder(), "latin\udce9"
    objection = folder.why_unwritable(name, Entry(name, Kind.FILE), None)
    assert bool(objection) != folder.store.traits.has_inodes
    if not objection:
        put(folder, name, b"x")
        assert site.read() == {name: b"x"}
    if not folder.store.traits.is_object_store:  # There, ".." is only a part of a key.
        assert folder.why_unwritable("..", DIRECTORY, None)


def test_parts_resume_and_show_only_when_committed(site):
    folder, content = site.folder(part_size=5 * MIB), noise(5 * MIB + 7)
    source, pace = Source(folder, content), Pace(folder.store.context)
    if not isinstance(folder.store, MultipartStore):
        return  # It is never asked for parts.
    parts = folder.store.multipart(folder)
    dropped, partial = (parts.begin(name, source).partial for name in ("dropped", "big"))
    last = [parts.put_part("big", partial, partial.extent(2), source, pace) for _ in range(2)][-1]

    folder = site.folder(part_size=5 * MIB)
    later = folder.store.multipart(folder)
    resumed = later.resume("big", partial, [last])
    kept = [*resumed.kept, *(later.check_part("big", partial, part, source) for part in resumed.doubtful)]
    assert [(part.number, part.size) for part in kept] == [(2, last.size)]
    first = later.put_part("big", partial, partial.extent(1), source, pace)
    assert first.size + last.size == len(content) and not visible(site)
    later.commit("big", partial, [first, *kept], source)
    for _ in range(2):
        later.abort("dropped", dropped.token)
    assert site.read() == {"big": content}
    assert verdict(folder, "big", source.entry) is Verdict.SAME
