"""Checks an SSH server's key against the known_hosts files, as OpenSSH reads them.

paramiko's own reader knows no wildcards, @cert-authority or @revoked, and fails on a file that has them.
"""

import os
import re
import shlex
import time
from base64 import b64encode
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from efsync.core.errors import FatalError, UsageError

paramiko = import_module("paramiko")
serialization = import_module("cryptography.hazmat.primitives.serialization")  # paramiko depends on it

_FILES = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_LINE = re.compile(r"^[ \t]*(?:@(\S+)[ \t]+)?([^#@\s]\S*)[ \t]+(\S+)[ \t]+(\S+)", re.M)
_POLICIES = ("reject", "warning", "auto_add")
_SSH_PORT = 22


class _Known(NamedTuple):
    marker: str  # cert-authority, revoked, or empty for the host's own key
    hosts: str
    key_type: str
    key: str  # base64

    def is_for(self, name: str) -> bool:
        if self.hosts.startswith("|1|"):
            with suppress(ValueError, AssertionError):  # paramiko asserts the length of the salt
                return bool(paramiko.HostKeys.hash_host(name, self.hosts) == self.hosts)
            return False
        patterns = self.hosts.lower().replace("[", "[[]").split(",")
        matching = [pattern for pattern in patterns if fnmatchcase(name, pattern.removeprefix("!"))]
        return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def _known_hosts() -> list[_Known]:
    found: list[_Known] = []
    for file in _FILES:
        with suppress(OSError):
            text = Path(os.path.expanduser(file)).read_text("utf-8-sig", "replace")
            found += map(_Known._make, _LINE.findall(text))
    return found


class HostCheck:
    """Give `transport` to SSHClient.connect as its transport_factory. It checks the key before any login."""

    def __init__(self, host: str, port: int | None, policy: str | None) -> None:
        if policy not in (None, *_POLICIES):
            raise UsageError(f"--storage-option host_key_policy is one of {', '.join(_POLICIES)}")
        self.warning = ""
        self._host, self._port, self._policy = host.lower(), int(port or _SSH_PORT), policy or "reject"
        self._name = self._host if self._port == _SSH_PORT else f"[{self._host}]:{self._port}"
        known = _known_hosts()
        self._own = [line for line in known if line.is_for(self._name)]
        # As in ssh, a line without a port can vouch for any port, but contradicts none.
        self._lines = self._own + [line for line in known if line.is_for(self._host)]

    def transport(self, sock: Any, **arguments: Any) -> Any:
        check = self._check

        class CheckedTransport(paramiko.Transport):  # type: ignore[misc,name-defined]
            def start_client(self, event: Any = None, timeout: float | None = None) -> None:
                super().start_client(timeout=timeout)
                check(self.get_remote_server_key())

        transport = CheckedTransport(sock, **arguments)
        security = transport.get_security_options()
        security.key_types = self._preferred(security.key_types)
        return transport

    def _preferred(self, key_types: tuple[str, ...]) -> list[str]:
        """A server has several keys. Ask first for one that known_hosts can vouch for."""
        known = [line.key_type for line in self._lines if not line.marker]
        first = [name for name in key_types if ("ssh-rsa" if "rsa" in name else name) in known]
        if self._keys("cert-authority"):
            first = [f"{name}-cert-v01@openssh.com" for name in key_types] + first
        return list(dict.fromkeys([*first, *key_types]))

    def _keys(self, marker: str) -> set[str]:
        return {line.key for line in self._lines if line.marker == marker}

    def _check(self, key: Any) -> None:
        subject = f"the host key of {self._name} ({key.fingerprint})"
        authority = self._authority_of(key)
        if self._keys("revoked") & {key.get_base64(), authority}:
            raise FatalError(f"{subject} is revoked in known_hosts")
        if key.get_base64() in self._keys("") or authority in self._keys("cert-authority"):
            return
        if any(not line.marker for line in self._own):
            raise FatalError(f"{subject} does not match the one in known_hosts; ask the host's owner why")
        unknown = f"{subject} is not in ~/.ssh/known_hosts"
        if self._keys("cert-authority"):
            unknown += ", and has no valid certificate from a @cert-authority there"
        if self._policy == "reject":
            port = f"-p {self._port} " * (self._port != _SSH_PORT)
            raise FatalError(
                f"{unknown}; if that is the right key, add it with: "
                f"ssh-keyscan {port}{shlex.quote(self._host)} >> ~/.ssh/known_hosts"
            )
        if self._policy == "warning":
            self.warning = f"{unknown}, so it was not checked"

    def _authority_of(self, key: Any) -> str | None:
        """The key that signed the host's certificate, if that is valid for this host now."""
        if not key.public_blob:
            return None
        errors = import_module("cryptography.exceptions")
        try:
            blob = key.public_blob
            certificate = serialization.load_ssh_public_identity(
                blob.key_type.encode() + b" " + b64encode(blob.key_blob)
            )
            certificate.verify_cert_signature()
        except (ValueError, errors.InvalidSignature, errors.UnsupportedAlgorithm):
            return None
        if not (
            certificate.type is serialization.SSHCertificateType.HOST
            and certificate.valid_after <= time.time() < certificate.valid_before
            and self._host.encode() in certificate.valid_principals
            and not certificate.critical_options
        ):
            return None
        line = certificate.signature_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        )
        return str(line.split()[1], "ascii")
