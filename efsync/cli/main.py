"""Starts and ends the process of the `efsync` command. Most runs are short, so both steps count."""

import atexit
import gc
import os
import sys


def main() -> None:
    gc.set_threshold(100_000)  # imports and runs make many objects, and next to no cycles
    exit_codes: list[int] = []
    atexit.register(_leave, exit_codes)  # the first to be registered runs last

    from efsync.cli.app import build
    from efsync.cli.standard_streams import prepare_standard_streams
    from efsync.host import process

    process.claim()
    prepare_standard_streams()
    try:
        build(sys.argv[1:])(prog_name="efsync")
    except SystemExit as end:
        if isinstance(end.code, int):
            exit_codes.append(end.code)
        raise


def _leave(exit_codes: list[int]) -> None:
    """Skips taking the interpreter's modules apart. Threads have ended by now, and output is unbuffered."""
    if exit_codes:
        os._exit(exit_codes[0])
