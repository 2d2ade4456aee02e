"""Stated limits, and values that make no sense."""

import contextlib
import os
import re
import subprocess

import pytest

from tests.support import mounts, needs, trees


@pytest.mark.parametrize(
    ("flag", "value", "mentioned"),
    [
        ("--processes", "1025", "1,?024"),
        ("--threads", "1025", "1,?024"),
        ("--processes", "0", "-P|--processes"),
        ("--bwlimit", "fast", "--bwlimit"),
        ("--part-size", "0", "--part-size"),
        ("--max-memory", "-1M", "--max-memory"),
        ("--max-delete", "-1", "--max-delete"),
        ("--timeout", "soon", "--timeout"),
        ("--no-such-flag", "1", "--no-such-flag"),
    ],
)
def test_a_bad_value_is_refused_by_name(efsync, src, dst, flag, value, mentioned):
    trees.write(src, {"f": "x"})
    assert re.search(mentioned, efsync("copy", src, dst, f"{flag}={value}", code=2).stderr)
    assert not dst.exists()


def test_a_missing_argument_is_bad_usage(efsync, src):
    assert re.search("DST|destination", efsync("copy", src, code=2).stderr)


def test_the_most_threads_work_within_the_usual_descriptor_limit(copy, src, dst):
    trees.write(src, {f"d{n}/f": "x" for n in range(600)})
    copy(src, dst, "-P1", "--threads=1024", prefix=("sh", "-c", 'ulimit -Sn 1024; exec "$@"', "sh"))
    trees.assert_mirror(src, dst)


@pytest.mark.parametrize("limit", ["-n 256", "-v 1000000"])
def test_the_defaults_fit_a_tight_ulimit(copy, src, tmp_path, limit, data_path):
    needs.fuse()
    trees.write(src, {f"d{n % 11}/e{n % 121}/f{n}": "x" for n in range(600)})
    with mounts.slowfs(tmp_path / "backing", tmp_path / "efs", write_ms=5) as efs:  # so that work piles up
        result = copy(src, efs.path, "-P1", prefix=("sh", "-c", f'ulimit {limit}; exec "$@"', "sh"))
    assert result.of("warning") == []
    trees.assert_mirror(src, efs.backing)


def test_a_line_of_a_list_may_not_pass_64_kib(efsync, src, dst):
    result = efsync("copy", src, dst, "--files-from", "-", input="x" * ((64 << 10) + 1), code=2)
    assert "64 KiB" in result.stderr and len(result.stderr) < 1000


def test_a_line_that_never_ends_is_refused_without_waiting_for_its_end(efsync, src, dst, tmp_path):
    os.mkfifo(tmp_path / "list")
    running = efsync.start("copy", src, dst, "--files-from", tmp_path / "list")
    with open(tmp_path / "list", "wb", buffering=0) as pipe:
        with contextlib.suppress(BrokenPipeError):
            pipe.write(b"x" * (1 << 20))
        assert "64 KiB" in running.wait(code=2).stderr


@pytest.fixture
def nest(src, dst):
    """Makes a chain of directories with a file `f` at the given levels."""

    def make(name, depth, files_at):
        folder = os.open(src, os.O_RDONLY)
        for level in range(1, depth + 1):
            os.mkdir(name, dir_fd=folder)
            parent, folder = folder, os.open(name, os.O_RDONLY, dir_fd=folder)
            os.close(parent)
            if level in files_at:
                os.close(os.open("f", os.O_CREAT, 0o644, dir_fd=folder))
        os.close(folder)

    yield make
    subprocess.run(["rm", "-rf", src, dst], check=True)  # Too deep for pytest's own clean-up.


def depths_of_files(root):
    return sorted(map(int, subprocess.check_output(["find", root, "-type", "f", "-printf", "%d\n"]).split()))


def test_depth_stops_at_1000(copy, src, dst, nest):
    nest("d", 1003, files_at={999, 1003})
    (error,) = copy(src, dst, code=1).of("error")
    assert re.search("1,?000", error["message"])
    assert depths_of_files(dst) == [1000]


def test_a_path_longer_than_path_max_is_copied_and_deleted(copy, src, dst, nest):
    nest("n" * 250, 20, files_at={20})
    copy(src, dst)
    assert depths_of_files(dst) == [21]
    (src / ("n" * 250)).rename(src / "short")
    assert copy(src, dst, "--delete").counts("copied", "deleted") == (1, 1)
    assert os.listdir(dst) == ["short"]
