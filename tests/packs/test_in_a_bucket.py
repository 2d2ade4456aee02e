"""What an archive in a bucket costs in requests and bytes, and cold storage."""

import pytest

from tests.packs.archives import (
    MIB,
    SMALL_PACKS,
    assert_same_tree,
    awkward_tree,
    is_pack,
    restored,
)
from tests.support import faults, trees
from tests.support.trees import noise


@pytest.mark.minio
def test_everything_is_kept_through_a_bucket_and_between_archives(efsync, bucket, tmp_path):
    src, url = awkward_tree(tmp_path / "src"), "pack:" + bucket.url("a")
    assert efsync("copy", src, url, *SMALL_PACKS, "--json").counts("copied", "unchecked") == (10, 0)
    efsync("copy", url, f"pack:{tmp_path}/second", *SMALL_PACKS)
    assert_same_tree(src, restored(efsync, f"pack:{tmp_path}/second", tmp_path / "out", *SMALL_PACKS))

    efsync("move", f"{url}/d", bucket.url("loose"), "--no-xattrs")
    assert bucket.get("loose/e/twin") == b"content" and not efsync("ls", f"{url}/d").stdout
    efsync("move", bucket.url("loose"), f"{url}/d")
    assert trees.read(restored(efsync, f"{url}/d", tmp_path / "d")) == trees.read(src / "d")
    assert bucket.keys("loose") == []


def count_replies(proxy):
    """A list that gains the size of each reply from now on."""
    sizes = []

    def count(request, forward):
        reply = forward(request)
        sizes.append(len(reply.body))
        return reply

    proxy.always(count)
    return sizes


@pytest.mark.minio
def test_requests_and_bytes_follow_the_change_and_not_the_files(efsync, bucket, proxy, tmp_path):
    files = {f"d{n % 50}/{n}": noise(1000, n) for n in range(3000)} | {"large": noise(40 * MIB)}
    src, url = trees.write(tmp_path / "src", files), "pack:" + bucket.url("a")
    [estimate] = efsync("copy", src, url, "-n", "--json").of("estimate")
    proxy.reset()
    efsync("copy", src, url)
    assert len(proxy.log) < 100 and estimate["requests"] == pytest.approx(len(proxy.log), rel=0.3)

    proxy.reset()
    efsync("copy", src, url, "--delete")
    assert not any(map(is_pack, proxy.log))
    trees.write(src, {"d7/7": "changed"})
    efsync("copy", src, url, "--delete")
    assert sum(request.size for request in proxy.log) < 20_000

    proxy.reset()
    received = count_replies(proxy)
    assert restored(efsync, f"{url}/d8/8", tmp_path / "one").read_bytes() == files["d8/8"]
    assert sum(received) < 100_000
    proxy.reset()
    trees.assert_mirror(src, restored(efsync, url, tmp_path / "all"))
    assert len(proxy.log) < 150


@pytest.mark.minio
def test_a_restore_from_many_runs_reads_little_that_it_does_not_use(efsync, bucket, proxy, tmp_path):
    # Every directory has a file in each run's pack, so the restore keeps changing packs.
    src, url, runs, directories, size = tmp_path / "src", "pack:" + bucket.url("a"), 8, 200, 16_000
    for run in range(runs):
        trees.write(src, {f"d{n:03}/{run}": noise(size, run * directories + n) for n in range(directories)})
        efsync("copy", src, url)
    received = count_replies(proxy)
    trees.assert_mirror(src, restored(efsync, url, tmp_path / "out", "--max-memory=16M"))
    assert sum(received) < 3 * runs * directories * size


@pytest.mark.moto
def test_a_cold_archive_lists_at_once_and_thaws_only_the_packs_it_needs(efsync, bucket, proxy, tmp_path):
    url, cold = "pack:" + bucket.url("a"), "--storage-class=DEEP_ARCHIVE"
    for name, inside in (("one", ""), ("two", "/two")):
        src = trees.write(tmp_path / name, {"a": name, "b": name})
        efsync("copy", src, url + inside, cold)
    classes = {key: bucket.head("a/" + key).get("StorageClass") for key in bucket.keys("a/")}
    assert classes == {key: "DEEP_ARCHIVE" if key.endswith(".tar") else None for key in classes}

    proxy.reset()
    assert efsync("du", url, "--json").summary["storage_classes"] == {
        "DEEP_ARCHIVE": {"files": 4, "bytes": 12}
    }
    assert efsync("move", src, f"{url}/two", cold, "--json").counts("copied", "removed") == (0, 2)
    assert not any(map(is_pack, proxy.requests("GetObject")))
    assert "--restore" in efsync("copy", f"{url}/two", tmp_path / "out", code=1).stderr

    result = efsync("copy", f"{url}/two", tmp_path / "out", "--restore=bulk", "--wait", "--json")
    assert result.counts("copied", "skipped", "pending", "failed") == (2, 0, 0, 0)
    assert trees.read(tmp_path / "out") == {"a": b"two", "b": b"two"}
    [thawed] = {request.key for request in proxy.requests("RestoreObject")}

    efsync("rm", "-r", "--yes", f"{url}/two")
    planned = efsync("gc", url, "--keep=0", "-n", "--json").of("pack")
    assert "a/" + planned[0]["path"] == thawed
    assert planned[0]["early_deletion_fee"] == pytest.approx(
        planned[0]["bytes"] / 2**30 * 0.00099 * 6, rel=0.01
    )
    assert "early-deletion fee" in efsync("gc", url, "--keep=0").stdout


@pytest.mark.moto
def test_wait_goes_on_until_plain_objects_are_restored(efsync, bucket, proxy, tmp_path):
    def still_restoring(request, forward):
        reply = forward(request)
        reply.headers |= {"x-amz-restore": 'ongoing-request="true"'}
        return reply

    bucket.put("p/warm", b"warm")
    bucket.put("p/cold", b"cold", StorageClass="GLACIER")
    proxy.on(still_restoring, "HeadObject", key="cold", where=lambda request: proxy.requests("RestoreObject"))
    result = efsync("move", bucket.url("p"), tmp_path, "--restore=bulk", "--wait", "--json")
    assert result.counts("copied", "skipped", "removed", "kept", "pending") == (2, 0, 2, 0, 0)
    assert (trees.read(tmp_path), bucket.keys()) == ({"cold": b"cold", "warm": b"warm"}, [])
    assert len(proxy.requests("RestoreObject")) == 1


def test_small_files_into_a_cold_class_hear_what_packs_would_cost(efsync, bucket, tmp_path):
    src = trees.write(tmp_path / "src", {str(n): "x" for n in range(100)})
    for flags in (["--dry-run"], []):
        result = efsync("move", src, bucket.url("to"), "--storage-class=STANDARD_IA", "--max-size=9", *flags)
        assert "In packs they would cost $" in result.stderr
        assert (
            f": efsync move {src} pack:{bucket.url('to')}/ --max-size 9 --storage-class STANDARD_IA"
            in result.stderr
        )


@pytest.mark.minio
def test_a_pack_that_is_damaged_on_the_way_never_costs_a_source(efsync, bucket, proxy, tmp_path):
    files = {"a": noise(50_000)}
    src, url = trees.write(tmp_path / "src", files), "pack:" + bucket.url("a")
    proxy.always(faults.flip_reply_bit, "GetObject", where=is_pack)
    assert "other bytes" in efsync("move", src, url, "--checksum-algorithm=none", code=1).stderr
    assert trees.read(src) == files and bucket.keys("a/snapshots") == []
