"""When a difference between two timings is more than noise. Every conclusion of bench rests on this."""

from collections.abc import Callable, Mapping, Sequence

from efsync.bench.results import Timing, Trial

FEWEST_RUNS = 3  # With fewer, the runs' range says too little about the noise.
MARGIN = 1.1
TRIAL_RUNS = 4


def enough_runs(*timings: Timing) -> bool:
    return all(len(timing.seconds) >= FEWEST_RUNS for timing in timings)


def clearly_faster(one: Timing, other: Timing) -> bool:
    """For the same work: even the slowest run of `one` beats the quickest of `other` by the margin."""
    if other.retried == len(other.seconds):  # then even its quickest run includes a wait
        return False
    return enough_runs(one, other) and max(one.seconds) * MARGIN <= min(other.seconds)


def slower_than_best(timings: Mapping[str, Timing]) -> dict[str, float | None]:
    """Quickest first: how many times as long as the quickest each took, or None if it is about the same."""
    ordered = sorted(timings.items(), key=lambda item: item[1].median)
    best = ordered[0][1]
    return {
        label: timing.median / best.median if clearly_faster(best, timing) else None
        for label, timing in ordered
    }


def stopped_helping(sweep: Sequence[Timing], patience: int) -> bool:
    """Whether the last `patience` steps of a sweep gained less than the margin on those before."""
    rates = [timing.files_a_second for timing in sweep]
    return len(rates) > patience and max(rates[-patience:]) < MARGIN * max(rates[:-patience])


def first_near_best(sweep: Sequence[Timing]) -> int:
    """The index of the first step that comes within the margin of the highest rate."""
    highest = max(timing.files_a_second for timing in sweep)
    return next(at for at, timing in enumerate(sweep) if timing.files_a_second * MARGIN >= highest)


def run_trial(work: str, flags: str, flagged: Callable[[], Timing], default: Callable[[], Timing]) -> Trial:
    """Times a sweep's best flags against the defaults afresh, since the best of many steps is often lucky.

    The two take turns, so that a busy moment on the host slows both.
    """
    trial = Trial(work, flags, flagged(), default())
    for _ in range(TRIAL_RUNS - 1):
        trial.default.extend(default())
        trial.flagged.extend(flagged())
    return trial


def winners(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if clearly_faster(trial.flagged, trial.default)]
