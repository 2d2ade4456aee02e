"""SIGKILL at each request and each journal write: no wrong file shows, and a rerun leaves a mirror."""

import os
import shutil
import signal

import pytest

from tests.proofs.file_steps import SHARDS, in_shards
from tests.proofs.objects_job import Copy, Move, requests_of
from tests.support import intercept
from tests.support.command import wait_until
from tests.support.faults import Hold
from tests.support.routes import DIRECTIONS, LARGE
from tests.support.sampling import cover, sample, soaking

pytestmark = [pytest.mark.minio, pytest.mark.timeout(1200)]


def kill_at_request(job, operation, nth, served):
    """Returns the request, or None if the run ended before making that many."""
    hold = Hold(served)
    rule = job.proxy.on(hold, operation, nth=nth)
    running = job.efsync.start(*job.args)
    wait_until(lambda: hold.reached.is_set() or running.poll() is not None, "the request")
    running.kill()
    running.wait(code=None if rule.hits else 0)
    job.proxy.reset()
    return rule.hits[0] if rule.hits else None


@in_shards
@pytest.mark.parametrize("kind", [Copy, Move])
def test_kill_at_each_request(route, kind, shard, record_property):
    steps = [
        (direction, operation, served, nth)
        for direction in kind.directions
        for operation, nth in requests_of(kind(route, direction))
        for served in (False, True)
    ]
    kills = 0

    chosen = cover(steps[shard::SHARDS], lambda step: (step[0], kind.sampled_as(step[1]), step[2]))
    for direction, operation, served, nth in chosen:
        print(step := f"{direction}: killed {'after' if served else 'before'} {operation} number {nth}")
        job = kind(route, direction)
        kills += bool(kill_at_request(job, operation, nth, served))
        job.assert_no_harm(step)
        job.run()
        job.assert_done()

    assert kills
    record_property("steps", kills)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_kill_at_each_journal_write(route, efsync, direction, record_property):
    watched = [efsync.state_dir], intercept.journal_write(efsync)
    steps = intercept.count_steps(efsync, Copy(route, direction).args, *watched)
    kills = 0

    # The last few writes come in some runs only, and a sample of one must not miss.
    for step in sample(steps if soaking() else steps * 3 // 4, 1):
        shutil.rmtree(efsync.state_dir)  # Making the journal is among the steps.
        job = Copy(route, direction)
        call = intercept.kill_at(efsync, job.args, *watched, step)
        print(f"killed before journal write {step}: {call}")
        kills += bool(call)
        job.proxy.reset()
        job.assert_no_harm(call)
        assert job.run().of("warning") == [], "the journal did not survive"
        job.assert_done()

    assert kills
    record_property("steps", kills)


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_killed_workers_are_replaced(route, direction):
    job = route(direction)
    job.src.write({"large": LARGE})
    running, hold = job.start_and_hold("-P2")

    workers = running.workers()
    assert workers
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    hold.release()

    assert running.wait().counts("copied", "failed") == (1, 0)
    job.assert_holds({"large": LARGE})
