from tests.filesystem.conftest import copy, dst, efs, local_dst, src  # noqa: F401
