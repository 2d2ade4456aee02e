"""Turns the names of a list into the tree that the walk follows."""

from collections.abc import Iterable
from typing import Any

Selection = dict[str, "Selection | None"]
"""Names to take. None takes an entry whole; a dict takes only those names inside it."""


class _Level(Selection):
    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as flat rows, because nested dicts overflow the stack at a depth of some hundreds."""
        rows: list[tuple[int, str, bool]] = []
        levels: list[Selection] = [self]
        for number, level in enumerate(levels):  # which grows meanwhile
            rows += ((number, name, inner is None) for name, inner in level.items())
            levels += (inner for inner in level.values() if inner is not None)
        return _from_rows, (rows,)


def _from_rows(rows: Iterable[tuple[int, str, bool]]) -> Selection:
    levels = [_Level()]
    for number, name, is_whole in rows:
        levels[number][name] = inner = None if is_whole else _Level()
        if inner is not None:
            levels.append(inner)
    return levels[0]


def selection_of(names: list[str], whole_directories: bool = True) -> Selection | None:
    """With `whole_directories`, a named directory is taken whole, unless names inside it follow, as from `find`."""
    if names == [""] and whole_directories:
        return None
    top = _Level()
    for name in filter(None, names):
        *parents, last = name.split("/")
        level: Selection = top
        for parent in parents:
            level[parent] = inner = level.get(parent) or _Level()
            level = inner
        level.setdefault(last, None if whole_directories else _Level())
    return top
