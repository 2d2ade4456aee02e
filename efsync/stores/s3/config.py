"""Endpoint, region and credentials, found as the AWS CLI finds them: through botocore."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from efsync.config.options import Options
from efsync.core.errors import FatalError, UsageError
from efsync.core.quantities import parse_size

NO_CREDENTIALS = (
    "no AWS credentials found; run `aws configure` or `aws sso login`, name a --profile, "
    "or use --no-sign-request for a public bucket"
)


class Access(NamedTuple):
    """What the flags say about reaching one side of a run."""

    profile: str | None
    region: str | None
    endpoint_url: str | None

    @classmethod
    def of(cls, options: Options, is_source: bool) -> "Access":
        shared = cls(options.profile, options.region, options.endpoint_url)
        if not is_source:
            return shared
        own = (options.source_profile, options.source_region, options.source_endpoint_url)
        return cls(*(value or fallback for value, fallback in zip(own, shared, strict=True)))


class Endpoint(NamedTuple):
    """All that a worker needs to reach one bucket. It holds no secret."""

    bucket: str
    url: str  # of the bucket, with no slash at the end
    region: str
    custom_url: str | None  # None on AWS itself
    profile: str | None
    verify: str | bool  # or the path of a CA bundle
    attempts: int
    part_size: int | None
    threshold: int | None

    @property
    def is_directory_bucket(self) -> bool:
        return self.bucket.endswith("--x-s3")


class Keys(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None
    renew_at: float

    def __repr__(self) -> str:
        return "Keys(...)"


@contextmanager
def _translated(kind: type[Exception], doing: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError, ValueError, RuntimeError, OSError) as error:
        raise kind(f"cannot {doing}: {' '.join(str(error).split())}") from None


def new_session(profile: str | None) -> Any:
    import botocore.session

    return botocore.session.Session(profile=profile)


def resolve(session: Any, bucket: str, access: Access, options: Options) -> Endpoint:
    with _translated(UsageError, "read the AWS configuration"):
        setting = session.get_config_variable
        profile = session.get_scoped_config()
        s3_block = profile.get("s3") if isinstance(profile.get("s3"), dict) else {}
        region = access.region or os.environ.get("AWS_REGION") or setting("region") or "us-east-1"
        custom = access.endpoint_url or _configured_url(session)
        verify = not options.no_verify_ssl and (options.ca_bundle or setting("ca_bundle") or True)
        if isinstance(verify, str) and not os.path.isfile(verify):
            raise UsageError(f"the CA bundle {verify} does not exist")
        part_size, threshold = (s3_block.get(name) for name in ("multipart_chunksize", "multipart_threshold"))
        if custom:
            _check_url(custom)
        if custom and s3_block.get("addressing_style") != "virtual":
            url = f"{custom.rstrip('/')}/{bucket}"
        else:
            url = _url_by_rules(session, bucket, region, custom)
        return Endpoint(
            bucket,
            url,
            region,
            custom and custom.rstrip("/"),
            access.profile,
            verify,
            max(1, int(setting("max_attempts") or 8)),
            part_size and parse_size(part_size),
            threshold and parse_size(threshold),
        )


def _configured_url(session: Any) -> str | None:
    from botocore.configprovider import ConfiguredEndpointProvider

    if session.get_config_variable("ignore_configured_endpoint_urls"):
        return None
    url: str | None = ConfiguredEndpointProvider(
        session.full_config, session.get_scoped_config(), "s3"
    ).provide()
    return url


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.port == 0:
        raise UsageError("the endpoint must be a URL like https://host or http://host:9000")


def _url_by_rules(session: Any, bucket: str, region: str, custom: str | None) -> str:
    """Lets botocore build a request, and takes its URL before anything is signed or sent."""
    from botocore import UNSIGNED
    from botocore.config import Config

    class Built(Exception):
        pass

    def take_url(params: dict[str, Any], **_: object) -> None:
        raise Built(params["url"])

    client = session.create_client(
        "s3", region, endpoint_url=custom, config=Config(signature_version=UNSIGNED)
    )
    client.meta.events.register_first("before-call.s3.HeadBucket", take_url)
    try:
        client.head_bucket(Bucket=bucket)
    except Built as built:
        return str(built).rstrip("/")
    raise FatalError(f"botocore gave no address for the bucket {bucket}")


class Credentials:
    """Current keys. A worker starts with the orchestrator's, and loads botocore only to renew them."""

    def __init__(self, endpoint: Endpoint, keys: Keys | None = None, session: Any = None) -> None:
        self._endpoint = endpoint
        self._keys = keys
        self._session = session
        self._lock = threading.Lock()

    def current(self) -> Keys:
        with self._lock:
            if self._keys is None or time.time() > self._keys.renew_at:
                with _translated(FatalError, "get AWS credentials"):
                    self._keys = self._fetch()
            return self._keys

    def reject(self, keys: Keys) -> bool:
        """After the server called these keys expired: asks their source anew. False if it has no others."""
        with self._lock:
            if self._keys is keys:
                self._keys = self._session = None
        return self.current()[:3] != keys[:3]

    def _fetch(self) -> Keys:
        self._session = self._session or new_session(self._endpoint.profile)
        source = self._session.get_credentials()
        if source is None:
            raise FatalError(NO_CREDENTIALS)
        if self._endpoint.is_directory_bucket:
            return self._bucket_session()
        frozen, expiry = source.get_frozen_credentials(), getattr(source, "_expiry_time", None)
        return Keys(frozen.access_key, frozen.secret_key, frozen.token, _renewal_time(expiry))

    def _bucket_session(self) -> Keys:
        endpoint = self._endpoint
        client = self._session.create_client(
            "s3", endpoint.region, endpoint_url=endpoint.custom_url, verify=endpoint.verify
        )
        given = client.create_session(Bucket=endpoint.bucket)["Credentials"]
        secrets = given["AccessKeyId"], given["SecretAccessKey"], given["SessionToken"]
        return Keys(*secrets, _renewal_time(given["Expiration"]))


def _renewal_time(expiry: Any) -> float:
    """Ten minutes early, when botocore refreshes too, or half way through a shorter life."""
    if expiry is None:
        return float("inf")
    left = float(expiry.timestamp()) - time.time()
    return time.time() + max(left - 600, left / 2, 1)
