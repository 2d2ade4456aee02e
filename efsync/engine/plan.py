"""Turns SRC, DST and the options into a job, by the path rules. It changes nothing."""

import dataclasses
import hashlib
import json
import os
import re
from typing import NamedTuple

from efsync.config.locations import PATH, S3, URL, Location
from efsync.config.options import Options
from efsync.core.errors import SourceNotFoundError, UsageError
from efsync.core.model import NAMELESS, Entry, Kind, Place, split
from efsync.core.text import shell_word
from efsync.engine import guards
from efsync.journal.database import state_directory
from efsync.selection.filters import Filter
from efsync.selection.listfiles import relative_names
from efsync.selection.mistakes import refuse_rooted_patterns, refuse_table
from efsync.selection.named import Selection, selection_of
from efsync.stores.base import Store
from efsync.work.bounds import Bounds
from efsync.work.job import Command
from efsync.work.units import Directory, Enter

_REMOVING = ("move", "rm")
_EMPTY_SEGMENT = re.compile(r"(?<=/)(?<!^s3:/)(?=/+[^/])")


class Sides(NamedTuple):
    """Both ends of a job, resolved."""

    source: Store
    destination: Store
    entry: Entry  # the source's root, or its one file
    old: Entry | None  # the destination's root
    single_name: str | None  # that one file's name in the destination
    options: Options  # with --files-from made relative
    backup: Store | None = None
    whole_directories: bool = True  # a directory in --files-from stands for all that it holds

    @property
    def addresses(self) -> tuple[str, str]:
        return self.source.address(self.entry.name), self.destination.address(self.single_name or "")

    @property
    def job_id(self) -> str:
        """A job is its resolved ends, their endpoints and the selection."""
        options = self.options
        selection: tuple[object, ...] = (
            options.exclude,
            options.include,
            options.files_from,
            options.one_file_system,
            options.follow_symlinks,
        )
        # An age or a past moment may be a duration ago, which is another moment in each run of the job.
        later = (
            options.min_size,
            options.max_size,
            *map(bool, (options.min_age, options.max_age, options.as_of)),
        )
        if later != (None, None, False, False, False):  # the first release had none, and its ids must stay
            selection += later
        if (location := self.source.location).is_gathered:
            selection += (location.names, location.wildcard)
        return job_id(
            self.addresses, self.source.identity().service, self.destination.identity().service, selection
        )


def job_id(*identity: object) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]


def last_name(location: Location) -> str:
    path = os.path.abspath(location.path) if location.scheme == PATH else location.path
    if location.scheme == URL:  # in a chain such as zip://a/b::file.zip, the first link is the path
        path = path.partition("::")[0].partition("?")[0]
    return path.rstrip("/").rpartition("/")[2]


def find_source(source: Store) -> Entry:
    """The source's root, or its one file, in which case the store's root becomes that file's parent."""
    entry = source.inspect()
    if entry is None:
        hint = "no key is at or below it" if source.location.scheme == S3 else "check the path"
        if source.context.options.as_of:
            hint = "no key was at or below it at that time"
        if source.location.wildcard:
            raise SourceNotFoundError(f"nothing matches {source.location.as_typed}")
        if "*" in source.location.path and not source.location.is_remote:
            hint = "a shell expands the wildcards of a local path, so leave them unquoted"
        raise SourceNotFoundError(f"the source {source.location} does not exist; {hint}")
    if source.location.is_gathered and entry.kind is not Kind.DIRECTORY:
        raise SourceNotFoundError(f"the sources cannot be in {source.location}, which is no directory")
    if entry.kind is Kind.SPECIAL:
        raise UsageError(
            f"the source {source.location} is a device or socket, which efsync never opens; "
            f"to copy what it gives, write: efsync copy - DST < {source.location}"
        )
    return entry if entry.kind is Kind.DIRECTORY else entry._replace(name=source.split_off_name())


def place_one_file(destination: Store, name: str | None) -> str:
    """The name that a single file gets. The store's root becomes the directory it goes into."""
    location, found = destination.location, destination.inspect()
    is_directory = found is not None and found.kind is Kind.DIRECTORY
    if not (is_directory or location.path.endswith("/")):
        if found and found.kind is Kind.SPECIAL:
            raise UsageError(
                f"{location} is a device or socket, which efsync never opens; - is standard output"
            )
        return destination.split_off_name()
    if found and not is_directory:
        raise UsageError(f"{location} ends in / but is no directory")
    if name is None:
        raise UsageError(f"{location} is a directory; a stream needs the full name of its file")
    return name


def resolve(source: Store, destination: Store, options: Options, command: Command) -> Sides:
    refuse_past_of(source, options)
    entry = find_source(source)
    if source.location.is_gathered:
        return _resolve_gathered(source, destination, options, command)
    if entry.kind is not Kind.DIRECTORY:
        if options.files_from is not None or options.delete:
            flag = "--delete" if options.delete else "--files-from"
            raise UsageError(f"{flag} needs a directory as the source, and {source.location} is a file")
        refuse_left_out(source, entry, options)
        # A symlink gives its own name, not its target's.
        name = last_name(source.location) if source.location.scheme == PATH else entry.name
        sides = Sides(source, destination, entry, None, place_one_file(destination, name), options)
        is_same = (
            len(set(sides.addresses)) == 1 and source.identity().service == destination.identity().service
        )
        if is_same and not options.as_of:
            raise UsageError(f"the source and the destination are the same: {sides.addresses[0]}")
        return sides
    old = destination.inspect()
    if old and old.kind is not Kind.DIRECTORY:
        raise UsageError(f"the source is a directory, but the destination {destination.location} is a file")
    guards.refuse_overlap(source, destination, options, command)
    if options.delete and old:
        guards.refuse_risky_delete(source, destination, options, last_name(source.location))
    options = checked_selection([source, destination] if old else [source], options, command)
    return Sides(source, destination, entry, old, None, options, whole_directories=command not in _REMOVING)


def _resolve_gathered(source: Store, destination: Store, options: Options, command: Command) -> Sides:
    """The source's root only holds the sources, so the destination's root takes nothing from it."""
    old = destination.inspect()
    if old and old.kind is not Kind.DIRECTORY:
        raise UsageError(f"several sources need a directory to land in, but {destination.location} is a file")
    if not source.location.is_scattered:  # files hold nothing that could overlap or be emptied
        guards.refuse_gathered_overlap(source, destination, options)
        for name in source.location.names if options.delete and old else ():
            guards.refuse_emptying(source, destination, options, name)
    options = checked_selection([source, destination] if old else [source], options, command)
    return Sides(source, destination, Entry("", Kind.DIRECTORY), old, None, options)


def refuse_past_of(source: Store, options: Options) -> None:
    if options.as_of and not (source.traits.is_object_store or source.traits.keeps_snapshots):
        raise UsageError(f"--as-of needs a versioned bucket or pack: as the source, not {source.location}")


def is_selected(file: Entry, options: Options) -> bool:
    """For a source that is one file."""
    is_admitted = Filter(options.exclude, options.include).admits(file.name, False)
    return is_admitted and bool(Bounds(options).admits(file))


def refuse_left_out(source: Store, entry: Entry, options: Options) -> None:
    if not is_selected(entry, options):
        raise UsageError(f"the source {source.location} is one file, and the filters leave it out")


def checked_selection(stores: list[Store], options: Options, command: Command = "verify") -> Options:
    """Refuses patterns that cannot mean what they say, and makes --files-from relative to the first store."""

    def exists(name: str) -> bool:
        return any(guards.look_up(store, name) for store in stores)

    roots = [root for store in stores for root in (store.location.path, store.address())]
    refuse_rooted_patterns((*options.exclude, *options.include), roots, exists)
    if command in ("copy", *_REMOVING):  # workers must know where the journal is, to spare it
        options = dataclasses.replace(options, state_dir=state_directory(options.state_dir))
    if options.files_from is None:
        return options
    refuse_table(options.files_from, exists)
    return dataclasses.replace(options, files_from=_listed_names(stores[0], options.files_from, command))


def _listed_names(source: Store, listed: tuple[str, ...], command: Command) -> tuple[str, ...]:
    if source.traits.is_object_store and command in _REMOVING:  # the key a//b is another object than a/b
        listed = tuple(_EMPTY_SEGMENT.sub(NAMELESS, name) for name in listed)
    typed = os.path.normpath(source.location.path)
    roots = [source.address(), os.path.abspath(typed)][: 1 + source.traits.is_file_system]
    names = relative_names(listed, roots)
    all_start_with_source = names and all(f"{name}/".startswith(f"{typed}/") for name in names)
    if all_start_with_source and not guards.look_up(source, typed.partition("/")[0]):
        raise UsageError(
            f"every name in --files-from starts with {typed}/, but names are relative to SRC; "
            f"make the list inside it, as in: (cd {shell_word(typed)} && find .)"
        )
    return tuple(names)


def first_unit(sides: Sides) -> Enter:
    destination = sides.destination
    only: Selection | None = None
    if sides.single_name:
        is_new = destination is sides.source or (
            destination.traits.is_file_system and not destination.anchor()
        )
        root = Directory(Place("", "", is_new))
        return Enter(root, Entry("", Kind.DIRECTORY), None, only={sides.entry.name: None})
    if names := sides.source.location.names:
        only = dict.fromkeys(split(name)[1] for name in names)
    if sides.options.files_from is not None:
        only = selection_of(list(sides.options.files_from), sides.whole_directories)
    is_new = sides.old is None and (destination is sides.source or not destination.traits.is_object_store)
    return Enter(Directory(Place("", "", is_new)), sides.entry, sides.old, only=only)
