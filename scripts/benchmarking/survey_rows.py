"""Rows of ls, du and rm."""

import contextlib
import os
import re
import subprocess

from scripts.benchmarking import datasets, floor
from scripts.benchmarking.datasets import KIB, OBJECTS_A_GROUP
from scripts.benchmarking.file_rows import SLOWFS, headers, share
from scripts.benchmarking.object_rows import DIRECT
from scripts.benchmarking.row import Faster, Row, Work
from scripts.benchmarking.tools import Tool


def _on_target(*words):
    return Tool(words[0], " ".join(words), lambda target, *_: [*words, target], (words[0],))


def _s5cmd(verb, *flags):
    def command(target, _, place):
        return ["s5cmd", *flags, "--endpoint-url", place.endpoint, verb, f"{target}*"]

    return Tool("s5cmd", f"s5cmd {verb}", command, ("s5cmd",))


LS, DU, RM = (_on_target("efsync", *words) for words in (["ls", "-r"], ["du"], ["rm", "-r", "--yes"]))
SYSTEM_DU, SYSTEM_RM = _on_target("du", "-s"), _on_target("rm", "-rf")
S5CMD_LS, S5CMD_DU, S5CMD_RM = _s5cmd("ls"), _s5cmd("du"), _s5cmd("rm", "--log", "error")


def says(count):
    def check(output):
        found = str(count) in re.findall(r"\d+", output.replace(",", ""))
        return None if found else f"did not count {count} files: {output.strip()[-200:]}"

    return check


def _lists(count):
    def check(output):
        found = len(re.findall(r"file\d+$", output, re.MULTILINE))
        return None if found == count else f"listed {found} files, not {count}"

    return check


@contextlib.contextmanager
def measure_on_slowfs(lab):
    source = share(lab)
    shape = floor.shape_of(source)
    files = shape.files + shape.links

    def attempt(tool):
        with lab.slowfs(source.parent) as mount:
            return lab.run(tool, mount.path / source.name, "", check=says(files) if tool is DU else None)

    yield Work(attempt, files, shape.bytes)


@contextlib.contextmanager
def remove_on_slowfs(lab):
    source = headers(lab)
    shape = floor.shape_of(source)

    def attempt(tool):
        with lab.folder() as backing:
            subprocess.run(["cp", "-aT", source, backing / "copy"], check=True)
            with lab.slowfs(backing) as mount:
                run = lab.run(tool, mount.path / "copy", "")
            run.problem = run.problem or ("it left entries" if os.listdir(backing) else None)
            return run

    yield Work(attempt, shape.files + shape.links, shape.bytes)


def in_bucket(check=None):
    """Without a `check` of the output, the tools remove the objects, so each run gets its own."""

    @contextlib.contextmanager
    def set_up(lab):
        group = lab.dataset("one-group", datasets.object_groups, OBJECTS_A_GROUP, 1 * KIB, 4 * KIB)
        count, bucket = lab.scaled(100_000, OBJECTS_A_GROUP), lab.bucket
        groups = count // OBJECTS_A_GROUP

        def attempt(tool):
            if not bucket.holds("surveyed"):
                bucket.put_groups(group, "surveyed", groups)
            run = lab.run(tool, bucket.url("surveyed/"), "", bucket.server, check and check(count))
            if not check:
                left = bucket.client.list_objects_v2(Bucket=bucket.name, Prefix="surveyed/", MaxKeys=1)
                run.problem = run.problem or ("it left objects" if left["KeyCount"] else None)
                bucket.remove("surveyed")
            return run

        yield Work(attempt, count, groups * floor.shape_of(group).bytes)

    return set_up


def _row(name, title, set_up, ours, peer, times, needs, once=False):
    tools, goals = [ours, peer], [Faster(times, peer, subject=ours.label)]
    return Row(name, title, set_up, [] if once else tools, goals, needs, tools if once else [])


SURVEY_ROWS = [
    _row("du", "du of /usr/share on slowfs", measure_on_slowfs, DU, SYSTEM_DU, 4, SLOWFS),
    _row("rm", "rm of /usr/include on slowfs", remove_on_slowfs, RM, SYSTEM_RM, 8, SLOWFS, once=True),
    _row("ls-objects", "ls of 100,000 objects", in_bucket(_lists), LS, S5CMD_LS, 1, DIRECT),
    _row("du-objects", "du of 100,000 objects", in_bucket(says), DU, S5CMD_DU, 1, DIRECT),
    _row("rm-objects", "rm of 100,000 objects", in_bucket(), RM, S5CMD_RM, 1, DIRECT, once=True),
]
