"""The results as tables of text, for the terminal and the report alike."""

from collections.abc import Iterator
from typing import NamedTuple

from efsync.bench import evidence
from efsync.bench.results import GROUPS, OPERATIONS, Change, Results, TargetResult, Timing
from efsync.core.quantities import GIB, MIB, format_size
from efsync.core.text import counted, printable

TIB = 1024 * GIB


class Table(NamedTuple):
    name: str
    title: str
    columns: list[str]  # The heading of a right-aligned column begins with ">".
    rows: list[list[str]]
    note: str = ""


def tables(results: Results) -> list[Table]:
    targets = results.targets
    found = [
        _changes(results),
        *(_timings(group, targets) for group in GROUPS),
        _latencies(targets),
        _sweep(targets),
        _part_sweep(targets),
        _trials(targets),
        _costs(results),
        _targets(targets),
    ]
    return [_readable(table) for table in found if table.rows]


def _readable(table: Table) -> Table:
    """Escapes users' names, and leaves out a first cell that repeats the one above."""
    above = ["", *(row[0] for row in table.rows)]
    rows = [
        ["" if row[0] == first else row[0], *row[1:]] for row, first in zip(table.rows, above, strict=False)
    ]
    return table._replace(rows=[list(map(printable, row)) for row in rows], note=printable(table.note))


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    decimals = next((places for places in range(9) if value >= 99.95 / 10**places), 0)
    return f"{value:,.{decimals}f}"


def _spread(timing: Timing) -> str:
    spread = f"{timing.spread:.0%}" if len(timing.seconds) > 1 else "-"
    return f"{timing.retried} retried, {spread}" if timing.retried else spread


def latency_name(operation: str, target: TargetResult) -> str:
    return "cached stat" if operation == "stat" and not target.stat_is_uncached else operation


def _ranks(timings: dict[str, Timing]) -> dict[str, str]:
    if len(timings) < 2 or not evidence.enough_runs(*timings.values()):
        return {}
    ranking = evidence.slower_than_best(timings)
    leader = "fastest" if list(ranking.values()).count(None) == 1 else "about the same"
    return {label: f"{ratio:,.1f} times as long" if ratio else leader for label, ratio in ranking.items()}


def _targets(targets: list[TargetResult]) -> Table:
    rows = [
        [t.label, t.kind, f"{t.start_up_seconds:.2f}", f"{t.least_seconds:.2f}", t.caches] for t in targets
    ]
    columns = ["Target", "Kind", ">Start-up s", ">Least s", "Caches when reading"]
    note = "Every time above leaves out Start-up, and includes Least: what a copy of two files takes."
    return Table("targets", "Targets", columns, rows, note)


def _timings(group: str, targets: list[TargetResult]) -> Table:
    rows, size = [], ""
    for operation, title in OPERATIONS.items():
        name = f"{group}-{operation}"
        timings = {target.label: target.timings[name] for target in targets if name in target.timings}
        ranks = _ranks(timings)
        for label, timing in timings.items():
            count = "" if group == "large" else f"{counted(timing.files, 'file')}, "
            size = size or count + format_size(timing.bytes)
            rates = [figure(timing.bytes_a_second / MIB) if timing.bytes else ""]
            if group != "large":
                rates.insert(0, figure(timing.files_a_second))
            rows.append([title, label, figure(timing.median), _spread(timing), *rates, ranks.get(label, "")])
    rate_columns = [">MiB/s"] if group == "large" else [">Files/s", ">MiB/s"]
    return Table(
        group, f"{GROUPS[group]} ({size})", ["", "Target", ">Seconds", ">Spread", *rate_columns, ""], rows
    )


def _latencies(targets: list[TargetResult]) -> Table:
    operations = dict.fromkeys(operation for target in targets for operation in target.latencies)
    rows = [
        [
            latency_name(operation, target),
            target.label,
            *(figure(s * 1000) for s in (found.p50, found.p90, found.p99)),
            f"{found.samples:,}",
        ]
        for operation in operations
        for target in targets
        if (found := target.latencies.get(operation))
    ]
    columns = ["", "Target", ">p50 ms", ">p90 ms", ">p99 ms", ">Samples"]
    return Table("latency", "Latency of single operations on a 4 KiB file", columns, rows)


def _sweep(targets: list[TargetResult]) -> Table:
    def rows() -> Iterator[list[str]]:
        for target in targets:
            steps = [(str(step.in_flight), step.timing) for step in target.sweep]
            for name, timing in steps + ([("default", target.sweep_default)] if target.sweep_default else []):
                speed_up = timing.files_a_second / target.sweep[0].timing.files_a_second
                yield [target.label, name, figure(timing.files_a_second), _spread(timing), f"{speed_up:.1f}x"]

    columns = ["Target", ">In flight", ">Files/s", ">Spread", ">Over serial"]
    return Table("sweep", "Operations in flight, writing small files", columns, list(rows()))


def _part_sweep(targets: list[TargetResult]) -> Table:
    rows = [
        [
            target.label,
            f"{step.part_size // MIB}M",
            figure(step.timing.bytes_a_second / MIB),
            _spread(step.timing),
        ]
        for target in targets
        for step in target.part_sweep
    ]
    return Table(
        "parts", "Part sizes, uploading the large file", ["Target", ">Part", ">MiB/s", ">Spread"], rows
    )


def _trials(targets: list[TargetResult]) -> Table:
    rows = [
        [
            target.label,
            trial.flags,
            *(figure(timing.median) for timing in (trial.flagged, trial.default)),
            "clearly faster" if evidence.winners([trial]) else "no clear gain",
        ]
        for target in targets
        for trial in target.trials
    ]
    columns = ["Target", "Flags", ">Seconds", ">With no flags", ""]
    return Table("flags", f"Promising flags, run {evidence.TRIAL_RUNS} more times", columns, rows)


def _costs(results: Results) -> Table:
    rows = []
    for scaled in (False, True):
        for target in results.targets:
            if cost := target.cost:
                factor = TIB / cost.bytes if scaled else 1
                dollars = [figure(amount * factor) for amount in (cost.store_a_month, cost.write, cost.read)]
                rows.append([format_size(cost.bytes * factor), target.label, cost.priced_as, *dollars])
    columns = ["", "Target", "Priced as", ">A month $", ">Writing $", ">Reading $"]
    note = "For the small files in directories and the large file, then for more of the same mix. "
    note += f"From {results.prices}."
    return Table("costs", "Estimated cost", columns, rows, note)


def _changes(results: Results) -> Table:
    def verdict(change: Change) -> str:
        ratio = max(change.speed_up, 1 / change.speed_up)
        if change.within_spread or ratio < evidence.MARGIN:
            return "about the same"
        return f"{ratio:,.1f}x {'faster' if change.speed_up > 1 else 'slower'}" + "?" * (
            change.within_spread is None
        )

    rows = [
        [c.label, c.measurement, figure(c.before), figure(c.now), c.unit, verdict(c)] for c in results.changes
    ]
    note = "? marks a figure with too few runs, whose change may be noise."
    return Table(
        "changes",
        f"Change since {printable(results.compared_with or '')}",
        ["Target", "", ">Before", ">Now", "", ""],
        rows,
        note,
    )
