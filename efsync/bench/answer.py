"""The results in a few sentences: which storage for which work, how much faster, and at what cost."""

from collections.abc import Iterator, Sequence

from efsync.bench import evidence
from efsync.bench.results import TargetResult, Timing
from efsync.core.quantities import GIB, format_size

_WORK = {"tree": "small files", "large": "a large file"}
_NOISY = 0.3  # A spread above this can hide a real difference.
_TOO_SHORT = 3  # A timing below this multiple of the fixed cost says little about the storage.


def answer(targets: Sequence[TargetResult]) -> list[str]:
    sentences = [_speed(group, targets) for group in _WORK]
    sentences += _one_directory(targets)
    sentences.append(_cost(targets))
    if labels := [target.label for target in targets if any(one.retried for one in target.all_timings())]:
        sentences.append(
            f"Requests to {_listed(labels)} failed or stalled, and were sent again. "
            'The figures marked "retried" include that wait.'
        )
    if evidence.enough_runs(*(target.timings["tree-write"] for target in targets)):
        return [*sentences, *_flags(targets), *_doubts(targets)]
    return [*sentences, f"Ranking targets and advising flags needs --repeats {evidence.FEWEST_RUNS} or more."]


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _round_trip(target: TargetResult, group: str) -> Timing:
    """Each run's write plus its read."""
    write, read = target.timings[f"{group}-write"], target.timings[f"{group}-read"]
    seconds = [a + b for a, b in zip(write.seconds, read.seconds, strict=True)]
    return Timing(write.files, write.bytes, seconds, max(write.retried, read.retried))


def _speed(group: str, targets: Sequence[TargetResult]) -> str:
    def rate(timing: Timing) -> str:
        if group == "large":
            return f"{format_size(timing.bytes_a_second)}/s"
        return f"{timing.files_a_second:,.0f} files/s"

    timings = {target.label: _round_trip(target, group) for target in targets}
    if len(targets) == 1 or not evidence.enough_runs(*timings.values()):
        rates = [
            f"{target.label} writes {rate(target.timings[f'{group}-write'])} "
            f"and reads {rate(target.timings[f'{group}-read'])}"
            for target in targets
        ]
        return f"For {_WORK[group]}, {'; '.join(rates)}."
    ranking = evidence.slower_than_best(timings)
    leaders = [label for label, ratio in ranking.items() if not ratio]
    verdict = f"{_listed(leaders)} {'are about the same' if leaders[1:] else 'is fastest'}"
    others = [f"{ratio:,.1f} times as long on {label}" for label, ratio in ranking.items() if ratio]
    return f"For writing and reading {_WORK[group]}, {verdict}." + (
        f" The same work takes {_listed(others)}." if others else ""
    )


def _one_directory(targets: Sequence[TargetResult]) -> Iterator[str]:
    for target in targets:
        tree, flat = target.timings["tree-write"], target.timings.get("flat-write")
        if flat and evidence.clearly_faster(tree, flat) and flat.median >= 2 * tree.median:
            yield (
                f"On {target.label}, spread new files over many directories: "
                f"writing them all into one takes {flat.median / tree.median:,.1f} times as long."
            )


def _cost(targets: Sequence[TargetResult]) -> str:
    costs = sorted(
        ((target.cost, target.label) for target in targets if target.cost),
        key=lambda pair: pair[0].store_a_month,
    )
    prices = [
        f"${cost.store_a_month * 1024 * GIB / cost.bytes:,.0f} on {label}"
        + (f" (priced as {cost.priced_as})" if cost.priced_as != label.lower() else "")
        for cost, label in costs
    ]
    return f"Keeping 1 TiB for a month costs about {_listed(prices)}."


def _flags(targets: Sequence[TargetResult]) -> list[str]:
    advice = [
        f"On {target.label}, {trial.flags} writes {trial.work} "
        f"{trial.default.median / trial.flagged.median:,.1f} times as fast as the default flags."
        for target in targets
        for trial in evidence.winners(target.trials)
    ]
    return advice or ["Keep the default flags: no others were clearly faster."]


def _doubts(targets: Sequence[TargetResult]) -> Iterator[str]:
    def doubtful(target: TargetResult, group: str) -> bool:
        timing = _round_trip(target, group)  # two copies, so twice the fixed cost
        return timing.spread > _NOISY or timing.median < _TOO_SHORT * 2 * target.least_seconds

    if labels := [target.label for target in targets if any(doubtful(target, group) for group in _WORK)]:
        yield (
            f"The runs on {_listed(labels)} were short or uneven, so the figures are rough. "
            "Raise --files and --size for firmer ones."
        )
