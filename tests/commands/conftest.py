"""The places that the file-system tests use."""

from tests.filesystem.conftest import copy, dst, efs, src, with_habit

__all__ = ["copy", "dst", "efs", "src", "with_habit"]
