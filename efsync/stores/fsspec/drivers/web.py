"""HTTP, read-only. A URL that ends in / is a directory, and the links on its page are its entries."""

import errno
import os
from html.parser import HTMLParser
from importlib import import_module
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit

import fsspec

from efsync.core.errors import ItemError
from efsync.core.model import Entry, Kind, Times
from efsync.core.quantities import MIB
from efsync.stores.fsspec.arguments import for_protocol
from efsync.stores.fsspec.drivers.base import Cursor, Driver, Target
from efsync.stores.fsspec.drivers.generic import entry_from

aiohttp = import_module("aiohttp")

_DIRECTORY = Entry("", Kind.DIRECTORY, times=Times.UPLOADED)
_SAFE = "/%:@!$&'()*+,;=?"


def _decoded(path: str) -> str:
    return os.fsdecode(unquote_to_bytes(os.fsencode(path)))


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found += [value for name, value in attrs if (tag, name) == ("a", "href") and value]


def keys_on_page(page: str, url: str) -> set[str]:
    """Links to what lies directly in the directory. Sort orders, parents and other sites are none."""
    links, base, keys = _Links(), urlsplit(url), set()
    links.feed(page.replace("<![", "<!"))  # html.parser asserts on a malformed marked section
    for link in links.found:
        try:
            parts = urlsplit(urljoin(url, link))
        except ValueError:
            continue
        above, _, name = _decoded(parts.path).removesuffix("/").rpartition("/")
        same_site = parts.netloc.rpartition("@")[2] == base.netloc.rpartition("@")[2]
        if same_site and name and above == _decoded(base.path).removesuffix("/"):
            keys.add(name + "/" * parts.path.endswith("/"))
    return {key for key in keys if key + "/" not in keys}


class _Download(Cursor):
    def __init__(self, driver: "WebDriver", path: str) -> None:
        super().__init__(None)
        self._driver = driver
        self._path = path
        self._position = 0
        self._has_ranges = True

    def read_into(self, view: memoryview, offset: int) -> int:
        if self.file is None or offset < self._position or (offset > self._position and self._has_ranges):
            self.close()
            self.file = self._driver.get(self._path, {"Range": f"bytes={offset}-"} if offset else {})
            reply = self.file.r
            if reply.status == 206 and not reply.headers.get("Content-Range", "").startswith(
                f"bytes {offset}-"
            ):
                raise ItemError("the server sent another range than was asked for")
            self._position = offset if reply.status == 206 else 0
            self._has_ranges = self._position == offset
        while self._position < offset:
            if not (skipped := len(self.file.read(min(MIB, offset - self._position)))):
                return 0
            self._position += skipped
        filled = self.read_on(view)
        self._position += filled
        return filled

    def close(self) -> None:
        if self.file is not None:
            self.file.close()


class WebDriver(Driver):
    def __init__(self, target: Target) -> None:
        self._url = target.url
        self.root = _decoded(target.url.path) or "/"
        arguments = for_protocol(target.arguments, target.url.protocol)
        self._headers = {**arguments.get("headers", {}), "Accept-Encoding": "identity"}
        # aiohttp would end any download after five minutes, and unpack a .gz that is served as encoded.
        timeout = aiohttp.ClientTimeout(sock_connect=target.timeout, sock_read=target.timeout)
        client = {"timeout": timeout, "trust_env": True, "auto_decompress": False}
        arguments["client_kwargs"] = client | arguments.get("client_kwargs", {})
        self._fs = fsspec.filesystem("http", **arguments, encoded=True, skip_instance_cache=True)

    def _address(self, path: str) -> str:
        # The URL itself goes as it was given, as a signature may cover its spelling.
        spelled = quote(os.fsencode(self._url.path), _SAFE) if path == self.root else quote(os.fsencode(path))
        return str(self._url._replace(path=spelled or "/", query=quote(os.fsencode(self._url.query), _SAFE)))

    def get(self, path: str, headers: dict[str, str]) -> Any:
        try:
            # Given a size, the driver does not ask for it.
            return self._fs.open(self._address(path), block_size=0, size=1, headers=self._headers | headers)
        except aiohttp.ClientResponseError as error:
            raise _refusal(error) from None

    def stat(self, path: str, follow: bool = False) -> Entry:
        try:
            info = self._fs.info(self._address(path))
        except FileNotFoundError as error:  # the driver's word for every failure
            cause = error.__cause__ or error
            raise (_refusal(cause) if isinstance(cause, aiohttp.ClientResponseError) else cause) from None
        is_page = urlsplit(info.get("url", path)).path.endswith("/") and info.get("mimetype") == "text/html"
        return _DIRECTORY if is_page else entry_from(info)

    def list(self, path: str) -> dict[str, Entry | None]:
        path = path.rstrip("/") + "/"
        with self.get(path, {}) as reply:
            keys = keys_on_page(os.fsdecode(reply.read()), self._address(path))
        return {key: _DIRECTORY if key.endswith("/") else None for key in keys}

    def open(self, path: str, size: int) -> Cursor:
        return _Download(self, path)

    def is_lost(self, error: Exception) -> bool:
        broken = isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError)
        return broken or super().is_lost(error)


def _refusal(error: Any) -> Exception:
    text = f"the server answered {error.status} {error.message}"
    if error.status in (404, 410):
        return FileNotFoundError(errno.ENOENT, text)
    return ConnectionError(text) if error.status in (429, 500, 502, 503, 504) else ItemError(text)
