"""Finds the path in an fsspec URL, which may be a chain such as zip://docs::sftp://host/a.zip."""

import os
import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from efsync.config.locations import mask_secrets
from efsync.core.errors import UsageError

ARCHIVES = ("zip", "tar")
WEB = ("http", "https")
SSH = ("sftp", "ssh")
_HOSTS = (*SSH, "ftp", "smb", *WEB)
_LINK_END = re.compile(r"::(?![0-9A-Fa-f:.]*\])")  # not the :: in an IPv6 address


class Url(NamedTuple):
    wrappers: str  # links before the one with the path, such as "simplecache::"
    protocol: str
    authority: str  # user, password, host and port
    path: str
    query: str  # with its "?"
    container: str  # the links after it: where an archive is

    def __str__(self) -> str:
        """With its secrets."""
        chained = f"::{self.container}" if self.container else ""
        return f"{self.wrappers}{self.protocol}://{self.authority}{self.path}{self.query}{chained}"

    @property
    def protocols(self) -> list[str]:
        inner = parse_url(self.container).protocols if "://" in self.container else []
        return [*self.wrappers.split("::")[:-1], self.protocol, *inner]

    def parent(self) -> "Url":
        return self._replace(path="".join(self.path.rstrip("/").rpartition("/")[:2]))

    def child(self, name: str) -> "Url":
        name = quote(os.fsencode(name)) if self.protocol in WEB else name
        above = self.path.rstrip("/") + "/" if self.path or self.authority else ""
        return self._replace(path=above + name)

    def login(self) -> dict[str, str | int]:
        parts = urlsplit(f"//{self.authority}")
        user, password = (unquote(text or "") for text in (parts.username, parts.password))
        found = {"hostname": parts.hostname, "port": parts.port, "username": user, "password": password}
        return {name: value for name, value in found.items() if value}


def parse_url(text: str) -> Url:
    links = _LINK_END.split(text)
    at = next((n for n, link in enumerate(links) if "://" in link or link in ARCHIVES), 0)
    protocol, _, path = links[at].partition("://")
    protocol, authority, query = protocol.lower(), "", ""
    container = "::".join(links[at + 1 :])
    if protocol in WEB:
        path, mark, query = path.partition("#")[0].partition("?")
        query = mark + query
    if protocol in _HOSTS:
        authority, slash, path = path.partition("/")
        path = slash + path
    if container and "://" not in container.removeprefix("file://"):
        container = os.path.abspath(os.path.expanduser(container.removeprefix("file://")))
    url = Url("".join(f"{link}::" for link in links[:at]), protocol, authority, path, query, container)
    try:
        if protocol in _HOSTS and ("hostname" not in url.login() or container):
            raise ValueError
    except ValueError:
        raise UsageError(
            f"{mask_secrets(text)} is not {protocol}://[user[:password]@]host[:port]/path; "
            "percent-encode any of / ? # : [ ] in a password"
        ) from None
    if protocol in ARCHIVES and not container:
        raise UsageError(f"{mask_secrets(text)} names no archive; write {protocol}://[PATH]::ARCHIVE")
    return url
