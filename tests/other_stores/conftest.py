from tests.support.sftp import sftp  # noqa: F401
