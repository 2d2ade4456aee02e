"""One host lists a directory, and another, with caches of its own, looks at the names."""

from contextlib import closing

from efsync.config.locations import parse_location
from efsync.core.model import Listing, Place
from efsync.stores import open_store
from efsync.stores.context import StoreContext
from efsync.work.outcome import Outcome
from tests.support import mounts, needs, trees


def test_a_listed_name_is_found_where_it_is_remembered_as_missing(tmp_path):
    needs.fuse()
    with mounts.slowfs(tmp_path / "backing", tmp_path / "efs", read_ms=0, write_ms=0) as mount:
        assert not (mount.path / "empty").exists() and not (mount.path / "file").exists()
        trees.write(mount.backing, {"empty": None, "file": b"x"})
        store = open_store(parse_location(str(mount.path)), StoreContext(other_hosts=True), False)
        with closing(store), closing(store.folder(Place("", ""), Outcome())) as folder:
            found = folder.entries(Listing(["empty/", "file"]))
    assert [entry.name for entry in found] == ["empty", "file"]
