"""May this entry be removed or replaced? move, rm, --delete, --backup-dir and --manifest all ask here.

When in doubt, the entry stays. The walk asks about paths as it meets them. The other questions are
asked just before the removal or the write, of the entry as it is then.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto

from efsync.core.errors import EfsyncError, ItemError, SourceChanged, Vanished, explain, is_fatal
from efsync.core.model import WHOLE, Entry, Kind, join
from efsync.host.mounts import is_within
from efsync.stores.base import Folder, Writer
from efsync.stores.capabilities import ConditionalRemover
from efsync.stores.versions import Versioned
from efsync.work.content import same_content
from efsync.work.safety.backup import keep
from efsync.work.safety.copies import is_own_copy
from efsync.work.safety.paths import Guard, guards
from efsync.work.visit import Visit

_UNMOUNTED = "/etc/fstab lists it as a mount point in the {}, but it is not mounted; mount it, or exclude it"
_SHARED = "a bind mount makes this path of the destination a part of the source"


class Stays(ItemError):
    """An entry is not removed, and that is no failure. `reason` is a few words for the summary."""

    def __init__(self, reason: str, message: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class Take(Enum):
    ALL = auto()
    ITSELF = auto()  # the directory, but nothing in it
    NOTHING = auto()


def how_to_take(visit: Visit, source: Entry, destination: Entry | None) -> Take:
    """For an entry of the source that the filters select. Reports it if it is not to be taken."""
    context = visit.context
    guard = guards(context).get(join(visit.path, source.name))
    if not guard:
        return Take.ALL
    is_directory = source.kind is Kind.DIRECTORY
    if guard & Guard.OWN_IN_SOURCE or (guard & Guard.OWN_IN_DESTINATION and is_directory):
        visit.warn(source.name, "it is left out, as this run keeps its own journal, log or manifest there")
        visit.counts.left_out += 1
        return Take.NOTHING
    if guard & Guard.OWN_IN_DESTINATION:
        problem = "it would replace this run's own journal, log or manifest"
    elif guard & Guard.DESTINATION_UNMOUNTED:
        problem = _UNMOUNTED.format("destination")
    elif guard & Guard.SOURCE_UNMOUNTED:
        if context.options.one_file_system:
            return Take.ITSELF  # as if it were mounted
        problem = _UNMOUNTED.format("source")
    elif guard & Guard.SHARED:
        problem = f"{_SHARED}, which a copy would change"
    elif guard & Guard.SOURCE_MOUNT and context.job.command == "rm":
        problem = "it is a mount point, and rm stays on one file system"
    elif guard & Guard.DESTINATION_MOUNT and destination and destination.kind is Kind.DIRECTORY:
        problem = "" if is_directory else "the destination has a mount point of this name"
    else:
        problem = ""
    if problem:
        visit.fail(source.name, problem)
    return Take.NOTHING if problem else Take.ALL


def is_extra(visit: Visit, entry: Entry) -> bool:
    """Whether --delete may take an entry that only the destination has, and that the filters select."""
    context, path = visit.context, join(visit.path, entry.name)
    known, stays_on_volume = guards(context), context.options.one_file_system
    guard = known.get(path, Guard.NONE)
    if guard & Guard.OWN_IN_DESTINATION or (guard & Guard.SOURCE_UNMOUNTED and stays_on_volume):
        return False
    if guard & (Guard.SOURCE_UNMOUNTED | Guard.DESTINATION_UNMOUNTED):
        visit.fail(
            entry.name, _UNMOUNTED.format("source" if guard & Guard.SOURCE_UNMOUNTED else "destination")
        )
        return False
    if stays_on_volume and any(
        other & Guard.DESTINATION_MOUNT and is_within(path, point) for point, other in known.items()
    ):
        return False
    if guard & (Guard.DESTINATION_MOUNT | Guard.SHARED) and context.options.delete:
        cause = _SHARED if guard & Guard.SHARED else "it is a mount point"
        visit.warn(entry.name, f"{cause}, so --delete leaves it")
        return False
    return True


def remove_if(
    visit: Visit, writer: Writer, entries: Sequence[Entry], confirm: Callable[[Entry], Entry]
) -> Iterator[tuple[Entry, Exception | None]]:
    """Removes each entry for which `confirm` raises nothing. Yields them all, each with what kept it.

    `confirm` returns the version that it has judged. Where the store can, only that version is removed.
    Elsewhere the removal follows at once, to leave another writer as little time as possible.
    """
    confirmed: list[tuple[Entry, Entry]] = []
    for entry in entries:
        visit.context.stores.checkpoint()
        try:
            judged = confirm(entry)
        except (OSError, EfsyncError) as error:
            yield entry, error
            continue
        if isinstance(writer, ConditionalRemover):
            confirmed.append((entry, judged))
        else:
            yield entry, writer.remove([judged]).get(entry.name)
    if confirmed and isinstance(writer, ConditionalRemover):
        errors = writer.remove_unchanged([judged for _, judged in confirmed])
        yield from ((entry, errors.get(entry.name)) for entry, _ in confirmed)


def confirm_selected(visit: Visit, folder: Folder, name: str) -> Entry:
    """The file as it is now, if the age and size filters still select it."""
    now = visit.retry(folder.stat, name)
    if now is None:
        raise Vanished
    if now.problem and not now.etag:  # an unknown age is not old
        raise ItemError(now.problem)
    if now.kind is Kind.DIRECTORY or not visit.context.bounds.admits(now):
        raise SourceChanged
    return now


def confirm_extra(visit: Visit, entry: Entry) -> Entry:
    """For --delete. Returns the entry as it was judged."""
    if _is_in_source(visit, entry):
        raise SourceChanged
    return confirm_selected(visit, visit.destination, entry.name) if visit.context.bounds.active else entry


def _is_in_source(visit: Visit, entry: Entry) -> bool:
    """Whether the source has gained the name since the scan. A server is not asked: that costs a request a file."""
    folder, names = visit.source, join(visit.path, entry.name).split("/")
    if not folder.store.traits.is_file_system or any(
        folder.why_unwritable(name, entry, None) for name in names
    ):
        return False
    # The listing rules out that the source only ignores case.
    return bool(visit.retry(folder.stat, entry.name)) and entry.name in visit.retry(folder.scan, WHOLE).keys


def confirm_nothing_is_lost(visit: Visit, source: Entry, name: str) -> None:
    """For move: raises Stays if the source has attributes that its copy, `name`, lacks."""
    context = visit.context
    if context.read_only and context.destination.traits.is_file_system:
        return  # only the copy itself shows what a file system keeps
    if lost := visit.retry(visit.destination.loses, source, name):
        raise Stays(
            "with attributes that DST cannot hold",
            f"it stays, because the destination cannot hold its {', '.join(lost)}; --no-xattrs moves it without",
        )


def confirm_movable(visit: Visit, source: Entry) -> None:
    """For move: raises Stays if a file must stay although its content has arrived."""
    if visit.context.bounds.admits(source) is False:  # it was rewritten between the scan and its copy
        raise Stays("left out", "it changed after the scan, and the filters no longer select it")
    confirm_nothing_is_lost(visit, source, visit.name_for(source, None))
    if source.kind is Kind.FILE and _is_open_for_writing(visit.source, source):
        raise Stays("open for writing", "it stays, because a process has it open for writing")


def _is_open_for_writing(folder: Folder, entry: Entry) -> bool:
    from efsync.host import writers

    traits = folder.store.traits
    # NFS and SMB refuse a lease unless the server has delegated the file, so there a refusal proves nothing.
    if traits.is_file_system and not traits.crosses_network:
        with suppress(OSError, ItemError), folder.open(entry, whole=False) as reader:
            if (
                reader.descriptor is not None
                and (answer := writers.ask_by_lease(reader.descriptor)) is not None
            ):
                return answer
    return traits.is_file_system and writers.is_among_descriptors(entry.name, entry.inode)


def confirm_replaceable(visit: Visit, name: str, source: Entry) -> Entry | None:
    """A move leaves only copies in its destination, so it replaces none whose content would be lost."""
    context = visit.context
    if context.job.command != "move" or context.options.overwrite or context.job.backup:
        return None
    if visit.directory.place.staged:
        return None  # it holds only this job's own work
    old = visit.retry(visit.destination.stat, name)
    if old is None or old.kind in (Kind.DIRECTORY, Kind.SPECIAL):
        return old
    problem = "the destination has a different file of this name"
    try:
        if (
            is_own_copy(context, visit.path, source, old)
            or (isinstance(visit.destination, Versioned) and visit.destination.keeps_old_version(name))
            or visit.retry(_is_start_of, visit, old, source)
        ):
            return old
    except (OSError, ItemError) as error:
        if is_fatal(error) or isinstance(error, SourceChanged | Vanished):
            raise
        problem = f"the destination's file of this name cannot be compared ({explain(error)})"
    raise ItemError(
        f"it stays, because {problem}; --backup-dir keeps both, and --overwrite replaces that one"
    )


def _is_start_of(visit: Visit, old: Entry, source: Entry) -> bool:
    """Whether the source holds all of the old file's content, as after a log has grown."""
    if old.kind is not source.kind or old.size > source.size:
        return old.kind is Kind.FILE and not old.size
    if old.size == source.size:
        return same_content(visit, source, old) is not False
    if old.kind is not Kind.FILE:
        return False
    pace = visit.pace()
    with visit.source.open(source, False) as ours, visit.destination.open(old, False) as theirs:
        step = max(reader.folder.store.traits.read_buffer for reader in (ours, theirs))
        for offset in range(0, old.size, step):
            length = min(step, old.size - offset)
            pace(length)
            with ours.piece(offset, length) as left, theirs.piece(offset, length) as right:
                if left.tobytes() != right.tobytes():
                    return False
        with suppress(SourceChanged):
            theirs.confirm_version()
            return True
    return False


def before_replacing(visit: Visit, name: str, source: Entry) -> Entry | None:
    """Call just before `source` is published as `name`. Raises if what has that name now must stay.

    Returns that entry, if it had to be looked at. It also takes the backup.
    """
    return confirm_replaceable(visit, name, source) or keep(visit, name, source)


def confirm_own_record(path: str, headers: Sequence[bytes]) -> bytes:
    """For a file that a run writes over, such as its manifest. Returns its first line, or b"" if it has none.

    Only a file that starts as efsync wrote it may be replaced. One that was edited may hold someone's notes.
    """
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        line = file.readline(1000)
    if line and line.rstrip() not in headers:
        raise Stays("not written by efsync")
    return line.rstrip()
