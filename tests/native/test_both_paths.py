"""The two paths do and report the same, on random trees with random changes and random flags."""

import csv
import os
import random
import shutil
import subprocess

import pytest

from tests.support import trees
from tests.support.intercept import intercept
from tests.support.sampling import seed, soaking

PYTHON = {"EFSYNC_PURE_PYTHON": "1"}
NAMES = ["a", "b", "c.txt", "d.txt", "a b", "ü", os.fsdecode(b"\xff"), ".efsync-mine", "z" * 255]
MODES = [0o644, 0o644, 0o600, 0o444, 0o777, 0o4755]
TIMES = [0, -(10**9) - 1, 10**18, trees.LONG_AGO_NS, trees.LONG_AGO_NS + 1, 10**19]

# A run takes at most one flag of each group.
SELECTING = [
    ["--exclude=b", "--exclude=/a/", "--exclude=a/*.txt", "--include=*.txt", "--include=a/"],
    ["--min-size=2", "--max-size=5K", "--min-age=2010-01-01", "--max-age=2010-01-01"],
    ["--threads=1", "--threads=8", "-P4"],
]
KEEPING = [["--no-owner"], ["--no-xattrs"], ["--one-file-system"]]
WRITING = [
    ["--checksum", "--ignore-times", "--update", "--no-overwrite"],
    ["--sparse"],
    ["--fsync"],
    ["--no-stage-dirs"],
    ["--dry-run"],
    ["--bwlimit=1G", "--bwlimit=8M"],
]
RECORDING = [["--verbose"], ["--manifest=manifest.csv"]]
FLAGS = {
    "copy": [*SELECTING, *KEEPING, *WRITING, *RECORDING, ["--delete"], ["--backup-dir={}.kept"]],
    "verify": [*SELECTING, *KEEPING, *RECORDING],
    "move": [*SELECTING, *KEEPING, *WRITING, *RECORDING],
    "ls": [*SELECTING],
    "du": [*SELECTING, ["--depth=1", "--depth=3"]],
    "rm": [*SELECTING, ["--verbose"], ["--dry-run"]],
}


def change(root, chance):
    """Makes, replaces, alters or removes one entry."""
    folders = [root, *(root / name for name in trees.walk(root))]
    folder = chance.choice([one for one in folders if one.is_dir() and not one.is_symlink()])
    path = folder / chance.choice(NAMES)
    if not os.path.lexists(path) or chance.random() < 0.2:
        replace(path, chance)
    elif (roll := chance.random()) < 0.2 and not path.is_symlink() and path.is_file():
        path.chmod(chance.choice(MODES))
    elif roll < 0.4 and not path.is_symlink():
        os.setxattr(path, "user.note", chance.randbytes(3))
    elif roll < 0.6 and os.geteuid() == 0:
        os.chown(path, chance.choice([0, 1234]), chance.choice([0, 5678]), follow_symlinks=False)
    else:
        trees.set_mtime(path, chance.choice(TIMES))


def replace(path, chance):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    kind = chance.choice(["file"] * 8 + ["folder"] * 3 + ["symlink", "hard link", "sparse", "nothing"])
    files = sorted(one for one in path.parent.iterdir() if one.is_file() and not one.is_symlink())
    if kind == "file":
        path.write_bytes(chance.randbytes(chance.choice([0, 1, 5, 5, 5, 4096, 600_000])))
        trees.set_mtime(path, chance.choice(TIMES))
    elif kind == "folder":
        path.mkdir()
    elif kind == "symlink":
        path.symlink_to(chance.choice(NAMES))
    elif kind == "hard link" and files:
        os.link(chance.choice(files), path)
    elif kind == "sparse":
        path.touch()
        os.truncate(path, 100_000)


def state(root):
    """A directory that a run leaves with the current time cannot have the same one on both paths."""
    return {
        name: (
            entry._replace(mtime_ns=entry.kind != "d" or entry.mtime_ns in TIMES, first_name=""),
            entry.mtime_ns * (entry.kind != "d"),
            entry.first_name,
            {key: os.getxattr(root / name, key) for key in _xattr_names(root / name)},
        )
        for name, entry in trees.snapshot(root).items()
    }


def _xattr_names(path):
    try:
        return os.listxattr(path, follow_symlinks=False)
    except OSError:
        return []


def report(result, home):
    """What a run said, without what depends on the clock, the order or the folder."""
    events = [
        {key: value for key, value in event.items() if key not in ("time", "seconds", "message")}
        for event in result.events
        if event["event"] in ("file", "difference", "entry", "usage", "error", "summary")
    ]
    for event in events:
        if event.get("kind") == "directory":
            del event["mtime"]
        if event["event"] == "difference":
            del event["source"], event["destination"]
    rows = []
    if (manifest := home / "manifest.csv").exists():
        rows = sorted(csv.reader(manifest.read_text().splitlines()))
        manifest.unlink()
    return result.code, sorted(events, key=repr), rows


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
@pytest.mark.parametrize("history", range(20 if soaking() else 1))
def test_random_commands_end_alike(extension, efsync, src, dst, tmp_path, history):
    chance = random.Random(f"{seed()} {history} {dst.parent.name == 'efs'}")
    dst.mkdir()
    for _ in range(100):
        change(src, chance)
    for command in ["copy", "ls", "copy", "verify", "du", "copy", "copy", "rm", "copy", "verify", "move"]:
        for _ in range(15):
            change(src, chance)
        trees.write(src, {"plain/e.txt": "so that every run has something ordinary"})
        trees.set_mtime(src / "plain")
        flags = [chance.choice(group) for group in FLAGS[command] if chance.random() < 0.35]
        flags += {"ls": ["-r"], "rm": ["-r", "--yes"]}.get(command, [])
        flags += ["--force"] * ("--delete" in flags)

        def run(name, env, command=command, flags=flags):
            ours = src
            if command in ("move", "rm"):
                subprocess.run(["cp", "-aT", src, ours := tmp_path / f"{name}-{command}"], check=True)
            sides = [ours, dst / name][: 1 if command in ("ls", "du", "rm") else 2]
            given = [flag.format(dst / name) for flag in flags]
            result = efsync(command, *sides, *given, "--json", env=env, code=None)
            assert result.code != 2, result
            return report(result, efsync.home), state(ours), state(dst / name), state(dst / f"{name}.kept")

        with intercept([src / "plain", tmp_path / f"native-{command}" / "plain"]) as watch:
            native = run("native", watch.env)
        for ours, theirs in zip(native, run("python", PYTHON), strict=True):
            assert ours == theirs, (command, flags)
        assert any(call.native for call in watch.calls), f"the walker did not run: {command} {flags}"


def test_changes_are_found_in_every_span_of_a_long_directory(extension, copy, src, dst):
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
