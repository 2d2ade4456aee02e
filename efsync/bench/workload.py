"""How much a run writes, and the data that it writes."""

import os
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from efsync.bench.evidence import TRIAL_RUNS
from efsync.core.errors import UsageError, explain
from efsync.core.quantities import KIB, MIB

SMALLEST, LARGEST = 4 * KIB, 36 * KIB
FILES_A_DIRECTORY = 16
LARGE_NAME = "large"
_BLOCK = 4 * KIB
_PROBES = 5 * MIB  # for timing start-up and single operations


@dataclass(frozen=True)
class Scale:
    files: int
    large: int
    repeats: int
    sweep_repeats: int  # fewer will do, since a sweep only picks the flags to put on trial
    in_flight: tuple[int, ...]
    patience: int  # steps without a gain that end the sweep
    step_seconds: float  # what one run of a step should take
    latency_seconds: float
    part_sizes: tuple[int, ...]


FULL = Scale(
    files=2000,
    large=512 * MIB,
    repeats=3,
    sweep_repeats=3,
    in_flight=(1, 2, 4, 8, 16, 32, 64, 128, 256, 512),
    patience=2,
    step_seconds=0.7,
    latency_seconds=8.0,
    part_sizes=(8 * MIB, 16 * MIB, 64 * MIB, 128 * MIB),
)
QUICK = Scale(
    files=320,
    large=48 * MIB,
    repeats=3,
    sweep_repeats=2,
    in_flight=(1, 4, 16, 64, 256),
    patience=1,
    step_seconds=0.2,
    latency_seconds=1.0,
    part_sizes=(8 * MIB, 24 * MIB),
)


@dataclass(frozen=True)
class Tree:
    path: str
    sizes: Counter[int]  # how many files there are of each size

    @property
    def files(self) -> int:
        return self.sizes.total()

    @property
    def bytes(self) -> int:
        return sum(size * count for size, count in self.sizes.items())

    @property
    def room(self) -> int:
        return self.bytes + self.files * _BLOCK


class Workload:
    """The test data. Its sizes are known from the start, and `generate` writes it below `scratch`."""

    def __init__(self, scale: Scale, own_tree: Tree | None, scratch: str) -> None:
        self.scale = scale
        self.few = Tree(f"{scratch}/few", Counter(_small_sizes(2)))
        self.tree = own_tree or Tree(f"{scratch}/tree", Counter(_small_sizes(scale.files)))
        self.flat = None if own_tree else Tree(f"{scratch}/flat", self.tree.sizes)
        self.sweep = Tree(f"{scratch}/sweep", Counter(_small_sizes(2 * max(scale.files, FILES_A_DIRECTORY))))
        self.large = Tree(f"{scratch}/large", Counter([scale.large]))
        self.received = f"{scratch}/received"

    def generate(self) -> None:
        """The bytes are random, so that storage can neither compress nor deduplicate them."""
        _write_small(self.few, 1)
        _write_small(self.sweep, FILES_A_DIRECTORY)
        if self.flat:
            _write_small(self.tree, FILES_A_DIRECTORY)
            _write_small(self.flat, self.flat.files)
        os.mkdir(self.large.path)
        with open(os.path.join(self.large.path, LARGE_NAME), "wb") as file:
            for offset in range(0, self.scale.large, MIB):
                file.write(os.urandom(min(MIB, self.scale.large - offset)))

    @contextmanager
    def share_of_sweep(self, files: float) -> Iterator[Tree]:
        """About that many of the sweep's files, moved to a tree of their own. A filter would slow the copy."""
        share = f"{self.sweep.path}-share"
        for name in sorted(os.listdir(self.sweep.path))[: max(2, round(files / FILES_A_DIRECTORY))]:
            os.makedirs(share, exist_ok=True)
            os.rename(f"{self.sweep.path}/{name}", f"{share}/{name}")
        yield survey(share)
        for name in os.listdir(share):
            os.rename(f"{share}/{name}", f"{self.sweep.path}/{name}")

    @property
    def part_sizes(self) -> list[int]:
        return [size for size in self.scale.part_sizes if size < self.scale.large]

    def scratch_bytes(self) -> int:
        generated = [self.sweep, self.large, *([self.tree, self.flat] if self.flat else [])]
        return sum(tree.room for tree in generated) + max(self.tree.room, self.large.room)

    def bytes_written(self, to_bucket: bool) -> int:
        """An upper bound: a sweep may end early, and most need no trial."""
        scale, trial = self.scale, 2 * TRIAL_RUNS
        small = self.tree.bytes * (2 if self.flat else 1) * scale.repeats
        sweep = self.sweep.bytes * ((len(scale.in_flight) + 1) * scale.sweep_repeats + trial)
        large = scale.repeats
        if to_bucket:
            large += scale.repeats + len(self.part_sizes) * scale.sweep_repeats + trial
        return small + sweep + large * self.large.bytes + _PROBES

    def bytes_held(self, in_bucket: bool) -> int:
        repeats = self.scale.sweep_repeats
        large = self.large.room * (max(2, repeats) if in_bucket else 1)
        return max(self.tree.room, self.sweep.room * repeats, large) + _PROBES


def _small_sizes(count: int) -> list[int]:
    """The same in every run, so that runs can be compared."""
    generator = random.Random(0)
    return [generator.randint(SMALLEST, LARGEST) for _ in range(count)]


def _write_small(tree: Tree, files_a_directory: int) -> None:
    for number, size in enumerate(_small_sizes(tree.files)):
        directory = os.path.join(tree.path, f"{number // files_a_directory:06}")
        os.makedirs(directory, exist_ok=True)
        with open(os.path.join(directory, f"{number:07}"), "wb") as file:
            file.write(os.urandom(size))


def files_below(path: str) -> Iterator[os.DirEntry[str]]:
    """Regular files and symlinks."""
    waiting = [path]
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                elif entry.is_symlink() or entry.is_file():
                    yield entry


def survey(path: str) -> Tree:
    """Counts the files of an existing tree by size."""
    sizes: Counter[int] = Counter()
    try:
        for entry in files_below(path):
            if not entry.is_symlink() and not os.access(entry.path, os.R_OK):
                raise UsageError(f"--source: this user may not read {entry.path}")
            sizes[entry.stat(follow_symlinks=False).st_size] += 1
    except OSError as error:
        raise UsageError(
            f"--source: cannot read {error.filename}: {error.strerror or explain(error)}"
        ) from None
    if not sizes:
        raise UsageError(f"--source: {path} holds no files")
    return Tree(os.path.realpath(path), sizes)
