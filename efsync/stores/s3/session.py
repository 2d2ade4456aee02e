"""Asks botocore for a bucket's region, address, proxy and certificates, as the AWS CLI does.

botocore takes long to load, so each function imports it. A worker on this host calls none of them.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

from efsync.config.options import Options
from efsync.core.errors import UsageError
from efsync.core.quantities import parse_size
from efsync.stores.s3.config import Access, Endpoint

_ATTEMPTS = 8
_COMMERCIAL_REGION = r"(us|eu|ap|sa|ca|me|af|il|mx)-[a-z]+-[0-9]+"
_PLAIN_VARIABLES = {
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_CA_BUNDLE",
    "AWS_EC2_METADATA_DISABLED",
}


@contextmanager
def failing_as(kind: type[Exception], doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from botocore.exceptions import BotoCoreError, ClientError

        if not isinstance(error, BotoCoreError | ClientError | ValueError | RuntimeError | OSError):
            raise
        raise kind(f"cannot {doing}: {' '.join(str(error).split())}") from None


def new_session(profile: str | None, region: str | None = None) -> Any:
    """With a region, roles are assumed at that region's STS. Many networks cannot reach the global one."""
    import botocore.session

    session = botocore.session.Session(profile=profile)
    if region:
        session.set_config_variable("region", region)
    return session


def session_if_needed(profile: str | None) -> Any:
    """None where the environment says all that there is to know, which saves 0.2 s of imports."""
    return None if is_environment_enough(profile) else new_session(profile)


def is_environment_enough(profile: str | None) -> bool:
    """Whether it has keys, and there is no profile, file or other variable that botocore would read."""
    given = {name for name in os.environ if name.startswith("AWS_")}
    has_keys = os.getenv("AWS_ACCESS_KEY_ID") and os.getenv("AWS_SECRET_ACCESS_KEY")
    has_files = any(
        os.path.exists(os.path.expanduser(f"~/.aws/{name}")) for name in ("config", "credentials")
    )
    return bool(has_keys) and given <= _PLAIN_VARIABLES and not (has_files or profile)


def _from_environment(bucket: str, access: Access, options: Options) -> Endpoint | None:
    """None if it takes botocore to find the region or the address."""
    custom = access.endpoint_url or os.getenv("AWS_ENDPOINT_URL") or None
    if custom:
        _check_url(custom)
        custom = custom.rstrip("/")
    region = access.region or os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")
    if not (region and (url := plain_address(bucket, region, custom))):
        return None
    verify = not options.no_verify_ssl and _ca_bundle(os.getenv("AWS_CA_BUNDLE"), options)
    return Endpoint(bucket, url, region, custom, None, verify, _ATTEMPTS, None, None, proxy=proxy_for(url))


def plain_address(bucket: str, region: str, custom: str | None) -> str | None:
    """The URL of an ordinary bucket under default settings. botocore's rules give the same, but load slowly."""
    if ":" in bucket or "--" in bucket:
        return None
    if custom:
        return f"{custom}/{bucket}"
    if re.fullmatch("[a-z0-9][a-z0-9-]{1,61}[a-z0-9]", bucket) and re.fullmatch(_COMMERCIAL_REGION, region):
        return f"https://{bucket}.s3.{'' if region == 'us-east-1' else region + '.'}amazonaws.com"
    return None


def resolve(session: Any, bucket: str, access: Access, options: Options) -> Endpoint:
    """Also sets the session's region. Sends nothing to S3. `session` is from `session_if_needed`."""
    with failing_as(UsageError, "read the AWS configuration"):
        if session is None and (endpoint := _from_environment(bucket, access, options)):
            return endpoint
        session = session or new_session(access.profile)
        configured = session.get_config_variable
        s3_settings = configured("s3") or {}
        custom = access.endpoint_url or _configured_url(session)
        if custom:
            _check_url(custom)
            custom = custom.rstrip("/")
        region = access.region or _default_region(session, on_aws=not custom)
        session.set_config_variable("region", region)
        url, signing_name = plain_address(bucket, region, custom), "s3"
        if not (url and _addresses_by_default(session, custom)):
            url, signing_name, region = address_by_rules(session, bucket, custom)
        sizes = (s3_settings.get(name) for name in ("multipart_chunksize", "multipart_threshold"))
        part_size, threshold = (size and parse_size(size) for size in sizes)
        return Endpoint(
            bucket,
            url,
            region,
            custom,
            access.profile,
            verify=not options.no_verify_ssl and _ca_bundle(configured("ca_bundle"), options),
            attempts=max(1, int(configured("max_attempts") or _ATTEMPTS)),
            part_size=part_size,
            threshold=threshold,
            signing_name=signing_name,
            proxy=proxy_for(url),
            checksums_when_required=configured("request_checksum_calculation").lower() == "when_required",
            signs_payload=str(s3_settings.get("payload_signing_enabled")).lower() == "true",
        )


def _addresses_by_default(session: Any, custom: str | None) -> bool:
    s3_settings = session.get_config_variable("s3") or {}
    if custom:
        return s3_settings.get("addressing_style") != "virtual"
    general = map(session.get_config_variable, ("use_fips_endpoint", "use_dualstack_endpoint"))
    return not any(general) and not any("endpoint" in name or "addressing" in name for name in s3_settings)


def max_bandwidth(profile: str | None) -> int:
    """In bytes a second, or 0. The AWS CLI takes bytes, or a rate such as 50MB/s or, in bits, 400Mb/s."""
    if is_environment_enough(profile):
        return 0
    with failing_as(UsageError, "read the AWS configuration"):
        text = (new_session(profile).get_config_variable("s3") or {}).get("max_bandwidth", "0").strip()
    try:
        return parse_size(text.removesuffix("/s")) // (8 if text.endswith("b/s") else 1)
    except UsageError:
        raise UsageError(
            f"the AWS profile's max_bandwidth, {text!r}, is no rate; write it like 50MB/s"
        ) from None


def proxy_for(url: str) -> str | None:
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from botocore.httpsession import ProxyConfiguration
    from botocore.utils import get_environ_proxies

    return ProxyConfiguration(get_environ_proxies(url)).proxy_url_for(url) or None


def _default_region(session: Any, on_aws: bool) -> str:
    """botocore leaves AWS_REGION and the instance's region to its caller."""
    from botocore.utils import IMDSRegionProvider

    region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    return region or (on_aws and IMDSRegionProvider(session).provide()) or "us-east-1"


def _ca_bundle(configured: str | None, options: Options) -> str | bool:
    """botocore reads the last of these only inside its own clients."""
    path = options.ca_bundle or configured or os.getenv("REQUESTS_CA_BUNDLE")
    if path and not os.path.isfile(path):
        raise UsageError(f"the CA bundle {path} does not exist, or is not a file")
    return path or True


def _configured_url(session: Any) -> str | None:
    from botocore.configprovider import ConfiguredEndpointProvider

    if session.get_config_variable("ignore_configured_endpoint_urls"):
        return None
    provider = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3")
    return provider.provide() or None


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.port == 0:
        raise UsageError("the endpoint must be a URL like https://host or http://host:9000")


def address_by_rules(session: Any, bucket: str, custom: str | None) -> tuple[str, str, str]:
    """The bucket's URL, and the service name and the region to sign for.

    botocore has no call that gives these. So it signs a request with made-up keys, and its `before-send`
    event answers in the server's place. A copy is the one request that needs no directory bucket's session.
    """
    from botocore.awsrequest import AWSResponse
    from botocore.config import Config
    from urllib3 import HTTPResponse

    if re.match("arn:[^:]*:s3::", bucket):
        raise UsageError(
            f"{bucket} is a multi-region access point, which efsync cannot sign for; name one of its buckets"
        )
    requests = []

    def answer(request: Any, **_: object) -> Any:
        requests.append(request)
        return AWSResponse(request.url, 200, {}, HTTPResponse(BytesIO(b"<Done/>"), preload_content=False))

    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    client = session.create_client("s3", endpoint_url=custom, config=Config(signature_version="s3v4"), **keys)
    client.meta.events.register("before-send.s3.CopyObject", answer)
    client.copy_object(Bucket=bucket, Key="key", CopySource="bucket/key")
    _, _, region, service, _ = requests[0].headers["Authorization"].decode().split("/")
    return requests[0].url.removesuffix("/key"), service, region
