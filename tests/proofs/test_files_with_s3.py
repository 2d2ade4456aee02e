"""The file side of an upload and of a download, killed or failed at every step."""

import shutil

import pytest

from tests.proofs.file_steps import DATA_PATHS, Job, in_shards, sweep_faults, sweep_kills
from tests.support import trees

pytestmark = pytest.mark.timeout(1800)

NEW = {"big": trees.noise((5 << 20) + 1000), "d/changed": b"second version", "new/small": b"fresh"}
OLD = {"big": b"first", "d/changed": b"first"}
EXTRA = {"d/extra": b"1"}
FLAGS = ["--delete", "--part-size=5M", "--threads=2"]


class Transfer(Job):
    def __init__(self, efsync, bucket, folder, data_path):
        super().__init__(efsync, [*self.command(bucket, folder), *FLAGS], data_path)
        self.bucket, self.folder, self.roots = bucket, folder, [folder]

    def assert_no_harm(self):
        visible = {name: data for name, data in self.contents().items() if not trees.is_hidden(name)}
        old = OLD | EXTRA
        assert [name for name, data in visible.items() if data not in (NEW.get(name), old.get(name))] == []
        assert visible.keys() >= OLD.keys()
        assert visible.keys() >= EXTRA.keys() or visible.items() >= NEW.items()

    def assert_done(self):
        contents = self.contents()
        assert contents.keys() == NEW.keys() and all(contents[name] == NEW[name] for name in NEW)
        assert self.bucket.uploads() == {}


class Upload(Transfer):
    def command(self, bucket, folder):
        return "upload", trees.write(folder, NEW), bucket.url("up")

    def lay_out(self):
        for key in self.contents():
            self.bucket.delete(f"up/{key}")
        self.bucket.write(OLD | EXTRA, below="up/")

    def contents(self):
        return self.bucket.contents("up/")


class Download(Transfer):
    def command(self, bucket, folder):
        bucket.write(NEW, below="down/")
        return "download", bucket.url("down"), folder

    def lay_out(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        trees.write(self.folder, OLD | EXTRA)

    def contents(self):
        return trees.read(self.folder)


@in_shards
def test_each_file_call_fails_in_turn(efsync, bucket, tmp_path, shard):
    sweep_faults(
        [
            kind(efsync, bucket, tmp_path / kind.__name__, path)
            for kind in (Upload, Download)
            for path in DATA_PATHS
        ],
        shard,
    )


@in_shards
def test_a_download_is_killed_before_each_change(efsync, bucket, tmp_path, shard):
    sweep_kills([Download(efsync, bucket, tmp_path / "files", path) for path in DATA_PATHS], shard)
