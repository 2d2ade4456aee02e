"""Finds patterns that cannot mean what their author meant.

Most come from another tool's syntax. Read as .gitignore patterns they match nothing, so a run would copy
what was to stay private, and --delete would remove what was to be spared.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from efsync.core.errors import ItemError, UsageError
from efsync.selection.filters import Filter
from efsync.selection.globs import translate

_VARIABLE = "has the variable {1}, which is not expanded; write the path below SRC (or \\{1} in a name)"
# Each is a regular expression for the pattern, and what to say. {0} is the pattern and {1} the first group.
_MISTAKES = {
    r"(?:-[/!sr]*|exclude(?= \S*[*/])) +(.+)": (
        "is a rule of rsync or rclone; write '{1}' (or '?{rest}' for a name that really starts so)"
    ),
    r"(?:\+[/!sr]*|include(?= \S*[*/])) +(.+)": (
        "is a rule of rsync or rclone; write '{include}{1}', and mind that here the last match wins "
        "(or '?{rest}' for a name that really starts so)"
    ),
    r"(?:[PH]|protect|hide) (/.*|\*.*|\S+/)": "is a rule of rsync; write '{1}'",
    r"(?:[.:]|(?:dir-)?merge) (\S*[./]\S*)": "is a rule of rsync; give that file with --exclude-from {1}",
    r"(?s:.*(?:\n|\r(?!\]|\Z)).*)": "has several lines; give each with a flag of its own, or use --exclude-from",
    r"\s+([^#\s].*)": "starts with a space; write '{1}' (or '\\{0}' if the name does)",
    r"([^#\s].*?)\s+#\s.*": "ends in a comment, which needs a line of its own; write '{1}' (or \\# in a name)",
    r"""(?:"|')(.*)(?:"|')""": "is in quotes, which would be part of the name; write {1}",
    r".*?(?<!\\)\{([^{}]*,[^{}]*)\}.*": "has braces; give one pattern for each of {1} (or \\{{ in a name)",
    r"\*\.\w+[,;| ]+\*\..*": "is several patterns; give each with a flag or a line of its own",
    r"\^.*[$*]|.*\\\..*[$)]|\.\*\\\..*": "is a regular expression; write a glob such as '*.log'",
    r"(?:[^\\]|\\\W)*\\\w.*": "has a backslash; separate directories with / (or write \\\\ in a name)",
    r"!?(?:.*/)?(\$[A-Z_]{2,}(?=/|$)|\$[A-Za-z_]\w*(?=/.)|%[A-Z_]{2,}%(?=/|$)).*": _VARIABLE,
    r".*?(?<!\\)(\$\{\w+\}|\$\(\w+\)).*": _VARIABLE,
    r"!?(?:~(?:[a-z][\w-]*(?=/.))?/.*|[a-z0-9]+://.*|[A-Z]:/.*|(?:.*/)?\.\.(?:/.*)?|.*/\.(?:/.*)?|.*//.*)": (
        "can match nothing: write the path below SRC, with no '.', '..', '~', drive or doubled slash"
    ),
}
_PLAIN = r"[\w*/.]?(?:[\w*-]|[/.](?![/.]))+"  # most patterns, and none of the mistakes
_ROWS_SAMPLED = 5


def refuse_mistaken_patterns(
    patterns: Sequence[str], flag: str, file: str | os.PathLike[str] | None = None
) -> None:
    """`file` is where the patterns were read, if they were not given one by one."""
    for pattern in patterns:
        if problem := _problem(pattern, flag, in_file=file is not None):
            where = flag if file is None else f"{os.fspath(file)}: the line"
            raise UsageError(f"{where} '{pattern}' {problem}")


def _problem(pattern: str, flag: str, in_file: bool) -> str:
    if re.fullmatch(_PLAIN, pattern):
        return ""
    if not in_file and re.match(r"#[^#\s]", pattern):
        return f"would be a comment; write '\\{pattern}'"
    if translate(pattern) is None:
        return "selects nothing; is a shell variable unset?" if flag == "--include" else ""
    # From its bytes, since in an ASCII locale even good UTF-8 is held as escapes.
    if in_file and re.search("[\udc80-\udcff]", os.fsencode(pattern).decode(errors="surrogateescape")):
        return "is not UTF-8; save the file as UTF-8, or write ? for a byte that a name really has"
    for regex, advice in _MISTAKES.items():
        if match := re.fullmatch(regex, pattern):
            return advice.format(
                pattern, *match.groups(), rest=pattern[1:], include="!" * (flag != "--include")
            )
    return ""


def refuse_cancelled_includes(excludes: Sequence[str], includes: Sequence[str]) -> None:
    chosen = Filter(excludes, includes) if includes else Filter()
    for pattern in includes:
        # Cancelled means that no way of filling in the wildcards gets past the excludes.
        if not pattern.startswith("!") and all(
            chosen.excludes(sample, pattern.endswith("/")) for sample in _samples(pattern)
        ):
            raise UsageError(
                f"--include '{pattern}' can match nothing, because an --exclude leaves it out; "
                f"to take it back, write --exclude '!{pattern}' after that exclude"
            )


def futile_exceptions(excludes: Sequence[str], includes: Sequence[str]) -> Iterator[str]:
    """A warning for each !PATTERN below an excluded directory. As in git, that is never entered."""
    nested = [pattern for pattern in excludes if pattern.startswith("!") and "/" in pattern[1:].strip("/")]
    chosen = Filter(excludes, includes) if nested else Filter()
    for pattern in nested:
        if all(chosen.excludes(os.path.dirname(sample), True) for sample in _samples(pattern[1:])):
            yield (
                f"'{pattern}' takes nothing back, because a directory above it is excluded; "
                "exclude that directory's contents (DIR/*) instead of the directory"
            )


def refuse_rooted_patterns(
    patterns: Sequence[str], roots: Sequence[str], exists: Callable[[str], bool]
) -> None:
    """Refuses a pattern that starts with the path of SRC or DST, such as /data/cache for the source /data.

    `roots` spell those paths, and `exists` says whether either of them has an entry of some name.
    """
    whole = {os.path.normpath(root.rpartition("://")[2]).strip("/") for root in roots} - {"", "."}
    # rsync's patterns start with the last name of SRC, unless that is written with a slash.
    tails = {root[slash.end() :] for root in whole for slash in re.finditer("/", root)}
    prefixes = tuple(f"{root}/" for root in sorted(whole | tails, key=len, reverse=True))
    for pattern in patterns:
        path = pattern.removeprefix("!").removeprefix("./").lstrip("/")
        for prefix in prefixes if path.startswith(prefixes) else ():
            rest = path.removeprefix(prefix)
            first = rest.partition("/")[0]
            if rest in (path, "") or exists(prefix.partition("/")[0]):
                continue
            # A shared pattern such as build/* may start with a tail by chance, so that needs a real name.
            if (prefix[:-1] in whole and re.search(r"[*?[]", first)) or exists(first):
                raise UsageError(
                    f"the pattern '{pattern}' matches nothing, because patterns are relative to SRC and DST; "
                    f"write '{'!' * pattern.startswith('!')}/{rest}'"
                )


def refuse_table(lines: Sequence[str], exists: Callable[[str], bool]) -> None:
    """Refuses a CSV file given as --files-from, every row of which would fail as a name."""
    last = lines[-_ROWS_SAMPLED:]  # a title may stand above the rows
    looks_like_rows = len(last) > 1 and all(re.search(r'[,;\t]|^".*"$', line) for line in last)
    if looks_like_rows and not any(_may_exist(line, exists) for line in last):
        raise UsageError(
            f"--files-from looks like a CSV table, with rows such as '{last[-1]}'; "
            "give one name a line, with no header, quotes or other columns"
        )


def _may_exist(name: str, exists: Callable[[str], bool]) -> bool:
    """True also for what `exists` cannot be asked about. The check of the names deals with those."""
    path = os.path.normpath(name)
    try:
        return path.startswith(("/", "../")) or exists(path)
    except (OSError, ItemError):
        return True


def _samples(pattern: str) -> Iterator[str]:
    """Paths that the pattern matches."""
    text = re.sub(r"\[([^\]!^])[^\]]*\]", r"\1", pattern.strip("/").removeprefix("./"))
    for filler in ("q", "Z7"):
        yield re.sub(r"\*+", filler, text).replace("?", filler[0]).replace("\\", "").lstrip("/")
