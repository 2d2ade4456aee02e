"""A copy between file systems, killed or failed at every step."""

import errno
import shutil

import pytest

from tests.proofs.file_steps import DATA_PATHS, Job, in_shards, sweep_faults, sweep_kills
from tests.support import trees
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


class Copy(Job):
    """New and replaced files, a ranged one, a hard link, a change of kind and deletions."""

    def __init__(self, efsync, src, dst, data_path, *flags):
        super().__init__(
            efsync, ["copy", src, dst, "--delete", "--part-size=64K", "--threads=1", *flags], data_path
        )
        self.src, self.dst = self.roots = src, dst
        self.elsewhere = src.with_name("elsewhere")
        self.untouchable = self.outside_dst()

    def outside_dst(self):
        return trees.stamps(self.src), trees.stamps(self.elsewhere)

    def lay_out(self):
        shutil.rmtree(self.dst, ignore_errors=True)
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

    def assert_done(self):
        trees.assert_mirror(self.src, self.dst)
        assert self.outside_dst() == self.untouchable


class CopyWithBackups(Copy):
    def __init__(self, efsync, src, dst, data_path):
        self.kept = dst.with_name("kept")
        super().__init__(efsync, src, dst, data_path, "--backup-dir", self.kept)
        self.roots = src, dst, self.kept

    def facets(self, step, side):
        """Each kind of change to the backups, and the two that take an old file away."""
        takes_away = side == 1 and step.kind in ("rename", "remove")
        return ((side, step.kind) if side == 2 or takes_away else None,)

    def lay_out(self):
        super().lay_out()
        shutil.rmtree(self.kept, ignore_errors=True)

    def assert_no_harm(self):
        super().assert_no_harm()
        visible, kept = self.visible(), trees.read(self.kept)
        old = OLD_VERSIONS | EXTRAS
        assert [name for name, data in old.items() if data not in (visible.get(name), kept.get(name))] == []

    def assert_done(self):
        super().assert_done()
        replaced = {name: data for name, data in OLD_VERSIONS.items() if name != "old/same"}
        assert trees.read(self.kept) == replaced | EXTRAS
        assert (self.kept / "was-a-link").readlink() == self.elsewhere and trees.hidden(self.kept) == []


@pytest.fixture(scope="module")
def src(tmp_path_factory):
    """It is made once, and has grown old by the time that most runs read it, as real trees have."""
    folder = trees.write(tmp_path_factory.mktemp("source"), {"elsewhere/f": "precious"})
    trees.set_mtime(trees.write(folder / "src", SOURCE) / "old/same")
    return folder / "src"


@pytest.fixture
def jobs(efsync, src, tmp_path, efs):
    """On a local disk, and staged on a network mount."""
    return [Copy(efsync, src, above / "dst", path) for path in DATA_PATHS for above in (tmp_path, efs.path)]


@in_shards
def test_killed_before_each_change(jobs, shard):
    sweep_kills(jobs, shard)


@in_shards
def test_killed_while_it_keeps_backups(efsync, src, efs, shard):
    sweep_kills([CopyWithBackups(efsync, src, efs.path / "dst", DATA_PATHS[0])], shard)


@in_shards
def test_each_file_call_fails_in_turn(jobs, shard):
    sweep_faults(jobs, shard)


def test_killed_before_the_last_write_to_each_file(jobs):
    """The steps at which a file written under its final name would show, so no sample leaves them out."""
    writes = [(job, step) for job in jobs[:2] for step, call in job.record() if call.below(job.dst)]
    last = {step.path: (job, step) for job, step in writes if step.kind == "write"}
    assert all(job.kill_and_rerun(step) for job, step in last.values())


def test_the_sweeps_reach_each_kind_of_native_call(extension, jobs):
    """Fails if the extension goes round the C library, or if the job above stops using it."""
    kinds = {"list", "readdir", "stat", "readlink", "open", "create", "write", "read", "utime", "close"}
    local, staged = ({step.kind: step for step, call in job.record() if call.native} for job in jobs[:2])
    assert local.keys() & staged.keys() >= kinds | {"symlink", "rename"}
    assert jobs[1].kill_and_rerun(staged["utime"]).native
    for job, step in [(jobs[0], local["write"]), (jobs[1], staged["close"]), (jobs[0], local["rename"])]:
        assert job.fail_and_rerun(step, errno.EIO).native
