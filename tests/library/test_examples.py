"""The programs in examples/ do what they say."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs, trees
from tests.support.command import PATIENCE

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(efsync):
    def run(name, *arguments):
        command = [sys.executable, EXAMPLES / name, *arguments]
        done = subprocess.run(command, env=efsync.env, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


@pytest.fixture
def src(tmp_path):
    return trees.write(
        tmp_path / "src", {"home/notes": b"notes", "link": trees.Symlink("home"), "empty": None}
    )


def test_backup_and_restore(example, bucket, src, tmp_path):
    needs.root()
    for path, mode in ((src / "home", 0o2755), (src / "home/notes", 0o4750)):
        os.chown(path, 1234, 5678)
        path.chmod(mode)
    bucket.put("stale", b"")
    said = example("backup_and_restore.py", "backup", src, bucket.url())
    assert said == ["backup: 2 copied, 0 unchanged, 1 deleted"]
    assert {"home/", "empty/"} <= set(bucket.keys())
    example("backup_and_restore.py", "restore", bucket.url(), tmp_path / "restored")
    trees.assert_mirror(src, tmp_path / "restored")


def test_progress(example, src, tmp_path):
    said = example("progress.py", src, tmp_path / "dst")
    assert said[0] == f"{src} -> {tmp_path / 'dst'}"
    assert said[-2].startswith("2 of 2 files")
    trees.assert_mirror(src, tmp_path / "dst")


def test_dask_cluster(example, src, tmp_path):
    assert example("dask_cluster.py", src, tmp_path / "dst") == ["2 copied, 2 verified"]
    trees.assert_mirror(src, tmp_path / "dst")
