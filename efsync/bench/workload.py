"""How much a run writes, and the data that it writes."""

import os
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from efsync.errors import UsageError, explain
from efsync.quantities import KIB, MIB

SMALLEST, LARGEST = 4 * KIB, 36 * KIB
FILES_A_DIRECTORY = 16
LARGE_NAME = "large"


@dataclass(frozen=True)
class Scale:
    files: int
    large: int
    repeats: int
    in_flight: tuple[int, ...]
    patience: int  # steps without a gain that end the sweep
    step_seconds: float  # what one run of a step should take
    latency_seconds: float
    part_sizes: tuple[int, ...]


FULL = Scale(
    2000, 512 * MIB, 3, tuple(2**n for n in range(10)), 2, 1.0, 8.0, (8 * MIB, 16 * MIB, 64 * MIB, 128 * MIB)
)
QUICK = Scale(400, 64 * MIB, 3, (1, 4, 16, 64, 256), 1, 0.3, 1.5, (8 * MIB, 32 * MIB))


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


def small_sizes(count: int) -> list[int]:
    """The same in every run, so that runs can be compared."""
    generator = random.Random(0)
    return [generator.randint(SMALLEST, LARGEST) for _ in range(count)]


def write_small(path: str, count: int, flat: bool) -> Tree:
    """The files lie below `path`, never in it: a copy treats new directories as a real tree's."""
    sizes = small_sizes(count)
    for number, size in enumerate(sizes):
        directory = os.path.join(path, "all" if flat else f"{number // FILES_A_DIRECTORY:04}")
        os.makedirs(directory, exist_ok=True)
        with open(os.path.join(directory, f"{number:06}"), "wb") as file:
            file.write(os.urandom(size))
    return Tree(path, Counter(sizes))


def write_large(path: str, size: int) -> Tree:
    """A directory of one file, in which nothing repeats that storage could compress or share."""
    os.makedirs(path)
    with open(os.path.join(path, LARGE_NAME), "wb") as file:
        for offset in range(0, size, MIB):
            file.write(os.urandom(min(MIB, size - offset)))
    return Tree(path, Counter([size]))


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
    """The user's own tree."""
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
