"""The results as Markdown."""

from efsync.core.text import counted
from scripts.benchmarking.datasets import GIB, MIB
from scripts.benchmarking.row import median


def runs_of(result):
    return {label: entry["runs"] for label, entry in result["tools"].items()}


def is_wrong(result):
    """Did efsync fail a check? A peer's failure is only noted."""
    entries = [entry for entry in result["tools"].values() if entry["tool"].startswith("efsync")]
    return any(run["problem"] for entry in entries for run in entry["runs"])


def heading(results):
    scale = "" if results["scale"] == 1 else f" Sizes are {results['scale']:g} times those in the titles."
    return (
        f"Simulated storage: slowfs, and MinIO with TLS on loopback. {results['machine']}.{scale}\n\n"
        f"{'; '.join(results['versions'].values())}\n"
    )


def details(row, result):
    files = result["files"]
    facts = [f"{counted(files, 'file')}, {result['bytes'] / MIB:,.0f} MiB."] if files else []
    if result["floor_seconds"]:
        facts.append(f"slowfs's latencies allow no less than {result['floor_seconds']:.2f} s.")
    lines = [_figures(label, runs, result) for label, runs in runs_of(result).items()]
    columns = [name for name in lines[0] if any(line[name] for line in lines)]
    table = _table(columns, [[line[name] for name in columns] for line in lines])
    notes = [f"- {_goal(verdict, result)}" for verdict in _verdicts(row, result)]
    newest = max(entry["invocation"] for entry in result["tools"].values())
    for label, entry in result["tools"].items():
        if entry["invocation"] != newest:
            notes.append(f"- {label} was timed earlier, at {entry['invocation']}")
        problems = [run["problem"] for run in entry["runs"] if run["problem"]]
        if problems:
            notes.append(
                f"- **{label} went wrong in {len(problems)} of {len(entry['runs'])} runs:** {problems[0]}"
            )
    return (
        "\n\n".join(
            filter(None, [f"### {row.title} (`{row.name}`)", " ".join(facts), table, "\n".join(notes)])
        )
        + "\n"
    )


def summary(rows, results):
    lines = [
        [row.title, verdict.goal, verdict.reached or "", _outcome(verdict, results["rows"][row.name])]
        for row in rows
        for verdict in _verdicts(row, results["rows"][row.name])
        if verdict.reached or is_wrong(results["rows"][row.name])
    ]
    return f"### Goals\n\n{_table(['Work', 'Goal', 'Reached', 'Result'], lines)}"


def _verdicts(row, result):
    return [goal.judge(runs_of(result)) for goal in row.goals]


def _goal(verdict, result):
    return f"{verdict.goal}: {f'{verdict.reached}, ' if verdict.reached else ''}{_outcome(verdict, result)}"


def _outcome(verdict, result):
    if is_wrong(result):
        return "**efsync failed its check**"
    if verdict.reached is None:
        return "not measured"
    return "met" if verdict.met else "**short**"


def _figures(label, runs, result):
    seconds, cpu = [run["seconds"] for run in runs], median(runs, "cpu_seconds")
    files, has_requests = result["files"] or 0, runs[0]["changing_requests_a_file"] is not None

    def peak(figure, unit=1):
        highest = max(run[figure] for run in runs)
        return f"{highest / unit:,.0f}" if highest else ""  # A run can end before its first sample.

    return {
        "Tool": label,
        "Median s": f"{median(runs):.2f}",
        "Range (runs)": f"{min(seconds):.2f} to {max(seconds):.2f} ({len(runs)})" if runs[1:] else "(1)",
        "CPU s": f"{cpu:.2f}",
        "Scheduler's CPU s": f"{median(runs, 'scheduler_cpu_seconds'):.2f}" if runs[0].get("tasks") else "",
        "Tasks": f"{median(runs, 'tasks'):,.0f}" if runs[0].get("tasks") else "",
        "CPU s a GiB": f"{cpu / result['bytes'] * GIB:.2f}" if files == 1 else "",
        "Cores for 100 Gbit/s, projected": f"{cpu / result['bytes'] * 100e9 / 8:.0f}" if files == 1 else "",
        "CPU s a 1,000 files": f"{cpu / files * 1000:.3f}" if files > 1 else "",
        "Peak PSS MiB": peak("peak_pss", MIB),
        "Threads": peak("peak_threads"),
        "Descriptors": peak("peak_descriptors"),
        "Changing requests a file": f"{median(runs, 'changing_requests_a_file'):.2f}" if has_requests else "",
        "Requests": f"{median(runs, 'requests'):,.0f}" if runs[0].get("requests") else "",
    }


def _table(columns, lines):
    rows = [columns, ["---"] * len(columns), *lines]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
