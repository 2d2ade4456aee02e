"""A worker goes on down a subtree by itself, and hands back what it has not reached."""

import math
import random
from types import SimpleNamespace

import pytest

import efsync
from efsync.engine import run
from efsync.runners.base import Runner
from efsync.runners.dask.host import Host, Task
from efsync.stores.base import Traits
from efsync.work import units
from efsync.work.context import Context
from efsync.work.execute import execute
from efsync.work.outcome import Outcome
from efsync.work.walk import native
from tests.cluster.samples import FILES, varied_tree
from tests.support import trees


class Sharding(Runner):
    """Runs each shard at once. By chance it is asked to share its work, or its outcome is lost."""

    on_this_host, processes = False, 1

    def __init__(self, seed=0, cut=0.0, loss=0.0):
        self._random, self._cut, self._loss = random.Random(seed), cut, loss
        self._done, self.tickets = [], []

    def start(self, context):
        self._context = Context.in_worker(context.job)
        self._context.stores.shard_seconds = math.inf
        self._context.stores.should_yield = lambda *_, **__: self._random.random() < self._cut
        self._context.batch_limits = lambda files: (2, 1 << 20)

    def submit(self, ticket, unit):
        self.tickets.append(unit)
        out = execute(self._context, unit)
        is_lost = not unit.losses and self._random.random() < self._loss
        self._done.append((ticket, None if is_lost else out))

    def collect(self, timeout):
        done, self._done = self._done, []
        return done

    def stop(self):
        raise AssertionError("the run was stopped")

    def close(self):
        self._context.close()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    def mirror_on(runner, src):
        monkeypatch.setattr(run, "choose_runner", lambda *job: runner)
        result = efsync.copy(
            src, tmp_path / "dst", delete=True, part_size="256K", state_dir=tmp_path / "state"
        )
        assert result.ok, result.errors
        trees.assert_mirror(src, tmp_path / "dst")
        return result

    return mirror_on


def test_a_whole_subtree_takes_one_ticket(mirror, tmp_path):
    src = trees.write(tmp_path / "src", {f"top/a{n % 3}/b{n % 5}/f{n}": b"x" for n in range(90)})
    assert mirror(runner := Sharding(), src).copied == 90
    assert [type(unit) for unit in runner.tickets] == [units.Enter]


@pytest.mark.parametrize("seed", range(4))
def test_a_shard_may_end_or_be_lost_at_any_step(mirror, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(native, "walks_natively", lambda context: False)  # it would leave too few steps
    src = varied_tree(tmp_path / "src")
    trees.write(tmp_path / "dst", {"d1/gone/x": b"x", "d2/e0/extra": b"y"})
    result = mirror(Sharding(seed, cut=0.15), src)
    assert (result.copied, result.deleted) == (FILES, 2)

    for path in src.glob("d*/e*/f*"):  # In place, so that only the copy changes a directory's mtime.
        path.write_bytes(b"rewritten")
    mirror(runner := Sharding(seed, cut=0.05, loss=0.5), src)
    assert any(unit.losses for unit in runner.tickets)


def test_a_host_keeps_to_its_memory_and_sheds_load_when_the_server_asks():
    class Children:
        processes, threads, answers = 1, 8, ()

        def submit(self, ticket, unit):
            pass

        def collect(self, timeout):
            return self.answers

    context = SimpleNamespace(crosses_network=True, destination=SimpleNamespace(traits=Traits("s3")))
    host = Host(context, children := Children())
    batches = [units.Transfer(units.Directory.at(f"d{n}"), b"", 1, 1, memory=10) for n in range(20)]
    host.add(task := Task("key", list(enumerate(batches)), 0))
    for host.memory, running in [(1, 1), (35, 3), (1000, 8)]:
        host.step(0)
        assert len(host.running) == running
    assert not task.started.is_set()

    (slow_down := Outcome()).throttled = True
    children.answers = [(number, slow_down) for number in host.running]
    host.step(0)
    children.answers = ()
    host.step(0)
    assert (len(host.done), len(host.running)) == (8, 4)
