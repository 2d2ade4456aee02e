"""Guesses where a long listing can be cut, so that its parts run side by side.

Keys are read as numbers in the alphabet that the last page used. A wrong guess costs one request.
"""

from bisect import bisect_left
from collections.abc import Sequence

_PAGES_AHEAD = 16
_WORTH_CUTTING = 4  # pages
_DIGITS = 3


def guess_cuts(page: Sequence[str], until: str | None) -> list[str]:
    """Keys above the page's last and below `until`."""
    if len(page) < 2:
        return []
    first, last = page[0], page[-1]
    varying = next(
        (at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]), len(first)
    )
    seen = {character for key in page for character in key[varying : varying + _DIGITS]}
    alphabet = sorted(character for character in seen if character.isascii() and character.isalnum())
    if len(alphabet) < 2:
        return []
    start = varying
    while start and last[start - 1] in alphabet:
        start -= 1
    stem, width, base = last[:start], varying - start + _DIGITS, len(alphabet)

    def value(key: str) -> int:
        total = 0
        for character in key[start : start + width].ljust(width, alphabet[0]):
            total = total * base + min(bisect_left(alphabet, character), base - 1)
        return total

    step = max(1, value(last) - value(first))
    room = (value(until) if until and until.startswith(stem) else base**width) - value(last)
    if room < _WORTH_CUTTING * step:
        return []
    guess = value(last) + min(room // 2, _PAGES_AHEAD * step)
    cut = stem + "".join(alphabet[guess // base**power % base] for power in reversed(range(width)))
    return [cut] if cut > last and (until is None or cut < until) else []
