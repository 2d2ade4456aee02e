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
    chosen = _dice().sample(range(len(steps)), count)
    return [steps[index] for index in sorted(chosen)]


def cover(steps, facets):
    """A seeded few of the steps that show every value of each facet; all of them under EFSYNC_TEST_SOAK=1.

    `facets(step)` is a tuple, such as the kind of call and the fault that it meets.
    """
    steps = list(steps)
    if soaking():
        return steps
    _dice().shuffle(steps)
    chosen, unseen = [], {pair for step in steps for pair in enumerate(facets(step))}
    while unseen:
        chosen.append(max(steps, key=lambda step: len(unseen.intersection(enumerate(facets(step))))))
        unseen -= set(enumerate(facets(chosen[-1])))
    return chosen


def _dice():
    """With the test's name in the seed, sweeps of the same length do not all pick the same steps."""
    return random.Random(f"{seed()} {os.environ.get('PYTEST_CURRENT_TEST', '')}")
