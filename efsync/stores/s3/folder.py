"""A prefix seen as a directory: listing it, and comparing its objects with files."""

import os
import stat
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from efsync.core import hidden
from efsync.core.details import Details
from efsync.core.errors import Denied, Vanished
from efsync.core.model import WHOLE, Entry, Kind, Listing, Place, Span, Times
from efsync.selection.wildcards import fixed_start
from efsync.stores.base import Folder, Store
from efsync.stores.capabilities import Archive, BatchReader
from efsync.stores.inspecting import Detailed
from efsync.stores.joint import JoinsBatches
from efsync.stores.s3 import archive, batches, limits, mending, metadata, past
from efsync.stores.s3.details import add_details
from efsync.stores.s3.listing import Lister, entries_of, from_hint, listed, subdirectory, sum_up
from efsync.stores.s3.objects import ObjectReader
from efsync.stores.s3.prefix import Prefix
from efsync.stores.s3.removal import keeps_old_version
from efsync.stores.stored import as_stored
from efsync.stores.summing import Admits, ListingSummer, Summed
from efsync.stores.versions import Versioned

_SET_ID = stat.S_ISUID | stat.S_ISGID
_WORLD_READABLE = stat.S_IROTH | stat.S_IXOTH


class _Marked(NamedTuple):
    """The hint for a subdirectory `d/` whose marker is the object `d`, as older s3fs writes it."""

    marker: Entry
    hint: Any


class S3Folder(Folder, Archive, BatchReader, JoinsBatches, Detailed, Versioned, ListingSummer):
    def __init__(self, store: Store, place: Place, prefix: Prefix) -> None:
        super().__init__(store, place, prefix.remarks)
        self.prefix = prefix
        self._fetched: dict[str, ObjectReader] = {}
        self._marker_holds_data = False  # known after `scan`
        # Files and directories share one set of names everywhere but in a bucket.
        self._names_may_clash = store.is_source and not store.context.between_buckets

    def scan(self, span: Span, hint: Any = None) -> Listing:
        marker, hint = hint if isinstance(hint, _Marked) else (None, hint)
        try:
            if isinstance(hint, list):
                found = from_hint(hint, self._names_may_clash)
            else:
                deep = not self.store.context.shallow
                found = self._lister().scan(span, deep, self._names_may_clash, hint)
        except Denied as error:
            self._do_without("list the destination (s3:ListBucket), so every file is sent", error)
            return Listing()
        if self._names_may_clash:
            found = self._without_slashless_markers(found, span)
        marker = found.marker or marker
        self._marker_holds_data |= bool(marker and marker.size)
        if marker and not marker.size and marker.times is Times.LISTED:
            [marker] = self.prefix.with_cached_metadata([marker])
        if marker is None and span == WHOLE and self._may_have_lost_marker():
            marker = past.stand_in_for_marker(self.prefix, entries_of(found))
        return found._replace(marker=marker)

    def _lister(self) -> Lister:
        lister = self.prefix.lister()
        if not self.place.path:
            lister.stem = fixed_start(self.store.location.wildcard)
        return lister

    def _may_have_lost_marker(self) -> bool:
        """Only a copy from the past needs to know."""
        context = self.store.context
        return isinstance(self.prefix, past.PastPrefix) and not context.read_only

    def _without_slashless_markers(self, listing: Listing, span: Span) -> Listing:
        """Where both `d` and `d/f` exist, `d` may be no file but the marker of `d/`."""
        suspects = [name for name, row in listing.details.items() if row is None]
        # The listing before this one may have ended between the two.
        suspects += [key[:-1] for key in listing.keys if key[-1] == "/" and "" < key[:-1] <= span.after]
        if not suspects:
            return listing
        details, markers = dict(listing.details), set()
        for name in suspects:
            try:
                response = self.prefix.head(name)
            except Denied:
                continue
            if response and metadata.marks_directory(response.headers):
                markers.add(name)
                entry = self.prefix.entry_from(name, response.headers)
                marker = metadata.described(entry._replace(name="", kind=Kind.DIRECTORY), response.headers)
                details[name + "/"] = _Marked(marker, details.get(name + "/"))
        return listing._replace(keys=[key for key in listing.keys if key not in markers], details=details)

    def _do_without(self, what: str, error: Denied) -> None:
        """Goes on without a permission at the destination, unless the job cannot be done that way."""
        options = self.prefix.options
        needed = options.delete or options.update or options.no_overwrite or options.backup_dir
        if needed or self.store.context.verifying or self.store.is_source:
            raise error
        self.remarks.warnings["blind"] = f"these credentials may not {what}"

    def entries(self, listing: Listing) -> list[Entry]:
        entries = entries_of(listing)
        reserved = [entry.name for entry in entries if entry.name[0] == "." and hidden.is_hidden(entry.name)]
        if reserved and not self.store.context.between_buckets:
            entries = [entry for entry in entries if not hidden.is_hidden(entry.name)]
            if self.store.is_source:
                self.remarks.warnings["reserved"] = (
                    f"keys that are named like efsync's temporary files are left out, such as "
                    f"{self.prefix.key(reserved[0])}"
                )
        return self.prefix.with_cached_metadata(entries)

    def sum_up(self, listing: Listing, subdirectories: bool, admits: Admits | None) -> Summed:
        return sum_up(listing, subdirectories, admits)

    def stat(self, name: str) -> Entry | None:
        """A name that ends in a slash asks for the directory, even if an object has the name too."""
        if self.why_unwritable(name, Entry(name, Kind.FILE), None):
            return None
        if name.endswith("/"):
            return self._subdirectory(name)
        try:
            response = self.prefix.head(name)
        except Denied as error:
            if self.store.is_source:
                raise
            return self._stat_by_listing(name, error)
        if response is None:
            return self._subdirectory(name + "/")
        is_marker = self._names_may_clash and metadata.marks_directory(response.headers)
        directory = self._subdirectory(name + "/") if is_marker else None
        return directory or self.prefix.entry_from(name, response.headers)

    def _stat_by_listing(self, name: str, refusal: Denied) -> Entry | None:
        try:
            row = self.prefix.lister(name).own_row()
        except Denied:
            self._do_without("look at the destination (s3:GetObject, s3:ListBucket), so it is sent", refusal)
            return None
        return listed(name, row) if row else self._subdirectory(name + "/")

    def _subdirectory(self, key: str) -> Entry | None:
        try:
            return subdirectory(key) if self.prefix.lister(key).has_keys() else None
        except Denied:
            return None

    def describe(self, entry: Entry) -> Entry:
        if entry.times is not Times.LISTED:
            return entry
        try:
            response = self.prefix.head(entry.name, version_id=entry.version_id)
        except Denied:
            if self.store.is_source or self.store.context.verifying:
                raise
            self.remarks.warnings["head"] = (
                "these credentials may not read metadata at the destination (s3:GetObject), "
                "so files are compared by size and upload time"
            )
            return entry._replace(times=Times.UPLOADED)
        if response is None:
            raise Vanished
        return self.prefix.entry_from(entry.name, response.headers, entry)

    def open(self, entry: Entry, whole: bool = True) -> ObjectReader:
        return self._fetched.pop(entry.name, None) or ObjectReader(entry, self, self.prefix, whole)

    @cached_property
    def batch(self) -> batches.Downloads:
        return batches.Downloads(self.prefix)

    def fetch_batch(self, entries: Sequence[Entry]) -> Sequence[ObjectReader | None]:
        self._fetched = self.batch.fetch(self, entries)
        return [self._fetched.get(entry.name) for entry in entries]

    def close(self) -> None:
        self._fetched.clear()
        if "batch" in vars(self):
            self.batch.close()

    def keeps_old_version(self, name: str) -> bool:
        return keeps_old_version(self.prefix, name)

    def add_details(self, entry: Entry, details: Details) -> None:
        add_details(self.prefix, entry, details)

    def may_be_archived(self, entry: Entry) -> bool:
        return entry.storage_class in archive.CLASSES

    def restore(self, entry: Entry) -> bool:
        return archive.restore(self.prefix, entry)

    def note_unchanged(self, old: Entry) -> None:
        wanted = self.prefix.options.storage_class
        if wanted and old.storage_class not in ("", wanted):
            self.remarks.warnings["class"] = (
                f"unchanged objects keep their storage class, as {self.prefix.key(old.name)} keeps "
                f"{old.storage_class}; --ignore-times sends them again as {wanted}, or a lifecycle rule moves them"
            )

    def why_unwritable(self, name: str, entry: Entry, old: Entry | None) -> str:
        key = os.fsencode(self.prefix.key(name))
        try:
            key.decode()
        except UnicodeError:
            return "its name is not UTF-8, which S3 keys must be; rename it"
        if len(key) + (entry.kind is Kind.DIRECTORY) > limits.MAX_KEY:
            return f"its key would be longer than S3's limit of {limits.MAX_KEY:,} bytes"
        if entry.size > limits.MAX_PARTS * limits.MAX_REQUEST:
            return "it is larger than S3's limit of 48.8 TiB"
        return ""

    def differences(self, entry: Entry, old: Entry) -> list[str]:
        found = self.metadata_differences(entry, old)
        is_to_be_mended = found and entry.kind is not Kind.DIRECTORY and not self.store.context.verifying
        if is_to_be_mended and (reason := mending.why_unmendable(old)):
            mending.warn_unmended(self.prefix, old.name, reason)
            return []
        return found

    def metadata_differences(self, entry: Entry, old: Entry) -> list[str]:
        found, ours, entry = [], (entry.uid, entry.gid), as_stored(entry, self.prefix.options)
        if entry.times is old.times is Times.EXACT and entry.mtime_ns != old.mtime_ns:
            found.append("mtime")
        if entry.mode is None or old.mode is None:
            return found
        # Without --owner, a download drops a file's set-id bits, and leaves it to the caller unless that is
        # root. Uploading it again must not wipe out what is stored.
        owner, user = self.prefix.options.owner, os.geteuid()
        is_local = not owner and not entry.etag
        may_lack_owner = owner is False or (
            is_local and user != 0 and entry.uid == user and (user, entry.gid) == ours
        )
        may_lack_set_id = may_lack_owner or (is_local and user == 0 and entry.kind is Kind.FILE)
        if not may_lack_owner and entry.uid is not None and (entry.uid, entry.gid) != (old.uid, old.gid):
            found.append("owner")
        if entry.mode != old.mode and not (may_lack_set_id and entry.mode == old.mode & ~_SET_ID):
            found.append("mode")
        return found

    def needs_finish(self, entry: Entry, old: Entry | None, empty: bool, touched: bool) -> bool:
        """Whether a directory's marker must be written."""
        options = self.prefix.options
        if options.dir_markers == "none" or not (entry.name or self.prefix.path):
            return False
        if self._marker_holds_data and not entry.etag:  # only another marker may replace that object
            return False
        has_marker = old is not None and bool(old.etag)
        if has_marker and options.no_overwrite:
            return False
        empties_root = empty and options.delete and not (entry.name or entry.etag or has_marker)
        if empties_root and options.dir_markers != "all":  # the user wants nothing to be left there
            return False
        if old is not None and has_marker and old.mode is not None:
            return bool(self.differences(entry, old))
        # An empty directory needs a marker to exist, and a marker in the source is copied.
        missing = not has_marker and (empty or bool(entry.etag))
        if entry.mode is None:
            return missing
        return (
            missing or options.dir_markers == "all" or not self._is_restored_alike(as_stored(entry, options))
        )

    def _is_restored_alike(self, entry: Entry) -> bool:
        """Whether this user, restoring a directory that has no marker, would give it this mode and owner."""
        mode = stat.S_IMODE(entry.mode or 0)
        is_private = mode & _WORLD_READABLE != _WORLD_READABLE  # it must stay so under any umask
        is_ours = entry.uid is None or (entry.uid, entry.gid) == (os.geteuid(), os.getegid())
        is_usual = mode == 0o777 & ~self.store.context.umask and not is_private
        return is_usual and (is_ours or self.prefix.options.owner is False)
