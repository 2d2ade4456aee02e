"""Which options each command takes, on the command line and in Python."""

from efsync.config.flags import CONNECTING, Group
from efsync.config.options import flags_in


def _options(*wanted: Group | str, but: str = "") -> tuple[str, ...]:
    return tuple(name for name in flags_in(wanted) if name not in but.split())


RESUMING = _options(*Group)
COPYING = _options(*Group, but="overwrite")
MOVING = _options(
    *Group, but="delete max_delete allow_empty_source force as_of size_only follow_symlinks incremental watch"
)
VERIFYING = _options(
    Group.SELECTION, Group.METADATA, Group.SPEED, Group.OTHER_SIDE, Group.RECORDS, "incremental", *CONNECTING
)
LISTING = _options(Group.SELECTION, Group.SPEED, "storage_options", *CONNECTING, but="bwlimit")
AUDITING = _options(
    *LISTING, "bwlimit", "owner", "log_file", but="files_from from0 min_age max_age min_size max_size"
)
REMOVING = _options(*LISTING, Group.DRY_RUN, "log_file", but="as_of follow_symlinks one_file_system")
VIEWING = _options("as_of", "storage_options", *CONNECTING)
READING = _options(*VIEWING, "threads", "bwlimit", "max_memory")
FORGETTING = _options(Group.DRY_RUN, *CONNECTING)
COLLECTING = _options(*FORGETTING, "log_file")
SNAPSHOTS = _options(*CONNECTING, "restore")

# Why a command lacks an option that people might expect of it.
WHY_NOT = {
    ("copy", "overwrite"): "a copy always replaces a file that differs",
    ("move", "size_only"): "a move compares content before it removes a file",
    ("move", "follow_symlinks"): "a move must not remove what lies outside SRC",
    ("move", "delete"): "running the move again would delete what it has moved",
    ("move", "incremental"): "a move looks at DST itself before it removes a file",
    ("move", "watch"): "a move looks at DST itself before it removes a file",
    ("move", "as_of"): "old versions cannot be moved; copy them",
    ("rm", "as_of"): "old versions are never removed",
    ("rm", "follow_symlinks"): "a link is removed, never what it points to",
    ("rm", "one_file_system"): "it always stays on one file system",
}
