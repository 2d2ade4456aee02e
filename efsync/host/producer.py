"""Runs the command of --from-command, whose output is to be copied."""

import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from efsync.core.errors import ItemError, UsageError

_EXIT_SECONDS = 2.0


def arguments_of(command: str | Sequence[str]) -> list[str]:
    """Text goes to a shell, which is told to fail if any part of it fails, as in `pg_dump db | gzip`."""
    words = [command] if isinstance(command, str) else list(command)
    if not all(isinstance(word, str) and "\0" not in word for word in words):
        raise UsageError("the command must be text, or a list of a program and its arguments")
    if not (words and words[0].strip()):
        raise UsageError("the command is empty; is a shell variable unset?")
    if not isinstance(command, str):
        return words
    bash = shutil.which("bash")
    # An sh that lacks pipefail refuses the option, so it gets that only where it matters.
    pipefail = ["-o", "pipefail"] if bash or "|" in command else []
    return [bash or "/bin/sh", "-e", *pipefail, "-c", "--", command]


@contextmanager
def output_of(arguments: Sequence[str]) -> Iterator[IO[bytes]]:
    """Read it to its end. Leaving the block then raises unless the command has succeeded."""
    try:
        process = subprocess.Popen(arguments, stdout=subprocess.PIPE, bufsize=0)
    except OSError as error:
        raise ItemError(f"cannot run {arguments[0]}: {error.strerror}") from None
    assert process.stdout
    try:
        with process.stdout:
            yield process.stdout
        code = process.wait()
    except BaseException:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_SECONDS)
        process.kill()
        process.wait()
        raise
    if code:
        ending = f"exited with {code}" if code > 0 else f"was killed ({signal.strsignal(-code)})"
        raise ItemError(f"the command {ending}, so nothing was published")
