"""The mount that the sweeps share with the file-system tests."""

from tests.filesystem.conftest import efs, with_habit  # noqa: F401
