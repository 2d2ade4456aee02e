"""Finds the names that differ between the two sides, but that the destination takes for the same one.

SMB, exFAT and APFS ignore case or the Unicode form. After `a` is renamed to `A` in the source, their `a`
is no extra file to delete: it is `A`. Spelling only picks the suspects, and a look-up decides.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection

from efsync.core.model import WHOLE, Listing, Span
from efsync.work.visit import Visit


def folded(name: str) -> str:
    return unicodedata.normalize("NFKD", name).upper().casefold().rstrip(". ")


def _names(listing: Listing) -> set[str]:
    return {key.rstrip("/") for key in listing.keys}


def find_aliases(
    visit: Visit, source: Listing, destination: Listing
) -> tuple[Listing, Listing, dict[str, str]]:
    """Maps source names to the destination's spellings, which it takes out of that side's listing."""
    is_exact = visit.context.destination.traits.is_object_store
    if is_exact or not destination.keys or source.keys == destination.keys or _is_move(visit):
        return source, destination, {}
    theirs = _names(destination)
    if source.reached is not None:
        if not _ignores_spelling(visit, theirs):
            return source, destination, {}
        source = _completed(visit, source)  # the other spelling may be on any page
    ours, aliases = _names(source), {}
    suspects = {folded(name): name for name in theirs - ours}
    for name in sorted(ours - theirs) if suspects else ():
        if folded(name) in suspects and visit.retry(visit.destination.stat, name):
            aliases[name] = suspects.pop(folded(name))
    if taken := set(aliases.values()):
        destination = destination._replace(keys=[k for k in destination.keys if k.rstrip("/") not in taken])
    return source, destination, aliases


def find_absent(visit: Visit, named: Collection[str]) -> dict[str, str]:
    """For a list that names both `B` and `b`: maps those that the destination lacks to "".

    Looking each one up could find the copy of the other, and take that for an older version.
    """
    counts, single_name = Counter(map(folded, named)), visit.context.job.single_name
    doubtful = [name for name in named if counts[folded(name)] > 1 or _is_move(visit)]
    if not doubtful or visit.directory.place.new or visit.context.destination.traits.is_object_store:
        return {}
    theirs = _names(visit.retry(visit.destination.scan, WHOLE))
    return {name: "" for name in doubtful if (single_name or name) not in theirs}


def _is_move(visit: Visit) -> bool:
    """A move pairs only equal names: the other spelling may be the only copy of a file that it moved before."""
    return visit.context.job.command == "move"


def _ignores_spelling(visit: Visit, names: set[str]) -> bool:
    for respell in (str.swapcase, _in_other_form):
        other = next((spelling for spelling in map(respell, names) if spelling not in names), None)
        if other and visit.retry(visit.destination.stat, other):
            return True
    return False


def _in_other_form(name: str) -> str:
    return unicodedata.normalize("NFD" if unicodedata.is_normalized("NFC", name) else "NFC", name)


def _completed(visit: Visit, first: Listing) -> Listing:
    keys, details, page = list(first.keys), dict(first.details), first
    while page.reached is not None:
        page = visit.retry(visit.source.scan, Span(page.reached))
        keys += page.keys
        details.update(page.details)
    return first._replace(keys=keys, details=details, reached=None, cuts=())
