"""An archive on a cluster."""

from tests.packs.archives import SMALL_PACKS, assert_same_tree, awkward_tree, restored, snapshots_of
from tests.support import trees


def test_workers_pack_restore_and_move_a_tree(cluster, efsync, tmp_path):
    src, url = awkward_tree(tmp_path / "src"), f"pack:{tmp_path}/archive"
    on_cluster = "--scheduler", cluster.address
    efsync("copy", src, url, *SMALL_PACKS, *on_cluster)
    assert_same_tree(src, out := restored(efsync, url, tmp_path / "out", *on_cluster))
    efsync("move", trees.write(src, {"new": "new"}), url, *SMALL_PACKS, *on_cluster)
    assert (trees.read(src), len(snapshots_of(efsync, url))) == ({}, 2)
    assert trees.read(restored(efsync, url, tmp_path / "later")) == trees.read(out) | {"new": b"new"}
