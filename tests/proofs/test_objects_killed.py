"""SIGKILL at each request and each journal write: no wrong file shows, and a rerun leaves a mirror."""

import os
import shutil
import signal

import pytest

from tests.proofs.objects_job import FLAGS, assert_finished, assert_whole_versions, prepared
from tests.support import intercept
from tests.support.command import wait_until
from tests.support.faults import Hold
from tests.support.routes import DIRECTIONS, LARGE
from tests.support.sampling import sample

pytestmark = [pytest.mark.minio, pytest.mark.timeout(1200)]


def kill_at_request(job, number, served):
    """Returns the request, or None if the run ended before making that many."""
    hold = Hold(served)
    rule = job.proxy.on(hold, nth=number)
    running = job.start(*FLAGS)
    wait_until(lambda: hold.reached.is_set() or running.poll() is not None, "the request")
    running.kill()
    running.wait(code=None if rule.hits else 0)
    job.proxy.reset()
    return rule.hits[0] if rule.hits else None


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_kill_at_each_request(route, proxy, direction, record_property):
    prepared(route, direction).copy(*FLAGS)
    steps = [(number + 1, served) for number in range(len(proxy.log)) for served in (False, True)]
    kills = 0

    for number, served in sample(steps, 2):
        job = prepared(route, direction)
        request = kill_at_request(job, number, served)
        print(f"killed {'after' if served else 'before'} request {number}: {request}")
        kills += bool(request)
        assert_whole_versions(job, request)
        job.copy(*FLAGS)
        assert_finished(job)

    assert kills
    record_property("steps", kills)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_kill_at_each_journal_write(route, efsync, direction, record_property):
    watched = [efsync.state_dir], intercept.journal_write(efsync)
    steps = intercept.count_steps(efsync, ["copy", *prepared(route, direction).arguments, *FLAGS], *watched)
    kills = 0

    for step in sample(steps, 2):
        shutil.rmtree(efsync.state_dir)  # Making the journal is among the steps.
        job = prepared(route, direction)
        call = intercept.kill_at(efsync, ["copy", *job.arguments, *FLAGS], *watched, step)
        print(f"killed before journal write {step}: {call}")
        kills += bool(call)
        job.proxy.reset()
        assert_whole_versions(job, call)
        assert job.copy(*FLAGS).of("warning") == [], "the journal did not survive"
        assert_finished(job)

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
