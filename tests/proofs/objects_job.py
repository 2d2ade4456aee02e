"""The small job that the S3 sweeps break at every step, and what must hold afterwards."""

from tests.support.routes import IN_PARTS, LARGE, PART

SOURCE = {"new": b"new" * 100, "d/changed": b"new version", "d/large": LARGE[: PART + 1000]}
BEFORE = {"d/changed": b"old", "d/large": b"old", "stale": b"stale"}
FLAGS = IN_PARTS, "--delete", "--page-size=2"


def prepared(route, direction):
    job = route(direction)
    job.src.write(SOURCE)
    job.dst.write(BEFORE)
    job.proxy.reset()
    return job


def assert_whole_versions(job, step):
    """Whatever is visible is the whole old file or the whole new one, and nothing went too early."""
    found = job.dst.read()
    assert [name for name, data in found.items() if data not in (SOURCE.get(name), BEFORE.get(name))] == [], (
        step
    )
    assert {"d/changed", "d/large"} <= found.keys(), step
    assert "stale" in found or found == SOURCE, step


def assert_finished(job):
    job.assert_holds(SOURCE)
    assert job.src.read() == SOURCE
    # The server keeps its objects until the test ends, and a sweep makes many.
    for side in (job.src, job.dst):
        for name in SOURCE:
            side.remove(name)
