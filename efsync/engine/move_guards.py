"""The refusals of a move, which must never remove the only copy of a file."""

import os
import re

from efsync.config.locations import PATH
from efsync.core.errors import FatalError, ItemError, UsageError, explain
from efsync.core.model import WHOLE, Kind, Place
from efsync.engine.guards import look_up, takes
from efsync.engine.plan import Sides, last_name
from efsync.host.mounts import is_s3_files, is_within, mount_of, mounts
from efsync.journal.journal import Journal
from efsync.selection.filters import Filter
from efsync.stores.base import Folder, Remarks, Store
from efsync.work.move.probe import are_one_directory
from efsync.work.walk.aliases import folded


def refuse_unsafe_move(sides: Sides) -> None:
    source, location = sides.source, sides.source.location
    if source.identity().container:
        raise UsageError(f"files cannot be removed from the archive {location}; use `efsync copy`")
    if sides.single_name and location.scheme == PATH and os.path.islink(location.path):
        raise UsageError(
            f"{location} is a symlink; to move the file that it points to, name {sides.addresses[0]}"
        )
    _refuse_bucket_and_its_mount(source, sides.destination)
    if source.context.read_only:
        return
    try:
        if sides.single_name:
            _refuse_same_file(sides, sides.single_name)
        elif sides.old:
            _refuse_disguised_overlap(source, sides.destination)
    except (OSError, ItemError) as error:
        raise FatalError(f"nothing was moved: {explain(error)}") from None


def _refuse_bucket_and_its_mount(*sides: Store) -> None:
    """Some mounts of a bucket pass a change on only a while later, so no probe can show that they are one place."""
    for on_disk, bucket in (sides, sides[::-1]):
        if not (on_disk.traits.is_file_system and bucket.traits.is_object_store):
            continue
        top = on_disk.address()
        for mount in (mount_of(top), *(mount for mount in mounts() if is_within(mount.point, top))):
            # rclone names its remote, as in s3:bucket/prefix. S3 Files does not say which bucket it shows.
            names_it = mount.type == "fuse.rclone" and bucket.location.bucket in re.split(
                "[:/]", mount.source
            )
            if names_it or is_s3_files(mount):
                raise UsageError(
                    f"{mount.point} is a mount of a bucket, which may be {bucket.location.bucket}, and a move "
                    "between the two could remove both copies of a file; name both sides as s3:// URLs"
                )


def _folder(store: Store, path: str = "") -> Folder:
    return store.folder(Place(path, path), Remarks())


def _refuse_same_file(sides: Sides, name: str) -> None:
    exact = sides.source.context.between_buckets
    if name != sides.entry.name and (exact or folded(name) != folded(sides.entry.name)):
        return
    with _folder(sides.source) as source, _folder(sides.destination) as destination:
        if destination.stat(name) and are_one_directory(source, destination):
            raise UsageError("{} and {} may be one file under two names".format(*sides.addresses))


def _refuse_disguised_overlap(source: Store, destination: Store) -> None:
    """One side may be the other, or lie in it, behind another mount or endpoint.

    Its address then ends in the path that leads to it, so those are the places to try. Each directory
    is checked again during the walk, where the destination turns out to have one of the source's names.
    """
    places = [("", "")]
    places += [(ending, "") for ending in _endings(destination) if _has_directory(source, ending)]
    places += [("", ending) for ending in _endings(source) if _has_directory(destination, ending)]
    for ours, theirs in places:
        with _folder(source, ours) as one, _folder(destination, theirs) as other:
            if _share_a_name(one, other) and are_one_directory(one, other):
                if ours and not _is_searched(source, ours):
                    continue
                if theirs and not (takes(source, theirs) and look_up(source, theirs)):
                    continue  # nothing is copied onto the source
                raise UsageError(
                    f"{source.address(ours)} and {destination.address(theirs)} are one directory under two "
                    "names, so a move could remove the only copy of its files"
                )


def _endings(store: Store) -> list[str]:
    names = [name for name in store.address().split("/") if name and not name.endswith(":")]
    return ["/".join(names[start:]) for start in range(len(names))]


def _has_directory(store: Store, path: str) -> bool:
    entry = look_up(store, path)
    return entry is not None and entry.kind is Kind.DIRECTORY and not entry.problem


def _share_a_name(one: Folder, other: Folder) -> bool:
    ours, theirs = one.scan(WHOLE), other.scan(WHOLE)
    if not (ours.keys or theirs.keys):
        return one.place != other.place  # an empty directory inside the other side is about to be filled
    return not set(ours.keys).isdisjoint(theirs.keys)


def _is_searched(source: Store, path: str) -> bool:
    options = source.context.options
    return takes(source, path) and not Filter(options.exclude, options.include).excludes(path, True)


def finish_if_moved(source: Store, destination: Store, journal: Journal) -> bool:
    """A move that was killed after it removed its one file, or a prefix's last object, has no source.

    Returns whether the journal knows such a move. It is then dropped.
    """
    origin, target = source.address().rstrip("/"), destination.address().rstrip("/")
    for job in journal.jobs():
        can_vanish = job.settings.get("single") or source.traits.is_object_store
        ends = (target, f"{target}/{last_name(source.location)}")
        is_ours = job.source.rstrip("/") == origin and job.destination.rstrip("/") in ends
        # engine/receipts.py sets "clearing" once all that is to be removed has arrived.
        had_arrived = job.settings.get("clearing") and not job.failed
        if job.command == "move" and can_vanish and is_ours and had_arrived and destination.inspect():
            journal.drop_job(job.id)
            return True
    return False
