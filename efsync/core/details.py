"""What `stat` and `ls --versions` report. Each event's fields are those of its JSON line."""

from dataclasses import dataclass, field

from efsync.core.events import Event


@dataclass
class Details(Event):
    """All that a store knows of one entry. What it does not keep is None or empty."""

    event = "stat"
    path: str
    kind: str  # file, directory, symlink or special
    size: int
    mtime: str | None = None  # the file's own. Times are ISO, in UTC
    ctime: str | None = None  # on a file system
    uploaded: str | None = None  # when the store received it
    mode: int | None = None  # st_mode, with the type bits
    uid: int | None = None
    gid: int | None = None
    target: str | None = None
    content_type: str | None = None
    storage_class: str | None = None
    restore: str | None = None  # of an archived object: archived, restoring or restored
    restored_until: str | None = None
    encryption: str | None = None
    kms_key_id: str | None = None
    checksum: str | None = None  # such as crc32c:0a1b2c3d. One of N parts' checksums ends in -N
    etag: str | None = None
    version_id: str | None = None
    headers: dict[str, str] = field(default_factory=dict)  # others, such as cache-control
    metadata: dict[str, str] = field(default_factory=dict)  # an object's user metadata, or a file's xattrs


@dataclass
class Version(Event):
    event = "version"
    path: str
    version_id: str
    as_of: str  # when it was written. --as-of with this time reads it
    is_latest: bool
    is_delete_marker: bool
    size: int = 0
    storage_class: str = ""
    etag: str = ""
