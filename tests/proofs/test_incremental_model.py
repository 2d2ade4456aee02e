"""Seeded edits, renames and kills. After each, an incremental pass must leave what a run by content leaves."""

import os
import random
import shutil
import time

import pytest

import efsync as library
from tests.support import trees
from tests.support.intercept import CHANGING, is_a, kill_at

SEEDS = sorted({14, *range(int(os.environ.get("EFSYNC_TEST_SEEDS", "2")))})  # 14 swaps hard links in a pass
ROUNDS = 14
NAMES = "abc"  # few, so that they collide


class Editor:
    """Files have one size and one mtime, so that only their ctimes and inodes can tell them apart."""

    def __init__(self, root, seed):
        self.root, self.random, self.log = root, random.Random(seed), []

    def paths(self, directories):
        found = sorted(self.root.rglob("*"))
        return [path for path in found if (path.is_dir() and not path.is_symlink()) == directories]

    def any_path(self):
        parent = self.random.choice([self.root, *self.paths(True)])
        return parent / self.random.choice(NAMES + NAMES.upper())

    def fill(self, path):
        path.write_bytes(self.random.randbytes(8))
        trees.set_mtime(path)

    def create(self):
        if not os.path.lexists(path := self.any_path()):
            self.fill(path)

    def make_tree(self):
        if not os.path.lexists(path := self.any_path()):
            (path / "a").mkdir(parents=True)
            for name in ("a/b", "b"):
                self.fill(path / name)

    def rewrite(self):
        if files := [path for path in self.paths(False) if not path.is_symlink()]:
            self.fill(self.random.choice(files))

    def change_mode(self):
        if (path := self.any_path()).exists() and not path.is_symlink():
            path.chmod(self.random.choice([0o700, 0o750, 0o755]))

    def remove(self):
        if (path := self.any_path()).is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif os.path.lexists(path):
            path.unlink()

    def link(self):
        if not os.path.lexists(path := self.any_path()) and (files := self.paths(False)):
            os.link(self.random.choice(files), path, follow_symlinks=False)

    def symlink(self):
        if not os.path.lexists(path := self.any_path()):
            path.symlink_to("no/" + self.random.choice(NAMES))

    def rename(self):
        old, new = self.any_path(), self.any_path()
        if os.path.lexists(old) and not os.path.lexists(new) and not new.is_relative_to(old):
            old.rename(new)

    def swap(self):
        paths = self.paths(self.random.random() < 0.7)
        one, other = self.random.sample(paths, 2) if len(paths) > 1 else (self.root, self.root)
        if not (one.is_relative_to(other) or other.is_relative_to(one)):
            one.rename(self.root / "aside")
            other.rename(one)
            (self.root / "aside").rename(other)

    def edit(self, times):
        steps = [self.create, self.make_tree, self.rewrite, self.change_mode, self.remove, self.link]
        for step in self.random.choices([*steps, self.symlink, self.rename, self.rename, self.swap], k=times):
            self.log.append(step.__name__)
            step()


@pytest.mark.parametrize("seed", SEEDS)
def test_passes_leave_what_a_comparison_of_content_leaves(efsync, tmp_path, seed):
    src, dst, twin = trees.write(tmp_path / "src", {"anchor": "x"}), tmp_path / "dst", tmp_path / "twin"
    editor, chance = Editor(src, seed), random.Random(seed).random
    common = {"state_dir": efsync.state_dir, "scheduler": "inline"}
    for _ in range(8):
        editor.make_tree()

    def edit_after_the_scan(event):
        if isinstance(event, library.Start):
            editor.edit(3)

    library.copy(src, dst, delete=True, incremental=True, **common)
    for _ in range(ROUNDS):
        editor.edit(editor.random.randint(1, 4))
        time.sleep(0.06 * (chance() < 0.8))  # only the clock makes a ctime old enough to be trusted
        if (trouble := chance()) < 0.12:
            arguments = ["copy", src, dst, "--delete", "--incremental", "--scheduler", "inline"]
            editor.log.append(
                f"killed at {kill_at(efsync, arguments, [dst], is_a(*CHANGING), int(chance() * 8))}"
            )
            editor.edit(2)
        elif trouble < 0.35:
            editor.log.append("during a pass:")
            library.copy(src, dst, delete=True, incremental=True, on_event=edit_after_the_scan, **common)
            editor.edit(2)
            time.sleep(0.06)
        editor.log.append("pass")
        assert library.copy(src, dst, delete=True, incremental=True, **common).errors == [], editor.log
        assert library.copy(src, twin, delete=True, checksum=True, **common).ok
        try:
            trees.assert_mirror(twin, dst)
        except AssertionError as error:
            pytest.fail(f"{error}\nafter {editor.log}")
