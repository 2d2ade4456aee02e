"""Suggests the option that a mistyped one stands for."""

from collections.abc import Iterable
from difflib import get_close_matches

_SHORTEST_START = 3


def nearest(typed: str, known: Iterable[str]) -> str | None:
    """One that differs by a letter or two, or the only one that starts so. Else None."""
    bare = {name.lstrip("-"): name for name in known}
    word = typed.lstrip("-").lower()
    longer = [name for name in bare if len(word) >= _SHORTEST_START and name.startswith(word)]
    # --no-x is close to --x in letters, but means the opposite.
    alike = [name for name in bare if name.startswith("no") == word.startswith("no")]
    found = longer if len(longer) == 1 else get_close_matches(word, alike, 1, cutoff=0.8)
    return bare[found[0]] if found else None
