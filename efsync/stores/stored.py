"""What a store that keeps a mode and an owner, but no xattrs, is to record of a source's entry."""

from efsync.config.options import Options
from efsync.core import acl
from efsync.core.model import Entry
from efsync.core.owners import owner_map


def mapped(entry: Entry, options: Options) -> Entry:
    """A source's entry after --usermap, --groupmap and --chown."""
    owners = owner_map(options.usermap, options.groupmap, options.chown)
    return owners.apply(entry) if owners else entry


def as_stored(entry: Entry, options: Options) -> Entry:
    """The entry with its owner mapped, and a mode that gives nobody more than its ACL did.

    Call it once, on the source's entry.
    """
    entry = mapped(entry, options)
    if entry.xattrs and entry.mode is not None:
        return entry._replace(mode=acl.narrowed(entry.mode, entry.xattrs))
    return entry


def warn_of_xattrs(entry: Entry, options: Options, warnings: dict[str, str]) -> None:
    """For such a store to call with each entry that it writes."""
    if entry.xattrs and options.xattrs:
        warnings["xattrs"] = NO_XATTRS


NO_XATTRS = (
    "the destination keeps no xattrs or ACLs, so the data is copied without them, and the mode of an entry "
    "with an ACL is narrowed so that nobody gains access; --no-xattrs silences this"
)
