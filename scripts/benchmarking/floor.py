"""The least time that slowfs's model allows for a tree, however good the copier."""

import os
from dataclasses import dataclass

READ_MS, WRITE_MS = 0.25, 2.7
SLOTS = 64
BYTES_A_SECOND = 500 << 20
REQUEST_BYTES = 1 << 20


@dataclass
class Shape:
    files: int = 0
    links: int = 0
    folders: int = 0
    bytes: int = 0
    data_requests: int = 0
    widest: int = 0  # Entries in the fullest folder.


def shape_of(root):
    shape, waiting = Shape(), [root]
    while waiting:
        entries = list(os.scandir(waiting.pop()))
        shape.folders += 1
        shape.widest = max(shape.widest, len(entries))
        for entry in entries:
            if entry.is_symlink():
                shape.links += 1
            elif entry.is_dir():
                waiting.append(entry.path)
            else:
                size = entry.stat().st_size
                shape.files += 1
                shape.bytes += size
                shape.data_requests += -(-size // REQUEST_BYTES)
    return shape


def to_write(shape):
    """Each entry takes a lookup, a create and its mtime; a file also its writes and a close."""
    entries = shape.files + shape.links + shape.folders
    slot_ms = (2 * entries + shape.data_requests) * WRITE_MS + (entries + shape.files) * READ_MS
    folder_lock_ms = shape.widest * (READ_MS + WRITE_MS)
    return max(slot_ms / SLOTS / 1000, folder_lock_ms / 1000, shape.bytes / BYTES_A_SECOND)


def to_read(shape):
    requests = 2 * shape.folders + 2 * shape.files + shape.links + shape.data_requests
    return max(requests * READ_MS / SLOTS / 1000, shape.bytes / BYTES_A_SECOND)


def to_list(shape):
    return (2 * shape.folders + shape.links) * READ_MS / SLOTS / 1000
