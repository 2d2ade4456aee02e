"""Runs the manual's ```sh and ```python blocks, page by page, in a sandbox.

The sandbox has its own network, with nothing on it but moto, and its /mnt, /data and /var are temporary.
Every command must exit 0, unless its comment says "exits N". A comment that starts with "Needs" marks
what cannot run here: one command, or on a line of its own the rest of the block.
"""

import configparser
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.manual.past import FILES
from tests.manual.test_manual import FLAG, PAGES, REFERENCE, ROOT
from tests.support import needs, trees
from tests.support.command import PATIENCE, executable

NEEDS = re.compile(r"(^|\s)# Needs ")
RUN_BY_CI = re.compile(r"(\w+=\S* |sudo |bash )*(pip |scripts/|\.ci/)")
PRIVATE = ("mnt", "data", "var", "srv")
# To keep it quick, /data stands in for /usr, and bench gets little data and no bucket.
# A watch is stopped after its first pass, and two functions stand in for PostgreSQL.
PRELUDE = r"""
efsync() {
    { local -; set +x; } 2>/dev/null
    local word words=()
    for word; do [[ $1 == bench && $word == *s3://* ]] || words+=("${word/#\/usr//data}"); done
    [[ $1 != bench ]] || words+=(--quick --files 2 --size 1K --repeats 1)
    if [[ $1 == copy && " $* " == *" --watch "* ]]; then one_pass "$@"; else "$EFSYNC" "${words[@]}"; fi
}
one_pass() {
    local line output pid
    exec {output}< <(exec "$EFSYNC" "$@" 2>&1)
    pid=$!
    while read -r -u $output line; do
        echo "$line"
        [[ $line != "Pass 1:"* ]] || kill $pid
    done
    wait $pid
}
pg_dump() { echo "the dump of $1"; }
psql() { grep -x "the dump of $1"; }
export -f pg_dump
PS4='$ '
set -eux -o pipefail
"""


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.M | re.S)


def lines_of(block):
    return block.replace("\\\n", " ").splitlines()


def script_of(page):
    script = []
    for block in blocks(page, "sh"):
        for line in map(str.strip, lines_of(block)):
            if NEEDS.match(line):
                break
            if NEEDS.search(line) or RUN_BY_CI.match(line) or line.startswith("#"):
                continue
            code = re.search(r"\s#.*\bexits (\d+)", line)
            script.append(f"code=0; {{ {line}\n}} || code=$?; test $code = {code[1]}" if code else line)
    if program := "\n".join(blocks(page, "python")):
        script.append(shlex.join([sys.executable, "-c", program]))
    return "\n".join(script + scheduled_commands(page)).strip()


def scheduled_commands(page):
    """The commands of crontabs, systemd units and Kubernetes Jobs."""
    found = [line for block in blocks(page, "crontab") for line in re.findall(r" root +(.*)", block)]
    for block in blocks(page, "ini"):
        unit = configparser.ConfigParser(strict=False)
        unit.read_string(block.replace("\\\n", " "))
        found += [unit["Service"]["ExecStart"]] if "Service" in unit else []
    for job in map(yaml.safe_load, blocks(page, "yaml")):
        found += [shlex.join(each["command"]) for each in job["spec"]["template"]["spec"]["containers"]]
    return [line.removeprefix("/usr/local/bin/") for line in found]


@pytest.fixture
def sandbox(efsync, tmp_path):
    """Returns a command prefix. Under it, nothing of this machine can be written but `tmp_path`."""
    for folder in ("data", "mnt/efs/data", "mnt/efs/logs", "work/src"):
        trees.write(tmp_path / folder, FILES)
    trees.write(tmp_path, {"var/log": None, "var/lib/efsync": None, "srv": None, "tmp": None})
    trees.write(tmp_path / "work", {"big": trees.noise(100_000), "stamp": b""})
    for old in ("work/stamp", "mnt/efs/logs/a.txt"):
        os.utime(tmp_path / old, (1e9, 1e9))
    with zipfile.ZipFile(tmp_path / "work/photos.zip", "w") as archive:
        archive.writestr("cat.jpg", b"photo")

    command = [needs.program("bwrap"), "--unshare-net", "--unshare-pid", "--die-with-parent"]
    command += ["--cap-drop", "ALL"]  # Otherwise root could mount, or make a read-only mount writable.
    for path in Path("/").iterdir():
        if path.name not in (*PRIVATE, "dev", "proc", "run"):
            command += ["--ro-bind-try", path, path]
    for name in (*PRIVATE, "mnt/efs"):
        command += ["--bind", tmp_path / name, f"/{name}"]
    for path in (ROOT, sys.prefix, sys.base_prefix):  # They may lie below a private name.
        command += ["--ro-bind", path, path]
    for path in (tmp_path, efsync.home):
        command += ["--bind", path, path]
    efsync.env |= {"EFSYNC": executable(), "TMPDIR": str(tmp_path / "tmp"), "PYTHONPATH": str(ROOT)}
    return [*command, "--dev", "/dev", "--proc", "/proc", "--chdir", tmp_path / "work"]


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, efsync, sandbox):
    command = ["bash", "-c", PRELUDE + script_of(page)]
    if "s3://" in script_of(page):
        command = [sys.executable, "-m", "tests.manual.past", *command]
    done = subprocess.run(
        [*sandbox, *command],
        env=efsync.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3 * PATIENCE,
    )
    if done.returncode:
        pytest.fail(done.stdout[-1500:], pytrace=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_that_cannot_run_use_real_flags(page):
    lines = [line for block in blocks(page, "sh") for line in lines_of(block)]
    commands = [found for line in lines for found in re.findall(r"(?:^|\s)efsync ([^#|;&]*)", line)]
    assert set(re.findall(FLAG, " ".join(commands))) <= set(re.findall(FLAG, REFERENCE))
