"""One run of bench: check everything, say what will be written, measure, and clean up."""

import dataclasses
import platform
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from efsync import native
from efsync.bench import caches, comparison, costs, report
from efsync.bench.answer import answer
from efsync.bench.copies import Copies
from efsync.bench.evidence import MARGIN
from efsync.bench.measure import Measurer
from efsync.bench.results import VERSION, Plan, Results, TargetResult
from efsync.bench.scratch import choose_scratch
from efsync.bench.stored import read_results
from efsync.bench.targets import DirectoryTarget, Target, parse_targets
from efsync.bench.workload import FULL, QUICK, Scale, Tree, Workload, survey
from efsync.config.options import read_options
from efsync.core.errors import EfsyncError, FatalError, UsageError, explain
from efsync.core.events import Listener, Notice
from efsync.core.quantities import GIB, parse_size
from efsync.core.text import counted
from efsync.engine.control import Control
from efsync.host.limits import usable_cpus
from efsync.host.mounts import is_within, mount_of
from efsync.version import __version__


@dataclass(frozen=True)
class Request:
    targets: Sequence[str]
    connection: Mapping[str, Any]  # keywords for every run of the engine
    quick: bool = False
    source: str | None = None
    files: int | None = None
    size: str | None = None
    repeats: int | None = None
    scratch: str | None = None
    drop_caches: bool = False
    prices: str | None = None
    compare: str | None = None
    report: str | None = None


def run_bench(request: Request, control: Control, emit: Listener) -> Results:
    started = time.monotonic()
    options = read_options(request.connection)
    targets = parse_targets(request.targets, options)
    scale, prices = _scale(request), costs.read_prices(request.prices)
    earlier = _earlier(request.compare, targets)
    if request.report is not None:
        report.check_can_write(request.report)
    if request.drop_caches:
        caches.check_can_drop_names()
    own_tree = None if request.source is None else survey(request.source)
    sizes = Workload(scale, own_tree, "")
    scratch_parent = choose_scratch(request.scratch, sizes.scratch_bytes())
    _refuse_overlap(own_tree, targets, scratch_parent)
    for target in targets:
        with _naming(target, UsageError):
            shared = isinstance(target, DirectoryTarget) and mount_of(target.path) == mount_of(scratch_parent)
            target.check(sizes.bytes_held(target.is_bucket) + shared * sizes.scratch_bytes())
    for target in targets:
        bucket = target.is_bucket
        emit(Plan(target.label, target.folder, sizes.bytes_written(bucket), sizes.bytes_held(bucket)))

    with tempfile.TemporaryDirectory(prefix="efsync-bench-", dir=scratch_parent) as scratch:
        copies = Copies(options, scratch, control, emit)
        measured = _measure(targets, Workload(scale, own_tree, scratch), copies, request.drop_caches, emit)
    for target, result in zip(targets, measured, strict=True):
        result.cost = costs.estimate(
            sizes.tree.sizes + sizes.large.sizes, prices, target.label, target.priced_as
        )
    return Results(
        VERSION,
        __version__,
        time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        f"{counted(usable_cpus(), 'CPU')}, {platform.system()} {platform.release()} on {platform.machine()}",
        _method(scale, own_tree, scratch_parent, request.drop_caches),
        prices.origin,
        measured,
        time.monotonic() - started,
        earlier.date if earlier else None,
        comparison.changes(earlier, measured) if earlier else [],
        answer(measured),
    )


def _measure(
    targets: list[Target], workload: Workload, copies: Copies, drop_caches: bool, emit: Listener
) -> list[TargetResult]:
    with ExitStack() as cleanup:
        for target in targets:
            cleanup.callback(_remove, target, copies, emit)
            with _naming(target, UsageError):
                target.create()
        workload.generate()
        measured = []
        for target in targets:
            with _naming(target, FatalError):
                measured.append(Measurer(target, workload, copies, drop_caches, emit).run())
        return measured


@contextmanager
def _naming(target: Target, kind: type[EfsyncError]) -> Iterator[None]:
    """Adds the target's name to an error."""
    try:
        yield
    except (EfsyncError, OSError) as error:
        name = target.label if target.label == str(target.location) else f"{target.label}={target.location}"
        raise kind(f"cannot measure {name}: {explain(error)}") from None


def _remove(target: Target, copies: Copies, emit: Listener) -> None:
    try:
        copies.wind_up()
        target.clear("", copies)
    except BaseException as error:
        cause = explain(error) if isinstance(error, Exception) else "interrupted again"
        emit(Notice(f"{target.folder} may be left over ({cause}); remove it yourself"))
        if not isinstance(error, EfsyncError | OSError):
            raise


def _scale(request: Request) -> Scale:
    scale = QUICK if request.quick else FULL
    try:
        size = None if request.size is None else parse_size(request.size)
    except UsageError as error:
        raise UsageError(f"--size: {error}") from None
    for flag, field, value, most in [
        ("--files", "files", request.files, 1_000_000),
        ("--size", "large", size, 1024 * GIB),
        ("--repeats", "repeats", request.repeats, 100),
    ]:
        if value is not None:
            if not 1 <= value <= most:
                raise UsageError(f"{flag}: {value:,} is outside the limit of 1 to {most:,}")
            changed: dict[str, Any] = {field: value}
            scale = dataclasses.replace(scale, **changed)
    return dataclasses.replace(scale, sweep_repeats=request.repeats or scale.sweep_repeats)


def _earlier(path: str | None, targets: list[Target]) -> Results | None:
    if path is None:
        return None
    earlier = read_results(path)
    if not any(comparison.counterpart(earlier, target.label, str(target.location)) for target in targets):
        labels = ", ".join(target.label for target in earlier.targets)
        raise UsageError(f"--compare: {path} shares no target with this run; use its labels: {labels}")
    return earlier


def _refuse_overlap(own_tree: Tree | None, targets: list[Target], scratch: str) -> None:
    written = [scratch, *(target.path for target in targets if isinstance(target, DirectoryTarget))]
    for path in written:
        if own_tree and is_within(path, own_tree.path):
            raise UsageError(f"--source: bench writes to {path}, so that may not lie in {own_tree.path}")


def _method(scale: Scale, own_tree: Tree | None, scratch: str, drop_caches: bool) -> list[str]:
    data = f"The small files are those of {own_tree.path}; all other data" if own_tree else "All data"
    names = "" if drop_caches else " Cached names speed up list and a local stat; --drop-caches drops them."
    return [
        f"Figures are medians of {counted(scale.repeats, 'run')}. Spread is their range over the median.",
        f"One thing is called faster only if its slowest run beats the other's quickest by {MARGIN - 1:.0%}.",
        f"{data} is random. It is written from, and read into, {scratch} ({mount_of(scratch).type}).",
        "Times run from when efsync's workers can start until they have ended, and include connecting. "
        "Writes and deletes include the flush, and a delete its listing.",
        f"A server's own caches, and those of a disk, may be warm.{names}",
        *([f"efsync itself was slower than it can be: {native.NOTE}."] if native.NOTE else []),
    ]
