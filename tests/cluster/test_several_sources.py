"""Several sources on a cluster."""

from tests.support import trees


def test_a_move_takes_only_what_is_named(cluster, efsync, tmp_path):
    src = trees.write(tmp_path / "src", {"one/a": "a", "one/dir/x": "x", "one/unnamed": "u", "two/b": "b"})
    dst = trees.write(tmp_path / "dst", {"foreign": "spared"})
    efsync("move", "one/a", "one/dir", "two/b", dst, "--scheduler", cluster.address, cwd=src)
    assert trees.read(dst) == {"a": b"a", "dir/x": b"x", "b": b"b", "foreign": b"spared"}
    assert trees.read(src) == {"one/unnamed": b"u"}
    efsync("copy", "-t", src / "flat", "a", "dir/x", "--scheduler", cluster.address, cwd=dst)
    assert trees.read(src / "flat") == {"a": b"a", "x": b"x"}
