"""Decides which paths a run looks at, by patterns in .gitignore syntax."""

import os
import re
from collections.abc import Sequence

from efsync.core.errors import UsageError
from efsync.selection.globs import translate

_EVERYTHING = {"*", "**", "/*", "/**", "**/*"}


class _Rules:
    """Patterns of which the last one that matches wins."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._rules = []
        for pattern in reversed(patterns):
            rule = translate(pattern)
            if rule:
                self._rules.append((re.compile(rule.regex, re.S).fullmatch, rule))

    def __bool__(self) -> bool:
        return bool(self._rules)

    def verdict(self, path: str, is_directory: bool) -> bool | None:
        """Whether the path itself is matched (True) or taken back (False). Its parents play no part."""
        name = path.rpartition("/")[2]
        for matches, rule in self._rules:
            if (is_directory or not rule.directories_only) and matches(path if rule.anchored else name):
                return not rule.negated
        return None


class Filter:
    def __init__(self, excludes: Sequence[str] = (), includes: Sequence[str] = ()) -> None:
        if includes:  # the AWS CLI's habit: --exclude '*' --include '*.jpg'
            excludes = [pattern for pattern in excludes if pattern not in _EVERYTHING]
        self._excludes, self._includes = _Rules(excludes), _Rules(includes)
        self._include_patterns = includes
        self.active = bool(self._excludes or self._includes)

    def admits(self, path: str, is_directory: bool) -> bool:
        """For a walk from the top: the path's parents are known not to be excluded."""
        if self._excludes.verdict(path, is_directory):
            return False
        return is_directory or self.includes(path, False)

    def includes(self, path: str, is_directory: bool) -> bool:
        """Whether --include asks for the path. A directory it does not ask for is still searched."""
        if not self._includes:
            return True
        while path:
            verdict = self._includes.verdict(path, is_directory)
            if verdict is not None:
                return verdict
            path, is_directory = os.path.dirname(path), True
        return False

    def excludes(self, path: str, is_directory: bool) -> bool:
        """Whether the path or one of its parents is excluded."""
        while path:
            if self._excludes.verdict(path, is_directory):
                return True
            path, is_directory = os.path.dirname(path), True
        return False

    def refuse_cancelled_includes(self) -> None:
        for pattern in self._include_patterns:
            if pattern.startswith("!"):
                continue
            # Cancelled means that no way of filling in the wildcards gets past the excludes.
            samples = (_sample(pattern, filler) for filler in ("q", "Z7"))
            if all(self.excludes(sample, pattern.endswith("/")) for sample in samples):
                raise UsageError(
                    f"--include '{pattern}' can match nothing, because an --exclude leaves it out; "
                    f"to take it back, write --exclude '!{pattern}' after that exclude"
                )


def _sample(pattern: str, filler: str) -> str:
    text = re.sub(r"\[([^\]!^])[^\]]*\]", r"\1", pattern.strip("/").removeprefix("./"))
    return re.sub(r"\*+", filler, text).replace("?", filler[0]).replace("\\", "").lstrip("/")
