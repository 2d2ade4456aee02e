"""Files that are copied as parallel ranges, and resumed inside the file."""

import errno
import os
import threading

import pytest

from tests.support import mounts, needs, trees
from tests.support.command import PATIENCE, wait_until
from tests.support.intercept import Hold, always, intercept, is_a

PART = 256 << 10
SIZE = 16 * PART + 17
RANGES = f"--part-size={PART}"


@pytest.fixture(autouse=True)
def big(src):
    return trees.write(src, {"d/big": trees.noise(SIZE)}) / "d/big"


def test_sizes_around_the_part_size_are_exact(copy, src, dst):
    sizes = [0, 1, PART - 1, PART, PART + 1, 2 * PART, 3 * PART - 1]
    trees.write(src, {str(size): trees.noise(size, size) for size in sizes})
    assert copy(src, dst, RANGES).counts("bytes", "bytes_resumed") == (SIZE + sum(sizes), 0)
    trees.assert_mirror(src, dst)


def test_ranges_of_one_file_are_in_flight_together(copy, big, dst):
    writers, together = [], threading.Event()

    def meet(call):
        if call.kind == "write":
            writers.append(call)
            if len(writers) >= 4:
                together.set()
            assert together.wait(PATIENCE)

    with intercept([dst], meet) as watch:
        copy(big, f"{dst}/", RANGES, "-P2", "--threads=4", env=watch.env)
    assert together.is_set() and (dst / "big").read_bytes() == big.read_bytes()


def test_a_file_system_with_reflinks_shares_the_blocks(copy, tmp_path):
    needs.loop_device()
    with mounts.disk(
        tmp_path / "xfs", [needs.program("mkfs.xfs"), "-q", "-m", "reflink=1"], 320 << 20
    ) as disk:
        trees.write(disk / "src", {"whole": trees.noise(8 << 20), "ranged": trees.noise(24 << 20)})
        os.sync()
        free = os.statvfs(disk).f_bfree
        copy(disk / "src", disk / "dst", "--part-size=10M")
        trees.assert_mirror(disk / "src", disk / "dst")
        assert (free - os.statvfs(disk).f_bfree) * os.statvfs(disk).f_frsize < 4 << 20


@pytest.mark.parametrize("missing", ["copy_file_range", "copy_file_range,sendfile"])
def test_a_copy_falls_back_where_the_kernel_cannot_help(copy, src, dst, tmp_path, missing):
    trees.write(src, {"small": trees.noise(100_000)})
    strace = [needs.program("strace"), "-f", "--seccomp-bpf", "-o", tmp_path / "trace", f"--trace={missing}"]
    copy(src, dst, RANGES, prefix=[*strace, f"--inject={missing}:error=ENOSYS"])
    assert "INJECTED" in (tmp_path / "trace").read_text()
    trees.assert_mirror(src, dst)


def test_fsync_makes_each_file_durable_before_its_name_and_the_name_after(copy, src, local_dst):
    trees.write(src, {"d/small": "x"})
    with intercept([local_dst]) as watch:
        copy(src, local_dst, RANGES, "--fsync", env=watch.env)
    steps = [(call.kind, call.path) for call in watch.calls]
    written = {path for kind, path in steps if kind == "write"}
    assert len(written) == 2
    for path in written:
        kinds = [kind for kind, each in steps if each == path and kind in ("write", "sync")]
        assert kinds[-1] == "sync"
    last_rename = max(number for number, (kind, _) in enumerate(steps) if kind == "rename")
    assert ("sync", local_dst / "d") in steps[last_rename:]


def bytes_recorded(efsync):
    return sum(job["bytes_done"] for job in efsync("status", "--json").of("job"))


def kill_inside_the_file(efsync, src, dst):
    """Returns the hidden file."""
    hold = Hold(is_a("write"), skip=8)
    with intercept([dst], hold) as watch:
        running = efsync.start("copy", src, dst, RANGES, "-P1", "--threads=2", env=watch.env)
        hidden_file = hold.wait(running).path
        wait_until(lambda: bytes_recorded(efsync) >= 6 * PART, "the finished ranges to be recorded")
        running.kill()
        running.wait(code=-9)
    assert not (dst / "d/big").exists()
    return hidden_file


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_after_a_kill_only_the_missing_ranges_are_copied(copy, efsync, src, dst):
    kill_inside_the_file(efsync, src, dst)
    # Another part size and other workers do not make it another job.
    moved, resumed = copy(src, dst, "--part-size=1M", "-P2").counts("bytes", "bytes_resumed")
    assert resumed >= 6 * PART and moved + resumed == SIZE
    trees.assert_mirror(src, dst)
    assert efsync("status", "--json").of("job") == []


def rewrite_keeping_size_and_mtime(source, hidden_file):
    mtime_ns = source.stat().st_mtime_ns
    source.write_bytes(trees.noise(SIZE, "other"))
    trees.set_mtime(source, mtime_ns)


def remove_hidden_file(source, hidden_file):
    hidden_file.unlink()


def replace_hidden_file(source, hidden_file):
    hidden_file.with_name("impostor").write_bytes(bytes(SIZE))
    hidden_file.with_name("impostor").replace(hidden_file)


def truncate_hidden_file(source, hidden_file):
    os.truncate(hidden_file, PART)


def shrink_source(source, hidden_file):
    source.write_bytes(b"now small")


@pytest.mark.parametrize(
    "spoil",
    [
        rewrite_keeping_size_and_mtime,
        remove_hidden_file,
        replace_hidden_file,
        truncate_hidden_file,
        shrink_source,
    ],
)
def test_ranges_that_can_no_longer_be_trusted_are_copied_again(copy, efsync, src, big, dst, spoil):
    spoil(big, kill_inside_the_file(efsync, src, dst))
    assert copy(src, dst, RANGES).counts("bytes_resumed") == (0,)
    trees.assert_mirror(src, dst)
    assert efsync("status", "--json").of("job") == []


def test_after_a_reboot_the_ranges_that_never_reached_the_disk_are_copied_again(
    copy, efsync, src, local_dst, tmp_path
):
    needs.mounting()
    with open(kill_inside_the_file(efsync, src, local_dst), "r+b") as hidden_file:
        hidden_file.write(bytes(4 * PART))
    (tmp_path / "boot_id").write_text("00000000-0000-4000-8000-000000000000\n")
    rebooted = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"'
    prefix = ("unshare", "--mount", "sh", "-c", rebooted, tmp_path / "boot_id")
    moved, resumed = copy(src, local_dst, RANGES, prefix=prefix).counts("bytes", "bytes_resumed")
    assert resumed >= 2 * PART and moved + resumed == SIZE
    trees.assert_mirror(src, local_dst)


def test_no_resume_starts_the_file_again(copy, efsync, src, dst):
    kill_inside_the_file(efsync, src, dst)
    assert copy(src, dst, RANGES, "--no-resume").counts("bytes", "bytes_resumed") == (SIZE, 0)
    trees.assert_mirror(src, dst)


def test_a_failed_run_keeps_its_ranges(copy, src, dst):
    with intercept([dst], always(is_a("rename", named="big"), errno.EIO)) as watch:
        copy(src, dst, RANGES, env=watch.env, code=1)
    assert copy(src, dst, RANGES).counts("bytes", "bytes_resumed") == (0, SIZE)
    trees.assert_mirror(src, dst)


def test_bwlimit_holds_over_all_workers(copy, src, dst):
    """A lower bound on the time, which no slow machine can break."""
    trees.write(src, {f"d{n}/f": trees.noise(PART - 1, n) for n in range(16)})
    moved, seconds = copy(src, dst, RANGES, "-P4", "--bwlimit=3M").counts("bytes", "seconds")
    assert seconds >= moved / (3 << 20) - 1
    trees.assert_mirror(src, dst)
