"""Damaged and hostile archives."""

import gzip
import io
import json
import tarfile
from contextlib import closing

import pytest
from hypothesis import strategies as st

from efsync.config.locations import parse_location
from efsync.core.errors import FatalError
from efsync.core.model import WHOLE, Kind, Place
from efsync.stores import open_store
from efsync.stores.base import Remarks
from efsync.stores.context import StoreContext
from tests.packs.archives import SMALL_PACKS, flip_bit_in, packs_in, restored, row, write_archive
from tests.support import trees
from tests.support.trees import noise
from tests.units.fuzzing import attempt, fuzz

ROOT = row("", "", "d")


def test_a_damaged_member_fails_by_name_and_is_never_published(efsync, tmp_path):
    files = {
        "good": noise(900, 1),
        "bad": noise(900, 2),
        "large": noise(6 << 20),
        "d/lost": noise(6 << 20, 3),
    }
    src, archive, out = trees.write(tmp_path / "src", files), tmp_path / "archive", tmp_path / "out"
    url = f"pack:{archive}"
    efsync("move", src, url, *SMALL_PACKS)
    flip_bit_in(archive, files["bad"])
    flip_bit_in(archive, files["large"][-100:])
    next(pack for pack in packs_in(archive) if files["d/lost"][:99] in pack.read_bytes()).unlink()

    errors = efsync("move", url, out, "--json", *SMALL_PACKS, code=1).of("error")
    assert sorted(error["path"] for error in errors) == ["bad", "d/lost", "large"]
    assert trees.read(out) == {"good": files["good"]}
    assert sorted(efsync("ls", "-r", url).stdout.split()) == ["bad", "d/", "d/lost", "large"]
    assert efsync("copy", f"{url}/bad", "-", code=1).stdout == ""
    assert (
        "differs bad (content"
        in efsync("verify", trees.write(src, files), url, "--include=bad", code=None).stdout
    )

    assert "bad: it is damaged" in efsync("snapshots", url, "--rebuild", code=1).stderr
    assert "it is damaged" in efsync("copy", f"{url}/bad", out, code=1).stderr


@pytest.mark.parametrize(
    "rows",
    [
        [row("", "..", "d"), row("..", "escaped")],
        [row("", "../escaped")],
        [row("", "x", "l", target="../outside"), row("", "x", "d"), row("x", "escaped")],
        [row("", "x", needs=["../../outside/file"])],
    ],
    ids=["dots", "slash", "link and directory", "pack"],
)
def test_a_hostile_index_is_refused(efsync, tmp_path, rows):
    write_archive(tmp_path / "archive", [ROOT, *rows])
    (tmp_path / "outside").mkdir()
    assert "is damaged" in efsync("copy", "pack:archive", "out", cwd=tmp_path, code=1).stderr
    assert not list(tmp_path.rglob("escaped"))


def test_nothing_is_written_through_a_link_or_with_privileges(efsync, tmp_path):
    capability = {"security.capability": "AQAAAoAAAAAAAAAAAAAAAAAAAAA="}
    setuid = [*row("", "setuid", xattrs=capability)[:5], 0o4755, 0, 0, *row("", "", xattrs=capability)[8:]]
    write_archive(
        tmp_path / "archive", [ROOT, setuid, row("", "x", "l", target="../outside"), row("x", "escaped")]
    )
    (tmp_path / "outside").mkdir()
    assert "capabilities" in efsync("copy", "pack:archive", "out", cwd=tmp_path).stderr
    assert {name: entry.mode for name, entry in trees.snapshot(tmp_path / "out").items()} == {
        "setuid": 0o755,
        "x": 0o777,
    }
    assert not list(tmp_path.rglob("escaped"))


def test_a_rebuild_leaves_out_unsafe_members(efsync, tmp_path):
    archive = write_archive(tmp_path / "archive", [ROOT])
    members = {
        "../up": tarfile.REGTYPE,
        "/top": tarfile.REGTYPE,
        "device": tarfile.CHRTYPE,
        "hard": tarfile.LNKTYPE,
    }
    with tarfile.open(packs_in(archive)[0], "w") as tar:
        for name, kind in (
            members | {"link": tarfile.SYMTYPE, "link/in": tarfile.REGTYPE, "fine": tarfile.REGTYPE}
        ).items():
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, "../outside"
            tar.addfile(info, io.BytesIO())
    errors = efsync("snapshots", f"pack:{archive}", "--rebuild", "--json", code=1).of("error")
    assert {error["path"] for error in errors} >= set(members)
    assert list(trees.walk(restored(efsync, f"pack:{archive}", tmp_path / "out"))) == ["fine", "link"]


def walk(archive):
    """Every path that the store shows."""
    with closing(open_store(parse_location(f"pack:{archive}"), StoreContext(read_only=True), True)) as store:
        found, waiting = [], [""] * bool(store.inspect())
        while waiting:
            path = waiting.pop()
            with store.folder(Place(path, path), Remarks()) as folder:
                for entry in folder.entries(folder.scan(WHOLE)):
                    found.append(f"{path}/{entry.name}".lstrip("/"))
                    waiting += found[-1:] * (entry.kind is Kind.DIRECTORY)
                    assert entry.name not in ("", ".", "..") and not {"/", "\0"} & set(entry.name)
        return sorted(found)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(bytes(9 << 20)), "unpacks to more"),
        (bytes(9 << 20), "larger than"),
        (gzip.compress(b"[" * 99_999), "nested"),
    ],
    ids=["bomb", "large", "deep"],
)
def test_an_oversized_snapshot_is_refused(tmp_path, content, message):
    trees.write(write_archive(tmp_path, [ROOT]), {"snapshots/0000000001.json.gz": content})
    with pytest.raises(FatalError, match=message):
        walk(tmp_path)


ROWS = [ROOT, row("", "d", "d"), row("", "f", xattrs={"user.a": "YQ=="}), row("d", "l", "l", target="x")]
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats()
    | st.sampled_from(["", "..", "a/b", "\0", "\ud800", "d", "l", "-"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["target", "xattrs", "needs", "a"]), inner)
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzed")


def test_any_value_in_the_index_is_read_or_refused(scratch):
    @fuzz(st.integers(1, 3), st.integers(0, 13), VALUES)
    def in_a_row(number, field, value):
        rows = [list(each) for each in ROWS]
        rows[number][field] = value
        attempt(FatalError, walk, write_archive(scratch, rows))

    @fuzz(st.sampled_from(["number", "time_ns", "newest_writer", "levels", 0, 1, 2, 3]), VALUES)
    def in_the_snapshot(field, value):
        path = write_archive(scratch, ROWS) / "snapshots/0000000001.json.gz"
        snapshot = json.loads(gzip.decompress(path.read_bytes()))
        (snapshot["levels"][0][1][0] if isinstance(field, int) else snapshot)[field] = value
        path.write_bytes(gzip.compress(json.dumps(snapshot).encode()))
        attempt(FatalError, walk, scratch)

    in_a_row()
    in_the_snapshot()


def test_damage_to_any_byte_of_the_index_is_refused_or_changes_nothing(scratch):
    @fuzz(
        st.sampled_from(["index", "snapshots"]), st.integers(0, 999), st.binary(max_size=3), st.integers(0, 3)
    )
    def damage(folder, at, inserted, removed):
        [path] = (write_archive(scratch, ROWS) / folder).iterdir()
        data = path.read_bytes()
        at %= len(data)
        path.write_bytes(data[:at] + inserted + data[at + removed :])
        assert attempt(FatalError, walk, scratch) in (None, ["d", "d/l", "f"])

    damage()
