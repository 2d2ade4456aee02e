"""The reserved names of work in progress: .efsync-<job: 8 hex>-<20 hex>. A stored format."""

import hashlib
import os
import re

PREFIX = ".efsync-"
_PATTERN = re.compile(r"\.efsync-([0-9a-f]{8})-[0-9a-f]{20}")


def is_hidden(name: str) -> bool:
    return name.startswith(PREFIX) and _PATTERN.fullmatch(name) is not None


def job_tag(name: str) -> str:
    """The first eight digits of the id of the job that made a hidden name."""
    return name[len(PREFIX) : len(PREFIX) + 8]


def belongs_to(name: str, job: str) -> bool:
    return job_tag(name) == job[:8]


def temporary_name(job: str) -> str:
    """New each time, so that two attempts at one file never share a temporary."""
    return f"{PREFIX}{job[:8]}-{os.urandom(10).hex()}"


def stage_stem(job: str, name: str) -> str:
    """How every stage of this directory starts, so that a later run on any host finds it."""
    return f"{PREFIX}{job[:8]}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:14]}"


def stage_name(job: str, name: str) -> str:
    """Taking over a stage renames it to a new ending, which locks its former writer out."""
    return stage_stem(job, name) + os.urandom(3).hex()


def stem_of(stage: str) -> str:
    return stage[:-6]
