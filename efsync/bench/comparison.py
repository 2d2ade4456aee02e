"""What changed since an earlier run. It compares rates, so the two runs may differ in size."""

from collections.abc import Iterator

from efsync.bench.evidence import enough_runs
from efsync.bench.results import Change, Results, TargetResult
from efsync.core.quantities import MIB


def changes(earlier: Results, targets: list[TargetResult]) -> list[Change]:
    found: list[Change] = []
    for target in targets:
        if old := counterpart(earlier, target.label, target.location):
            found += _of_target(old, target)
    return found


def counterpart(earlier: Results, label: str, location: str) -> TargetResult | None:
    """The earlier target of the same label, or else at the same place."""
    by_label = [old for old in earlier.targets if old.label == label]
    return next(iter(by_label + [old for old in earlier.targets if old.location == location]), None)


def _of_target(old: TargetResult, new: TargetResult) -> Iterator[Change]:
    for name, timing in new.timings.items():
        if name in old.timings:
            earlier = old.timings[name]
            by_bytes = name.startswith("large") and earlier.bytes > 0
            before, lowest_before, highest_before = earlier.rates(
                earlier.bytes / MIB if by_bytes else earlier.files
            )
            now, lowest, highest = timing.rates(timing.bytes / MIB if by_bytes else timing.files)
            overlap = lowest <= highest_before and lowest_before <= highest
            noise = overlap if overlap or enough_runs(timing, earlier) else None
            yield Change(
                new.label, name, "MiB/s" if by_bytes else "files/s", before, now, now / before, noise
            )
    for operation, latency in new.latencies.items():
        if operation == "stat" and old.stat_is_uncached != new.stat_is_uncached and "S3" not in old.kind:
            continue
        if operation in old.latencies and latency.p50 and (before := old.latencies[operation].p50):
            title = f"{operation}-p50"
            yield Change(
                new.label, title, "ms", before * 1000, latency.p50 * 1000, before / latency.p50, None
            )
