"""The estimate that ends a dry run."""

import pytest

from efsync.config.options import read_options
from efsync.core.events import File, Start
from efsync.core.quantities import GIB, KIB
from efsync.housekeeping.estimate import Estimator
from tests.support import trees
from tests.support.intercept import intercept
from tests.support.routes import IN_PARTS, LARGE


@pytest.mark.parametrize("direction", ["upload", "download", "server-side"])
def test_the_requests_are_close_to_those_of_the_real_run(route, proxy, direction):
    job = route(direction)
    job.src.write({f"d{n % 2}/{n}": b"x" for n in range(40)} | {"large": LARGE})
    *_, estimate, _ = job.copy(IN_PARTS, "--dry-run").events
    assert proxy.requests("GetObject") == []
    proxy.log.clear()

    job.copy(IN_PARTS)
    assert estimate["requests"] == pytest.approx(len(proxy.log), rel=0.15), [r.operation for r in proxy.log]


def test_it_comes_last_even_when_quiet_and_no_file_is_read(efsync, bucket, tmp_path):
    src = trees.write(tmp_path / "src", {"a": "1", "b": "2"})
    arguments = "copy", src, bucket.url("to"), "-n", "--storage-class=STANDARD_IA"
    with intercept([src]) as watch:
        result = efsync(*arguments, env=watch.env)
    assert watch.calls and "read" not in {call.kind for call in watch.calls}
    assert "2 smaller files of 2 B in all would be billed as 256.0 KiB" in result.stderr
    quiet = efsync(*arguments, "-q").stdout
    assert quiet.startswith("Estimate") and "list prices" in quiet and result.stdout.endswith(quiet)


def estimate_of(kinds, files, staging=False, **options):
    estimator = Estimator(read_options(options | {"dry_run": True}))
    estimator(Start("job", "src", "dst", *kinds, 1, 1, staging, True))
    for path, size in files:
        estimator(File("copied", path, size))
    return estimator.finish(1, len(files), 0)


def test_a_tebibyte_from_efs_to_s3():
    (estimate,) = estimate_of(("nfs4", "S3"), [("f", GIB)] * 1024)
    assert estimate.requests == 1024 * (128 + 2) + 1
    assert estimate.cost == pytest.approx(30.72 + 0.67, abs=0.01)
    assert estimate.monthly_cost == pytest.approx(23.55, abs=0.01)


def test_small_files_in_an_archive_cost_their_requests_and_their_index():
    warning, estimate = estimate_of(("ext4", "S3"), [("f", KIB)] * 10_000, storage_class="DEEP_ARCHIVE")
    assert "adds 40.0 KiB" in warning.message and "180 days" in warning.message
    assert estimate.cost == pytest.approx(0.5, abs=0.001)
    assert estimate.monthly_cost == pytest.approx(10_000 * (33 * 0.00099 + 8 * 0.023) / 2**20)


@pytest.mark.parametrize(("staging", "fullest", "seconds"), [(True, ".", 3.24), (False, "a/b", 5.4)])
def test_the_fullest_directory_bounds_the_time_on_nfs(staging, fullest, seconds):
    (estimate,) = estimate_of(("ext4", "nfs4"), [("a/b/f", 1)] * 1000 + [("f", 1)] * 600, staging)
    assert (estimate.fullest_directory, estimate.least_seconds) == (fullest, seconds)
