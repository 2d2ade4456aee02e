"""Finds the peers and servers, and installs those that are missing."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

CONDA_PREFIX = Path(__file__).parents[2] / ".tools"
CONDA_PACKAGES = {
    "minio": "minio-server",
    "s5cmd": "s5cmd",
    "rclone": "rclone",
    "restic": "restic",
    "aws": "awscli>=2",
}
CRATES = ("cpz", "s3sync")  # They take long to build, so they run only if they are on PATH.
DEBIAN_PACKAGES = {
    "rsync": ["rsync"],
    "fpsync": ["fpart", "rsync"],
    "fpart": ["fpart"],
    "cpio": ["cpio"],
    "cc": ["gcc", "libc6-dev"],
    "libfuse": ["fuse3", "libfuse3-dev", "pkg-config"],
}


def install(names):
    os.environ["PATH"] += f"{os.pathsep}{CONDA_PREFIX / 'bin'}"
    missing = [name for name in sorted(names) if not _present(name)]
    if packages := [package for name in missing for package in DEBIAN_PACKAGES.get(name, [])]:
        if os.geteuid() != 0 or not shutil.which("apt-get"):
            sys.exit(f"benchmark: install these Debian packages, or their like: {' '.join(packages)}")
        subprocess.run(["apt-get", "-qq", "update"], check=True, stdout=sys.stderr)
        subprocess.run(
            ["apt-get", "-qq", "-y", "--no-install-recommends", "install", *packages],
            check=True,
            stdout=sys.stderr,
        )
    if packages := [CONDA_PACKAGES[name] for name in missing if name in CONDA_PACKAGES]:
        conda = shutil.which("micromamba") or shutil.which("conda")
        if not conda:
            sys.exit(f"benchmark: put micromamba on PATH, or these from conda-forge: {' '.join(packages)}")
        verb = "install" if (CONDA_PREFIX / "conda-meta").is_dir() else "create"
        command = [conda, verb, "-qy", "-p", CONDA_PREFIX, "--override-channels", "-c", "conda-forge"]
        subprocess.run([*command, *packages], check=True, stdout=sys.stderr)
        aws_cli.cache_clear()


@functools.cache
def aws_cli():
    """Version 2 of the AWS CLI, wherever on PATH it is; version 1 is often ahead of it."""
    for folder in os.get_exec_path():
        if (found := shutil.which("aws", path=folder)) and _output(found, "--version").startswith(
            "aws-cli/2"
        ):
            return found
    return None


def version(name):
    if name in ("cc", "libfuse"):
        return None
    path = Path(aws_cli() if name == "aws" else shutil.which(name))
    # conda-forge's s5cmd calls itself v0.0.0, so the package's own record is asked first.
    package = CONDA_PACKAGES.get(name, name).partition(">")[0]
    for record in path.parents[1].glob(f"conda-meta/{package}-[0-9]*.json"):
        return f"{name} {record.name.rsplit('-', 2)[1]}"
    question = {"s5cmd": "version", "restic": "version", "fpsync": "-h", "fpart": "-V"}.get(name, "--version")
    number = re.search(r"\d+\.\d[\w.-]*", _output(path, question))
    return f"{name} {number[0] if number else 'of unknown version'}"


def _present(name):
    if name == "libfuse":
        return (
            shutil.which("pkg-config") and _output("pkg-config", "--exists", "--print-errors", "fuse3") == ""
        )
    return aws_cli() if name == "aws" else shutil.which(name)


def _output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
