"""Reads the best flags off the sweeps."""

from collections.abc import Sequence

from efsync.bench.results import PartStep, Step, TargetResult
from efsync.core.quantities import MIB

WORTHWHILE = 1.1  # A smaller gain is as likely to be noise.


def stopped_helping(sweep: Sequence[Step], patience: int) -> bool:
    """Whether the last `patience` steps gained nothing worthwhile on those before."""
    rates = [step.timing.files_a_second for step in sweep]
    return len(rates) > patience and max(rates[-patience:]) < WORTHWHILE * max(rates[:-patience])


def best_step(sweep: Sequence[Step]) -> Step:
    """The fewest operations in flight that come close to the highest rate."""
    highest = max(step.timing.files_a_second for step in sweep)
    return next(step for step in sweep if step.timing.files_a_second * WORTHWHILE >= highest)


def best_part(sweep: Sequence[PartStep]) -> PartStep:
    """The largest parts that come close to the highest rate, as each part is a billed request."""
    highest = max(step.timing.bytes_a_second for step in sweep)
    return next(step for step in reversed(sweep) if step.timing.bytes_a_second * WORTHWHILE >= highest)


def best_flags(target: TargetResult) -> str:
    step = best_step(target.sweep)
    parts = f" --part-size {best_part(target.part_sweep).part_size // MIB}M" if target.part_sweep else ""
    return f"-P {step.processes} --threads {step.threads}{parts}"


def gain_over_defaults(target: TargetResult) -> str:
    gains = {}
    if target.sweep_default:
        best = best_step(target.sweep).timing
        gains["small files"] = best.files_a_second / target.sweep_default.files_a_second
    if target.part_sweep:
        best = best_part(target.part_sweep).timing
        gains["the large file"] = best.bytes_a_second / target.timings["large-write"].bytes_a_second
    worthwhile = [f"{gain:.1f} times faster for {what}" for what, gain in gains.items() if gain >= WORTHWHILE]
    return ", ".join(worthwhile) or "no gain: keep the defaults"
