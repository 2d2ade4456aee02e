"""Random histories in every direction, against a model that is two dictionaries.

Names come from a tiny alphabet, so that they collide, sort differently as keys and as paths, and turn
from files into directories.
"""

import random
from pathlib import PurePosixPath

import pytest

from tests.support import faults, trees
from tests.support.routes import Folder
from tests.support.sampling import sample, seed

NAMES = ["a", "a-b", "a.b", "a0", "b", "b +"]
EXCLUDES = {
    "a.b": lambda parts: "a.b" in parts,
    "/a": lambda parts: parts[0] == "a",
    "b/": lambda parts: "b" in parts[:-1],
    "a?b": lambda parts: "a-b" in parts or "a.b" in parts,
}
ROUNDS = 4


def parents(name):
    return {str(parent) for parent in PurePosixPath(name).parents[:-1]}


class FoldedFolder(Folder):
    """On a mount that ignores case. The model knows its names in lower case."""

    def read(self):
        return {name.lower(): data for name, data in super().read().items()}

    def respell(self, spell):
        for name in reversed(trees.walk(self.path)):
            path = self.path / name
            path.rename(path.with_name("between")).rename(path.with_name(spell(path.name)))


class Side:
    """A real folder or prefix, and the dictionary of what it should hold."""

    def __init__(self, real, dice):
        self.real, self.dice, self.files = real, dice, {}

    def put(self, name, size):
        for other in [other for other in self.files if other in parents(name) or name in parents(other)]:
            self.remove(other)
        if isinstance(self.real, Folder) and (self.real.path / name).is_dir():
            return
        self.files[name] = self.dice.randbytes(size)
        self.real.write({name: self.files[name]})
        if isinstance(self.real, Folder):
            trees.set_mtime(self.real.path / name, self.dice.randrange(10**18, 16 * 10**17))

    def remove(self, name):
        del self.files[name]
        self.real.remove(name)

    def any_name(self):
        return "/".join(self.dice.choices(NAMES, k=self.dice.randint(1, 3)))


def change(source, dice):
    for name in dice.sample(sorted(source.files), min(4, len(source.files))):
        if dice.random() < 0.5:
            source.remove(name)
        else:
            source.put(name, len(source.files[name]))
    for _ in range(dice.randint(4, 8)):
        source.put(source.any_name(), dice.choice([8, 9, 3000]))


def kinds_collide(source, destination):
    """Is a file on one side a directory on the other?"""
    directories = {parent for name in source.files | destination.files for parent in parents(name)}
    if isinstance(destination.real, Folder):
        directories |= set(map(str.lower, trees.walk(destination.real.path))) - destination.files.keys()
    return bool(directories & (source.files.keys() | destination.files.keys()))


@pytest.mark.minio
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("direction", ["local", "upload", "download", "server-side"])
def test_histories_agree_with_the_model(route, proxy, direction, record_property):
    histories = sample(8, 1)
    for history in histories:
        dice = random.Random(f"{seed()} {direction} {history}")
        proxy.reset()
        proxy.always(faults.shuffle_listing(history), "ListObjects", where=lambda _, odd=history % 2: odd)
        play(route(direction), dice)
    record_property("steps", len(histories) * (ROUNDS + 3))


@pytest.mark.minio
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("direction", ["local", "download"])
def test_histories_agree_where_the_destination_ignores_case(route, with_habit, direction, record_property):
    mount, histories = with_habit("nocase"), sample(8, 1)
    for history in histories:
        job = route(direction)
        job.dst = FoldedFolder(mount.path / str(history))
        job.arguments[1] = job.dst.location
        play(job, random.Random(f"{seed()} {direction} {history} nocase"))
    record_property("steps", len(histories) * (ROUNDS + 3))


def play(job, dice):
    source, destination = Side(job.src, dice), Side(job.dst, dice)
    for _ in range(ROUNDS):
        change(source, dice)
        # Of a size that no source file has: an object without a stored mtime is judged by its size.
        destination.put(destination.any_name(), 5)

        collide = kinds_collide(source, destination)
        delete = collide or dice.random() < 0.6
        pattern = None if collide else dice.choice([None, *EXCLUDES])
        flags = [f"--page-size={dice.randint(1, 3)}", f"-P{dice.randint(1, 2)}"]
        flags += [f"--transport={dice.choice(['auto', 'boto3'])}"]
        flags += ["--delete"] * delete + [f"--exclude={pattern}"] * bool(pattern)
        if isinstance(job.dst, FoldedFolder):
            job.dst.respell(lambda name: dice.choice([name.upper(), name.lower()]))
            flags += [f"--exclude={pattern.upper()}"] if pattern else []
        flags += ["--part-size=1K"] * isinstance(job.dst, Folder)
        print(flags, sorted(source.files), sorted(destination.files), sep="\n  ")

        def selected(files, pattern=pattern):
            left_out = EXCLUDES.get(pattern, lambda parts: False)
            return {name: data for name, data in files.items() if not left_out(name.split("/"))}

        sent = {
            name: data for name, data in selected(source.files).items() if destination.files.get(name) != data
        }
        doomed = selected(destination.files).keys() - source.files.keys() if delete else set()
        result = job.copy(*flags)

        destination.files = {
            name: data for name, data in destination.files.items() if name not in doomed
        } | sent
        job.assert_holds(destination.files)
        assert result.counts("copied", "bytes") == (len(sent), sum(map(len, sent.values())))
        assert collide or result.summary["deleted"] == len(doomed)

    assert job.copy(*flags).counts("copied", "deleted", "mended", "bytes") == (0, 0, 0, 0)
    assert job.src.read() == source.files
    move(job, source, destination, dice)


def move(job, source, destination, dice):
    """Ends a history: first with a filter, and then all the rest."""
    if isinstance(job.dst, FoldedFolder):
        job.dst.respell(str.lower)  # A move refuses to replace another spelling.
    for name in dice.sample(sorted(source.files), 3):
        source.put(name, len(source.files[name]))
    for name in [name for name in source.files if name not in destination.files]:
        destination.put(name, len(source.files[name]))  # It also clears the way, as --delete did.
    for number in range(3):
        source.put(f"new/{number % 2}/{number}", 9)

    pattern = dice.choice(list(EXCLUDES))
    for flags in ([f"--exclude={pattern}"], []):
        going = {name for name in source.files if not (flags and EXCLUDES[pattern](name.split("/")))}
        print("move", flags, sorted(source.files), sorted(destination.files), sep="\n  ")
        if going:
            result = job.efsync(
                "move", *job.arguments, f"--page-size={dice.randint(1, 3)}", "--overwrite", *flags
            )
            assert result.counts("removed") == (len(going),)
        destination.files |= {name: source.files.pop(name) for name in going}
        job.assert_holds(destination.files)
        assert job.src.read() == source.files
