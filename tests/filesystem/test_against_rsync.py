"""Random trees, changed at random: after each copy, rsync must find nothing to do."""

import os
import random
import shutil
import stat
import subprocess

import pytest

from tests.support import needs, trees
from tests.support.sampling import sample, seed

# So few that they collide, and entries change their kind.
NAMES = ["a", "b", "c", "a.b", "é", "\udcff\n"]


class Gardener:
    """Makes random changes to one tree."""

    def __init__(self, root, rng):
        self.root, self.rng = root, rng

    def change(self, times):
        changes = [self.add_file] * 4 + [self.add_directory] * 3 + [self.add_hard_link] * 2
        changes += [
            self.add_symlink,
            self.add_fifo,
            self.rewrite,
            self.chmod,
            self.chown,
            self.move,
            self.vacate,
        ]
        for _ in range(times):
            self.rng.choice(changes)()

    def pick(self, *kinds):
        found = [
            name for name, status in trees.walk(self.root).items() if stat.S_IFMT(status.st_mode) in kinds
        ]
        return self.root / self.rng.choice(found) if found else None

    def vacate(self):
        """Choose a name and remove whatever has it."""
        folder = self.rng.random() < 0.9 and self.pick(stat.S_IFDIR)
        path = (folder or self.root) / self.rng.choice(NAMES)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        return path

    def fill(self, path, size):
        path.write_bytes(self.rng.randbytes(size))
        trees.set_mtime(path, self.rng.randrange(2 * 10**18))

    def add_file(self):
        self.fill(self.vacate(), self.rng.choice([0, 1, 1, 5000, 65_536, 150_000]))

    def add_directory(self):
        self.vacate().mkdir()

    def add_symlink(self):
        self.vacate().symlink_to(self.rng.choice([*NAMES, "..", "a/b"]))

    def add_fifo(self):
        os.mkfifo(self.vacate())

    def add_hard_link(self):
        path = self.vacate()
        if original := self.pick(stat.S_IFREG):
            os.link(original, path)

    def rewrite(self):
        if path := self.pick(stat.S_IFREG):
            self.fill(path, path.stat().st_size)

    def chmod(self):
        if path := self.pick(stat.S_IFREG, stat.S_IFDIR):
            path.chmod(self.rng.choice([0o700, 0o750, 0o777, 0o1777, 0o2755, 0o4711]))

    def chown(self):
        path, owner = self.pick(stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK), self.rng.choice([0, 1234])
        if path and os.geteuid() == 0:
            os.lchown(path, owner, 5678)

    def move(self):
        target = self.vacate()
        path = self.pick(stat.S_IFREG, stat.S_IFDIR)
        if path and not target.is_relative_to(path):
            path.rename(target)


@pytest.mark.parametrize("case", sample(50, 3))
@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_rsync_finds_no_difference(copy, efsync, src, dst, case):
    rsync, rng = needs.program("rsync"), random.Random(f"{seed()} {case}")
    plots = [trees.write(src / f"plot{number}", {}) for number in range(8)]

    for generation in range(4):
        for plot in plots:
            Gardener(plot, rng).change(12 if generation else 40)
            if generation == 3:  # Someone else has been at the destination too.
                Gardener(dst / plot.name, rng).change(6)
        if generation == 0:
            trees.settle(src)
        copy(
            src,
            dst,
            "--delete",
            "--part-size=64K",
            f"-P{rng.randint(1, 3)}",
            f"--threads={rng.choice([1, 8])}",
        )
        check = [rsync, "-aHnic", "--delete", "--modify-window=-1", f"{src}/", f"{dst}/"]
        assert subprocess.check_output(check).decode(errors="replace") == ""
        trees.assert_mirror(src, dst)

    before = trees.stamps(dst)
    assert copy(src, dst, "--delete").counts("copied", "mended", "deleted") == (0, 0, 0)
    assert trees.stamps(dst) == before
    efsync("verify", src, dst)
