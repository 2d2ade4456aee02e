"""Finds the archive in which a location lies, or starts a new one."""

import os
from contextlib import suppress

from efsync.config.locations import Location
from efsync.core.errors import AlreadyThere, Denied, FatalError, UsageError
from efsync.core.model import Entry, join
from efsync.stores.context import StoreContext
from efsync.stores.pack import leases, snapshots
from efsync.stores.pack.layout import FORMAT, MARKER, PACKS, WRITERS, BadIndex, from_json, to_json, writer_of
from efsync.stores.pack.repository import Repository
from efsync.stores.pack.snapshots import Snapshot

_MARKER_LIMIT = 4096


def find_archive(location: Location, context: StoreContext, is_source: bool) -> tuple[Repository, str | None]:
    """The nearest archive at or above a location, and the location's path in it.

    If there is none, the repository is the location itself, and the path is None.
    """
    root = location.unpacked
    path = root.path.rstrip("/") if root.bucket else os.path.realpath(root.path)
    own = Repository(root._replace(path=path), context, is_source)
    repository: Repository | None = own
    inner = ""
    try:
        while repository:
            if marker := _marker_in(repository, is_own=repository is own):
                _check_marker(repository, marker)
                if inner and not (is_source or root.bucket or marker.uid in (0, os.geteuid())):
                    raise UsageError(
                        f"{location} lies in {repository.address}, which is another user's archive"
                    )
                return repository, inner
            inner = join(repository.root.path.rstrip("/").rpartition("/")[2], inner)
            passed, repository = repository, repository.above()
            if passed is not own:
                passed.close()
    finally:
        if repository is not None and repository is not own:
            own.close()
    return own, None


def _marker_in(repository: Repository, is_own: bool) -> Entry | None:
    if is_own:
        return repository.find("", MARKER)
    with suppress(Denied, PermissionError):  # the user need have no rights above the archive
        return repository.stat("", MARKER)
    return None


def _check_marker(repository: Repository, marker: Entry) -> None:
    try:
        version = from_json(bytes(repository.read("", marker, _MARKER_LIMIT)).decode())["format"]
    except (ValueError, TypeError, KeyError, BadIndex):
        raise BadIndex(
            f"{repository.address}/{MARKER} is damaged; remove it, and run: "
            f"efsync snapshots {repository.address} --rebuild"
        ) from None
    if version != FORMAT:
        raise FatalError(
            f"{repository.address} has format {to_json(version)[:20]}, and this efsync reads only format {FORMAT}; "
            "upgrade efsync, or unpack it with tar"
        )


def create_archive(repository: Repository) -> bool:
    """Returns False if the storage ignores conditional writes, on which two runs at once rely."""
    repository.create_folders()
    for _ in range(2):
        try:
            repository.write("", MARKER, to_json({"format": FORMAT}).encode() + b"\n", exclusive=True)
        except AlreadyThere:
            return True
    return False


def refuse_lost_snapshots(repository: Repository, latest: Snapshot) -> None:
    """Refuses to go on if some packs belong to no snapshot and to no unfinished run.

    They are then the work of a run whose snapshot is lost. A later snapshot would make them look like garbage.
    """
    listed = repository.list(PACKS, latest.newest_writer + "~" if latest.number else "")
    unknown = {writer_of(entry.name) for entry in listed}
    if unknown:
        for lease in leases.read_leases(repository, repository.list(WRITERS)):
            unknown -= {lease.writer, *lease.inherited}
    # A run that has ended since the packs were listed has committed, and gc removes packs before their lease.
    if not unknown or max(unknown) <= snapshots.latest(repository, latest).newest_writer:
        return
    if any(writer_of(entry.name) == max(unknown) for entry in repository.list(PACKS, max(unknown))):
        raise BadIndex(
            f"{repository.address} has packs that its index does not know, so the index is lost. "
            f"To make a new one from the packs, run: efsync snapshots {repository.address} --rebuild"
        )
