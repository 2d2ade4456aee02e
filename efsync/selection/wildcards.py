"""Wildcards in a source, as a shell reads them: `*`, `?` and `[...]` within a name, and `**` across names."""

import re
from fnmatch import translate
from functools import lru_cache

# One letter or digit in brackets is no pattern by itself. If `r[1].txt` is gone, rm must not take `r1.txt`.
_SPECIAL = re.compile(r"[*?]|\[(?:[^]]{2,}|\W)\]")
_ANY_DEPTH = "**"


def has_wildcard(path: str) -> bool:
    return any(map(_SPECIAL.search, path.split("/")))


def split_fixed(path: str) -> tuple[str, str]:
    """The last directory before any wildcard, with its slash, and the pattern below it."""
    names = path.split("/")
    first = next(place for place, name in enumerate(names) if _SPECIAL.search(name))
    return "".join(f"{name}/" for name in names[:first]), "/".join(names[first:])


def fixed_start(pattern: str) -> str:
    """What every match starts with."""
    return re.split(r"[*?[/]", pattern)[0]


class Wildcard:
    """Judges paths below the fixed directory. A pattern that ends in a slash matches only directories."""

    def __init__(self, pattern: str, whole_directories: bool = True) -> None:
        """With `whole_directories`, a directory that matches stands for all that is in it."""
        self._whole_directories = whole_directories
        self._only_directories = pattern.endswith("/")
        self._steps: list[re.Pattern[str] | None] = []  # None is any number of names
        for name in pattern.removesuffix("/").split("/"):
            if name.startswith(_ANY_DEPTH):
                self._steps.append(None)
            if name != _ANY_DEPTH:
                self._steps.append(re.compile(translate(name)))
        if self._steps[-1] is None:
            self._steps.append(re.compile(translate("*")))
        self._after = lru_cache(4096)(self._directory_state)

    def _advance(self, places: frozenset[int], name: str) -> frozenset[int]:
        """A place is the number of steps that a path has used up."""
        moved = set()
        for place in places - {len(self._steps)}:
            if (step := self._steps[place]) is None:
                moved.add(place)
            elif step.match(name):
                moved.add(place + 1)
        return self._with_skips(moved)

    def _with_skips(self, places: set[int]) -> frozenset[int]:
        for place, step in enumerate(self._steps):
            if step is None and place in places:
                places.add(place + 1)
        return frozenset(places)

    def _directory_state(self, path: str) -> tuple[frozenset[int], bool]:
        """How far the pattern can have got after `path`, and whether all below `path` is taken."""
        places = self._with_skips({0})
        for name in path.split("/") if path else ():
            places = self._advance(places, name)
            if self._whole_directories and len(self._steps) in places:
                return places, True
        return places, False

    def takes_whole(self, directory: str) -> bool:
        return self._after(directory)[1]

    def matches(self, path: str, is_directory: bool) -> bool:
        directory, _, name = path.rpartition("/")
        places, is_inside = self._after(directory)
        is_right_kind = is_directory or not self._only_directories
        return is_inside or (is_right_kind and len(self._steps) in self._advance(places, name))

    def leads_on(self, directory: str) -> bool:
        """Whether anything below the directory can match."""
        places, is_whole = self._after(directory)
        return is_whole or any(place < len(self._steps) for place in places)

    def admits(self, path: str, is_directory: bool) -> bool:
        return self.matches(path, is_directory) or (is_directory and self.leads_on(path))
