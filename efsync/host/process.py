"""Whether efsync has this process to itself, as the command does, or is a guest in another program."""

_is_ours = False


def claim() -> None:
    global _is_ours
    _is_ours = True


def is_ours() -> bool:
    return _is_ours
