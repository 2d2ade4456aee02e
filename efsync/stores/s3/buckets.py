"""Lists the buckets that the credentials own, for `ls s3://`."""

from collections.abc import Iterator

from efsync.config.options import Options
from efsync.core.errors import FatalError, ItemError
from efsync.core.events import Listed
from efsync.core.model import SECOND
from efsync.core.quantities import format_moment
from efsync.stores.s3 import control
from efsync.stores.s3.config import Access
from efsync.stores.s3.session import new_session, resolve


def list_buckets(options: Options) -> Iterator[Listed]:
    access = Access.of(options, is_source=True)
    session = new_session(access.profile)
    endpoint = resolve(session, "any-bucket", access, options)  # only its server and settings are used
    try:
        with control.translated_errors(endpoint._replace(url="S3")):
            pages = control.new_client(session, endpoint, options).get_paginator("list_buckets")
            for page in pages.paginate(PaginationConfig={"PageSize": options.page_size}):
                for bucket in page.get("Buckets", []):
                    created = bucket.get("CreationDate")
                    moment = format_moment(int(created.timestamp()) * SECOND) if created else ""
                    yield Listed(bucket["Name"], "bucket", 0, moment)
    except ItemError as error:
        raise FatalError(f"cannot list the buckets: {error}") from None
