"""--backup-dir: keeps a file of the destination before it is replaced or deleted.

The old file is linked or copied, never moved, so its name does not go missing even for a moment.
"""

from contextlib import suppress

from efsync.core.errors import EfsyncError, ItemError, SourceChanged, Vanished, explain, is_fatal
from efsync.core.model import Entry, Kind, Place, join
from efsync.core.quantities import GIB
from efsync.stores.base import Folder, Reader
from efsync.stores.capabilities import HardLinks, Multipart, MultipartStore
from efsync.stores.context import Pace
from efsync.work.content import same_content
from efsync.work.visit import Visit

_LARGEST_WHOLE = 5 * GIB  # that S3 copies with one request


def keep(visit: Visit, name: str, replacement: Entry | None = None) -> None:
    """Keeps whatever file has the name now. Raises if it cannot: then that file must stay."""
    context = visit.context
    if not context.job.backup or context.read_only or visit.directory.place.staged:
        return
    try:
        old = visit.retry(visit.destination.stat, name)
        if old is not None and old.kind is not Kind.DIRECTORY:
            with context.backup.folder(Place(visit.path, visit.path), visit.out) as folder:
                if replacement and _is_replaced_already(visit, old, replacement, folder):
                    return
                try:
                    _duplicate(visit, old, folder)
                except (FileNotFoundError, NotADirectoryError):
                    _make_directories(visit)
                    _duplicate(visit, old, folder)
    except (OSError, ItemError) as error:
        if is_fatal(error) or isinstance(error, SourceChanged | Vanished):
            raise
        raise ItemError(
            f"it stays as it was, because --backup-dir cannot take it: {explain(error)}"
        ) from None


def _is_replaced_already(visit: Visit, old: Entry, replacement: Entry, folder: Folder) -> bool:
    """An earlier attempt may have published the new file. That must not take the place of the old one's backup."""
    if (old.kind, old.size) != (replacement.kind, replacement.size) or not folder.stat(old.name):
        return False
    return old.kind is Kind.SPECIAL or bool(same_content(visit, replacement, old))


def keep_or_fail(visit: Visit, name: str) -> bool:
    try:
        keep(visit, name)
    except ItemError as error:
        visit.fail(name, error)
        return False
    return True


def _duplicate(visit: Visit, old: Entry, folder: Folder) -> None:
    store, writer = folder.store, folder.store.writer(folder)
    if isinstance(writer, HardLinks) and writer.link_from(visit.destination, old.name):
        return
    if not store.traits.is_file_system and not store.traits.keeps_markers:
        _make_directories(visit)  # other stores do not all say so when a directory is missing
    in_parts = store.traits.keeps_markers and old.size > _LARGEST_WHOLE
    with visit.destination.open(old, whole=not in_parts) as reader:
        if in_parts and isinstance(store, MultipartStore):
            _copy_in_parts(store.multipart(folder), reader, visit.pace())
        else:
            writer.put(old.name, reader, None if store.traits.keeps_markers else old, visit.pace())


def _copy_in_parts(multipart: Multipart, reader: Reader, pace: Pace) -> None:
    name = reader.load().name
    partial = multipart.begin(name, reader).partial
    try:
        extents = map(partial.extent, range(1, partial.part_count + 1))
        parts = [multipart.put_part(name, partial, extent, reader, pace) for extent in extents]
        multipart.commit(name, partial, parts, reader)
    except BaseException:
        with suppress(EfsyncError):
            multipart.abort(name, partial.token)
        raise


def _make_directories(visit: Visit) -> None:
    """Each gets the mode of the destination's, so that a private directory's files stay private."""
    context, above = visit.context, ""
    for name in filter(None, visit.path.split("/")):
        place = Place(above, above)
        with (
            context.destination.folder(place, visit.out) as ours,
            context.backup.folder(place, visit.out) as theirs,
        ):
            entry = ours.stat(name) or Entry(name, Kind.DIRECTORY)
            context.backup.writer(theirs).make_directory(entry, theirs.stat(name), None)
        above = join(above, name)
