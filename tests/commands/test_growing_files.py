"""A file that is appended to arrives. One that is rewritten does not."""

import itertools
import os

import pytest
from awscrt.checksums import crc32c

from tests.support import trees
from tests.support.intercept import intercept, is_a
from tests.support.routes import IN_PARTS, LARGE


def on_each_read(path, change):
    """An interceptor that changes the file whenever efsync is about to read from it."""
    is_read = is_a("read", "open", named=path.name, below=path.parent)
    return intercept([path.parent], lambda call: change() if is_read(call) else None)


def append(path):
    with open(path, "ab") as file:
        file.write(b"another line\n")


@pytest.mark.minio
@pytest.mark.parametrize("start", [b"first line\n", LARGE], ids=["small", "large"])
@pytest.mark.parametrize("direction", ["local", "upload"])
def test_a_log_arrives_as_far_as_it_reached_and_is_copied_again(route, direction, start):
    job = route(direction)
    job.src.write({"log": start})
    log = job.src.path / "log"
    with on_each_read(log, lambda: append(log)) as watch:
        result = job.copy(IN_PARTS, env=watch.env)
    copied = job.dst.read()["log"]
    assert len(start) < len(copied) < log.stat().st_size and log.read_bytes().startswith(copied)
    assert "its copy holds what it had" in result.of("warning")[-1]["message"]
    assert job.copy().summary["copied"] == 1
    job.assert_holds({"log": log.read_bytes()})


@pytest.mark.parametrize("start", [b"x" * 100, LARGE], ids=["small", "large"])
def test_a_file_that_grows_but_is_also_rewritten_fails(copy, src, dst, start):
    trees.write(src, {"db": start})
    generations = itertools.count()

    def rewrite():
        append(src / "db")
        with open(src / "db", "r+b") as file:
            # A block that ends in its own CRC32C leaves the whole file's CRC32C as it was.
            block = b"%08d" % next(generations)
            file.write(block + crc32c(block).to_bytes(4, "little"))

    with on_each_read(src / "db", rewrite) as watch:
        result = copy(src, dst, IN_PARTS, env=watch.env, code=1)
    assert "kept changing" in result.of("error")[0]["message"]
    assert os.listdir(dst) == []


def test_a_move_leaves_a_growing_file_in_the_source(efsync, src, dst):
    trees.write(src, {"log": "first\n", "done": "1"})
    with on_each_read(src / "log", lambda: append(src / "log")) as watch:
        result = efsync("move", src, dst, "--json", env=watch.env)
    assert result.counts("copied", "removed", "kept") == (2, 1, 1)
    assert os.listdir(src) == ["log"]


def test_idle_files_whose_times_waver_between_replicas_arrive(copy, with_habit, dst):
    mount = with_habit("replicas")
    files = {f"f{number}": b"%d" % number for number in range(40)} | {"large": LARGE}
    trees.write(mount.backing, files)
    copy(mount.path, dst, IN_PARTS)
    assert trees.read(dst) == files
