"""Flags that people bring from cp, rsync, the AWS CLI, s5cmd and rclone."""

import re
from collections.abc import Collection, Sequence

from efsync.config.commands import WHY_NOT
from efsync.config.options import flag

# These ask for what a copy does anyway, so it accepts them.
ALWAYS_ON = (
    *("-a", "--archive", "-r", "--recursive", "-H", "--hard-links"),
    *("-X", "-A", "--acls", "--numeric-ids", "--progress", "--partial"),
)

_ADVICE = {
    "-P": "Here -P N sets the worker processes; progress and resuming are always on.",
    "-l --links -p --perms -t --times -g --group -o -D --devices --specials --preserve": (
        "Links, modes, times, owners and special files are kept without asking; leave it out."
    ),
    "-z --compress -W --whole-file --inplace --append --append-verify": (
        "efsync sends whole files as they are, and resumes large ones by itself; leave it out."
    ),
    "--stat --stats --show-progress --sp --info --human-readable --fast-list": (
        "A run always shows progress and a summary; leave it out."
    ),
    "-e --rsh": "For another host, write sftp://user@host/path.",
    "-c": "Use --checksum.",
    "-u --if-source-newer": "Use --update.",
    "--if-size-differ": "Use --size-only.",
    "--retry-count --retries": "Use --retry-for, which takes a time.",
    "--destination-region": "Use --region. A bucket's own is found anyway.",
    "--version-id": "Use --as-of, with the time of that version.",
    "-I": "Use --ignore-times.",
    "-i --itemize-changes": "Use -v to list each change, or --dry-run to preview them.",
    "-S": "Use --sparse.",
    "-L --copy-links --dereference": "Use --follow-symlinks.",
    "-R --relative": "Use --files-from, which keeps each name's path below SRC. Directories are always entered.",
    "--no-follow-symlinks": "Symlinks are kept as links unless you add --follow-symlinks; leave it out.",
    "--ignore-existing --no-clobber": "Use --no-overwrite.",
    "--exact-timestamps": "Times are always compared exactly; leave it out.",
    "--del --delete-after --delete-before --delete-during --delete-delay": (
        "Use --delete, which deletes after a run without errors."
    ),
    "--delete-excluded": "--delete always spares what the filters leave out.",
    "--remove-source-files": "Use `efsync move`.",
    "-f -F --filter --filter-from --include-from": (
        "Use --exclude, --exclude-from and --include, with patterns in .gitignore syntax."
    ),
    "--transfers --checkers --numworkers --concurrency -j": "Use -P and --threads, or leave both to adapt.",
    "--only-show-errors --no-progress": "Use --quiet.",
    "--expected-size": "A stream's parts grow as it goes on; leave it out.",
}
_IN_A_CLUSTER = {
    "h": "asks for help here; sizes are always readable, so leave it out",
    "t": "is ambiguous. Times are always kept; for a target directory, write -t DIR by itself",
}
_ONE_TARGET_ADVICE = {
    "rm": {"-f": "Use --yes to skip the question."},
    "du": {"--max-depth": "Use --depth.", "-b --bytes -k -m": "--json gives the exact bytes."},
    "ls": {"--summarize": "`efsync du` gives the totals."},
}


def advice_on(error: Exception, command: str) -> str:
    """efsync's way to do what the flag behind a usage error asks for, if that is known."""
    parameter = getattr(error, "param", None)
    spellings = set(parameter.opts) if parameter else {getattr(error, "option_name", "")}
    for (lacking, name), reason in WHY_NOT.items():
        if lacking == {"mv": "move"}.get(command, command) and flag(name) in spellings:
            return f"{reason[0].upper()}{reason[1:]}."
    known = _ONE_TARGET_ADVICE.get(command, _ADVICE)
    return next((advice for flags, advice in known.items() if spellings & set(flags.split())), "")


def advice_on_cluster(arguments: Sequence[str], spellings: Collection[str]) -> str:
    """For rsync's clusters that would be read without an error, but as something else.

    -avh would show the help and exit 0, and `-rt SRC DST` would copy DST into SRC.
    """
    for word in arguments[: arguments.index("--")] if "--" in arguments else arguments:
        for letter, advice in _IN_A_CLUSTER.items() if re.fullmatch(r"-[A-Za-z]{2,}", word) else ():
            if letter in word and f"-{letter}" in spellings:
                return f"The {letter} in {word} {advice}."
    return ""
