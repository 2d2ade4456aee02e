"""Several names of one file stay one file."""

import os
from collections import Counter

from tests.support import trees
from tests.support.intercept import is_a, kill_at
from tests.support.trees import HardLink, Symlink


def test_names_in_directories_of_different_workers_share_an_inode(copy, src, dst):
    trees.write(src, {"d0/f": trees.noise(1000), "d0/big": trees.noise(200_000)})
    trees.write(src, {f"d{n}/{name}": HardLink(f"d0/{name}") for n in range(1, 20) for name in ("f", "big")})
    first = copy(src, dst, "-P4", "--part-size=64K")
    assert first.counts("copied", "bytes") == (40, 201_000)
    trees.assert_mirror(src, dst)

    before = trees.stamps(dst)
    assert copy(src, dst, "-P4").counts("copied", "skipped") == (0, 40)
    assert trees.stamps(dst) == before


def test_past_the_link_limit_a_fresh_copy_starts_the_next_group(copy, efsync, src, efs):
    trees.write(src, {"d0/0": "x"} | {f"d{n % 4}/{n}": HardLink("d0/0") for n in range(1, 200)})
    assert copy(src, efs.path).counts("copied", "failed") == (200, 0)
    assert trees.read(efs.backing) == trees.read(src)
    assert len(Counter((efs.backing / name).stat().st_ino for name in trees.read(src))) == 2

    before = trees.stamps(efs.backing)
    assert copy(src, efs.path).counts("copied", "skipped") == (0, 200)
    assert trees.stamps(efs.backing) == before
    efsync("verify", src, efs.path)


def test_a_new_name_of_an_unchanged_file_is_linked_to_it(copy, src, dst):
    trees.write(src, {"m/f": "content"})
    copy(src, dst)
    trees.write(src, {"a/before": HardLink("m/f"), "z/after": HardLink("m/f")})
    result = copy(src, dst, "-v")
    assert result.counts("copied", "skipped", "bytes") == (2, 1, 0)
    assert {(event["action"], event["path"]) for event in result.of("file")} == {
        ("linked", "a/before"),
        ("linked", "z/after"),
    }
    trees.assert_mirror(src, dst)


def test_a_changed_file_is_changed_under_all_its_names(copy, src, dst):
    trees.write(src, {"a/f": "old", "b/f": HardLink("a/f"), "c": HardLink("a/f")})
    copy(src, dst)
    (src / "c").write_text("newer")
    assert copy(src, dst).counts("copied", "bytes") == (3, 5)
    trees.assert_mirror(src, dst)


def test_equal_copies_are_joined_when_the_source_has_joined_them(copy, src, dst):
    trees.write(src, {"a": "x", "b": HardLink("a")})
    trees.write(dst, {"a": "x", "b": "x"})
    for path in (src / "a", dst / "a", dst / "b"):
        trees.set_mtime(path)
    copy(src, dst)
    trees.assert_mirror(src, dst)


def test_names_that_the_source_has_parted_get_their_own_modes(copy, src, dst):
    trees.write(src, {"a": "x", "b": "x"})
    trees.write(dst, {"a": "x", "b": HardLink("a")})
    for path in (src / "a", src / "b", dst / "a"):
        trees.set_mtime(path)
    (src / "b").chmod(0o600)
    copy(src, dst)
    trees.assert_mirror(src, dst)


def test_linked_symlinks_and_fifos_stay_linked(copy, src, dst):
    os.mkfifo(src / "fifo")
    trees.write(src, {"link": Symlink("nowhere"), "d/link": HardLink("link"), "d/fifo": HardLink("fifo")})
    copy(src, dst)
    trees.assert_mirror(src, dst)


def test_links_are_completed_after_a_kill(copy, efsync, src, dst):
    trees.write(src, {"d0/f": "x"} | {f"d{n}/f": HardLink("d0/f") for n in range(1, 8)})
    assert kill_at(efsync, ["copy", src, dst], [dst], is_a("link"), 3)
    copy(src, dst)
    trees.assert_mirror(src, dst)


def test_a_snapshot_that_shares_inodes_with_dst_is_never_changed(copy, src, dst):
    """Backups made with `cp -al` have names outside DST."""
    trees.write(src, {"mode": "x", "content": "y", "twin1": "z", "twin2": HardLink("twin1")})
    copy(src, dst / "today")
    trees.write(dst, {f"yesterday/{name}": HardLink(f"today/{name}") for name in os.listdir(src)})
    yesterday = trees.snapshot(dst / "yesterday")
    (src / "mode").chmod(0o600)
    (src / "twin1").chmod(0o600)
    (src / "content").write_text("changed")

    copy(src, dst / "today")
    trees.assert_mirror(src, dst / "today")
    assert trees.snapshot(dst / "yesterday") == yesterday


def test_an_excluded_name_does_not_hold_back_the_others(copy, src, dst):
    trees.write(src, {"a.tmp": "x", "b": HardLink("a.tmp"), "c": HardLink("a.tmp")})
    copy(src, dst, "--exclude", "*.tmp")
    assert trees.read(dst) == {"b": b"x", "c": b"x"}
    assert (dst / "b").samefile(dst / "c")


def test_no_overwrite_neither_replaces_a_kept_name_nor_links_to_it(copy, src, dst):
    trees.write(src, {"a": "source", "b": HardLink("a"), "c": HardLink("a")})
    trees.write(dst, {"b": "kept"})
    copy(src, dst, "--no-overwrite")
    assert trees.read(dst) == {"a": b"source", "b": b"kept", "c": b"source"}
