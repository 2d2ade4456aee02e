"""Takes every measurement of one target."""

import functools
import itertools
import time
from collections.abc import Callable

from efsync.bench import evidence
from efsync.bench.copies import Copies
from efsync.bench.discard import timed_discard
from efsync.bench.latency import latencies
from efsync.bench.results import Measuring, PartStep, Run, Step, TargetResult, Timing
from efsync.bench.scratch import remove_tree
from efsync.bench.targets import Target
from efsync.bench.workload import LARGE_NAME, Tree, Workload
from efsync.core.events import Listener
from efsync.core.quantities import MIB
from efsync.host.limits import usable_cpus


class Measurer:
    def __init__(
        self, target: Target, workload: Workload, copies: Copies, drop_names: bool, emit: Listener
    ) -> None:
        self._target, self._workload, self._copies = target, workload, copies
        self._scale, self._drop_names, self._emit = workload.scale, drop_names, emit
        self._result = TargetResult(target.label, str(target.location), target.kind)
        self._names = (str(number) for number in itertools.count())

    def run(self) -> TargetResult:
        result, workload = self._result, self._workload
        self._say("start-up")
        result.least_seconds = self._copies.learn_start_up(workload.few.path, self._target.below("start-up"))
        result.start_up_seconds = self._copies.start_up_seconds
        self._small_files("tree", workload.tree, "small files in directories")
        if workload.flat:
            self._small_files("flat", workload.flat, "small files in one directory")
        self._large_file()
        self._say("latency")
        result.latencies = latencies(self._target, self._scale.latency_seconds, self._drop_names)
        result.stat_is_uncached = self._drop_names or not self._target.is_local
        self._sweep()
        if self._target.is_bucket:
            self._part_sweep()
        result.best_flags = " ".join(trial.flags for trial in evidence.winners(result.trials))
        return result

    def _say(self, what: str) -> None:
        self._emit(Measuring(self._target.label, what))

    def _record(self, name: str, files: int, size: int, run: Run) -> None:
        self._result.timings.setdefault(name, Timing(files, size)).add(run)

    def _flushed(self, work: Callable[[], Run]) -> Run:
        self._target.flush()  # Earlier writes must not be flushed on this work's clock.
        run = work()
        started = time.perf_counter()
        self._target.flush()
        return run._replace(seconds=run.seconds + time.perf_counter() - started)

    def _write(self, tree: Tree, name: str, **changes: object) -> Run:
        return self._flushed(lambda: self._copies.timed(tree.path, self._target.below(name), **changes))

    def _read(self, name: str) -> Run:
        self._target.cool(name, self._drop_names)
        run = self._copies.timed(self._target.below(name), self._workload.received)
        remove_tree(self._workload.received)
        return run

    def _list(self, name: str) -> Run:
        if self._drop_names:
            self._target.cool(name, drop_names=True)
        return self._copies.timed(self._target.below(name), self._workload.received, dry_run=True)

    def _small_files(self, group: str, tree: Tree, title: str) -> None:
        self._say(title)
        for name in itertools.islice(self._names, self._scale.repeats):
            self._record(f"{group}-write", tree.files, tree.bytes, self._write(tree, name))
            self._record(f"{group}-list", tree.files, 0, self._list(name))
            self._record(f"{group}-read", tree.files, tree.bytes, self._read(name))
            deleting = functools.partial(self._copies.timed_delete, self._target.below(name))
            self._record(f"{group}-delete", tree.files, 0, self._flushed(deleting))

    def _large_file(self) -> None:
        self._say("the large file")
        target, large = self._target, self._workload.large
        for parent in itertools.islice(self._names, self._scale.repeats):
            name = f"{parent}/written"
            self._record("large-write", 1, large.bytes, self._write(large, name))
            target.cool(name, self._drop_names)
            self._result.caches = target.cache_state(f"{name}/{LARGE_NAME}", self._drop_names)
            self._record("large-read", 1, large.bytes, self._read(name))
            if target.is_bucket:
                self._record("large-discard", 1, large.bytes, timed_discard(target, name, LARGE_NAME))
                # Some servers copy parts only without a checksum. With one, efsync would download and upload.
                copied = target.below(f"{parent}/copied")
                run = self._copies.timed(target.below(name), copied, checksum_algorithm="none")
                self._record("large-copy", 1, large.bytes, run)
            target.clear(parent, self._copies)

    def _writes(self, tree: Tree, runs: int, **changes: object) -> Timing:
        parent, timing = next(self._names), Timing(tree.files, tree.bytes)
        for number in range(runs):
            timing.add(self._write(tree, f"{parent}/{number}", **changes))
        self._target.clear(parent, self._copies)
        return timing

    def _sweep(self) -> None:
        """Writes small files with more and more operations in flight, until that stops helping."""
        result, scale, share = self._result, self._scale, self._workload.share_of_sweep
        # A first guess at the serial rate. The latency includes an fsync, which a local copy does without.
        local_rate = result.timings["tree-write"].files_a_second if self._target.is_local else 0
        rate, last = max(1 / result.latencies["write"].p50, local_rate), 1
        timings: list[Timing] = []
        for in_flight in scale.in_flight:
            processes = min(in_flight, usable_cpus())
            threads = in_flight // processes
            self._say(f"{processes * threads} in flight")
            # As many files as should take `step_seconds`, so that slow storage gets few.
            with share(max(rate * in_flight / last * scale.step_seconds, 4 * in_flight)) as tree:
                timings.append(self._writes(tree, scale.sweep_repeats, processes=processes, threads=threads))
            result.sweep.append(Step(processes, threads, timings[-1]))
            rate, last = timings[-1].files_a_second, in_flight
            if evidence.stopped_helping(timings, scale.patience):
                break
        best = result.sweep[evidence.first_near_best(timings)]
        self._say("the default in flight")
        with share(best.timing.files) as tree:
            result.sweep_default = self._writes(tree, scale.sweep_repeats)
            if self._deserves_trial(best.timing, result.sweep_default):
                flags = f"-P {best.processes} --threads {best.threads}"
                self._trial("small files", tree, flags, processes=best.processes, threads=best.threads)

    def _part_sweep(self) -> None:
        large, steps = self._workload.large, self._result.part_sweep
        for part_size in self._workload.part_sizes:
            self._say(f"parts of {part_size // MIB}M")
            steps.append(
                PartStep(part_size, self._writes(large, self._scale.sweep_repeats, part_size=part_size))
            )
        if steps:
            largest_first = steps[::-1]  # Each part is a billed request.
            best = largest_first[evidence.first_near_best([step.timing for step in largest_first])]
            if self._deserves_trial(best.timing, self._result.timings["large-write"]):
                flags = f"--part-size {best.part_size // MIB}M"
                self._trial("a large file", large, flags, part_size=best.part_size)

    def _deserves_trial(self, best: Timing, default: Timing) -> bool:
        promising = best.files_a_second >= evidence.MARGIN * default.files_a_second
        return promising and self._scale.repeats >= evidence.FEWEST_RUNS

    def _trial(self, work: str, tree: Tree, flags: str, **changes: object) -> None:
        self._say(f"{flags} against the defaults")
        write = functools.partial(self._writes, tree, 1)
        self._result.trials.append(evidence.run_trial(work, flags, lambda: write(**changes), write))
