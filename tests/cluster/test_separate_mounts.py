"""Hosts that mount one file system have device numbers and caches of their own."""

import contextlib

from tests.cluster.clusters import after_mounting
from tests.cluster.samples import IN_PARTS, varied_tree
from tests.support import needs, trees
from tests.support.mounts import slowfs


def test_hosts_with_stale_caches_make_an_exact_mirror(efsync, empty_cluster, tmp_path):
    needs.fuse()
    src, backing, efs = varied_tree(tmp_path / "src"), tmp_path / "backing", tmp_path / "efs"
    for number in range(12):
        trees.write(src, {f"l{number}/a": b"old", f"l{number}/b": trees.HardLink(f"l{number}/a")})
    with contextlib.ExitStack() as stack:
        _, *own = (stack.enter_context(slowfs(backing, tmp_path / name)) for name in ("efs", "one", "two"))
        workers = empty_cluster.add_workers(
            *({"prefix": after_mounting("mount", "--bind", mount.path, efs)} for mount in own)
        )
        stack.callback(empty_cluster.remove, *workers)
        job = ("copy", src, efs / "dst", "--delete", IN_PARTS, "--scheduler", empty_cluster.address, "--json")
        efsync(*job)
        trees.assert_mirror(src, backing / "dst")
        assert all(mount.changing_requests() for mount in own)

        # Rewritten in place, so that no directory of the source gets a new mtime.
        for path in [*src.glob("d*/e*/f*1"), *src.glob("l*/a"), src / "large"]:
            path.write_bytes(path.read_bytes() + b"new")
        efsync(*job)
        trees.assert_mirror(src, backing / "dst")
