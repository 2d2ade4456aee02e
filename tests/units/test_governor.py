"""How many processes get work."""

from types import SimpleNamespace

import pytest

from efsync.config.options import Options
from efsync.engine.governor import Governor
from efsync.host.limits import usable_cpus
from efsync.stores.base import Traits


def governed(processes, crosses_network, threads=None):
    runner = SimpleNamespace(processes=processes, on_this_host=True, threads=1, working=None)
    store = SimpleNamespace(traits=Traits("file system", crosses_network))
    context = SimpleNamespace(
        options=Options(threads=threads),
        crosses_network=crosses_network,
        between_file_systems=True,
        source=store,
        destination=store,
    )
    Governor(context, runner)
    return runner


def test_local_disks_start_with_a_process_for_each_cpu():
    runner = governed(8 * usable_cpus(), crosses_network=False)
    assert (runner.working, runner.threads) == (usable_cpus(), 1)


@pytest.mark.parametrize(("crosses_network", "threads"), [(True, None), (False, 3)])
def test_every_process_works_where_calls_wait_or_threads_are_given(crosses_network, threads):
    runner = governed(16, crosses_network, threads)
    assert runner.working == 16
    assert runner.threads == (threads or 6)
