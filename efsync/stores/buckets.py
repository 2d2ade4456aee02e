"""What lies above every store's root: the buckets, for `ls s3://`."""

from collections.abc import Iterator

from efsync.config.options import Options
from efsync.core.events import Listed


def buckets_of(options: Options) -> Iterator[Listed]:
    """The buckets that the configured credentials own."""
    from efsync.stores.s3.buckets import list_buckets

    return list_buckets(options)
