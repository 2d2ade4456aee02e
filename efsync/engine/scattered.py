"""Gives the files of many directories one job between them, as `find | xargs efsync copy -t DIR` needs.

Each job takes milliseconds and several requests to set up. Directories keep the job of their parent, and so do
the sources of a move, because the checks of overlaps and mounts go by a job's root.
"""

import os
from collections.abc import Iterator, Sequence

from efsync.config.locations import PATH, Location
from efsync.config.options import Options
from efsync.core.model import Kind, join
from efsync.engine.sources import Part, has_plain_directory, look_up_all
from efsync.host.mounts import mount_of, unmounted_fstab_point


def merge_files(parts: Sequence[Part], into: Location, options: Options) -> list[Part]:
    """The merged parts have a common ancestor as their path, and the files' paths below it as their names."""
    others: list[Part] = []
    volumes: dict[Location, dict[Part, str]] = {}
    for part in parts:
        if found := _volume_of(part.source, into):
            volumes.setdefault(found[0], {})[part] = found[1]
        else:
            others.append(part)
    return [each for volume, found in volumes.items() for each in _merged(volume, found, options)] + others


def _volume_of(source: Location, into: Location) -> tuple[Location, str] | None:
    """The mount or bucket that a part's directory is in, and its path there. None if it must keep its job."""
    if not source.names:
        return None
    if source.scheme != PATH:
        is_plain = has_plain_directory(source.path) and source.below("") != into.below("")
        return (Location(source.scheme, "", source.bucket), source.path.rstrip("/")) if is_plain else None
    path = os.path.realpath(source.path)
    if unmounted_fstab_point(path) or (into.scheme == PATH and path == os.path.realpath(into.path)):
        return None  # its job is refused
    point = mount_of(path).point
    return Location(PATH, point), path[len(point) :].lstrip("/")


def _merged(volume: Location, directories: dict[Part, str], options: Options) -> Iterator[Part]:
    if len(directories) == 1:
        yield from directories
        return
    common = os.path.commonpath([f"/{path}" for path in directories.values()])[1:]
    root = volume.below(common).below("")
    paths = {
        (part, name): join(directory[len(common) :].lstrip("/"), name)
        for part, directory in directories.items()
        for name in part.source.names
    }
    found = zip(paths, look_up_all(root, list(paths.values()), options), strict=True)
    files = {key: paths[key] for key, entry in found if entry and entry.kind is not Kind.DIRECTORY}
    if len({part for part, _ in files}) < 2:
        yield from directories
        return
    yield Part(root._replace(names=tuple(sorted(files.values()))))
    for part in directories:
        if rest := tuple(name for name in part.source.names if (part, name) not in files):
            yield Part(part.source._replace(names=rest))
