"""Reads what an S3 server answers. Anything that does not parse is a BadReply."""

import os
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from efsync.core.errors import Denied, ItemError
from efsync.stores.s3.transport import Response

# These can fail after the status 200 has been sent, so only the body tells.
_RESULTS = {
    "CompleteMultipartUpload": "CompleteMultipartUploadResult",
    "CopyObject": "CopyObjectResult",
    "UploadPartCopy": "CopyPartResult",
}
_CONTROL_CHARACTER = re.compile(
    rb"&#x0*([0-9a-f]|1[0-9a-f]|fff[ef]);|&#0*([12]?[0-9]|3[01]);|[\1-\10\13\14\16-\37]", re.I
)


class BadReply(ItemError):
    """It is retried, as a gateway or a broken connection may have caused it."""


class S3Error(ItemError):
    """A request that the server refused. refusals.py fills in the facts."""

    operation = code = ""
    status = 0
    reason = ""  # the server's own words
    region = ""  # where the bucket really is, if that was the trouble
    throttled = transient = False


class S3Denied(S3Error, Denied):
    pass


def is_result(operation: str, response: Response) -> bool:
    """For a reply with a good status. False if it holds an Error; BadReply if it is not the result either."""
    if operation in _RESULTS:
        root = document(response.body, ("Error", _RESULTS[operation]))
        return root.tag != "Error" and bool(text_of(root, "ETag"))
    if lacks_etag(operation, response):
        raise BadReply(f"the server's reply to {operation} lacks an ETag")
    return True


def lacks_etag(operation: str, response: Response) -> bool:
    """Then something other than S3, such as a gateway, has answered an upload."""
    return operation in ("PutObject", "UploadPart") and "etag" not in response.headers


def document(body: bytes, tag: str | tuple[str, ...]) -> Element:
    """The root element, which must be `tag`, with S3's namespace taken off."""
    plain = body.lstrip().replace(b' xmlns="http://s3.amazonaws.com/doc/2006-03-01/"', b"", 1)
    expected = tag if isinstance(tag, str) else tag[-1]
    try:
        if b"<!DOCTYPE" in plain or b"\0" in plain:  # UTF-16 would hide the first
            raise ValueError
        try:
            root = ElementTree.fromstring(plain)
        except ElementTree.ParseError:
            root = _parse_with_control_characters(plain)
    except (ElementTree.ParseError, ValueError, LookupError):
        raise BadReply(f"the server's reply is not S3's XML (expected {expected})") from None
    if root.tag.startswith("{"):
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
    if not root.tag.startswith(tag):
        raise BadReply(f"the server answered with {root.tag[:60]}, not {expected}")
    return root


def _parse_with_control_characters(xml: bytes) -> Element:
    """S3 echoes keys with characters that XML forbids. Each passes the parser as a marker and a number."""
    marker = os.urandom(8).hex()

    def hide(found: re.Match[bytes]) -> bytes:
        code = int(found[1], 16) if found[1] else int(found[2]) if found[2] else ord(found[0])
        return f"{marker}{code};".encode()

    root = ElementTree.fromstring(_CONTROL_CHARACTER.sub(hide, xml))
    for element in root.iter():
        if element.text:
            element.text = re.sub(marker + "([0-9]+);", lambda found: chr(int(found[1])), element.text)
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


def is_url_encoded(root: Element) -> bool:
    return root.findtext("EncodingType") == "url"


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
        return parsedate_to_datetime(text or "").replace(tzinfo=UTC).timestamp()
    except (ValueError, OverflowError):
        return None
