"""The file side of an upload and of a download, killed or failed at every step."""

import shutil

import pytest

from tests.proofs.file_steps import DATA_PATHS, Job, in_shards, sweep_faults, sweep_kills
from tests.support import trees

pytestmark = pytest.mark.timeout(1800)

NEW = {"big": trees.noise((5 << 20) + 1000), "d/changed": b"second version", "new/small": b"fresh"}
OLD = {"big": b"first", "d/changed": b"first"}
EXTRA = {"d/extra": b"1"}


class Transfer(Job):
    new = NEW

    def __init__(self, efsync, bucket, folder, data_path):
        super().__init__(efsync, [*self.command(bucket, folder), "--threads=2"], data_path)
        self.bucket, self.folder, self.roots = bucket, folder, [folder]

    def visible(self):
        return {name: data for name, data in self.contents().items() if not trees.is_hidden(name)}

    def assert_no_harm(self):
        visible, new, old = self.visible(), self.new, OLD | EXTRA
        assert [name for name, data in visible.items() if data not in (new.get(name), old.get(name))] == []
        assert visible.keys() >= OLD.keys()
        assert visible.keys() >= EXTRA.keys() or visible.items() >= new.items()

    def assert_done(self):
        contents, new = self.contents(), self.new
        assert contents.keys() == new.keys() and all(contents[name] == new[name] for name in new)
        assert self.bucket.uploads() == {}


class Upload(Transfer):
    def command(self, bucket, folder):
        return "upload", trees.write(folder, NEW), bucket.url("up"), "--delete", "--part-size=5M"

    def lay_out(self):
        for key in self.contents():
            self.bucket.delete(f"up/{key}")
        self.bucket.write(OLD | EXTRA, below="up/")

    def contents(self):
        return self.bucket.contents("up/")


class Download(Transfer):
    new = NEW | {"big": trees.noise(300_000)}  # Only an upload's parts have a least size.

    def command(self, bucket, folder):
        bucket.write(self.new, below="down/")
        return "download", bucket.url("down"), folder, "--delete", "--part-size=256K"

    def lay_out(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        trees.write(self.folder, OLD | EXTRA)

    def contents(self):
        return trees.read(self.folder)


class Moving(Transfer):
    """Its files are small: the sweeps above and those of the requests have the large ones."""

    new = NEW | {"big": b"second"}
    own_kinds = ("remove", "sync")

    def assert_no_harm(self):
        super().assert_no_harm()
        left, arrived = self.left(), self.visible()
        assert [
            name for name, data in self.new.items() if data not in (left.get(name), arrived.get(name))
        ] == []

    def assert_done(self):
        assert (self.left(), self.contents()) == ({}, self.new | EXTRA)


class MoveUp(Moving, Upload):
    def command(self, bucket, folder):
        return "move", folder, bucket.url("up"), "--overwrite"

    def lay_out(self):
        super().lay_out()
        shutil.rmtree(self.folder, ignore_errors=True)
        trees.write(self.folder, self.new)

    def left(self):
        return trees.read(self.folder)


class MoveDown(Moving, Download):
    def command(self, bucket, folder):
        return "move", bucket.url("down"), folder, "--overwrite"

    def lay_out(self):
        super().lay_out()
        self.bucket.write(self.new, below="down/")

    def left(self):
        return self.bucket.contents("down/")


@in_shards
@pytest.mark.parametrize("sweep", [sweep_kills, sweep_faults], ids=["killed", "failed"])
def test_a_move_is_struck_at_each_file_call(efsync, bucket, tmp_path, sweep, shard):
    sweep(
        [kind(efsync, bucket, tmp_path / kind.__name__, DATA_PATHS[0]) for kind in (MoveUp, MoveDown)], shard
    )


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
