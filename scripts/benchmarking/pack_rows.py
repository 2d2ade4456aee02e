"""Rows to and from an archive of packs on MinIO."""

import contextlib
import dataclasses
import subprocess
import time

from scripts.benchmarking import checks, datasets, floor
from scripts.benchmarking.bucket import Bucket
from scripts.benchmarking.datasets import KIB, MIB
from scripts.benchmarking.meter import Run
from scripts.benchmarking.row import AtMost, Faster, MemoryWithin, Row, TimeWithin, Work
from scripts.benchmarking.tools import EFSYNC, Tool, efsync, s5cmd
from tests.support.proxy import fault_proxy
from tests.support.servers import minio_server

NEEDS = ("minio", "rsync")


def _into_packs(source, destination, place):
    def packed(side):
        return f"pack:{side}" if side.startswith("s3://") else side

    return EFSYNC.command(packed(source), packed(destination), place)


def _restic_repository(url, place):
    return ["env", "RESTIC_PASSWORD=benchmark", "restic", "-q", "-r", f"s3:{place.endpoint}/{url[5:]}"]


def _restic(source, destination, place):
    if source.startswith("s3://"):
        return [*_restic_repository(source, place), "restore", "latest", "--target", destination]
    return ["env", "-C", source, *_restic_repository(destination, place), "backup", "."]


def _init_restic(source, destination, place):
    return [*_restic_repository(destination, place), "init"]


def _tar_pipe(source, destination, place):
    client = 's5cmd --log error --endpoint-url "$3"'
    script = f'tar -C "$1" -c . | {client} pipe "$2"all.tar'
    if source.startswith("s3://"):
        script = f'mkdir "$2"; {client} cat "$1"all.tar | tar -C "$2" -x'
    return ["bash", "-eo", "pipefail", "-c", script, "bash", source, destination, place.endpoint]


PACKS = Tool("efsync", "efsync", _into_packs, ("efsync",))
LOOSE = dataclasses.replace(s5cmd("--no-follow-symlinks"), label="s5cmd, loose objects")
RESTIC = Tool("restic", "restic", _restic, ("restic",))
TAR = Tool("tar", "tar through s5cmd", _tar_pipe, ("s5cmd", "tar"))


def _put(lab, tool, source):
    """Returns the run, and the prefix that it filled. Making restic's repository is not timed."""
    name, bucket = f"packs-{time.time_ns()}", lab.bucket
    if tool is RESTIC:
        lab.run(
            dataclasses.replace(tool, command=_init_restic), source, bucket.url(name + "/"), bucket.server
        )
    return lab.run(tool, f"{source}/", bucket.url(name + "/"), bucket.server), name


def _get(lab, tool, source, name):
    with lab.folder() as folder:
        run = lab.run(tool, lab.bucket.url(name + "/"), f"{folder}/copy/", lab.bucket.server)
        if tool is LOOSE:  # it keeps only regular files
            compared = [
                "rsync",
                "-rcn",
                "--no-links",
                "--info=nonreg0,name",
                "-m",
                f"{source}/",
                f"{folder}/copy/",
            ]
            lines = subprocess.run(
                compared, capture_output=True, text=True, errors="replace"
            ).stdout.splitlines()
            wrong = next((f"{line} differs" for line in lines if not line.endswith("/")), None)
        else:
            wrong = checks.same_tree(source, folder / "copy", tool is PACKS)
        run.problem = run.problem or wrong
        return run


def _share(lab):
    return lab.dataset("share", datasets.system_tree, "/usr/share", lab.scale)


def _work(attempt, source):
    shape = floor.shape_of(source)
    return Work(attempt, shape.files, shape.bytes)


@contextlib.contextmanager
def share_up(lab):
    def attempt(tool):
        run, name = _put(lab, tool, source)
        if tool is PACKS:  # the other row checks what the peers store
            run.problem = run.problem or _get(lab, tool, source, name).problem
        lab.bucket.remove(name)
        return run

    source = _share(lab)
    yield _work(attempt, source)


@contextlib.contextmanager
def share_down(lab):
    def attempt(tool):
        if tool not in names:
            names[tool] = _put(lab, tool, source)[1]
        return _get(lab, tool, source, names[tool])

    source, names = _share(lab), {}
    yield _work(attempt, source)
    for name in names.values():
        lab.bucket.remove(name)


@dataclasses.dataclass
class CountedRun(Run):
    read_bytes: int = 0
    written_bytes: int = 0
    packs_written: int = 0


@contextlib.contextmanager
def _counting(lab):
    """Yields an archive's address, and a function that runs efsync through a proxy which counts."""

    def count_reply(request, forward):
        reply = forward(request)
        read.append(len(reply.body))
        return reply

    def run(source, destination, *flags):
        proxy.reset()
        read.clear()
        proxy.always(count_reply)
        counted = CountedRun(**vars(lab.run(efsync(*flags), source, destination, proxy.server)))
        counted.requests, counted.read_bytes = len(proxy.log), sum(read)
        counted.written_bytes = sum(request.size for request in proxy.log)
        counted.packs_written = sum(each.method != "GET" and each.key.endswith(".tar") for each in proxy.log)
        return counted

    read = []
    with lab.folder() as folder, minio_server(parent=folder) as server, fault_proxy(server) as proxy:
        yield "pack:" + Bucket(server, folder).url("archive"), run


def _mixed(path):
    datasets.small_files(path, [str(number) for number in range(30)], 100, KIB, 8 * KIB)
    datasets.large_file(path / "large", 40 * MIB)


@contextlib.contextmanager
def few_requests(lab):
    def attempt(tool):
        url = f"{archive}-{time.time_ns()}"
        counted = run(source, url)
        with lab.folder() as folder:
            counted.problem = (
                counted.problem or run(url, folder).problem or checks.same_tree(source, folder, True)
            )
        return counted

    source = lab.dataset("mixed", _mixed)
    with _counting(lab) as (archive, run):
        yield _work(attempt, source)


ONE_FILE, ONE_CHANGE, NO_CHANGE = (
    efsync(label=label) for label in ("one file out", "one change", "no change")
)


@contextlib.contextmanager
def little_traffic(lab):
    """Each run has a home of its own, and so no journal."""

    def attempt(tool):
        if tool is ONE_CHANGE:
            chosen.write_text(str(time.time_ns()))
        counted = run(source, archive, "--delete") if tool is not ONE_FILE else None
        with lab.folder() as folder:
            fetched = run(f"{archive}/{chosen.relative_to(source)}", folder)
            wrong = fetched.problem or checks.same_file(chosen, folder / chosen.name)
        counted = counted or fetched
        counted.problem = counted.problem or wrong
        return counted

    with lab.folder() as folder, _counting(lab) as (archive, run):
        datasets.many_files(source := folder / "source", count := lab.scaled(100_000, 100), 100)
        chosen = sorted(source.rglob("*0.dat"))[count // 20]
        run(source, archive)
        yield Work(attempt)


TENTH, MILLION = (dataclasses.replace(PACKS, label=label) for label in ("100,000 files", "1,000,000 files"))
PLAIN = efsync(label="a plain copy of 100,000")


@contextlib.contextmanager
def many_files(lab):
    def attempt(tool):
        count = lab.scaled(1_000_000 if tool is MILLION else 100_000, 100)
        source = lab.dataset(f"many-{count}-100", datasets.many_files, count, 100)
        run, name = _put(lab, tool, source)
        url = "pack:" * (tool is not PLAIN) + lab.bucket.url(name)
        counter = Tool("efsync", "du", lambda target, _, place: ["efsync", "du", target], ())
        said = f"{count:,} files in all"
        checked = lab.run(
            counter, url, "", lab.bucket.server, lambda text: None if said in text else text[-200:]
        )
        run.problem = run.problem or checked.problem
        lab.bucket.remove(name)
        return run

    yield Work(attempt)


_SPEED_GOALS = [Faster(7, LOOSE), Faster(2, RESTIC), Faster(1, TAR)]
PACK_ROWS = [
    Row(
        "pack-up", "/usr/share into packs", share_up, [PACKS, RESTIC, TAR], _SPEED_GOALS, NEEDS, once=[LOOSE]
    ),
    Row(
        "pack-down",
        "/usr/share out of packs",
        share_down,
        [PACKS, RESTIC, TAR],
        _SPEED_GOALS,
        NEEDS,
        once=[LOOSE],
    ),
    Row(
        "pack-requests",
        "3,000 small files and one of 40 MiB into packs",
        few_requests,
        [PACKS],
        [AtMost(99, "requests", "requests")],
        NEEDS,
    ),
    Row(
        "pack-traffic",
        "An archive of 100,000 files, with no journal",
        little_traffic,
        [ONE_FILE, ONE_CHANGE, NO_CHANGE],
        [
            AtMost(2048, "read_bytes", "KiB read", ONE_FILE.label, KIB),
            AtMost(1024, "written_bytes", "KiB written", ONE_CHANGE.label, KIB),
            AtMost(0, "packs_written", "packs written", NO_CHANGE.label),
        ],
        NEEDS,
    ),
    Row(
        "pack-million",
        "1,000,000 files into packs",
        many_files,
        [TENTH],
        [TimeWithin(12, MILLION, TENTH), MemoryWithin(1.5, MILLION, PLAIN)],
        NEEDS,
        once=[MILLION, PLAIN],
    ),
]
