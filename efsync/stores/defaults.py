"""Options that a store's own configuration sets, unless a flag does."""

from dataclasses import replace

from efsync.config.locations import S3, Location
from efsync.config.options import Options


def with_configured_limits(options: Options, source: Location, destination: Location) -> Options:
    """Takes --bwlimit from the `max_bandwidth` of the AWS profiles that the two sides use."""
    sides = [
        is_source for is_source, side in ((True, source), (False, destination)) if side.unpacked.scheme == S3
    ]
    if options.bwlimit or "bwlimit" in options.given or not sides:
        return options
    from efsync.stores.s3.config import Access
    from efsync.stores.s3.session import max_bandwidth

    limits = [max_bandwidth(profile) for profile in {Access.of(options, side).profile for side in sides}]
    return replace(options, bwlimit=min(filter(None, limits), default=0))
