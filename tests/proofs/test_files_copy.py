"""A copy between file systems, killed or failed at every step."""

import errno
import shutil

import pytest

from tests.proofs.file_steps import assert_failed_by_cause, each_errno, in_shards, numbered, record, sweep
from tests.support import mounts, needs, trees
from tests.support.intercept import CHANGING, fail_at, intercept, journal_write, kill_at
from tests.support.trees import HardLink, Symlink

pytestmark = pytest.mark.timeout(1800)

SOURCE = {
    "new/sub/small": "fresh",
    "new/sub/second": "the first file of a run goes the general way",
    "new/link": Symlink("sub"),
    "new/twin": "two names",
    "old/twin": HardLink("new/twin"),
    "old/big": trees.noise(150_000),
    "old/added": "beside the old ones",
    "old/changed": "second",
    "old/same": "same",
    "was-a-link/f": "not for elsewhere",
}
OLD_VERSIONS = {"old/big": trees.noise(150_000, "old"), "old/changed": b"first!", "old/same": b"same"}
EXTRAS = {"old/extra": b"1", "gone/extra": b"2"}


class Job:
    """New and replaced files, a ranged one, a hard link, a change of kind and deletions."""

    def __init__(self, efsync, tmp_path, src, dst):
        self.efsync, self.src, self.dst = efsync, src, dst
        self.elsewhere = trees.write(tmp_path / "elsewhere", {"f": "precious"})
        self.untouchable = self.outside_dst()
        self.args = ["copy", self.src, dst, "--delete", "--part-size=64K", "-P1", "--threads=1", "--json"]
        self.reset()

    def outside_dst(self):
        return trees.stamps(self.src), trees.stamps(self.elsewhere)

    def reset(self):
        for folder in (self.dst, self.efsync.state_dir):
            shutil.rmtree(folder, ignore_errors=True)
        trees.write(self.dst, OLD_VERSIONS | EXTRAS | {"was-a-link": Symlink(str(self.elsewhere))})
        trees.set_mtime(self.dst / "old/same")

    def visible(self):
        return {name: data for name, data in trees.read(self.dst).items() if not trees.is_hidden(name)}

    def assert_no_harm(self):
        """Each visible file is a whole version, and nothing went before everything had arrived."""
        new, old, visible = trees.read(self.src), OLD_VERSIONS | EXTRAS, self.visible()
        assert [name for name, data in visible.items() if data not in (new.get(name), old.get(name))] == []
        assert visible.keys() >= OLD_VERSIONS.keys()
        assert visible.keys() >= EXTRAS.keys() or visible.items() >= new.items()
        assert self.outside_dst() == self.untouchable

    def assert_rerun_converges(self):
        self.efsync(*self.args)
        trees.assert_mirror(self.src, self.dst)
        assert self.outside_dst() == self.untouchable

    def kill_and_rerun(self, step):
        self.reset()
        roots = [self.src, self.dst, self.efsync.state_dir]
        reached = kill_at(self.efsync, self.args, roots, step.matches, step.earlier)
        self.assert_no_harm()
        self.assert_rerun_converges()
        return reached

    def fail_and_rerun(self, step, code):
        self.reset()
        roots = [self.src, self.dst]
        result, reached = fail_at(self.efsync, self.args, roots, step.matches, step.earlier, code)
        self.assert_no_harm()
        if result.code == 0:
            trees.assert_mirror(self.src, self.dst)
        else:
            assert_failed_by_cause(result, code)
            self.assert_rerun_converges()
        return reached


@pytest.fixture(scope="module")
def src(tmp_path_factory):
    root = trees.write(tmp_path_factory.mktemp("src"), SOURCE)
    trees.set_mtime(root / "old/same")
    return root


@pytest.fixture(params=["local", "staged"])
def job(request, efsync, tmp_path, src):
    if request.param == "local":
        yield Job(efsync, tmp_path, src, tmp_path / "dst")
        return
    needs.fuse()
    with mounts.slowfs(tmp_path / "backing", tmp_path / "efs", read_ms=0, write_ms=0) as efs:
        yield Job(efsync, tmp_path, src, efs.path / "dst")


@in_shards
def test_killed_before_each_change_to_the_destination(data_path, job, shard):
    """A kill before a call that only reads leaves what a kill before the next change leaves."""
    steps = record(job.efsync, job.args, [job.dst], lambda call: call.kind in CHANGING)
    sweep(steps, shard, 5, job.kill_and_rerun)


def test_killed_before_the_last_write_to_each_file(job):
    """The steps at which a file written under its final name would show, so no sample leaves them out."""
    writes = record(job.efsync, job.args, [job.dst], lambda call: call.kind == "write")
    last_writes = list({step.path: step for step in writes}.values())
    assert all(map(job.kill_and_rerun, last_writes))


@in_shards
def test_killed_before_each_journal_write(job, shard):
    steps = record(job.efsync, job.args, [job.efsync.state_dir], journal_write(job.efsync))
    sweep(steps, shard, 3, job.kill_and_rerun)


@in_shards
@each_errno
def test_each_file_call_fails_in_turn(data_path, job, code, shard):
    steps = record(job.efsync, job.args, [job.src, job.dst])
    sweep(steps, shard, 3, lambda step: job.fail_and_rerun(step, code))


def test_the_sweeps_reach_each_kind_of_native_call(extension, job):
    """Fails if the extension goes round the C library, or if the job above stops using it."""
    with intercept([job.src, job.dst]) as watch:
        job.efsync(*job.args, env=watch.env)
    steps = {step.kind: step for step, call in numbered(watch.calls) if call.native}
    kinds = {"list", "readdir", "stat", "readlink", "open", "create", "write", "read", "utime", "close"}
    assert steps.keys() >= kinds | {"symlink", "rename"}
    assert job.kill_and_rerun(steps["utime"]).native
    for kind in ("write", "close", "rename"):
        assert job.fail_and_rerun(steps[kind], errno.EIO).native
