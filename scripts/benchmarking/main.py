"""Times efsync and its peers in turn, checks every copy, and prints Markdown.

Everything runs on this machine: slowfs stands in for EFS (it needs root) and MinIO for S3.
Times include start-up. Exit 1 means that efsync made a wrong copy; a missed goal is only reported.
"""

import argparse
import dataclasses
import json
import os
import platform
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import platformdirs

from scripts.benchmarking import programs, report
from scripts.benchmarking.cluster_rows import CLUSTER_ROWS
from scripts.benchmarking.cutover_rows import CUTOVER_ROWS
from scripts.benchmarking.file_rows import FILE_ROWS, MANY_FILE_ROWS
from scripts.benchmarking.lab import Lab
from scripts.benchmarking.listing_rows import LISTING_ROWS
from scripts.benchmarking.object_rows import DISTANT_ROWS, MANY_OBJECT_ROWS, OBJECT_ROWS
from scripts.benchmarking.pack_rows import PACK_ROWS
from scripts.benchmarking.survey_rows import SURVEY_ROWS

GROUPS = {
    "files": FILE_ROWS,
    "objects": OBJECT_ROWS,
    "distant": DISTANT_ROWS,
    "survey": SURVEY_ROWS,
    "listing": LISTING_ROWS,
    "cut-over": CUTOVER_ROWS,
    "cluster": CLUSTER_ROWS,
    "packs": PACK_ROWS,
    "memory": MANY_FILE_ROWS + MANY_OBJECT_ROWS,
}
ROWS = [row for rows in GROUPS.values() for row in rows]
TOOLS = sorted({tool.name for row in ROWS for tool in row.tools + row.once})
TMPFS = "/dev/shm"
CACHE = platformdirs.user_cache_path("efsync-benchmark")


def main():
    arguments = _parse()
    path = arguments.results or (arguments.keep or CACHE) / f"results-x{arguments.scale:g}.json"
    results = (
        json.loads(path.read_text())
        if path.exists()
        else {"scale": arguments.scale, "versions": {}, "rows": {}}
    )
    if arguments.show:
        rows = [row for row in arguments.rows if row.name in results["rows"]]
        if not rows:
            sys.exit(f"benchmark: {path} holds none of these rows")
        print(report.heading(results))
        for row in rows:
            print(report.details(row, results["rows"][row.name]))
    else:
        if results["scale"] != arguments.scale:
            sys.exit(f"benchmark: {path} holds results of --scale {results['scale']:g}")
        _leave_out_missing_crates(arguments)
        rows = [row for row in arguments.rows if _chosen(row, arguments)]
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            _run(rows, arguments, results, path)
        except KeyboardInterrupt:
            print(f"benchmark: interrupted; the finished rows are in {path}", file=sys.stderr)
            return 130
    print(report.summary(rows, results))
    return int(any(report.is_wrong(results["rows"][row.name]) for row in rows))


def _leave_out_missing_crates(arguments):
    wanted = {tool.name for row in arguments.rows for tool in _chosen(row, arguments)}
    for name in programs.CRATES:
        if name in wanted and not shutil.which(name):
            print(
                f"benchmark: {name} is not on PATH; to compare with it: cargo install {name}", file=sys.stderr
            )
            arguments.only = [other for other in arguments.only if other != name]


def _run(rows, arguments, results, path):
    needed = {name for row in rows for name in row.needs}
    needed |= {name for row in rows for tool in _chosen(row, arguments) for name in tool.programs}
    if "libfuse" in needed and os.geteuid() != 0:
        sys.exit("benchmark: the slowfs rows need root; name other rows, such as: local objects distant")
    programs.install(needed)
    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"Saving results in {path}", file=sys.stderr)
    results["machine"] = _machine()
    results["versions"] |= {name: version for name in sorted(needed) if (version := programs.version(name))}
    print(report.heading(results), flush=True)
    invocation = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
    with tempfile.TemporaryDirectory(prefix="efsync-benchmark-", dir=TMPFS) as work:
        data = (arguments.keep or Path(work, "data")).resolve()
        data.mkdir(parents=True, exist_ok=True)
        with Lab(Path(work), data, arguments.scale, arguments.timeout) as lab:
            for row in rows:
                result = results["rows"].setdefault(row.name, {"tools": {}})
                _run_row(row, lab, arguments, result, invocation)
                path.write_text(json.dumps(results, indent=1) + "\n")
                print(report.details(row, result), flush=True)


def _run_row(row, lab, arguments, result, invocation):
    runs = {tool: [] for tool in _chosen(row, arguments)}
    with row.set_up(lab) as work:
        for turn in range(arguments.runs):
            tools = list(runs)
            # Each turn begins with another tool, so that none always follows the same one.
            for tool in tools[turn % len(tools) :] + tools[: turn % len(tools)]:
                if turn and tool in row.once:
                    continue
                run = work.attempt(tool)
                runs[tool].append(dataclasses.asdict(run))
                print(f"  {row.name}: {tool.label}: {run.seconds:.2f} s {run.problem or ''}", file=sys.stderr)
    result |= {"files": work.files, "bytes": work.bytes, "floor_seconds": work.floor_seconds}
    for tool, its_runs in runs.items():
        result["tools"][tool.label] = {"tool": tool.name, "invocation": invocation, "runs": its_runs}


def _chosen(row, arguments):
    return [tool for tool in row.tools + row.once if tool.name in arguments.only]


def _machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()
    )
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0))
    software = f"Linux {platform.release()}, Python {platform.python_version()}"
    return f"{cores} cores ({model}), {memory:.0f} GiB, {software}"


def _parse():
    listing = "\n".join(
        f"{group}:\n" + "\n".join(f"  {row.name:18}{row.title}" for row in rows)
        for group, rows in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="rows or groups, listed below (default: all)")
    add(
        "--runs",
        type=int,
        default=3,
        metavar="N",
        help="runs of each tool (default: 3; the slowest run once)",
    )
    add("--only", type=lambda text: text.split(","), default=TOOLS, metavar="TOOLS", help=",".join(TOOLS))
    add("--scale", type=float, default=1.0, metavar="X", help="multiply all sizes, as 0.05 for a trial")
    add("--keep", type=Path, metavar="DIR", help="keep generated data and results here (use a tmpfs)")
    add("--results", type=Path, metavar="FILE", help="JSON; new runs replace those of the same row and tool")
    add("--show", action="store_true", help="print the saved results and run nothing")
    add("--timeout", type=float, default=900, metavar="SECONDS", help="of one run (default: 900)")
    arguments = parser.parse_args()
    names = GROUPS | {row.name: [row] for row in ROWS}
    if unknown := [name for name in arguments.rows if name not in names]:
        parser.error(f"no row or group is called {unknown[0]}; --help lists them")
    if unknown := [name for name in arguments.only if name not in TOOLS]:
        parser.error(f"no tool is called {unknown[0]}; choose from {', '.join(TOOLS)}")
    if arguments.runs < 1 or not arguments.scale > 0:
        parser.error("--runs and --scale must be above 0")
    arguments.rows = list(
        {row.name: row for name in arguments.rows or GROUPS for row in names[name]}.values()
    )
    return arguments


if __name__ == "__main__":
    sys.exit(main())
