"""The two paths make the same tree and report the same counts, on random trees with random changes."""

import os
import random
import shutil

import pytest

from tests.support import trees
from tests.support.sampling import seed, soaking

PYTHON = {"EFSYNC_PURE_PYTHON": "1"}
NAMES = ["a", "b", "c.txt", "a b", "ü", os.fsdecode(b"\xff"), ".efsync-mine", "z" * 255]
MODES = [0o644, 0o644, 0o600, 0o444, 0o777, 0o4755]
TIMES = [0, -(10**9) - 1, 10**18, trees.LONG_AGO_NS, trees.LONG_AGO_NS + 1, 10**19]
COUNTS = ("copied", "skipped", "deleted", "failed", "bytes")


def change(root, chance):
    """Makes, replaces, alters or removes one entry."""
    folders = [root, *(root / name for name in trees.walk(root))]
    path = chance.choice([one for one in folders if one.is_dir() and not one.is_symlink()]) / chance.choice(
        NAMES
    )
    if not os.path.lexists(path) or chance.random() < 0.3:
        replace(path, chance)
    elif (roll := chance.random()) < 0.3 and not path.is_symlink() and path.is_file():
        path.chmod(chance.choice(MODES))
    elif roll < 0.6 and os.geteuid() == 0:
        os.chown(path, chance.choice([0, 1234]), chance.choice([0, 5678]), follow_symlinks=False)
    else:
        trees.set_mtime(path, chance.choice(TIMES))


def replace(path, chance):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    kind = chance.choice(["file"] * 5 + ["folder", "folder", "symlink", "hard link", "sparse", "nothing"])
    files = sorted(one for one in path.parent.iterdir() if one.is_file() and not one.is_symlink())
    if kind == "file":
        path.write_bytes(chance.randbytes(chance.choice([0, 1, 5, 5, 4096, 300_000])))
    elif kind == "folder":
        path.mkdir()
    elif kind == "symlink":
        path.symlink_to(chance.choice(NAMES))
    elif kind == "hard link" and files:
        os.link(chance.choice(files), path)
    elif kind == "sparse":
        path.touch()
        os.truncate(path, 100_000)


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
@pytest.mark.parametrize("history", range(20 if soaking() else 1))
def test_random_histories_end_alike(extension, copy, src, dst, history):
    chance = random.Random(f"{seed()} {history} {dst.parent.name == 'efs'}")
    for changes in (120, 40, 40, 0):
        for _ in range(changes):
            change(src, chance)
        flags = ["--delete", "--allow-empty-source", "--force", "--verbose"]
        results = [copy(src, dst / "native", *flags), copy(src, dst / "python", *flags, env=PYTHON)]
        trees.assert_mirror(src, dst / "native")
        trees.assert_mirror(src, dst / "python")
        native, python = (
            (result.counts(*COUNTS), sorted((event["action"], event["path"]) for event in result.of("file")))
            for result in results
        )
        assert native == python
        assert bool(native[1]) == bool(changes)


def test_changes_are_found_in_every_share_of_a_big_directory(extension, copy, src, dst):
    trees.write(src, {f"f{n:04}": b"" for n in range(2500)})
    assert copy(src, dst).counts("copied") == (2500,)
    trees.write(src, {f"f{n:04}": "changed" for n in range(0, 2500, 100)})
    assert copy(src, dst).counts("copied", "skipped") == (25, 2475)
    trees.assert_mirror(src, dst)


def test_only_the_python_path_says_that_it_lacks_the_extension(data_path, efsync, src, dst):
    trees.write(src, {"f": "content"})
    results = [efsync("--version"), efsync("copy", src, dst), efsync("doctor")]
    assert ["EFSYNC_PURE_PYTHON=1" in result.output for result in results] == [data_path == "python"] * 3


DEEP_CHANGES = {
    "content": lambda src, dst: (src / "f").write_text("other"),
    "file mode": lambda src, dst: (src / "f").chmod(0o600),
    "directory mode": lambda src, dst: src.chmod(0o700),
    "directory mtime": lambda src, dst: trees.set_mtime(src.parent / "empty"),
    "missing": lambda src, dst: (dst / "f").unlink(),
    "extra": lambda src, dst: (dst / "extra").touch(),
    "hard link": lambda src, dst: ((src / "g").unlink(), os.link(src / "f", src / "g")),
    "symlink": lambda src, dst: ((src / "link").unlink(), (src / "link").symlink_to("g")),
}


def test_a_change_deep_inside_an_otherwise_equal_subtree_is_found(extension, copy, src, dst):
    """Every mtime that the change moved is put back, so that nothing else gives it away."""

    def equalise_times(*roots):
        for path in (root / name for root in roots for name in trees.walk(root)):
            if path.name != "empty" and (path.name != "f" or path.read_text() == "content"):
                trees.set_mtime(path)

    inside = {"b/c/f": "content", "b/c/g": "content", "b/c/link": trees.Symlink("f"), "b/empty": None}
    for name in [*DEEP_CHANGES, "untouched"]:
        trees.write(src / name, inside)
    equalise_times(src)
    copy(src, dst)
    for name, make in DEEP_CHANGES.items():
        make(src / name / "b/c", dst / name / "b/c")
    equalise_times(src, dst)
    summary = copy(src, dst, "--delete").summary
    assert summary["copied"] + summary["skipped"] == 3 * (len(DEEP_CHANGES) + 1)
    trees.assert_mirror(src, dst)
