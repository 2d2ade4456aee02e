"""The programs in examples/ do what they say."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual.past import days_ago, versioned_bucket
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


def test_nightly_backup_and_a_restore_of_yesterday(example, efsync, src, tmp_path):
    needs.root()
    for path, mode in ((src / "home", 0o2755), (src / "home/notes", 0o4750)):
        os.chown(path, 1234, 5678)
        path.chmod(mode)
    yesterday = tmp_path / "yesterday"
    subprocess.run(["cp", "-a", src, yesterday], check=True)
    with versioned_bucket("bucket") as bucket:
        efsync.env |= bucket.server.environment()
        url = bucket.url("backup")
        with days_ago(1.5):
            example("nightly_backup.py", "backup", src, url)
        (src / "link").unlink()
        trees.write(src, {"home/notes": b"an accident", "new": b""})
        assert example("nightly_backup.py", "backup", src, url) == [
            "backup: 2 copied, 0 unchanged, 1 deleted"
        ]
        example("nightly_backup.py", "restore", url, tmp_path / "latest")
        example("nightly_backup.py", "restore", url, tmp_path / "earlier", "1d")
    trees.assert_mirror(src, tmp_path / "latest")
    trees.assert_mirror(yesterday, tmp_path / "earlier")


def test_progress(example, src, tmp_path):
    said = example("progress.py", src, tmp_path / "dst")
    assert said[0] == f"{src} -> {tmp_path / 'dst'}"
    assert said[-2].startswith("2 of 2 files")
    trees.assert_mirror(src, tmp_path / "dst")


def test_dask_cluster(example, src, tmp_path):
    assert example("dask_cluster.py", src, tmp_path / "dst") == ["2 copied, 2 verified"]
    trees.assert_mirror(src, tmp_path / "dst")
