"""Names every file call of a job, so that a sweep can strike each one in turn.

Threads make the order of calls differ between runs. A step is therefore not "call number 17" but
"the second write to this path", which is the same step in every run.
"""

import errno
import os
import shutil
from collections import Counter
from typing import NamedTuple

import pytest

from efsync import native
from tests.support.intercept import CHANGING, fail_at, intercept, kill_at
from tests.support.sampling import cover, soaking
from tests.support.trees import HIDDEN_NAME

# A full sweep is split into tests of a few minutes, which run side by side.
SHARDS = 8 if soaking() else 1
in_shards = pytest.mark.parametrize("shard", range(SHARDS))
DATA_PATHS = ["native", "python"] if native.AVAILABLE else ["python"]
ERRNOS = errno.EIO, errno.ENOSPC, errno.ESTALE


class Step(NamedTuple):
    kind: str
    path: str
    earlier: int  # How many calls of this kind on this path come first.

    def matches(self, call):
        return (call.kind, _stable_path(call)) == (self.kind, self.path)


def _stable_path(call):
    return HIDDEN_NAME.sub("(hidden)", str(call.path))


def numbered(calls):
    """Each call, with the step that it is."""
    seen = Counter()
    for call in calls:
        key = call.kind, _stable_path(call)
        yield Step(*key, seen[key]), call
        seen[key] += 1


class Job:
    """A command that can be struck at any step. A subclass says what must hold then, and at the end."""

    roots = ()  # The folders whose calls are steps.
    own_kinds = None  # The kinds of call that a sample must show, if a plain copy's sweep shows the others.

    def __init__(self, efsync, args, data_path):
        self.efsync, self.args, self.data_path = efsync, [*args, "-P1", "--json"], data_path

    def __repr__(self):
        return f"{type(self).__name__}({self.args[1:3]}, {self.data_path})"

    def lay_out(self):
        raise NotImplementedError

    def assert_no_harm(self):
        raise NotImplementedError

    def assert_done(self):
        raise NotImplementedError

    def reset(self):
        self.efsync.env["EFSYNC_PURE_PYTHON"] = "1" if self.data_path == "python" else None
        shutil.rmtree(self.efsync.state_dir, ignore_errors=True)
        self.lay_out()

    def record(self):
        """Runs the job undisturbed, and returns its steps, each with its call."""
        self.reset()
        with intercept([*self.roots, self.efsync.state_dir]) as watch:
            self.efsync(*self.args, env=watch.env)
        self.assert_done()
        assert watch.calls, "no call was intercepted"
        return sorted(numbered(watch.calls), key=lambda pair: pair[0])

    def side(self, call):
        """The number of the root that the call is in, or "journal"."""
        return next((number for number, root in enumerate(self.roots) if call.below(root)), "journal")

    def facets(self, step, side):
        """What a sample must show each value of."""
        kind = step.kind if side != "journal" and step.kind in (self.own_kinds or [step.kind]) else None
        return self, side, kind, kind == "remove" and side

    def rerun(self):
        self.efsync(*self.args)

    def kill_and_rerun(self, step):
        self.reset()
        watched = [*self.roots, self.efsync.state_dir]
        reached = kill_at(self.efsync, self.args, watched, step.matches, step.earlier)
        self.assert_no_harm()
        self.rerun()
        self.assert_done()
        return reached

    def fail_and_rerun(self, step, code):
        self.reset()
        result, reached = fail_at(self.efsync, self.args, self.roots, step.matches, step.earlier, code)
        self.assert_no_harm()
        if result.code != 0:
            _assert_failed_by_cause(result, code)
            self.rerun()
        self.assert_done()
        return reached


def _assert_failed_by_cause(result, code):
    assert result.code == 1, str(result)
    messages = [error["message"].lower() for error in result.of("error")]
    # A root that cannot be looked at just before deleting counts as gone.
    causes = os.strerror(code).lower(), "replaced or unmounted"
    assert any(cause in message for cause in causes for message in messages), messages


def _steps(jobs):
    """A body is read and written in many pieces, whose number varies. The first few stand for all."""
    return [
        (job, step, job.side(call))
        for job in jobs
        for step, call in job.record()
        if step.kind not in ("read", "write") or step.earlier < 3 or job.side(call) == "journal"
    ]


def sweep_kills(jobs, shard):
    """Kills before each change. A kill before a call that only reads leaves what the next one leaves."""
    steps = [(job, step, side) for job, step, side in _steps(jobs) if step.kind in CHANGING]
    chosen = cover(steps[shard::SHARDS], lambda case: case[0].facets(*case[1:]))
    _strike(chosen, lambda job, step, side: job.kill_and_rerun(step))


def sweep_faults(jobs, shard):
    steps = [(*case, code) for case in _steps(jobs) if case[2] != "journal" for code in ERRNOS]
    chosen = cover(steps[shard::SHARDS], lambda case: (*case[0].facets(*case[1:3]), case[3]))
    _strike(chosen, lambda job, step, side, code: job.fail_and_rerun(step, code))


def _strike(cases, strike):
    """`strike` says whether the run reached the step."""
    reached, breaches = 0, []
    for case in cases:
        try:
            reached += bool(strike(*case))
        except AssertionError as error:
            breaches.append(f"at {case}: {error}")
    print(f"struck {reached + len(breaches)} of {len(cases)} steps")
    if breaches:
        pytest.fail("\n\n".join(breaches))
    assert reached >= len(cases) / 2, "the runs differ too much for this sweep to prove anything"
