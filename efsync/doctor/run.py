"""Examines each target, then the host."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from efsync.config.locations import PATH, S3, Location, parse_location
from efsync.config.options import Options, read_options
from efsync.core.errors import UsageError
from efsync.doctor.findings import ADVICE, OK, PROBLEM, UNKNOWN, Diagnosis, Finding
from efsync.doctor.host import examine_host
from efsync.doctor.interfaces import examine_interfaces
from efsync.doctor.kernel import Kernel
from efsync.doctor.mount import examine_path
from efsync.doctor.tcp import examine_tcp
from efsync.host.mounts import mounts


def diagnose(
    targets: Sequence[str], keywords: Mapping[str, Any], emit: Callable[[Finding], None]
) -> Diagnosis:
    """With no targets, every NFS mount is one."""
    options = read_options(keywords)
    given = targets or [mount.point for mount in mounts() if mount.type in ("nfs", "nfs4")]
    locations = list(dict.fromkeys(map(parse_location, given)))
    for location in locations:
        if location.scheme not in (PATH, S3):
            raise UsageError(f"doctor examines paths and s3:// buckets, and {location} is neither")
    counts: Counter[str] = Counter()
    for finding in _findings(locations, options):
        counts[finding.status] += 1
        emit(finding)
    exit_code, names = int(counts[PROBLEM] > 0), [str(location) for location in locations]
    return Diagnosis(counts[OK], counts[ADVICE], counts[PROBLEM], counts[UNKNOWN], exit_code, names)


def _findings(locations: list[Location], options: Options) -> Iterator[Finding]:
    kernel = Kernel()
    for location in locations:
        if location.scheme == PATH:
            yield from examine_path(location.path, kernel)
        else:
            from efsync.doctor.bucket import examine_bucket  # boto3 is slow to load.

            yield from examine_bucket(location, options)
    yield from examine_host(options.state_dir)
    yield from examine_tcp(kernel)
    yield from examine_interfaces(kernel, os.cpu_count() or 1)
