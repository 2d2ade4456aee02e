"""The file side of an upload and of a download, killed or failed at every step."""

import shutil

import pytest

from tests.proofs.file_steps import assert_failed_by_cause, each_errno, in_shards, record, sweep
from tests.support import trees
from tests.support.intercept import CHANGING, fail_at, kill_at

pytestmark = pytest.mark.timeout(1800)

NEW = {"big": trees.noise(6 << 20), "d/changed": b"second version", "new/small": b"fresh"}
OLD = {"big": b"first", "d/changed": b"first"}
EXTRA = {"d/extra": b"1"}
FLAGS = ["--delete", "--part-size=5M", "-P1", "--threads=2", "--json"]


class Transfer:
    def __init__(self, efsync, bucket, folder):
        self.efsync, self.bucket, self.folder = efsync, bucket, folder

    def assert_no_harm(self):
        visible = {name: data for name, data in self.contents().items() if not trees.is_hidden(name)}
        old = OLD | EXTRA
        assert [name for name, data in visible.items() if data not in (NEW.get(name), old.get(name))] == []
        assert visible.keys() >= OLD.keys()
        assert visible.keys() >= EXTRA.keys() or visible.items() >= NEW.items()

    def assert_complete(self):
        contents = self.contents()
        assert contents.keys() == NEW.keys() and all(contents[name] == NEW[name] for name in NEW)
        assert self.bucket.uploads() == {}


class Upload(Transfer):
    def prepare(self):
        trees.write(self.folder, NEW)
        self.args = ["upload", self.folder, self.bucket.url("data"), *FLAGS]

    def reset(self):
        shutil.rmtree(self.efsync.state_dir, ignore_errors=True)
        self.bucket.empty()
        self.bucket.write(OLD | EXTRA, below="data/")

    def contents(self):
        return self.bucket.contents("data/")


class Download(Transfer):
    def prepare(self):
        self.bucket.write(NEW, below="data/")
        self.args = ["download", self.bucket.url("data"), self.folder, *FLAGS]

    def reset(self):
        for folder in (self.folder, self.efsync.state_dir):
            shutil.rmtree(folder, ignore_errors=True)
        trees.write(self.folder, OLD | EXTRA)

    def contents(self):
        return trees.read(self.folder)


@pytest.fixture(params=[Upload, Download], ids=["upload", "download"])
def job(request, efsync, bucket, tmp_path):
    job = request.param(efsync, bucket, tmp_path / "files")
    job.prepare()
    job.reset()
    return job


def distinct(steps):
    """A body is read and written in many pieces, whose number varies. The first few stand for all."""
    return [step for step in steps if step.kind not in ("read", "write") or step.earlier < 3]


@in_shards
@each_errno
def test_each_file_call_fails_in_turn(data_path, job, code, shard):
    def fail_and_rerun(step):
        job.reset()
        result, reached = fail_at(job.efsync, job.args, [job.folder], step.matches, step.earlier, code)
        if result.code != 0:
            assert_failed_by_cause(result, code)
            job.assert_no_harm()
            job.efsync(*job.args)
        job.assert_complete()
        return reached

    sweep(distinct(record(job.efsync, job.args, [job.folder])), shard, 1, fail_and_rerun)


@in_shards
@pytest.mark.parametrize("job", [Download], ids=["download"], indirect=True)
def test_killed_before_each_change_to_the_destination(data_path, job, shard):
    def kill_and_rerun(step):
        job.reset()
        reached = kill_at(job.efsync, job.args, [job.folder], step.matches, step.earlier)
        job.assert_no_harm()
        job.efsync(*job.args)
        job.assert_complete()
        return reached

    steps = record(job.efsync, job.args, [job.folder], lambda call: call.kind in CHANGING)
    sweep(distinct(steps), shard, 2, kill_and_rerun)
