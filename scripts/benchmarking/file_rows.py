"""Rows between file systems, and start-up."""

import contextlib
import functools
import subprocess

from scripts.benchmarking import checks, datasets, floor
from scripts.benchmarking.row import AtMost, Faster, Row, TimeWithin, Work, pss_within
from scripts.benchmarking.tools import (
    CP,
    CPIO,
    CPZ,
    FPSYNC,
    RCLONE,
    RSYNC,
    XARGS,
    Tool,
    efsync,
    in_pure_python,
)

SLOWFS, LOCAL = ("cc", "libfuse", "rsync"), ("rsync",)
AWS_MODULES = {"awscrt", "boto3", "botocore"}

EFSYNC = efsync(everyday=True)
PYTHON = in_pure_python(EFSYNC)
SIXTEEN = efsync("-P", "16", name="efsync-16", everyday=True)
BALANCED, LOPSIDED, TENTH, MILLION = (
    efsync(label=label, everyday=True)
    for label in ("balanced", "lopsided", "100,000 files", "1,000,000 files")
)
NO_FLAG = efsync(label="no flag")
ONE_FLAG = [
    efsync(flag, label=flag)
    for flag in (
        "--exclude=*.orig",
        "--min-age=1s",
        "--no-owner",
        "--chown=1234:77",
        "--threads=4",
        "-v",
        "--bwlimit=2G",
    )
]
VERIFY = Tool("efsync", "efsync", lambda source, copy, _: ["efsync", "verify", source, copy], ("efsync",))
DIFF = Tool(
    "diff", "diff -r", lambda source, copy, _: ["diff", "-r", "--no-dereference", source, copy], ("diff",)
)
HELP = Tool("efsync", "efsync --help", lambda *_: ["efsync", "--help"], ("efsync",))
ONE_FILE = efsync(label="one small file")


def headers(lab):
    return lab.dataset("include", datasets.system_tree, "/usr/include", lab.scale)


def share(lab):
    return lab.dataset("share", datasets.system_tree, "/usr/share", lab.scale)


def _one_folder(lab):
    return lab.dataset("flat", datasets.small_files, ["new"], lab.scaled(3000))


def _checked(run, tool, source, copy):
    flags = ["--prune-empty-dirs"] * tool.label.startswith("--min-age")
    flags += [tool.label] * tool.label.startswith("--chown")
    flags += ["--no-owner", "--no-group"] * (tool.label == "--no-owner")
    problems = [run.problem, checks.same_tree(source, copy, tool.name.startswith("efsync"), *flags)]
    run.problem = "; ".join(filter(None, problems)) or None
    return run


def _work(attempt, shape, floor_seconds=None):
    return Work(attempt, shape.files + shape.links, shape.bytes, floor_seconds)


def _copy_onto_slowfs(lab, source, shape, tool, unchanged=False):
    with lab.folder() as backing:
        if unchanged:
            subprocess.run(["cp", "-aT", source, backing / "copy"], check=True)
        with lab.slowfs(backing) as mount:
            run = lab.run(tool, source, mount.path / "copy")
            changing = mount.changing_requests()
        run.changing_requests_a_file = changing / (shape.files + shape.links)
        return _checked(run, tool, source, backing / "copy")


def _copy_locally(lab, source, tool):
    with lab.folder() as folder:
        return _checked(lab.run(tool, source, folder / "copy"), tool, source, folder / "copy")


def onto_slowfs(dataset, unchanged=False):
    @contextlib.contextmanager
    def set_up(lab):
        source = dataset(lab)
        shape = floor.shape_of(source)
        attempt = functools.partial(_copy_onto_slowfs, lab, source, shape, unchanged=unchanged)
        yield _work(attempt, shape, floor.to_list(shape) if unchanged else floor.to_write(shape))

    return set_up


@contextlib.contextmanager
def from_slowfs(lab):
    source = headers(lab)
    shape = floor.shape_of(source)

    def attempt(tool):
        with lab.folder() as folder, lab.slowfs(source.parent) as mount:
            run = lab.run(tool, mount.path / source.name, folder / "copy")
            return _checked(run, tool, source, folder / "copy")

    yield _work(attempt, shape, floor.to_read(shape))


@contextlib.contextmanager
def between_local_folders(lab):
    source = share(lab)
    yield _work(functools.partial(_copy_locally, lab, source), floor.shape_of(source))


@contextlib.contextmanager
def unchanged_local_folder(lab):
    source = share(lab)
    with lab.folder() as folder:
        copy = folder / "copy"
        subprocess.run(["cp", "-aT", source, copy], check=True)
        yield _work(
            lambda tool: _checked(lab.run(tool, source, copy), tool, source, copy), floor.shape_of(source)
        )


@contextlib.contextmanager
def second_local_run(lab):
    """Each tool meets the copy that it made itself."""
    source = share(lab)

    def attempt(tool):
        with lab.folder() as folder:
            lab.run(tool, source, folder / "copy")
            return _checked(lab.run(tool, source, folder / "copy"), tool, source, folder / "copy")

    yield _work(attempt, floor.shape_of(source))


@contextlib.contextmanager
def two_shapes(lab):
    sources = {
        BALANCED: lab.dataset("balanced", datasets.balanced_tree, lab.scaled(400)),
        LOPSIDED: lab.dataset("lopsided", datasets.lopsided_tree, lab.scaled(400)),
    }
    shape = floor.shape_of(sources[LOPSIDED])
    yield _work(lambda tool: _copy_onto_slowfs(lab, sources[tool], shape, tool), shape, floor.to_write(shape))


def two_counts(files_a_folder):
    @contextlib.contextmanager
    def set_up(lab):
        # Not among the kept data: tmpfs has inodes for only a few million files.
        with lab.folder() as folder:
            sources = {TENTH: folder / "tenth", MILLION: folder / "million"}
            datasets.many_files(sources[TENTH], lab.scaled(100_000), files_a_folder)
            datasets.many_files(sources[MILLION], lab.scaled(1_000_000), files_a_folder)
            yield Work(lambda tool: _copy_locally(lab, sources[tool], tool))

    return set_up


@contextlib.contextmanager
def start_up(lab):
    source = lab.dataset("one", datasets.small_files, ["folder"], 1) / "folder" / "file00000"

    def aws_import(tool, folder):
        command = tool.command(source, folder / "traced", None)
        environment = lab.environment(folder) | {"PYTHONPROFILEIMPORTTIME": "1"}
        trace = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
        imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
        if "efsync" not in imported:
            return "its imports could not be traced"
        return f"imports {', '.join(sorted(imported & AWS_MODULES))}" if imported & AWS_MODULES else None

    def attempt(tool):
        with lab.folder() as folder:
            run = lab.run(tool, source, folder / "copy")
            if tool is ONE_FILE:
                run.problem = run.problem or checks.same_file(source, folder / "copy")
            run.problem = run.problem or aws_import(tool, folder)
            return run

    yield Work(attempt)


FILE_ROWS = [
    Row(
        "write",
        "/usr/include onto slowfs",
        onto_slowfs(headers),
        [EFSYNC, PYTHON, SIXTEEN, FPSYNC, CPIO, RCLONE],
        [
            Faster(3.1, FPSYNC),
            Faster(1, CPIO),
            Faster(1, RCLONE),
            AtMost(3.5, "changing_requests_a_file", "changing requests a file"),
            TimeWithin(1.15, SIXTEEN, EFSYNC),
        ],
        SLOWFS,
    ),
    Row(
        "write-rsync",
        "/usr/include onto slowfs, against plain rsync",
        onto_slowfs(headers),
        [EFSYNC],
        [Faster(1, XARGS), Faster(1, RSYNC)],
        SLOWFS,
        once=[XARGS, RSYNC],
    ),
    Row(
        "unchanged",
        "/usr/include onto slowfs again, unchanged",
        onto_slowfs(headers, unchanged=True),
        [EFSYNC, PYTHON, RSYNC],
        [Faster(13, RSYNC)],
        SLOWFS,
    ),
    Row(
        "read",
        "/usr/include from slowfs",
        from_slowfs,
        [EFSYNC, PYTHON, FPSYNC, RCLONE],
        [Faster(4, RCLONE, FPSYNC)],
        SLOWFS,
    ),
    Row(
        "flat",
        "3,000 files in one new subdirectory on slowfs",
        onto_slowfs(_one_folder),
        [EFSYNC, FPSYNC, RCLONE],
        [Faster(1.8, RCLONE, FPSYNC)],
        SLOWFS,
    ),
    Row(
        "lopsided",
        "8,000 files onto slowfs, 95% of them below one branch",
        two_shapes,
        [BALANCED, LOPSIDED],
        [TimeWithin(1.15, LOPSIDED, BALANCED)],
        SLOWFS,
    ),
    Row(
        "local",
        "/usr/share between local folders",
        between_local_folders,
        [EFSYNC, PYTHON, SIXTEEN, CP, CPZ],
        [Faster(1.4, CP), TimeWithin(1.15, SIXTEEN, EFSYNC)],
        LOCAL,
    ),
    Row(
        "local-unchanged",
        "/usr/share between local folders again, unchanged",
        unchanged_local_folder,
        [EFSYNC, PYTHON, RSYNC],
        [Faster(2, RSYNC)],
        LOCAL,
    ),
    *(
        Row(
            name,
            title,
            set_up,
            [NO_FLAG, *ONE_FLAG],
            [TimeWithin(1.25, tool, NO_FLAG) for tool in ONE_FLAG],
            LOCAL,
        )
        for name, title, set_up in [
            ("flags", "/usr/share between local folders, with one flag", between_local_folders),
            ("flags-unchanged", "The same again, unchanged", second_local_run),
        ]
    ),
    Row("verify", "verify of /usr/share", unchanged_local_folder, [VERIFY, DIFF], [Faster(1, DIFF)], LOCAL),
    Row(
        "start-up",
        "Start-up, with no AWS import",
        start_up,
        [HELP, ONE_FILE],
        [AtMost(0.3, "seconds", "s", HELP.label), AtMost(0.095, "seconds", "s", ONE_FILE.label)],
        (),
    ),
]

MANY_FILE_ROWS = [
    Row(
        name,
        f"1,000,000 local files in {where}",
        two_counts(files_a_folder),
        [TENTH],
        [TimeWithin(12, MILLION, TENTH), pss_within(mebibytes, MILLION.label)],
        LOCAL,
        once=[MILLION],
    )
    for name, where, files_a_folder, mebibytes in [
        ("million-tree", "directories of 100", 100, 48),
        ("million-flat", "one directory", 1_000_000, 224),
    ]
]
