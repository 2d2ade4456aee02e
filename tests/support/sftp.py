"""OpenSSH's server on loopback, serving this machine's files to the current user."""

import contextlib
import getpass
import os
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import paramiko
import pytest

from tests.support import needs
from tests.support.command import wait_until

PASSPHRASE = "open/sesame@9"


@dataclass(frozen=True)
class SftpServer:
    port: int
    folder: Path
    pid: int

    def url(self, path, password=""):
        return f"sftp://{getpass.getuser()}{password and ':' + password}@127.0.0.1:{self.port}{path}"

    def options(self, key="key", policy="auto_add"):
        """`locked` is the same key behind PASSPHRASE; `host` is one that may not log in."""
        login = [f"key_filename={self.folder / key}", "look_for_keys=false", "allow_agent=false"]
        return login + [f"host_key_policy={policy}"] * bool(policy)

    def flags(self, key="key", policy="auto_add"):
        return [f"--storage-option={option}" for option in self.options(key, policy)]

    def trust(self, home, key="host"):
        (home / ".ssh").mkdir(exist_ok=True)
        public = (self.folder / f"{key}.pub").read_text()
        (home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{self.port} {public}")


def _skip_if_account_is_barred(port, log):
    """sshd lets no key into a locked account, and says so at the first attempt to log in."""
    with paramiko.Transport(("127.0.0.1", port)) as transport:
        transport.start_client()
        with contextlib.suppress(paramiko.AuthenticationException):
            transport.auth_none(getpass.getuser())
    for line in log.read_text().splitlines():
        if " not allowed " in line:
            pytest.skip(f"needs an account that sshd lets in: {line}")


@contextlib.contextmanager
def sftp_server(subsystem="internal-sftp", prefix=(), certified_as=()):
    """`certified_as` are ssh-keygen's flags for a host certificate, which the key `key` signs."""
    sshd, keygen = needs.program("sshd"), needs.program("ssh-keygen")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # Its service would make this.
    with tempfile.TemporaryDirectory(prefix="efsync-sshd-") as name, socket.socket() as probe:
        folder = Path(name)
        for key, passphrase in (("host", ""), ("key", ""), ("locked", PASSPHRASE)):
            make = [keygen, "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", folder / key]
            subprocess.run(make, check=True)
        (folder / "allowed").write_text(
            (folder / "key.pub").read_text() + (folder / "locked.pub").read_text()
        )
        if certified_as:
            sign = [keygen, "-q", "-s", folder / "key", "-I", "test", *certified_as, folder / "host.pub"]
            subprocess.run(sign, check=True)
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Held, so that only sshd gets the port.
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/allowed\n"
            f"Subsystem sftp {subsystem}\nForceCommand {subsystem}\nDisableForwarding yes\n"
            "PasswordAuthentication no\nStrictModes no\nUsePAM no\nPidFile none\n"
            + f"HostCertificate {folder}/host-cert.pub\n"
            * bool(certified_as)
        )
        log = folder / "log"
        log.touch()
        process = subprocess.Popen([*prefix, sshd, "-D", "-f", folder / "config", "-E", log], process_group=0)
        try:
            wait_until(lambda: "Server listening" in log.read_text() or process.poll() is not None, "sshd")
            assert process.poll() is None, log.read_text()
            _skip_if_account_is_barred(port, log)
            yield SftpServer(port, folder, process.pid)
        finally:
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def sftp():
    with sftp_server() as server:
        yield server
