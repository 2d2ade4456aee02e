"""Hosts that mount one file system have device numbers and caches of their own."""

import contextlib
import dataclasses

import pytest

import efsync as library
from efsync.engine import run
from efsync.runners.base import Runner
from efsync.work import units
from efsync.work.context import Context
from efsync.work.execute import execute
from efsync.work.verify import Verifier
from tests.support import needs, trees
from tests.support.mounts import slowfs


@pytest.fixture
def mounts(tmp_path):
    """Three mounts of one folder."""
    needs.fuse()
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(slowfs(tmp_path / "backing", tmp_path / name)) for name in "abc"]


class TwoHosts(Runner):
    """Runs some kinds of unit on a second host, which leaves the first one's caches out of date."""

    on_this_host, processes = False, 2

    def __init__(self, roots, elsewhere):
        self._roots, self._elsewhere, self._contexts, self._done = roots, elsewhere, [], []

    def start(self, context):
        source, destination = context.job.handovers
        for root in self._roots:
            handovers = source, destination._replace(root=str(root))
            self._contexts.append(Context.in_worker(dataclasses.replace(context.job, handovers=handovers)))

    def submit(self, ticket, unit):
        host = ticket > 0 and isinstance(unit, self._elsewhere)  # The first host lists the root.
        self._done.append((ticket, execute(self._contexts[host], unit)))

    def collect(self, timeout):
        done, self._done = self._done, []
        return done

    def stop(self):
        raise AssertionError("the run was stopped")

    def close(self):
        while self._contexts:
            self._contexts.pop().close()


@pytest.mark.parametrize(
    ("second_name", "elsewhere"),
    [(b"another file", units.Enter | units.Transfer), (trees.HardLink("d/a"), units.Transfer)],
    ids=["directory mtime", "hard link"],
)
def test_a_host_s_stale_cache_does_not_spoil_an_update(mounts, monkeypatch, tmp_path, second_name, elsewhere):
    src = trees.write(tmp_path / "src", {"d/a": b"old", "d/b": second_name})
    roots = [mount.path for mount in mounts[1:]]
    monkeypatch.setattr(run, "choose_runner", lambda *job: TwoHosts(roots, elsewhere))
    for content in (b"old", b"rewritten in place, so its directory keeps its mtime"):
        trees.write(src / "d", dict.fromkeys(["a", *map(str, range(40))], content))  # Several batches.
        assert library.copy(src, mounts[0].path, state_dir=tmp_path / "state").errors == []
        trees.assert_mirror(src, mounts[0].backing)


def test_verify_does_not_report_a_directory_from_a_stale_cache(mounts, monkeypatch, tmp_path):
    src = trees.write(tmp_path / "src", {"d": None, "differs": None})
    stored = trees.write(mounts[0].backing, {"d": None, "differs": None})
    for name in ("d", "differs"):
        trees.set_mtime(src / name)
    entered = Verifier.entered

    def finish_elsewhere_first(self, source, destination, empty):
        if source.name == "d":  # This host has cached it by now.
            trees.set_mtime(stored / "d")
        return entered(self, source, destination, empty)

    monkeypatch.setattr(Verifier, "entered", finish_elsewhere_first)
    monkeypatch.setattr(run, "choose_runner", lambda *job: TwoHosts([mounts[1].path], ()))
    result = library.verify(src, mounts[0].path, state_dir=tmp_path / "state")
    assert [each.path for each in result.differences] == ["differs"]
