"""boto3's own client, for the rare calls that manage a bucket or open a session on it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from efsync.config.options import Options
from efsync.core.errors import FatalError
from efsync.stores.s3 import refusals, trust
from efsync.stores.s3.config import Endpoint
from efsync.stores.s3.replies import BadReply
from efsync.stores.s3.transport import CONNECT_SECONDS


def new_client(session: Any, endpoint: Endpoint, options: Options) -> Any:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config

    def add_payer(request: Any, **_: object) -> None:
        if "x-amz-request-payer" not in request.headers:
            request.headers["x-amz-request-payer"] = options.request_payer

    config = Config(
        signature_version=UNSIGNED if options.no_sign_request else None,
        connect_timeout=min(CONNECT_SECONDS, options.timeout),
        read_timeout=options.timeout,
        retries={"mode": "standard", "total_max_attempts": min(endpoint.attempts, 5)},
        request_checksum_calculation="when_required",
    )
    bundles = trust.bundles(endpoint.verify) or []
    verify = bundles[0] if len(bundles) == 1 else endpoint.verify  # boto3 takes only one file
    client = boto3.Session(botocore_session=session).client(
        "s3", endpoint.region, endpoint_url=endpoint.custom_url, verify=verify, config=config
    )
    if options.request_payer:
        client.meta.events.register("before-sign.s3", add_payer)
    if not endpoint.verify:
        warnings.filterwarnings("ignore", "Unverified HTTPS request")
    return client


@contextmanager
def translated_errors(endpoint: Endpoint) -> Iterator[None]:
    """Raises what a Client would for the same failure."""
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.parsers import ResponseParserError

    try:
        yield
    except ClientError as error:
        fields, reply = error.response.get("Error", {}), error.response.get("ResponseMetadata", {})
        status, headers = reply.get("HTTPStatusCode", 0), reply.get("HTTPHeaders", {})
        refusal = refusals.from_fields(error.operation_name, status, headers, fields)
        raise refusals.escalated(refusal, endpoint.bucket) from None
    except ResponseParserError:
        raise BadReply("the server's reply is not S3's XML") from None
    except BotoCoreError as error:
        raise FatalError(f"{endpoint.server}: {error}") from None
