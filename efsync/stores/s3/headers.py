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
REDIRECT = "x-amz-website-redirect-location"
_CLASS, _ENCRYPTION = "x-amz-storage-class", "x-amz-server-side-encryption"
_KMS_KEY, _BUCKET_KEY = _ENCRYPTION + "-aws-kms-key-id", _ENCRYPTION + "-bucket-key-enabled"
# Python's table lacks these or differs between versions, and a slim container has no /etc/mime.types.
_WEB_TYPES = {
    "apng": "image/apng", "avif": "image/avif", "webp": "image/webp", "svg": "image/svg+xml",
    "ico": "image/vnd.microsoft.icon", "heic": "image/heic", "jxl": "image/jxl", "bmp": "image/bmp",
    "woff": "font/woff", "woff2": "font/woff2", "ttf": "font/ttf", "otf": "font/otf",
    "eot": "application/vnd.ms-fontobject",
    "js": "text/javascript", "mjs": "text/javascript", "map": "application/json", "wasm": "application/wasm",
    "webmanifest": "application/manifest+json", "jsonld": "application/ld+json", "geojson": "application/geo+json",
    "xml": "application/xml", "xhtml": "application/xhtml+xml", "rss": "application/rss+xml",
    "atom": "application/atom+xml", "yaml": "application/yaml", "yml": "application/yaml",
    "md": "text/markdown", "vtt": "text/vtt", "ics": "text/calendar", "epub": "application/epub+zip",
    "m4a": "audio/mp4", "ogg": "audio/ogg", "flac": "audio/flac", "wav": "audio/wav", "ogv": "video/ogg",
    "m3u8": "application/vnd.apple.mpegurl", "mpd": "application/dash+xml", "ts": "video/mp2t",
    "gz": "application/gzip",  # by the last ending alone: a.tar.gz is not served as a tar file
}  # fmt: skip


def _present(headers: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if value}


def storage_headers(options: Options) -> dict[str, str]:
    """The class, encryption and ACL that the flags ask for."""
    sse = options.sse or ("aws:kms" if options.sse_kms_key_id else None)
    return _present(
        {
            _CLASS: options.storage_class,
            _ENCRYPTION: sse,
            _KMS_KEY: options.sse_kms_key_id,
            "x-amz-acl": options.acl,
        }
    )


def storage_class_of(headers: Mapping[str, str]) -> dict[str, str]:
    return _present({_CLASS: headers.get(_CLASS)})


def encryption_of(headers: Mapping[str, str]) -> dict[str, str]:
    return _present({name: headers.get(name) for name in (_ENCRYPTION, _KMS_KEY, _BUCKET_KEY)})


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
    return _WEB_TYPES.get(ending) or mimetypes.guess_type("x." + ending)[0]


def tagging_header(tags: Mapping[str, str]) -> dict[str, str]:
    return {"x-amz-tagging": urlencode(tags, quote_via=quote)} if tags else {}
