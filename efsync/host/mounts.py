"""The mount table, and what /etc/fstab expects it to hold."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

_NETWORK_TYPES = {"nfs", "nfs4", "efs", "cifs", "smb3", "lustre", "ceph", "9p", "virtiofs", "fuse", "gpfs"}
_EFS_UTILS_STATE = "/var/run/efs"


class Mount(NamedTuple):
    point: str
    type: str
    source: str = ""
    options: tuple[str, ...] = ()
    device: str = ""  # major:minor
    root: str = "/"  # the directory of the file system that shows at `point`; a bind mount has another

    @property
    def is_network(self) -> bool:
        return self.type.partition(".")[0] in _NETWORK_TYPES


def _rows(path: str, separator: bytes) -> list[list[str]]:
    try:
        with open(path, "rb") as table:
            return _parsed(table.read(), separator)
    except OSError:
        return []


@lru_cache(maxsize=4)  # every run reads these tables several times, and they seldom change
def _parsed(table: bytes, separator: bytes) -> list[list[str]]:
    def unescaped(word: bytes) -> str:
        if b"\\" in word:
            word = re.sub(rb"\\(?!000)([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), word)
        return os.fsdecode(word)

    return [[unescaped(word) for word in re.split(separator, line.lstrip())] for line in table.split(b"\n")]


def mounts() -> list[Mount]:
    """In the order they were mounted. Empty where there is no /proc."""
    found = []
    for row in _rows("/proc/self/mountinfo", b" "):
        if "-" not in row[6:-2]:
            continue
        tail = row[row.index("-", 6) + 1 :]
        options = tuple(f"{row[5]},{tail[-1]}".split(","))
        found.append(Mount(row[4], tail[0], tail[1], options, row[2], row[3]))
    return found


def is_within(path: str, directory: str) -> bool:
    return (path + "/").startswith(directory.rstrip("/") + "/")


def mount_of(path: str) -> Mount:
    """The mount that holds a resolved path, which need not exist yet."""
    return _holder(path, mounts())


def _holder(path: str, table: list[Mount]) -> Mount:
    holding = [mount for mount in table if is_within(path, mount.point)]
    return max(reversed(holding), key=lambda mount: len(mount.point), default=Mount("/", "local"))


def relative_to(path: str, directory: str) -> str | None:
    """Empty for the directory itself, and None for a path outside it."""
    return path[len(directory.rstrip("/")) + 1 :] if is_within(path, directory) else None


def paths_to(path: str, directory: str, table: list[Mount]) -> list[str]:
    """Each path below `directory` that leads to the same place as `path`, as bind mounts can.

    Both are resolved paths. The results are relative to `directory`.
    """

    def origin(at: str) -> tuple[str, str]:
        mount = _holder(at, table)
        return mount.device, os.path.normpath(os.path.join(mount.root, relative_to(at, mount.point) or ""))

    device, inner = wanted = origin(path)
    names = [
        os.path.normpath(os.path.join(mount.point, rest))
        for mount in table
        if mount.device == device and (rest := relative_to(inner, mount.root)) is not None
    ]
    # A later mount may cover one of the names.
    found = (relative_to(name, directory) for name in dict.fromkeys(names) if origin(name) == wanted)
    return [name for name in found if name is not None]


def fingerprint(mount: Mount) -> str:
    """Says what is mounted, in words that are the same on a replacement host. A stored format."""
    # Not the source of a local mount: device names change from boot to boot.
    facts = [f"{mount.source if mount.type.startswith('nfs') else mount.type} on {mount.point}"]
    if mount.source.startswith("127.0.0.1:"):
        # efs-utils mounts every file system through a local tunnel. It names a state file after each,
        # which only root can read; the root's inode number is the next best thing.
        with suppress(OSError):
            facts.append(f"inode {os.stat(mount.point).st_ino}")
            facts += sorted(found[1] for found in _efs_utils_state_files(mount))
    return ", ".join(facts)


def _efs_utils_state_files(mount: Mount) -> list[re.Match[str]]:
    """The names of the mount helper's files on this mount. Group 1 is the file system's id."""
    port = next((option[5:] for option in mount.options if option.startswith("port=")), r"\d+")
    name = re.compile(rf"(fs-\w+)\.{re.escape(mount.point.replace('/', '.').lstrip('.'))}\.{port}")
    return list(filter(None, map(name.fullmatch, os.listdir(_EFS_UTILS_STATE))))


def same_mount(before: str, now: str) -> bool:
    """Compares two fingerprints by the facts that both have. Older journals have only the first."""
    return all(one == other for one, other in zip(before.split(", "), now.split(", "), strict=False))


def _fstab() -> list[Mount]:
    found = []
    for row in _rows("/etc/fstab", rb"[ \t]+"):
        if len(row) > 2 and not row[0].startswith("#") and row[1].startswith("/") and row[2] != "swap":
            # Only the parent is resolved: touching an unrelated mount could hang.
            parent, name = os.path.split(os.path.normpath(row[1]))
            if name:
                found.append(Mount(os.path.join(os.path.realpath(parent), name), row[2], row[0]))
    return found


def unmounted_fstab_points() -> list[str]:
    """The mount points that /etc/fstab lists and that are not mounted."""
    mounted = {mount.point for mount in mounts()}
    return [entry.point for entry in _fstab() if mounted and entry.point not in mounted]


def unmounted_fstab_point(path: str) -> str | None:
    """One of those at or above a resolved path."""
    return next((point for point in unmounted_fstab_points() if is_within(path, point)), None)


def is_s3_files(mount: Mount) -> bool:
    """Whether it is an Amazon S3 Files mount, which the mount table shows as plain NFS."""
    if any(entry.type == "s3files" and entry.point == mount.point for entry in _fstab()):
        return True
    if not mount.type.startswith("nfs"):
        return False
    with suppress(OSError):
        for state_file in _efs_utils_state_files(mount):
            with open(os.path.join(_EFS_UTILS_STATE, state_file[0]), "rb") as file:
                if re.search(rb'"service_type": *"s3files"', file.read()):
                    return True
    with suppress(OSError):
        return bool(os.getxattr(mount.point, "user.s3files.status"))
    return False
