"""Decides which paths a run looks at, by patterns in .gitignore syntax."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING

from efsync.selection.globs import translate

if TYPE_CHECKING:
    from efsync.selection.wildcards import Wildcard

_EVERYTHING = {"*", "**", "/*", "/**", "**/*"}
_REMEMBERED_DIRECTORIES = 4096


class _Rules:
    """Patterns of which the last one that matches wins.

    Those without wildcards are found by look-up, so that a long list of names costs no more than a short one.
    """

    def __init__(self, patterns: Sequence[str]) -> None:
        rules = list(filter(None, map(translate, patterns)))
        self._rules = rules
        # Each table gives a rule's position. The first is asked about files, the second about directories.
        self._literals: tuple[dict[str, int], ...] = ({}, {})
        self._wildcards = []
        for position, rule in enumerate(rules):
            if rule.is_literal:
                for table in self._literals[rule.directories_only :]:
                    table["/" * rule.anchored + rule.text] = position
            else:
                self._wildcards.append((position, re.compile(rule.text, re.S).fullmatch, rule))
        self._wildcards.reverse()
        self._is_anchored = any(rule.anchored for rule in rules)

    def __bool__(self) -> bool:
        return bool(self._rules)

    def verdict(self, path: str, is_directory: bool) -> bool | None:
        """Whether the path itself is matched (True) or taken back (False). Its parents play no part."""
        name, literals = path.rpartition("/")[2], self._literals[is_directory]
        last = max(literals.get(name, -1), literals.get("/" + path, -1)) if literals else -1
        for position, matches, rule in self._wildcards:
            if position < last:
                break
            if (is_directory or not rule.directories_only) and matches(path if rule.anchored else name):
                return not rule.negated
        return None if last < 0 else not self._rules[last].negated

    def candidates(self, directory: str, names: Sequence[str]) -> set[str]:
        """The names in a directory that any pattern matches. The loops over the names all run in C."""
        prefix, literals = f"{directory}/" if directory else "", self._literals[True]
        paths = [prefix + name for name in names] if self._is_anchored else []
        found = literals.keys() & names
        found.update(path[len(prefix) :] for path in paths if "/" + path in literals)
        for _, matches, rule in self._wildcards:
            found.update(compress(names, map(matches, paths if rule.anchored else names)))
        return found


class Filter:
    def __init__(
        self, excludes: Sequence[str] = (), includes: Sequence[str] = (), wildcard: "Wildcard | None" = None
    ) -> None:
        self.wildcard = wildcard
        if includes:  # the AWS CLI's habit: --exclude '*' --include '*.jpg'
            excludes = [pattern for pattern in excludes if pattern not in _EVERYTHING]
        self._excludes, self._includes = _Rules(excludes), _Rules(includes)
        self._included_directories: dict[str, bool] = {}
        self.active = bool(self._excludes or self._includes or wildcard)

    def admits(self, path: str, is_directory: bool) -> bool:
        """For a walk from the top: the path's parents are known not to be excluded."""
        if self._excludes and self._excludes.verdict(path, is_directory):
            return False
        if is_directory:
            return not self.wildcard or self.wildcard.admits(path, True)
        return self.includes(path, False)

    def left_out(self, directory: str, keys: str) -> list[str]:
        """Those of a directory's keys that `admits` refuses. They come as one string, with NUL between them."""
        names = keys.replace("/", "").split("\0") if keys else []
        matched = self._excludes.candidates(directory, names) | self._includes.candidates(directory, names)
        takes_others = self.includes(directory, True)
        if takes_others and not matched:
            return []
        prefix = f"{directory}/" if directory else ""
        return [
            key
            for name, key in zip(names, keys.split("\0"), strict=False)
            if not (
                self.admits(prefix + name, key != name) if name in matched else takes_others or key != name
            )
        ]

    def includes(self, path: str, is_directory: bool) -> bool:
        """Whether --include asks for the path. A directory it does not ask for is still searched."""
        if self.wildcard and not (
            self.wildcard.takes_whole(path) if is_directory else self.wildcard.matches(path, False)
        ):
            return False
        if not self._includes:
            return True
        if is_directory:
            return self._includes_directory(path)
        verdict = self._includes.verdict(path, False)
        return self._includes_directory(path.rpartition("/")[0]) if verdict is None else verdict

    def _includes_directory(self, path: str) -> bool:
        """The nearest directory that a pattern matches decides. Answers are kept, to spare the climb."""
        known, climbed = self._included_directories, []
        while (verdict := known.get(path) if path else False) is None:
            climbed.append(path)
            if (verdict := self._includes.verdict(path, True)) is not None:
                break
            path = path.rpartition("/")[0]
        if len(known) > _REMEMBERED_DIRECTORIES:
            known.clear()
        known.update(dict.fromkeys(climbed, verdict))
        return verdict

    def excludes(self, path: str, is_directory: bool) -> bool:
        """Whether the path or one of its parents is excluded."""
        while path:
            if self._excludes.verdict(path, is_directory):
                return True
            path, is_directory = path.rpartition("/")[0], True
        return False
