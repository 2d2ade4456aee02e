"""Refusals that come before anything is changed."""

import os
from urllib.parse import urlsplit

from efsync.config.options import Options
from efsync.core import hidden
from efsync.core.errors import FatalError, ItemError, UsageError, explain
from efsync.core.model import WHOLE, Entry, Kind, Place, Span, join
from efsync.host.mounts import is_within, mount_of, mounts, paths_to
from efsync.selection.filters import Filter
from efsync.selection.globs import escape
from efsync.stores.base import Remarks, Store
from efsync.work.context import retry_recoverable
from efsync.work.job import Command


def look_up(store: Store, path: str) -> Entry | None:
    """The entry at a path, or the file that stands where one of its parents would be."""
    above, entry = "", None
    for name in path.split("/"):
        with store.folder(Place(above, above), Remarks()) as folder:
            entry = retry_recoverable(folder, folder.stat, name)
        if entry is None or entry.kind is not Kind.DIRECTORY:
            break
        above = join(above, name)
    return entry


def below(outer: Store, inner: Store) -> str | None:
    """Where `inner` lies in `outer`, if it does."""
    if outer.traits.keeps_snapshots != inner.traits.keeps_snapshots:
        outer, inner = outer.holder(), inner.holder()
    top, address = outer.address().rstrip("/"), inner.address().rstrip("/")
    if outer.identity().service == inner.identity().service and is_within(address, top):
        return address[len(top) + 1 :]
    if not (outer.traits.is_file_system and inner.traits.is_file_system):
        return None
    # Mounts can show one directory under two paths.
    anchor, above = outer.anchor(), address
    while anchor and above.startswith("/") and above != "/":
        if os.path.isdir(above) and ((info := os.stat(above)).st_dev, info.st_ino) == anchor:
            return address[len(above) + 1 :]
        above = os.path.dirname(above)
    return min(paths_to(inner.address(), outer.address(), mounts()), key=len, default=None)


def refuse_overlap(source: Store, destination: Store, options: Options, command: Command) -> None:
    inside = below(source, destination)
    if inside == "" and options.as_of:
        return  # a roll-back: it reads old versions, and writes new ones
    if inside == "":
        raise UsageError(f"the source and the destination are the same: {source.address()}")
    if inside and not _kept_out(source, destination, inside, options):
        raise UsageError(
            f"the destination is inside the source {source.address()}; "
            f"add {exclude_flag(inside)} to allow that"
        )
    if options.delete and source.identity().container:
        _refuse_deleting_archive(os.path.realpath(source.identity().container), destination, options)
    around = None if command == "verify" else below(destination, source)
    if around and options.delete:
        raise UsageError(
            f"--delete would remove the source {source.address()}, which is inside the destination"
        )
    if around and command == "move" and not is_within(source.address(), destination.address()):
        raise UsageError(
            f"the source {source.address()} is a mount of {destination.address(around)}, inside the "
            "destination; to move its files up, name that path as the source"
        )
    if around and look_up(source, around):
        raise UsageError(
            f"the source is inside the destination and has '{around}', so the copy would change it"
        )


def takes(source: Store, directory: str) -> bool:
    """Whether a directory below the root is searched. A root may hold much besides the sources."""
    location = source.location
    if location.wildcard:
        from efsync.selection.wildcards import Wildcard

        return Wildcard(location.wildcard).leads_on(directory)
    return not location.names or directory.partition("/")[0] in location.names


def refuse_gathered_overlap(source: Store, destination: Store, options: Options) -> None:
    """As `refuse_overlap`, where the source's root only holds the sources."""
    inside = below(source, destination)
    if inside == "" and not options.as_of:
        raise UsageError(f"the sources are in the destination already: {source.address()}")
    if inside and takes(source, inside) and not _kept_out(source, destination, inside, options):
        raise UsageError(
            f"the destination is inside one of the sources in {source.address()}; "
            f"add {exclude_flag(inside)} to allow that"
        )
    around = below(destination, source)
    if around and takes(source, around) and look_up(source, around.partition("/")[0]):
        raise UsageError(f"the copy of a source could land on {source.address()}, which holds the sources")
    if options.delete and source.identity().container:
        _refuse_deleting_archive(os.path.realpath(source.identity().container), destination, options)


def exclude_flag(path: str) -> str:
    pattern = escape(path).replace("'", r"'\''")
    return f"--exclude '/{pattern}'"


def _refuse_deleting_archive(archive: str, destination: Store, options: Options) -> None:
    top = destination.address().rstrip("/")
    inside = archive.removeprefix(top + "/")
    if inside != archive and not Filter(options.exclude, options.include).excludes(inside, False):
        raise UsageError(
            f"--delete would remove the archive {archive}, which is inside the destination; "
            f"add {exclude_flag(inside)}"
        )


def _kept_out(source: Store, destination: Store, inside: str, options: Options) -> bool:
    if Filter(options.exclude, options.include).excludes(inside, True):
        return True
    on_disk = source.traits.is_file_system and options.one_file_system
    return on_disk and mount_of(destination.address()).point != mount_of(source.address()).point


def refuse_emptying(source: Store, destination: Store, options: Options, path: str = "") -> None:
    """For --delete between the roots, or between the directories of one name in them."""
    found = (look_up(store, path) for store in (source, destination) if path)
    are_directories = all(entry and entry.kind is Kind.DIRECTORY for entry in found)
    if (
        not options.allow_empty_source
        and are_directories
        and is_empty(source, path)
        and not is_empty(destination, path)
    ):
        raise UsageError(
            f"the source {source.address(path)} is empty, so --delete would empty the destination "
            "(is a disk not mounted?); add --allow-empty-source if you mean it"
        )


def refuse_risky_delete(source: Store, destination: Store, options: Options, source_name: str) -> None:
    try:
        refuse_emptying(source, destination, options)
        twin = look_up(destination, source_name) if source_name and not options.force else None
        if twin and twin.kind is Kind.DIRECTORY and not look_up(source, source_name):
            raise UsageError(
                f"--delete would remove '{source_name}' from the destination: unlike rsync, efsync copies a "
                f"directory's contents. Name {destination.address(source_name)} as the destination, or add --force"
            )
    except (OSError, ItemError) as error:
        raise FatalError(
            f"cannot check that --delete is safe between {source.address()} and {destination.address()}: "
            f"{explain(error)}"
        ) from None


def is_empty(store: Store, path: str = "") -> bool:
    span = WHOLE
    with store.folder(Place(path, path), Remarks()) as folder:
        while True:
            listing = retry_recoverable(folder, folder.scan, span)
            if any(key != "lost+found/" and not hidden.is_hidden(key.rstrip("/")) for key in listing.keys):
                return False
            if listing.reached is None:
                return True
            span = Span(listing.reached)


def refuse_misplaced_backup(source: Store, destination: Store, backup: Store, is_tree: bool) -> None:
    options, where = source.context.options, backup.location
    if (found := backup.inspect()) and found.kind is not Kind.DIRECTORY:
        raise UsageError(f"--backup-dir {where} is a file")
    if _storage(backup) != _storage(destination):
        raise UsageError(f"--backup-dir {where} must be on the same storage as {destination.address()}")
    # For one file, the roots are the directories that hold it, and only that file's name matters.
    for name, side in (("destination", destination), ("source", source)):
        inside = below(side, backup)
        if inside == "" or (is_tree and below(backup, side)):
            raise UsageError(f"--backup-dir {where} is or holds the {name}; choose a directory beside it")
        if side is source and inside and not takes(source, inside):
            continue
        if is_tree and inside and not Filter(options.exclude, options.include).excludes(inside, True):
            top = inside.partition("/")[0]
            raise UsageError(
                f"--backup-dir {where} is inside the {name}; add {exclude_flag(top)} to allow that"
            )


def _storage(store: Store) -> object:
    address = store.address()
    if store.traits.is_file_system:
        return mount_of(address)
    return store.identity().service if store.traits.is_object_store else urlsplit(address)[
        :2
    ], store.traits.label
