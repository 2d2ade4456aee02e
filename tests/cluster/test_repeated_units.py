"""On a cluster a unit may run twice, or long after it was given up."""

import shutil
import stat
from contextlib import closing

import pytest

import efsync
from efsync.engine import run
from efsync.runners.local.inline import InlineRunner
from efsync.work import units
from efsync.work.context import Context
from efsync.work.execute import execute
from tests.cluster.samples import varied_tree
from tests.support import trees


class Forgetful(InlineRunner):
    """Runs every unit, but loses the first outcome of one kind."""

    on_this_host = False

    def __init__(self, kind=None):
        super().__init__()
        self.units, self.kind, self.lost = {}, kind, None

    def start(self, context):
        self.job = context.job
        super().start(context)

    def submit(self, ticket, unit):
        self.units[ticket] = unit
        if self.lost is None and type(unit) is self.kind:
            self.lost = ticket
        super().submit(ticket, unit)

    def collect(self, timeout):
        return [(ticket, None if ticket == self.lost else out) for ticket, out in super().collect(timeout)]


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    src = varied_tree(tmp_path / "src")
    dst = trees.write(
        tmp_path / "dst", {"gone/x": b"x", "d1/first/was a directory": b"", "d4": b"was a file"}
    )

    def mirror_on(runner):
        monkeypatch.setattr(run, "choose_runner", lambda *job: runner)
        result = efsync.copy(src, dst, delete=True, part_size="256K", state_dir=tmp_path / "state")
        assert result.ok, result.errors
        trees.assert_mirror(src, dst)
        return dst

    return mirror_on


@pytest.mark.parametrize(
    "kind", ["Enter", "Transfer", "Begin", "Part", "Commit", "Link", "Delete", "Prune", "Finish"]
)
def test_a_unit_that_ran_but_was_lost_runs_again(mirror, kind):
    runner = Forgetful(getattr(units, kind))
    mirror(runner)
    assert runner.lost is not None


def test_a_lost_delete_does_not_put_off_the_link_that_replaces_its_directory(mirror, tmp_path):
    shutil.rmtree(tmp_path / "dst/gone")  # so that the one Delete is that in d1/first
    mirror(runner := Forgetful(units.Delete))
    assert runner.units[runner.lost].directory.place.path == "d1/first"


def test_no_late_unit_harms_a_published_file(mirror):
    runner = Forgetful()
    dst = mirror(runner)

    def published():
        return {
            name: (entry.kind, entry.content, entry.mode, entry.mtime_ns)
            for name, entry in trees.snapshot(dst).items()
            if not trees.is_hidden(name) and not stat.S_ISDIR((dst / name).lstat().st_mode)
        }

    wanted = published()
    with closing(Context.in_worker(runner.job)) as context:
        for unit in reversed(runner.units.values()):
            execute(context, unit)
            assert published() == wanted, f"harmed by {unit}"
    mirror(Forgetful())
