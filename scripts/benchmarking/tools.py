"""The command line of each tool. Each keeps modes, times and symlinks where it can."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from scripts.benchmarking.programs import aws_cli


@dataclass(frozen=True)
class Tool:
    name: str  # What --only calls it.
    label: str
    command: Callable  # (source, destination, Place) -> arguments
    programs: tuple[str, ...]


@dataclass(frozen=True)
class Place:
    scratch: str  # An empty folder, for this run alone.
    endpoint: str | None


def everyday_flags(place):
    """Those of a nightly job. efsync and rsync spell them alike."""
    return ["--exclude=*.orig", "--exclude=node_modules/", "--delete", f"--log-file={place.scratch}/log"]


def efsync(*flags, name="efsync", label=None, everyday=False):
    def command(source, destination, place):
        return ["efsync", "copy", source, destination, *flags, *(everyday_flags(place) if everyday else ())]

    return Tool(name, label or " ".join(["efsync", *flags]), command, ("efsync",))


def s5cmd(*flags):
    def command(source, destination, place):
        if source.startswith("s3://") and source.endswith("/"):
            source += "*"
        return [
            "s5cmd",
            "--log",
            "error",
            "--endpoint-url",
            place.endpoint,
            "cp",
            *flags,
            source,
            destination,
        ]

    return Tool("s5cmd", " ".join(["s5cmd", *flags]), command, ("s5cmd",))


def flushed(tool):
    """The same tool, followed by a flush of the file that it wrote."""

    def command(source, destination, place):
        return ["sh", "-ec", '"$@"; sync "$0"', destination, *tool.command(source, destination, place)]

    return replace(tool, command=command)


def _aws(transfer_client):
    def command(source, destination, place):
        # Both are the CLI's own defaults away from EC2. Left unset, it may ask the metadata service.
        settings = f"  preferred_transfer_client = {transfer_client}\n  target_bandwidth = 1250000000\n"
        os.mkdir(f"{place.scratch}/.aws")
        with open(f"{place.scratch}/.aws/config", "w") as config:
            config.write(f"[default]\ns3 =\n{settings}")
        flags = ["--only-show-errors", "--endpoint-url", place.endpoint]
        return [aws_cli(), "s3", "cp", *flags, *["--recursive"] * source.endswith("/"), source, destination]

    return command


def _shell(script):
    return lambda source, destination, place: ["sh", "-ec", script, "sh", source, destination, place.scratch]


def _fpsync(source, destination, place):
    return ["fpsync", "-n", "64", "-f", "100", "-t", place.scratch, f"{source}/", f"{destination}/"]


def _rclone(source, destination, place):
    flags = ["--transfers", "64", "--checkers", "64", "--metadata", "--links", "--create-empty-src-dirs"]
    return ["rclone", "copy", *flags, source, destination]


def in_pure_python(tool):
    def command(*arguments):
        return ["env", "EFSYNC_PURE_PYTHON=1", *tool.command(*arguments)]

    return Tool("efsync-python", "efsync, Python path", command, ("efsync",))


def _rsync(source, destination, place):
    return ["rsync", "-aHAX", *everyday_flags(place), f"{source}/", destination]


def _s3sync(source, destination, place):
    side = "source" if source.startswith("s3://") else "target"
    flags = [f"--{side}-endpoint-url", place.endpoint, f"--{side}-force-path-style", "--show-no-progress"]
    return ["s3sync", *flags, source, destination]


_CPIO = """mkdir -p "$2"; cd "$1"; fpart -0 -z -f 100 -o "$3/part" .
printf '%s\\0' "$3"/part.* | xargs -0 -n1 -P64 sh -c 'exec cpio -0 -pdm --quiet "$0" <"$1"' "$2"
"""

EFSYNC = efsync()
PYTHON = in_pure_python(EFSYNC)
LIMITED = efsync("--bwlimit=2G", name="efsync-limited")  # a limit that is never reached
S5CMD = s5cmd()
S3SYNC = Tool("s3sync", "s3sync", _s3sync, ("s3sync",))
CPZ = Tool("cpz", "cpz", lambda source, destination, _: ["cpz", source, destination], ("cpz",))
AWS = Tool("aws", "AWS CLI", _aws("classic"), ("aws",))
AWS_CRT = Tool("aws", "AWS CLI, CRT mode", _aws("crt"), ("aws",))
CP = Tool("cp", "cp -a", lambda source, destination, _: ["cp", "-aT", source, destination], ("cp",))
RSYNC = Tool("rsync", "rsync -aHAX", _rsync, ("rsync",))
XARGS = Tool(
    "xargs",
    "ls | xargs -P16 rsync -a",
    _shell('mkdir -p "$2"; cd "$1"; ls -A | xargs -P16 -I{} rsync -a ./{} "$2/"'),
    ("rsync",),
)
FPSYNC = Tool("fpsync", "fpsync -n 64 -f 100", _fpsync, ("fpsync",))
CPIO = Tool("cpio", "fpart + 64 cpio", _shell(_CPIO), ("fpart", "cpio"))
RCLONE = Tool("rclone", "rclone, 64 transfers", _rclone, ("rclone",))
