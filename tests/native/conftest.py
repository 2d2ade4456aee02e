from tests.filesystem.conftest import copy, dst, efs, src  # noqa: F401
