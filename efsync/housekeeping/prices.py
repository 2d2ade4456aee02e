"""The list price behind gc's estimates: S3 Standard in us-east-1."""

from efsync.core.quantities import GIB

S3_DOLLARS_PER_GB_MONTH = 0.023


def monthly_storage_cost(size: int) -> float:
    return size / GIB * S3_DOLLARS_PER_GB_MONTH
