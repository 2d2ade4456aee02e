"""Every test here runs on every store in STORES."""

import os

import pytest

from tests.contract import sites
from tests.support.sftp import sftp  # noqa: F401

STORES = {
    "posix": sites.directory,
    "posix-nocase": lambda request: sites.case_insensitive(request, sites.directory),
    "s3-auto": lambda request: sites.bucket(request, transport="auto"),
    "s3-boto3": lambda request: sites.bucket(request, transport="boto3"),
    "fsspec-sftp": sites.sftp,
    "fsspec-sftp-nocase": lambda request: sites.case_insensitive(request, sites.sftp),
    "fsspec-local": lambda request: sites.directory(request, "local://"),
    "fsspec-objects": sites.objects,
    "pack": sites.archive,
}


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    """The stores run in this process, which must not see the caller's profiles or known hosts."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(params=STORES)
def site(request):
    with STORES[request.param](request) as made:
        yield made
