"""Names every file call of a job, so that a sweep can strike each one in turn.

Threads make the order of calls differ between runs. A step is therefore not "call number 17" but
"the second write to this path", which is the same step in every run.
"""

import errno
import os
from collections import Counter
from typing import NamedTuple

import pytest

from tests.support.intercept import intercept
from tests.support.sampling import sample, soaking
from tests.support.trees import HIDDEN_NAME

# A full sweep is split into tests of a few minutes, which run side by side.
SHARDS = 8 if soaking() else 1
in_shards = pytest.mark.parametrize("shard", range(SHARDS))
each_errno = pytest.mark.parametrize("code", [errno.EIO, errno.ENOSPC, errno.ESTALE], ids=errno.errorcode.get)


class Step(NamedTuple):
    kind: str
    path: str
    earlier: int  # How many calls of this kind on this path come first.

    def matches(self, call):
        return (call.kind, _stable_path(call)) == (self.kind, self.path)


def _stable_path(call):
    return HIDDEN_NAME.sub("(hidden)", str(call.path))


def record(efsync, args, roots, wanted=lambda call: True):
    """Run the job undisturbed and return its steps."""
    with intercept(roots) as watch:
        efsync(*args, env=watch.env)
    steps = sorted(step for step, call in numbered(watch.calls) if wanted(call))
    assert steps, "no call was intercepted"
    return steps


def numbered(calls):
    """Each call, with the step that it is."""
    seen = Counter()
    for call in calls:
        key = call.kind, _stable_path(call)
        yield Step(*key, seen[key]), call
        seen[key] += 1


def assert_failed_by_cause(result, code):
    assert result.code == 1, str(result)
    messages = [error["message"].lower() for error in result.of("error")]
    # A root that cannot be looked at just before deleting counts as gone.
    causes = os.strerror(code).lower(), "replaced or unmounted"
    assert any(cause in message for cause in causes for message in messages), messages


def sweep(steps, shard, count, strike):
    """Call `strike(step)`, which says whether the run reached the step, for a sample or for all."""
    chosen = sample(steps[shard::SHARDS], count)
    reached, breaches = 0, []
    for step in chosen:
        try:
            reached += bool(strike(step))
        except AssertionError as error:
            breaches.append(f"at {step}: {error}")
    print(f"struck {reached + len(breaches)} of {len(chosen)} steps")
    if breaches:
        pytest.fail("\n\n".join(breaches))
    assert reached >= len(chosen) / 2, "the runs differ too much for this sweep to prove anything"
