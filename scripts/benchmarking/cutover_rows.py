"""Rows of a migration's last pass, and of its proof."""

import contextlib
import csv
import hashlib
import subprocess
import time

from scripts.benchmarking import checks, datasets, floor
from scripts.benchmarking.datasets import KIB
from scripts.benchmarking.file_rows import LOCAL, SLOWFS
from scripts.benchmarking.row import AtMost, MemoryWithin, Row, TimeWithin, Work
from scripts.benchmarking.survey_rows import DU
from scripts.benchmarking.tools import Place, efsync

PLAIN = efsync("--delete")
LAST_PASS = efsync("--delete", "--incremental", "--verify")
OF_A_TENTH = efsync("--delete", "--incremental", "--verify", label="the same over a tenth of the files")
UNHASHED, HASHED = efsync(), efsync("--hash", "sha256")


def _change_three(source):
    """Appends to one file in each of three directories that lie far apart."""
    folders = sorted(path for top in source.iterdir() for path in top.iterdir())
    for folder in (folders[0], folders[len(folders) // 2], folders[-1]):
        with open(min(folder.iterdir()), "ab") as file:
            file.write(b"more")
    time.sleep(0.1)  # as at a cut-over, the writers have stopped


def _pass(lab, tool, source, destination, home):
    """In a home that lasts from run to run, as the catalogue must."""
    command = tool.command(str(source), str(destination), Place(str(home), None))
    return lab.measure(command, lab.environment(home))


def _catalogue_bytes(home):
    return sum(path.stat().st_size for path in home.glob(".local/state/efsync/catalogues/*"))


@contextlib.contextmanager
def last_pass_onto_slowfs(lab):
    folders = [f"{number // 50:02}/{number % 50:02}" for number in range(lab.scaled(2000))]
    with lab.folder() as folder:
        source = folder / "source"
        datasets.small_files(source, folders, 10, 1 * KIB, 4 * KIB)
        shape = floor.shape_of(source)

        def attempt(tool):
            with lab.folder() as backing, lab.folder() as home:
                subprocess.run(["cp", "-aT", source, backing / "copy"], check=True)
                with lab.slowfs(backing) as mount:
                    _pass(lab, tool, source, mount.path / "copy", home)
                _change_three(source)
                with lab.slowfs(backing) as mount:
                    run = _pass(lab, tool, source, mount.path / "copy", home)
                    run.requests = sum(mount.counts().values())
                run.problem = run.problem or checks.same_tree(source, backing / "copy", with_metadata=True)
                return run

        yield Work(attempt, shape.files, shape.bytes)


@contextlib.contextmanager
def last_pass_over_a_million(lab):
    # Not among the kept data: tmpfs has inodes for only a few million files.
    with lab.folder() as folder:
        counts = {LAST_PASS: lab.scaled(1_000_000), OF_A_TENTH: lab.scaled(100_000)}
        for count in counts.values():
            place = folder / str(count)
            datasets.many_files(place / "source", count, 100)
            _pass(lab, LAST_PASS, place / "source", place / "copy", place)

        def attempt(tool):
            count = counts.get(tool, counts[LAST_PASS])
            place = folder / str(count)
            if tool is DU:
                return lab.run(tool, place / "source", "")
            _change_three(place / "source")
            run = _pass(lab, tool, place / "source", place / "copy", place)
            run.catalogue_bytes_a_file = _catalogue_bytes(place) / count
            run.problem = run.problem or checks.same_tree(
                place / "source", place / "copy", with_metadata=True
            )
            return run

        yield Work(attempt)


def _wrong_digest(source, manifest, files):
    with open(manifest, newline="") as file:
        digests = {row["path"]: row["checksum"] for row in csv.DictReader(file)}
    for path, digest in digests.items():
        if digest != f"sha256:{hashlib.sha256((source / path).read_bytes()).hexdigest()}":
            return f"the digest of {path} is wrong"
    return None if len(digests) == files else f"the manifest has {len(digests)} of {files} files"


@contextlib.contextmanager
def hash_from_slowfs(lab):
    source = lab.dataset("hashed", datasets.small_files, [f"{n:02}" for n in range(20)], lab.scaled(250))
    shape = floor.shape_of(source)

    def attempt(tool):
        with lab.folder() as folder, lab.slowfs(source.parent) as mount:
            command = tool.command(str(mount.path / source.name), str(folder / "copy"), None)
            command += ["--manifest", str(folder / "proof.csv")] * (tool is HASHED)
            run = lab.measure(command, lab.environment(folder))
            counts = mount.counts()
            run.requests, run.opens_a_file = sum(counts.values()), counts["open"] / shape.files
            run.problem = run.problem or checks.same_tree(source, folder / "copy", with_metadata=True)
            if tool is HASHED:
                run.problem = run.problem or _wrong_digest(source, folder / "proof.csv", shape.files)
            return run

    yield Work(attempt, shape.files, shape.bytes)


CUTOVER_ROWS = [
    Row(
        "last-pass",
        "The last pass over 20,000 files in 2,000 directories, three of them changed, onto slowfs",
        last_pass_onto_slowfs,
        [LAST_PASS, PLAIN],
        [AtMost(300, "requests", "requests to DST", LAST_PASS.label)],
        SLOWFS,
    ),
    Row(
        "last-pass-million",
        "The last pass over 1,000,000 files in 10,000 directories, three of them changed",
        last_pass_over_a_million,
        [LAST_PASS, OF_A_TENTH, DU],
        [
            TimeWithin(1.3, LAST_PASS, DU),
            MemoryWithin(1.25, LAST_PASS, OF_A_TENTH),
            AtMost(200, "catalogue_bytes_a_file", "bytes of catalogue a file", LAST_PASS.label),
        ],
        LOCAL,
    ),
    Row(
        "hash",
        "5,000 files from slowfs, with a manifest of their SHA-256",
        hash_from_slowfs,
        [HASHED, UNHASHED],
        [AtMost(1, "opens_a_file", "open of each source", HASHED.label)],
        SLOWFS,
    ),
]
