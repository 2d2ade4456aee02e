"""Chooses which steps of an exhaustive sweep to run."""

import os
import random


def soaking():
    return os.environ.get("EFSYNC_TEST_SOAK") == "1"


def seed():
    """Fixed, so that a failure repeats. EFSYNC_TEST_SEED picks another."""
    return int(os.environ.get("EFSYNC_TEST_SEED", "0"))


def sample(steps, count):
    """A seeded choice of `count` of the steps, in their order; all of them under EFSYNC_TEST_SOAK=1.

    `steps` is an iterable, or a number that stands for range(steps).
    """
    steps = list(range(steps) if isinstance(steps, int) else steps)
    if soaking() or len(steps) <= count:
        return steps
    # With the test's name in the seed, sweeps of the same length do not all pick the same steps.
    test = os.environ.get("PYTEST_CURRENT_TEST", "")
    chosen = random.Random(f"{seed()} {test}").sample(range(len(steps)), count)
    return [steps[index] for index in sorted(chosen)]
