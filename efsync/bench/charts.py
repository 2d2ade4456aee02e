"""The report's charts, as SVG. Every axis of rates or times starts at zero. Needs the `plot` extra."""

import io
import re
import warnings
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from efsync.bench.results import GROUPS, OPERATIONS, TargetResult, Timing
from efsync.bench.tables import figure, latency_name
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
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "grid.color": "#e3e3e3",
}
_LONGEST_LABEL = 24


class _Bar(NamedTuple):
    label: str
    colour: str
    value: float
    low: float  # the two ends of its whisker
    high: float


def charts(targets: list[TargetResult]) -> dict[str, str]:
    """Each chart under the name of the table that it goes with."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, in its own fonts.
        drawn = {group: _rates(group, targets) for group in GROUPS}
        drawn |= {"latency": _latencies(targets), "sweep": _sweep(targets)}
        return {name: _svg(name, chart) for name, chart in drawn.items() if chart}


def _look(targets: list[TargetResult], target: TargetResult, retried: int = 0) -> tuple[str, str]:
    """A target's label, cut to fit, and its colour."""
    label = printable(target.label)
    label = label if len(label) <= _LONGEST_LABEL else "…" + label[1 - _LONGEST_LABEL :]
    return label + " (retried)" * bool(retried), _COLOURS[targets.index(target) % len(_COLOURS)]


def _rates(group: str, targets: list[TargetResult]) -> Figure | None:
    def amount(timing: Timing) -> float:
        return timing.bytes / MIB if group == "large" else timing.files

    panels = {
        title: [
            _Bar(*_look(targets, target, timing.retried), *timing.rates(amount(timing)))
            for target in targets
            if (timing := target.timings.get(f"{group}-{operation}"))
        ]
        for operation, title in OPERATIONS.items()
    }
    unit = "MiB" if group == "large" else "Files"
    return _panels(panels, f"{unit} a second. Longer is faster; whiskers span the runs.")


def _latencies(targets: list[TargetResult]) -> Figure | None:
    panels: dict[str, list[_Bar]] = {}
    for target in targets:
        for operation, latency in target.latencies.items():
            median, slow = latency.p50 * 1000, latency.p90 * 1000
            bar = _Bar(*_look(targets, target), median, median, slow)
            panels.setdefault(latency_name(operation, target), []).append(bar)
    return _panels(panels, "Median milliseconds. Shorter is faster; whiskers reach p90.")


def _panels(panels: dict[str, list[_Bar]], caption: str) -> Figure | None:
    """Each operation gets its own scale, because listing can be a hundred times as fast as writing."""
    panels = {title: bars for title, bars in panels.items() if bars}
    if not panels:
        return None
    rows, most = (len(panels) + 1) // 2, max(map(len, panels.values()))
    chart = Figure(figsize=(8.5, 0.3 + rows * (0.6 + 0.24 * most)), layout="constrained")
    for place, (title, bars) in enumerate(panels.items(), 1):
        axes = chart.add_subplot(rows, 2, place, title=title)
        for y, bar in enumerate(bars):
            whisker = [[bar.value - bar.low], [bar.high - bar.value]]
            axes.barh(y, bar.value, xerr=whisker, color=bar.colour, error_kw={"lw": 0.8})
            axes.annotate(figure(bar.value), (bar.high, y), (4, 0), textcoords="offset points", va="center")
        axes.set_yticks(range(len(bars)), [bar.label for bar in bars])
        axes.set(xlim=(0, max(bar.high for bar in bars) * 1.25), ylim=(most - 0.4, -0.6))
        axes.locator_params("x", nbins=4)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    chart.supxlabel(caption, size=9, color="#555")
    return chart


def _sweep(targets: list[TargetResult]) -> Figure | None:
    in_flight = sorted({step.in_flight for target in targets for step in target.sweep})
    if not in_flight:
        return None
    chart = Figure(figsize=(8.5, 3.4), layout="constrained")
    axes = chart.subplots()
    lines: list[Any] = []
    for target in targets:
        points = [step.timing.rates(step.timing.files) for step in target.sweep]
        whiskers = [[mid - low for mid, low, _ in points], [high - mid for mid, _, high in points]]
        x, y = [step.in_flight for step in target.sweep], [mid for mid, _, _ in points]
        lines.append(axes.errorbar(x, y, whiskers, color=_look(targets, target)[1], marker="o"))
        for step, height in zip(target.sweep, y, strict=True):
            if step.timing.retried:
                axes.annotate("retried", (step.in_flight, height), (4, 4), textcoords="offset points")
    axes.set(xscale="log", xlabel="operations in flight", ylabel="files a second", ylim=(0, None))
    axes.set_xticks(in_flight, map(str, in_flight))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.grid()
    labels = [_look(targets, target)[0] for target in targets]
    chart.legend(lines, labels, loc="outside upper left", ncols=3, frameon=False)
    return chart


def _svg(name: str, chart: Figure) -> str:
    output = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": name}):
        chart.savefig(output, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    text = output.getvalue()
    # Each chart numbers its groups from 1, and one page may hold an id only once.
    return re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :])
