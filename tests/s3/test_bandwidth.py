"""--bwlimit holds back small files too, and the AWS profile's max_bandwidth stands in for it."""

import time

import pytest

from efsync.config.locations import parse_location
from efsync.config.options import read_options
from efsync.stores.defaults import with_configured_limits
from tests.support import trees

RATES = {"default": "10MB/s", "bits": "8Mb/s", "plain": "4096", "wrong": "fast"}


@pytest.fixture
def config(tmp_path, monkeypatch):
    path = tmp_path / "config"
    path.write_text(
        "".join(f"[profile {name}]\ns3 =\n  max_bandwidth = {rate}\n" for name, rate in RATES.items())
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(path))
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    return path


@pytest.mark.parametrize(
    ("source", "destination", "given", "limit"),
    [
        ("a", "s3://b", {}, 10 << 20),
        ("s3://b", "a", {"profile": "bits"}, 1 << 20),
        ("s3://a", "s3://b", {"source_profile": "plain"}, 4096),
        ("a", "pack:s3://b/p", {}, 10 << 20),
        ("a", "s3://b", {"bwlimit": 0}, 0),
        ("a", "b", {}, 0),
    ],
)
def test_the_lowest_limit_of_the_sides_holds_unless_a_flag_names_one(
    config, source, destination, given, limit
):
    sides = parse_location(source), parse_location(destination)
    assert with_configured_limits(read_options(given), *sides).bwlimit == limit


@pytest.mark.parametrize("source", ["config", "-"])
def test_copies_and_streams_read_it(efsync, config, source):
    how = {"env": {"AWS_CONFIG_FILE": config}, "cwd": config.parent, "code": 2}
    assert "max_bandwidth" in efsync("copy", source, "s3://bucket/f", "--profile=wrong", **how).stderr


@pytest.mark.parametrize("direction", ["local", "download"])
def test_small_files_never_run_far_ahead_of_the_limit(route, direction):
    """A lower bound on when each file arrives, which no slow machine can break."""
    job, size, rate = route(direction), 4096, 256 << 10
    files = {f"{number // 4}/{number}": trees.noise(size, number) for number in range(200)}
    job.src.write(files)
    began = time.time()
    job.copy(f"--bwlimit={rate}B", "-P1", "--threads=1")
    job.assert_holds(files)
    arrivals = sorted((job.dst.path / name).stat().st_ctime - began for name in files)
    assert max(count * size / rate - at for count, at in enumerate(arrivals, 1)) < 0.75
