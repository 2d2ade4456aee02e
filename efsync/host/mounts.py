"""The mount table, and what /etc/fstab expects it to hold."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

_NETWORK_TYPES = {"nfs", "nfs4", "efs", "cifs", "smb3", "lustre", "ceph", "9p", "virtiofs", "fuse", "gpfs"}
_EFS_UTILS_STATE = "/var/run/efs"


class Mount(NamedTuple):
    point: str
    type: str
    source: str = ""
    options: tuple[str, ...] = ()
    device: str = ""  # major:minor

    @property
    def is_network(self) -> bool:
        return self.type.partition(".")[0] in _NETWORK_TYPES


def _rows(path: str, separator: bytes) -> list[list[str]]:
    try:
        with open(path, "rb") as table:
            lines = table.read().split(b"\n")
    except OSError:
        return []

    def unescaped(word: bytes) -> str:
        return os.fsdecode(
            re.sub(rb"\\(?!000)([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), word)
        )

    return [[unescaped(word) for word in re.split(separator, line.lstrip())] for line in lines]


def mounts() -> list[Mount]:
    """In the order they were mounted. Empty where there is no /proc."""
    found = []
    for row in _rows("/proc/self/mountinfo", b" "):
        if "-" not in row[6:-2]:
            continue
        tail = row[row.index("-", 6) + 1 :]
        found.append(Mount(row[4], tail[0], tail[1], tuple(f"{row[5]},{tail[-1]}".split(",")), row[2]))
    return found


def is_within(path: str, directory: str) -> bool:
    return (path + "/").startswith(directory.rstrip("/") + "/")


def mount_of(path: str) -> Mount:
    """The mount that holds a resolved path, which need not exist yet."""
    holding = [mount for mount in mounts() if is_within(path, mount.point)]
    return max(reversed(holding), key=lambda mount: len(mount.point), default=Mount("/", "local"))


def fingerprint(mount: Mount) -> str:
    """Says what is mounted, in words that are the same on a replacement host. A stored format."""
    # Not the source of a local mount: device names change from boot to boot.
    facts = [f"{mount.source if mount.type.startswith('nfs') else mount.type} on {mount.point}"]
    if mount.source.startswith("127.0.0.1:"):
        # efs-utils mounts every file system through a local tunnel. It names a state file after each,
        # which only root can read; the root's inode number is the next best thing.
        port = next((option[5:] for option in mount.options if option.startswith("port=")), r"\d+")
        state_file = re.compile(rf"(fs-\w+)\.{re.escape(mount.point.replace('/', '.').lstrip('.'))}\.{port}")
        with suppress(OSError):
            facts.append(f"inode {os.stat(mount.point).st_ino}")
            facts += sorted(
                found[1] for found in map(state_file.fullmatch, os.listdir(_EFS_UTILS_STATE)) if found
            )
    return ", ".join(facts)


def same_mount(before: str, now: str) -> bool:
    """Compares two fingerprints by the facts that both have. Older journals have only the first."""
    return all(one == other for one, other in zip(before.split(", "), now.split(", "), strict=False))


def unmounted_fstab_point(path: str) -> str | None:
    """A mount point at or above a resolved path that /etc/fstab lists and that is not mounted."""
    mounted = {mount.point for mount in mounts()}
    for row in _rows("/etc/fstab", rb"[ \t]+") if mounted else ():
        if len(row) > 2 and not row[0].startswith("#") and row[1].startswith("/") and row[2] != "swap":
            # Only the parent is resolved: touching an unrelated mount could hang.
            parent, name = os.path.split(os.path.normpath(row[1]))
            point = os.path.join(os.path.realpath(parent), name)
            if name and is_within(path, point) and point not in mounted:
                return point
    return None
