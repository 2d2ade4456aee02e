"""Builds directory trees and compares them, without any help from efsync."""

import hashlib
import os
import random
import re
import stat
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

HIDDEN_NAME = re.compile(r"\.efsync-[0-9a-f]{8}-[0-9a-f]{20}")
LONG_AGO_NS = 1_600_000_000_123_456_789


@dataclass(frozen=True)
class Symlink:
    target: str


@dataclass(frozen=True)
class HardLink:
    to: str  # An earlier entry, relative to the root.


class Entry(NamedTuple):
    kind: str  # The first letter that `ls -l` shows.
    content: object  # A file's size and digest, a link's target or a device's number.
    mode: int
    mtime_ns: int
    owner: tuple[int, int]
    first_name: str  # Equal for all the names of one inode.


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def write(root, entries):
    """Create entries: bytes or text make a file, None a directory; see also Symlink and HardLink."""
    root = Path(root)
    root.mkdir(parents=True, exist_ok=True)
    for name, content in entries.items():
        path = root / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        elif isinstance(content, Symlink):
            path.symlink_to(content.target)
        elif isinstance(content, HardLink):
            os.link(root / content.to, path, follow_symlinks=False)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def set_mtime(path, mtime_ns=LONG_AGO_NS):
    os.utime(path, ns=(mtime_ns, mtime_ns), follow_symlinks=False)


def settle(root):
    """Let the tree grow old, as real trees are: efsync takes more care over a file that has just changed."""
    newest = max(status.st_ctime for status in walk(root).values())
    time.sleep(max(0, newest + 2.1 - time.time()))  # Nothing but the clock can age a ctime.
    return root


def walk(root):
    """Every entry below root as {relative name: lstat}, sorted by name. No link is followed."""
    found, pending = {}, [""] if os.path.isdir(root) else []
    while pending:
        folder = pending.pop()
        for name in os.listdir(os.path.join(root, folder)):
            relative = os.path.join(folder, name)
            found[relative] = os.lstat(os.path.join(root, relative))
            if stat.S_ISDIR(found[relative].st_mode):
                pending.append(relative)
    return dict(sorted(found.items()))


def snapshot(root):
    """Everything that a copy must keep, as {relative name: Entry}."""
    first_names = {}
    return {
        name: Entry(
            kind=stat.filemode(status.st_mode)[0],
            content=_content(os.path.join(root, name), status),
            mode=stat.S_IMODE(status.st_mode),
            mtime_ns=status.st_mtime_ns,
            owner=(status.st_uid, status.st_gid),
            first_name=first_names.setdefault((status.st_dev, status.st_ino), name),
        )
        for name, status in walk(root).items()
    }


def _content(path, status):
    if stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            return status.st_size, hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return os.readlink(path) if stat.S_ISLNK(status.st_mode) else status.st_rdev


def read(root):
    """The regular files below root, as {relative name: bytes}."""
    return {
        name: Path(root, name).read_bytes()
        for name, status in walk(root).items()
        if stat.S_ISREG(status.st_mode)
    }


def stamps(root):
    """Inode and ctime of every entry: equal stamps prove that nothing was touched."""
    return {name: (status.st_ino, status.st_ctime_ns) for name, status in walk(root).items()}


def is_hidden(name):
    return any(HIDDEN_NAME.fullmatch(part) for part in name.split("/"))


def hidden(root):
    """The names of efsync's work in progress below root."""
    return [name for name in walk(root) if HIDDEN_NAME.fullmatch(os.path.basename(name))]


def assert_mirror(src, dst, ignore=()):
    """DST holds exactly what SRC holds, apart from the Entry fields named in `ignore`."""
    blank = dict.fromkeys(ignore)
    wanted = {name: entry._replace(**blank) for name, entry in snapshot(src).items()}
    found = {name: entry._replace(**blank) for name, entry in snapshot(dst).items()}
    differences = [
        f"{name!r}\n  source      {wanted.get(name)}\n  destination {found.get(name)}"
        for name in sorted(wanted.keys() | found.keys())
        if wanted.get(name) != found.get(name)
    ]
    assert not differences, f"{len(differences)} entries differ:\n" + "\n".join(differences[:10])
