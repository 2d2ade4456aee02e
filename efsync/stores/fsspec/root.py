"""What all the directories of one fsspec store share in one process."""

from dataclasses import dataclass

from efsync.stores.fsspec.drivers.base import Driver
from efsync.stores.fsspec.pool import Pool
from efsync.stores.fsspec.urls import Url


@dataclass
class Root:
    url: Url
    driver: type[Driver]
    pool: Pool
    path: str  # as the driver's calls take it
    single: str  # the name of the one file, if the URL names a file
    started_ns: int
    warning: str
