"""The old name, until large.py asks the judge itself."""

from efsync.work.safety.judge import before_replacing as keep

__all__ = ["keep"]
