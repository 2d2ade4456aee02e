"""One module for each protocol that needs more than fsspec's common calls, and one for the rest."""

from importlib import import_module

from efsync.core.errors import UsageError
from efsync.stores.fsspec.drivers.base import Driver
from efsync.stores.fsspec.urls import ARCHIVES, SSH, WEB, Url

_PACKAGES = {
    **dict.fromkeys(SSH, "paramiko"),
    **dict.fromkeys(WEB, "aiohttp requests"),
    **dict.fromkeys(("gs", "gcs"), "gcsfs"),
    **dict.fromkeys(("az", "abfs"), "adlfs"),
}


def driver_class(url: Url) -> type[Driver]:
    """Raises UsageError unless every link of the URL has its driver installed."""
    for protocol in url.protocols:
        _require(protocol)
    if not url.wrappers:
        if url.protocol in ARCHIVES:
            from efsync.stores.fsspec.drivers.archive import ArchiveDriver

            return ArchiveDriver
        if url.protocol in WEB:
            from efsync.stores.fsspec.drivers.web import WebDriver

            return WebDriver
        if url.protocol in SSH:
            from efsync.stores.fsspec.drivers.sftp import SftpDriver

            return SftpDriver
    from efsync.stores.fsspec.drivers.generic import GenericDriver

    return GenericDriver


def _require(protocol: str) -> None:
    if protocol in ("s3", "s3a"):
        raise UsageError("S3 is reached only as s3://bucket/prefix, and not in a chain; copy it out first")
    try:
        import_module("fsspec").get_filesystem_class(protocol)
    except ImportError as error:
        advice = f"pip install {_PACKAGES[protocol]}" if protocol in _PACKAGES else error.args[0]
        raise UsageError(f"the driver for {protocol}:// is missing: {advice or error.__cause__}") from None
    except ValueError:
        raise UsageError(f"{protocol}:// is no protocol that fsspec knows; check its spelling") from None
