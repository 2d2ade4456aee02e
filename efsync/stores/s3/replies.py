"""Reads what an S3 server answers. Anything that does not parse is a BadReply."""

import os
from datetime import UTC, datetime
from functools import lru_cache
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from efsync.core.errors import Denied, FatalError, ItemError
from efsync.stores.s3.transport import Response

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
EXPIRED = {"ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired", "InvalidToken"}
_THROTTLED = {"SlowDown", "Throttling", "ThrottlingException", "RequestLimitExceeded", "TooManyRequests"}
_TRANSIENT = {
    *("InternalError", "ServiceUnavailable", "RequestTimeout", "IncompleteBody", "OperationAborted"),
    *("BadDigest", "XAmzContentChecksumMismatch", "ConditionalRequestConflict"),
}
_FATAL = {
    "NoSuchBucket": "the bucket {bucket} does not exist; check its name, and the endpoint",
    "InvalidBucketName": "{bucket} is not a valid bucket name",
    "InvalidAccessKeyId": "the server does not know the access key; check your credentials or --profile",
    "SignatureDoesNotMatch": "the server rejects the signature; check the secret key in your credentials",
    "RequestTimeTooSkewed": "this machine's clock is too far from the server's; set it and run again",
    "XMinioStorageFull": "the server's disk is full",
    **dict.fromkeys(EXPIRED, "the credentials have expired and cannot be refreshed; renew them, run again"),
}


class BadReply(ItemError):
    pass


class S3Error(ItemError):
    """A request that the server refused."""

    def __init__(self, text: str, status: int = 0, code: str = "", region: str = "") -> None:
        super().__init__(text)
        self.status = status
        self.code = code
        self.region = region  # where the bucket really is, if that was the trouble

    @property
    def throttled(self) -> bool:
        return self.status in (429, 503) or self.code in _THROTTLED

    @property
    def transient(self) -> bool:
        return self.throttled or self.status in (200, 408, 500, 502, 504) or self.code in _TRANSIENT

    def escalated(self, bucket: str) -> Exception:
        """A FatalError if every other request would fail the same way."""
        if self.code in _FATAL or self.status == 507:
            return FatalError(_FATAL.get(self.code, _FATAL["XMinioStorageFull"]).format(bucket=bucket))
        return self


class S3Denied(S3Error, Denied):
    pass


def refusal(operation: str, response: Response) -> S3Error:
    try:
        root = document(response.body, "Error")
    except BadReply:
        root = Element("Error")
    status, code = response.status, (root.findtext("Code") or "")[:80]
    region = response.headers.get("x-amz-bucket-region") or root.findtext("Region") or ""
    if code == "InvalidObjectState":
        text = "it is archived; restore it first (aws s3api restore-object), then run again"
        return S3Error(text, status, code)
    if status == 403 and code in ("", "AccessDenied"):
        text = f"access denied for {operation}; check the permissions of your credentials and the bucket"
        return S3Denied(text, status, code)
    message = " ".join((root.findtext("Message") or "").split())[:300]
    text = f"{operation} failed with {code or f'HTTP {status}'}" + (f": {message}" if message else "")
    return S3Error(text, status, code, region if status in (301, 307, 400) else "")


def document(body: bytes, tag: str) -> Element:
    """The root element, which must be `tag`, with S3's namespace taken off."""
    plain = body.lstrip().replace(b' xmlns="http://s3.amazonaws.com/doc/2006-03-01/"', b"", 1)
    try:
        if b"<!DOCTYPE" in plain or b"\0" in plain:  # UTF-16 would hide the first
            raise ValueError
        root = ElementTree.fromstring(plain)
    except (ElementTree.ParseError, ValueError, LookupError):
        raise BadReply(f"the server's reply is not S3's XML (expected {tag})") from None
    if root.tag.startswith("{"):
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
    if not root.tag.startswith(tag):
        raise BadReply(f"the server answered with {root.tag[:60]}, not {tag}")
    return root


def text_of(element: Element, tag: str) -> str:
    text = element.findtext(tag)
    if not text:
        raise BadReply(f"the server's reply lacks {tag}")
    return text


def number(text: str | None) -> int:
    if not (text and text.isascii() and text.isdigit() and len(text) < 20):
        raise BadReply(f"the server's reply has {text!r:.40} where a number belongs")
    return int(text)


def is_truncated(root: Element) -> bool:
    flag = text_of(root, "IsTruncated").lower()
    if flag not in ("true", "false"):
        raise BadReply("the server's reply does not say if the listing is complete")
    return flag == "true"


def key_of(text: str, url_encoded: bool) -> str:
    """A key as a path: its UTF-8 bytes, decoded as this system decodes names."""
    if url_encoded and ("%" in text or "+" in text):
        return os.fsdecode(unquote_to_bytes(text.replace("+", " ")))
    return text if text.isascii() else os.fsdecode(text.encode())


def etag_of(text: str | None) -> str:
    etag = (text or "").strip('"')
    if not (etag.isascii() and etag.isprintable()):
        raise BadReply("the server's reply has a malformed ETag")
    return etag


def iso_time(text: str | None) -> float | None:
    try:
        moment = datetime.fromisoformat(text or "")
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None


@lru_cache(maxsize=256)
def http_time(text: str | None) -> float | None:
    try:
        _, day, month, year, clock, _ = (text or "").split()
        hour, minute, second = map(int, clock.split(":"))
        return datetime(
            int(year), _MONTHS.index(month) + 1, int(day), hour, minute, second, 0, UTC
        ).timestamp()
    except (ValueError, OverflowError):
        return None
