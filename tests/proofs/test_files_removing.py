"""move and rm between file systems, killed or failed at every step."""

import os
import shutil

import pytest

from tests.proofs.file_steps import DATA_PATHS, SHARDS, Job, in_shards, sweep_faults, sweep_kills
from tests.support import trees
from tests.support.trees import HardLink, Symlink

pytestmark = pytest.mark.timeout(1800)

SOURCE = {
    "new/sub/small": "fresh",
    "new/sub/second": "the first file of a run goes the general way",
    "new/link": Symlink("sub"),
    "new/empty": None,
    "new/twin": "two names",
    "old/twin": HardLink("new/twin"),
    "old/big": trees.noise(150_000),
    "old/in disguise": "source",
    "old/same": "same",
}
BEFORE = {"old/in disguise": b"other!", "old/same": b"same"}


def write_old(root, entries):
    shutil.rmtree(root, ignore_errors=True)
    for name in trees.walk(trees.write(root, entries)):
        trees.set_mtime(root / name)


def contents(root):
    return {name: entry[:2] for name, entry in trees.snapshot(root).items() if not trees.is_hidden(name)}


class Move(Job):
    """One file that DST has already, and one that only seems so by its size and mtime."""

    own_kinds = ("remove", "rename", "sync", "stat", "read")

    def __init__(self, efsync, src, dst, data_path, overwrite):
        flags = ["--part-size=64K", "--threads=1", *["--overwrite"] * overwrite]
        super().__init__(efsync, ["move", src, dst, *flags], data_path)
        # By default, a move replaces a file only if the source starts with its content.
        self.old = BEFORE if overwrite else BEFORE | {"old/in disguise": b"sour"}
        self.src, self.dst = self.roots = src, dst

    def lay_out(self):
        write_old(self.src, SOURCE)
        write_old(self.dst, self.old)
        self.original, self.wanted, self.before = trees.snapshot(self.src), *map(contents, self.roots)

    def assert_no_harm(self):
        """Every entry is whole in at least one place, and no name shows a wrong file."""
        left, arrived = map(contents, self.roots)
        assert [
            name for name, it in self.wanted.items() if it not in (left.get(name), arrived.get(name))
        ] == []
        assert left.items() <= self.wanted.items()
        assert arrived.items() <= self.wanted.items() | self.before.items()

    def assert_done(self):
        assert os.listdir(self.src) == []
        # Where the sides share a name, a probe changes both directories' mtimes, and an interruption loses them.
        trees.set_mtime(self.dst / "old")
        assert trees.snapshot(self.dst) == self.original


class Remove(Job):
    def __init__(self, efsync, target):
        super().__init__(efsync, ["rm", "-r", "--yes", target, "--threads=1"], DATA_PATHS[0])
        self.target, self.roots = target, [target.parent]
        self.beside = {"target2/f": b"precious", "target.txt": b"precious"}

    def facets(self, step, side):
        return (step.path.count("/"),)

    def lay_out(self):
        write_old(self.target.parent, self.beside)
        trees.write(self.target, SOURCE | {"out": Symlink("../target2"), "twin": HardLink("../target.txt")})
        self.wanted = contents(self.target.parent)

    def assert_no_harm(self):
        assert contents(self.target.parent).items() <= self.wanted.items()
        assert trees.read(self.target.parent).items() >= self.beside.items()

    def assert_done(self):
        assert not self.target.exists() and trees.read(self.target.parent) == self.beside


@pytest.fixture
def moves(efsync, tmp_path, efs):
    """Onto a network mount, and off it."""
    return [
        Move(efsync, tmp_path / "src", efs.path / "dst", DATA_PATHS[0], overwrite=False),
        Move(efsync, efs.path / "src", tmp_path / "dst", DATA_PATHS[-1], overwrite=True),
    ]


@in_shards
def test_a_move_is_killed_before_each_change(moves, shard):
    sweep_kills(moves, shard)


@in_shards
def test_each_file_call_of_a_move_fails_in_turn(moves, shard):
    sweep_faults(moves, shard)


def test_rm_is_killed_before_each_change(efsync, tmp_path):
    for shard in range(SHARDS):
        sweep_kills([Remove(efsync, tmp_path / "above/target")], shard)
