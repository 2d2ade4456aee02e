"""Where a bucket is and what signs its requests, as plain data that a worker uses without botocore."""

from typing import NamedTuple

from efsync.config.options import Options

SECURITY_TOKEN = "x-amz-security-token"
SESSION_TOKEN = "x-amz-s3session-token"  # of a directory bucket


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
    """All that a worker needs to reach one bucket."""

    bucket: str  # its name, or the ARN of an access point
    url: str  # of the bucket, with no slash at the end
    region: str  # that requests are signed for
    custom_url: str | None  # None on AWS itself
    profile: str | None
    verify: str | bool  # or the path of a CA bundle
    attempts: int
    part_size: int | None
    threshold: int | None
    signing_name: str = "s3"
    proxy: str | None = None  # its URL may hold a password, so it never leaves this host
    checksums_when_required: bool = False  # the profile asks for no optional checksum on requests
    signs_payload: bool = False  # the profile asks for each body's SHA-256 in the signature

    @property
    def is_directory_bucket(self) -> bool:
        return self.signing_name == "s3express"

    @property
    def server(self) -> str:
        """The name for it in messages."""
        return self.custom_url or self.url

    @property
    def copy_source(self) -> str:
        """What precedes "/key" in the x-amz-copy-source header."""
        return f"{self.bucket}/object" if self.bucket.startswith("arn:") else f"/{self.bucket}"


class Keys(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None
    renew_at: float  # when to ask their source again; they may be valid for longer
    token_header: str = SECURITY_TOKEN

    def same_as(self, other: "Keys | None") -> bool:
        return other is not None and self[:3] == other[:3]

    def __repr__(self) -> str:
        return "Keys(...)"
