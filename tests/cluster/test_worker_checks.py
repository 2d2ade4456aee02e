"""A worker takes part only if it has this efsync and sees the same two ends."""

import shutil
from pathlib import Path

import pytest

import efsync as library
from efsync.runners.dask.fingerprints import RootFingerprint, mismatch
from tests.cluster.clusters import after_mounting
from tests.support import needs, trees


@pytest.fixture
def src(tmp_path):
    return trees.write(tmp_path / "src", {"a/b": b"b", "c": b"c"})


@pytest.fixture
def refusal(empty_cluster, efsync):
    """Runs a job in this process, and returns the error that stopped it."""

    def run(src, dst, **options):
        with pytest.raises(library.FatalError) as caught:
            library.copy(src, dst, scheduler=empty_cluster.address, state_dir=efsync.state_dir, **options)
        return str(caught.value)

    return run


def test_another_version_is_named_before_any_data_moves(efsync, empty_cluster, src, tmp_path):
    other = shutil.copytree(Path(library.__file__).parent, tmp_path / "other/efsync")
    (other / "version.py").write_text('__version__ = "0.0.1"\n')
    good, bad = empty_cluster.add_workers({}, {"env": {"PYTHONPATH": other.parent}})
    result = efsync("copy", src, tmp_path / "dst", "--scheduler", empty_cluster.address, code=1)
    assert f"{bad.address} has efsync 0.0.1" in result.stderr
    assert good.address not in result.stderr
    assert not trees.walk(tmp_path / "dst")


def test_a_worker_without_efsync_is_named(empty_cluster, refusal, src, tmp_path):
    stranger = trees.write(tmp_path / "stranger", {"efsync/__init__.py": ""})
    [bad] = empty_cluster.add_workers({"env": {"PYTHONPATH": stranger}})
    assert f"{bad.address} lacks efsync" in refusal(src, tmp_path / "dst")


def test_other_storage_at_the_same_path_is_named(empty_cluster, refusal, src, tmp_path):
    needs.mounting()
    private = trees.write(tmp_path / "outer/private", {"here/x": b"x"})
    shared = trees.write(tmp_path / "shared", {"keep": b"keep"})
    [bad] = empty_cluster.add_workers({"prefix": after_mounting("mount", "-t", "tmpfs", "tmpfs", private)})
    before = trees.stamps(private), trees.stamps(shared)

    assert f"{bad.address} does not see the same source" in refusal(private, shared, delete=True)
    assert "finds nothing there" in refusal(private / "here", shared, dry_run=True)
    assert f"{bad.address} does not see the same destination" in refusal(src, private)
    assert "does not see the same backup directory" in refusal(src, shared, backup_dir=private)
    assert f"has a further mount at {private}" in refusal(private.parent, shared, delete=True)
    assert (trees.stamps(private), trees.stamps(shared)) == before


def test_workers_use_their_own_credentials(efsync, empty_cluster, bucket, src):
    [bare] = empty_cluster.add_workers({})
    result = efsync("upload", src, bucket.url(), "--scheduler", empty_cluster.address, code=1)
    assert f"{bare.address} cannot run this job: no AWS credentials" in result.stderr
    assert not bucket.keys()


def test_an_unfit_worker_that_joins_later_is_left_out(efsync, empty_cluster, tmp_path):
    needs.mounting()
    src = trees.write(tmp_path / "src", {"large": trees.noise(4 << 20)})
    dst = trees.write(tmp_path / "dst", {})
    empty_cluster.add_workers({})
    flags = ("--scheduler", empty_cluster.address, "--part-size=4K", "--bwlimit=32K", "--json")
    running = efsync.start("copy", src, dst, *flags)
    running.wait_for_event(lambda event: event["event"] == "start")
    [late] = empty_cluster.add_workers({"prefix": after_mounting("mount", "-t", "tmpfs", "tmpfs", dst)})
    warning = running.wait_for_event(lambda event: event["event"] == "warning")
    running.interrupt()
    assert running.wait(code=130).summary["failed"] == 0
    assert f"{late.address} does not see the same destination" in warning["message"]


def test_the_check_leaves_the_source_alone_and_a_dry_run_changes_nothing(cluster, efsync, src, tmp_path):
    dst = trees.write(tmp_path / "dst", {})
    options = {"scheduler": cluster.address, "state_dir": efsync.state_dir}
    before = trees.stamps(tmp_path)
    assert library.copy(src, dst, dry_run=True, **options).copied == 2
    assert library.copy(src, tmp_path / "new/deep", dry_run=True, **options).copied == 2
    assert library.verify(src, dst, **options).missing
    assert trees.stamps(tmp_path) == before
    assert library.copy(src, dst, **options).copied == 2
    assert trees.stamps(tmp_path)["src"] == before["src"]


ON_NFS = RootFingerprint("/mnt/efs", inode=7, ctime_ns=100)
ON_DISK = ON_NFS._replace(disk=("this boot", 1))


@pytest.mark.parametrize(
    ("ours", "theirs", "same"),
    [
        (ON_NFS, ON_NFS._replace(ctime_ns=150), True),  # It changed between our two looks.
        (ON_NFS, ON_NFS._replace(ctime_ns=99), False),  # A snapshot.
        (ON_NFS, ON_NFS._replace(ctime_ns=201), False),
        (ON_NFS, ON_NFS._replace(inode=8), False),
        (ON_DISK, ON_NFS, True),  # This host is the file server.
        (ON_DISK, ON_DISK._replace(disk=("another boot", 1)), False),  # Hosts made from one image.
        (RootFingerprint("s3://bucket/"), RootFingerprint(""), False),
        (RootFingerprint(""), RootFingerprint("s3://bucket/"), True),  # The run has begun to fill it.
    ],
)
def test_sightings_of_other_hosts(ours, theirs, same):
    assert (not mismatch(ours, theirs, ours._replace(ctime_ns=200))) == same
