import pytest

from tests.cluster.clusters import CREDENTIALS, dask_cluster


@pytest.fixture(scope="package")
def cluster():
    """Two healthy workers, shared by the tests that do them no harm."""
    with dask_cluster() as running:
        running.add_workers({"env": CREDENTIALS}, {"env": CREDENTIALS})
        yield running


@pytest.fixture(scope="package")
def _spare_scheduler():
    with dask_cluster() as running:
        yield running


@pytest.fixture
def empty_cluster(_spare_scheduler):
    """A scheduler to which the test adds workers of its own."""
    yield _spare_scheduler
    _spare_scheduler.remove(*_spare_scheduler.workers)


@pytest.fixture(params=["inline", "processes", "dask"])
def runner(request):
    """Runs the test once on each runner; the value is the flag."""
    if request.param == "dask":
        return f"--scheduler={request.getfixturevalue('cluster').address}"
    return {"inline": "--scheduler=inline", "processes": "--processes=2"}[request.param]
