from contextlib import ExitStack

import pytest

from tests.cluster.clusters import CREDENTIALS, dask_cluster
from tests.cluster.hosts import Hosts
from tests.support import needs, trees
from tests.support.intercept import Hold, intercept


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


@pytest.fixture(scope="package")
def _hosts(tmp_path_factory):
    needs.fuse()
    folder, handlers = tmp_path_factory.mktemp("hosts"), []
    with ExitStack() as stack:
        watch = stack.enter_context(
            intercept([folder], lambda call: next((each(call) for each in handlers[:]), None))
        )
        yield Hosts(stack, folder, env=watch.env | {"AWS_MAX_ATTEMPTS": 3}), handlers


@pytest.fixture
def hosts(_hosts):
    return _hosts[0]


@pytest.fixture
def hold(_hosts):
    """Starts to hold the calls that the workers of `hosts` make on their mounts. It takes Hold's arguments."""
    handlers = _hosts[1]

    def start(*arguments, **keywords):
        handlers.append(Hold(*arguments, **keywords))
        return handlers[0]

    yield start
    while handlers:
        handlers.pop().release()


@pytest.fixture
def efs(hosts, tmp_path):
    """A new folder on the mount that all `hosts` share."""
    return trees.write(hosts.mount.path / tmp_path.name, {})
