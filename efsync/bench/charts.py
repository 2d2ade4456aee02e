"""The report's charts, as SVG. Needs matplotlib, from the `plot` extra."""

import io
import re
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from efsync.bench.results import TITLES, TargetResult, Timing
from efsync.bench.tables import GROUPS, figure, operation_of
from efsync.core.quantities import MIB
from efsync.core.text import printable

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999"]
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # A label may hold "$".
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e3e3e3",
}
_PLAIN = FuncFormatter(lambda value, _: f"{value:,.10g}")

Bar = tuple[float, float, float]  # the value, and the two ends of its whisker


def charts(targets: list[TargetResult]) -> dict[str, str]:
    """By the name of the table that each one draws."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, in its own fonts.
        drawn = {group: _rates(group, targets) for group in GROUPS}
        drawn |= {"latency": _latencies(targets), "sweep": _sweep(targets), "parts": _part_sweep(targets)}
        return {name: _svg(name, chart) for name, chart in drawn.items() if chart}


def _bar(amount: float, timing: Timing) -> Bar:
    return amount / timing.median, amount / max(timing.seconds), amount / min(timing.seconds)


def _rates(group: str, targets: list[TargetResult]) -> Figure | None:
    large = group == "large"
    bars = [
        {
            operation_of(name): _bar(timing.bytes / MIB if large else timing.files, timing)
            for name in TITLES
            if name.startswith(group) and (timing := target.timings.get(name))
        }
        for target in targets
    ]
    unit = "MiB a second" if large else "files a second, log scale"
    return _bars(
        targets, bars, f"{unit} (longer is faster; whiskers span the repeats)", logarithmic=not large
    )


def _latencies(targets: list[TargetResult]) -> Figure | None:
    bars = [
        {
            name: (found.p50 * 1000, found.p50 * 1000, found.p99 * 1000)
            for name, found in target.latencies.items()
        }
        for target in targets
    ]
    return _bars(
        targets, bars, "ms at p50, log scale (shorter is faster; whiskers reach p99)", logarithmic=True
    )


def _part_sweep(targets: list[TargetResult]) -> Figure | None:
    bars = [
        {
            f"{step.part_size // MIB}M parts": _bar(step.timing.bytes / MIB, step.timing)
            for step in target.part_sweep
        }
        for target in targets
    ]
    return _bars(
        targets, bars, "MiB a second (longer is faster; whiskers span the repeats)", logarithmic=False
    )


def _bars(
    targets: list[TargetResult], bars: list[dict[str, Bar]], axis: str, logarithmic: bool
) -> Figure | None:
    rows = list(dict.fromkeys(row for of_target in bars for row in of_target))
    if not rows:
        return None
    chart = Figure(figsize=(8.5, 1.1 + 0.22 * sum(map(len, bars)) + 0.15 * len(rows)), layout="constrained")
    axes, legend, middles, place = chart.subplots(), {}, [], 0.0
    for row in rows:
        present = [index for index, of_target in enumerate(bars) if row in of_target]
        middles.append(place + (len(present) - 1) / 2)
        for index in present:
            value, low, high = bars[index][row]
            whisker = [[value - low], [high - value]]
            legend[index] = axes.barh(
                place, value, 0.85, xerr=whisker, color=_colour(index), error_kw={"lw": 0.8}
            )
            axes.annotate(
                figure(value), (high, place), (4, 0), textcoords="offset points", va="center", size=9
            )
            place += 1
        place += 0.7
    axes.set_yticks(middles, rows)
    axes.set_ylim(place - 1, -0.7)
    ends = [end for of_target in bars for bar in of_target.values() for end in bar]
    if logarithmic:
        axes.set_xscale("log")
        axes.set_xlim(min(ends) / 4, max(ends) * 3)
    else:
        axes.set_xlim(0, max(ends) * 1.12)
    axes.xaxis.set_major_formatter(_PLAIN)
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(axis)
    axes.grid(axis="x")
    _add_legend(chart, targets, legend)
    return chart


def _sweep(targets: list[TargetResult]) -> Figure | None:
    in_flight = sorted({step.in_flight for target in targets for step in target.sweep})
    if not in_flight:
        return None
    chart = Figure(figsize=(8.5, 3.8), layout="constrained")
    axes, legend = chart.subplots(), {}
    for index, target in enumerate(targets):
        points = [_bar(step.timing.files, step.timing) for step in target.sweep]
        legend[index] = axes.errorbar(
            [step.in_flight for step in target.sweep],
            [value for value, _, _ in points],
            [[value - low for value, low, _ in points], [high - value for value, _, high in points]],
            color=_colour(index),
            marker="o",
        )
    axes.set(xscale="log", yscale="log", xlabel="operations in flight", ylabel="files a second, log scale")
    axes.set_xticks(in_flight, map(str, in_flight))
    axes.xaxis.minorticks_off()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(_PLAIN)
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid()
    _add_legend(chart, targets, legend)
    return chart


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _add_legend(chart: Figure, targets: list[TargetResult], handles: dict[int, Any]) -> None:
    labels = [printable(targets[index].label) for index in handles]
    columns = 4 if max(map(len, labels)) < 20 else 1
    chart.legend(handles.values(), labels, loc="outside upper left", ncols=columns, frameon=False)


def _svg(name: str, chart: Figure) -> str:
    output = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": name}):
        chart.savefig(output, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    text = output.getvalue()
    # Each chart numbers its groups from 1, and one page may hold an id only once.
    return re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :])
