"""Chooses where to cut a long listing, so that its parts run side by side.

Nothing tells where a bucket's keys lie. So a page's names are read as numbers, and the page's own width says
how far ahead later pages should begin. Any cut is correct; a poor one only costs a request.
"""

import os
import string
from bisect import bisect_left
from collections.abc import Sequence

PAGES_A_SPAN = 4  # a span's last page is half wasted, so shorter spans cost too many requests
_MOST_CUTS = 16
_DOUBLINGS = 10
_COLUMNS = 8  # that are read of a name, from the first in which the page's names differ
_VARIED = 4  # different characters in a column, from which on it shows the names' alphabet

_DIGITS = set(string.digits)
_KINDS = [_DIGITS, set(string.ascii_lowercase), set(string.ascii_uppercase)]


class CutBudget:
    """Bounds the requests that cuts can waste, whatever the names: a few, and one for each four pages."""

    _START = 64.0

    def __init__(self) -> None:
        self._left = self._START  # threads share it with no lock, as a lost update does no harm

    def __bool__(self) -> bool:
        return self._left >= 1

    def earn(self, pages: float) -> None:
        self._left = min(self._START, self._left + pages / 4)

    def spend(self, requests: int) -> None:
        self._left -= requests

    def afford(self, cuts: Sequence[str]) -> list[str]:
        """Pays for as many of the cuts as it can, evenly spread."""
        count = max(0, min(len(cuts), _MOST_CUTS, int(self._left)))
        self.spend(count)
        return [cuts[(2 * number + 1) * len(cuts) // (2 * count)] for number in range(count)]


def cut_after(name: str) -> str:
    """A cut that is not inside the subdirectory `name`, nor its very name. Some servers lose keys after either."""
    return name.partition("/")[0] + "~"


def guess_cuts(names: Sequence[str], until: str | None, pages: float = 1) -> list[str]:
    """Sorted keys above the last of `names` and below `until`. `pages` is how many pages those names filled."""
    if len(names) < 2:
        return []
    numbers, last = _Numbering(names), names[-1]
    here = numbers.value_of(last)
    step = max(1, int((here - numbers.value_of(names[0])) * PAGES_A_SPAN / pages))
    end = numbers.limit if until is None else min(numbers.value_of(until), numbers.limit)
    spans = (end - here) // step
    if end < numbers.limit and spans <= 4 * _MOST_CUTS:
        count = min(spans, _MOST_CUTS + 1)
        values = [here + (end - here) * number // count for number in range(1, count)]
    else:  # The keys may end anywhere. Each part that turns out to hold keys is cut again.
        values = [here + (step << doubling) for doubling in range(_DOUBLINGS) if 1 << doubling < spans]
        if 4 < spans < 1 << _DOUBLINGS:  # so that the longest part has a known end
            values.append(end - step)
    cuts = {cut_after(numbers.name_of(value)) for value in values}
    return sorted(cut for cut in cuts if cut > last and (until is None or cut < until))


class _Numbering:
    """Reads names as numbers that sort as they do. Each column has its own digits, and a separator only one."""

    def __init__(self, names: Sequence[str]) -> None:
        last, varying = names[-1], len(os.path.commonprefix([names[0], names[-1]]))  # noqa: RUF071
        sample = [*names[:: 1 + len(names) // 512], last]
        seen = [
            {name[column] for name in sample if column < len(name)}
            for column in range(varying, varying + _COLUMNS)
        ]
        alphabet = _alphabet(seen)
        columns = [{character} for character in last[:varying]] + [column for column in seen if column]
        # A letter is taken for a digit only in the word in which the names differ. Other words are labels.
        start, end = varying, varying
        while start and last[start - 1].isalpha() and any(map(str.isalpha, seen[0])):
            start -= 1
        while end < len(columns) and any(map(str.isalpha, columns[end])):
            end += 1
        self._columns = [
            sorted(_digits_like(column, alphabet, start <= at < end)) for at, column in enumerate(columns)
        ]
        self.limit = 1
        for digits in self._columns:
            self.limit *= len(digits)

    def value_of(self, name: str) -> int:
        value, weight = 0, self.limit
        for character, digits in zip(name, self._columns, strict=False):
            weight //= len(digits)
            value += weight * bisect_left(digits, character)
            if character not in digits:  # the rest of the name makes no difference then
                break
        return value

    def name_of(self, value: int) -> str:
        characters = []
        for digits in reversed(self._columns):
            value, digit = divmod(value, len(digits))
            characters.append(digits[digit])
        return "".join(reversed(characters))


def _alphabet(columns: list[set[str]]) -> set[str]:
    """What the names count in, such as hexadecimal, by the first two columns that vary freely."""
    alphabet: set[str] = set()
    for column in [column for column in columns if len(column) >= _VARIED][:2]:
        for kind in _KINDS:
            # A stray letter is no digit: it is the start of ".jpg" after a shorter number.
            if len(found := column & kind) > 2:
                alphabet |= kind if kind is _DIGITS else found
        alphabet |= {character for character in column if not character.isascii()}
    # One page shows only some of a large script's characters.
    if script := [ord(character) for character in alphabet if "\u3000" < character < "\ud800"]:
        alphabet.update(map(chr, range(min(script), max(script))))
    return alphabet


def _digits_like(seen: set[str], alphabet: set[str], is_word: bool) -> set[str]:
    """The characters that a column can be expected to take, given those that it has shown."""
    digits = seen | alphabet if seen & alphabet else seen
    for kind in _KINDS if is_word else [_DIGITS]:
        if (seen - alphabet) & kind:
            digits = digits | kind
    return digits
