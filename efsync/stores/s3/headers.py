"""The headers that a new object is created with."""

import mimetypes
from collections.abc import Mapping
from functools import cache
from urllib.parse import quote, urlencode

from efsync.config.options import Options
from efsync.core.model import Entry, Kind
from efsync.stores.s3 import metadata

_CONTENT = {
    *("content-type", "content-encoding", "content-language", "content-disposition"),
    *("cache-control", "expires", "x-amz-website-redirect-location"),
}
_STORAGE = (
    "x-amz-storage-class",
    "x-amz-server-side-encryption",
    "x-amz-server-side-encryption-aws-kms-key-id",
)


def _present(headers: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if value}


def storage_headers(options: Options, earlier: Mapping[str, str] = {}) -> dict[str, str]:
    """Class, encryption and ACL. `earlier` is the object that this one stands in for."""
    sse = options.sse or ("aws:kms" if options.sse_kms_key_id else None)
    asked = dict(zip(_STORAGE, (options.storage_class, sse, options.sse_kms_key_id), strict=True))
    kept = {name: earlier.get(name) for name in (_STORAGE[:1] if sse else _STORAGE)}
    return {**_present(kept), **_present(asked), **_present({"x-amz-acl": options.acl})}


def overrides(options: Options) -> dict[str, str]:
    """The content headers and metadata that the flags ask for."""
    content = {
        "content-type": options.content_type,
        "content-encoding": options.content_encoding,
        "cache-control": options.cache_control,
    }
    return {**_present(content), **{metadata.USER + k.lower(): v for k, v in options.metadata.items()}}


def has_transfer_encoding(headers: Mapping[str, str]) -> bool:
    """Some servers store `aws-chunked`, which only says how the upload was framed. S3 refuses it."""
    return "aws-chunked" in headers.get("content-encoding", "").lower()


def carried_over(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers of an object that its copy gets too."""
    kept = {
        name: text for name, text in headers.items() if name in _CONTENT or name.startswith(metadata.USER)
    }
    if has_transfer_encoding(headers):
        tokens = (token.strip() for token in kept.pop("content-encoding").split(","))
        kept |= _present({"content-encoding": ", ".join(t for t in tokens if t.lower() != "aws-chunked")})
    return kept


def for_file(name: str, entry: Entry) -> dict[str, str]:
    _, dot, ending = name.rpartition(".")
    guessed = _content_type(ending.lower()) if dot and entry.kind is Kind.FILE and len(ending) < 16 else None
    return {"content-type": guessed or "application/octet-stream", **metadata.headers_for(entry)}


@cache
def _content_type(ending: str) -> str | None:
    # By the last ending alone: a.tar.gz is not served as a tar file.
    return "application/gzip" if ending == "gz" else mimetypes.guess_type("x." + ending)[0]


def tagging_header(tags: Mapping[str, str]) -> dict[str, str]:
    return {"x-amz-tagging": urlencode(tags, quote_via=quote)} if tags else {}
