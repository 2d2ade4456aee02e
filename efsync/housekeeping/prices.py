"""The list prices behind every estimate: those of a dry run, of gc and of bench."""

from dataclasses import dataclass
from typing import NamedTuple

from efsync.core.quantities import GIB, KIB


@dataclass(frozen=True)
class Tariff:
    """In dollars. A GB is 2^30 bytes, as on AWS's bills. The names are the keys of bench's --prices file."""

    gb_month: float = 0.0
    gb_written: float = 0.0
    gb_read: float = 0.0
    thousand_writes: float = 0.0
    thousand_reads: float = 0.0
    least_data_bytes: float = 0  # what a smaller read or write is billed as
    metadata_bytes: float = 0  # what any other request is billed as


@dataclass(frozen=True)
class Prices:
    origin: str
    tariffs: dict[str, Tariff]


S3_DOLLARS_PER_GB_MONTH = 0.023
LIST_PRICES = Prices(
    "us-east-1 list prices noted in December 2026 (gp3, EFS Standard with Elastic throughput, S3 Standard)",
    {
        "ebs": Tariff(gb_month=0.08),
        "efs": Tariff(0.30, gb_written=0.06, gb_read=0.03, least_data_bytes=32 * KIB, metadata_bytes=4 * KIB),
        "s3": Tariff(S3_DOLLARS_PER_GB_MONTH, thousand_writes=0.005, thousand_reads=0.0004),
    },
)


class StorageClass(NamedTuple):
    gb_month: float
    thousand_writes: float
    least_bytes: int = 0  # what a smaller object is billed as
    least_days: int = 0
    is_archive: bool = False  # each object is billed with an index, partly at the price of S3 Standard


ARCHIVE_INDEX_BYTES, ARCHIVE_NAME_BYTES = 32 * KIB, 8 * KIB
_STANDARD = StorageClass(S3_DOLLARS_PER_GB_MONTH, LIST_PRICES.tariffs["s3"].thousand_writes)
STORAGE_CLASSES = {
    "STANDARD": _STANDARD,
    "INTELLIGENT_TIERING": _STANDARD,  # as long as an object stays in its first tier
    "STANDARD_IA": StorageClass(0.0125, 0.01, 128 * KIB, 30),
    "ONEZONE_IA": StorageClass(0.01, 0.01, 128 * KIB, 30),
    "GLACIER_IR": StorageClass(0.004, 0.02, 128 * KIB, 90),
    "GLACIER": StorageClass(0.0036, 0.03, 0, 90, is_archive=True),
    "DEEP_ARCHIVE": StorageClass(0.00099, 0.05, 0, 180, is_archive=True),
}


def monthly_storage_cost(size: int) -> float:
    return size / GIB * S3_DOLLARS_PER_GB_MONTH


def early_deletion_fee(storage_class: str, size: int, days_stored: float) -> float:
    """A class with a least duration bills the days that are left of it."""
    billed = STORAGE_CLASSES.get(storage_class, _STANDARD)
    return (
        max(0, billed.least_days - days_stored) / 30 * max(size, billed.least_bytes) / GIB * billed.gb_month
    )
