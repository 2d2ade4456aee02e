"""S3 servers on loopback, as context managers that need no pytest.

moto is a Python package and checks neither signatures nor checksums. MinIO checks both. SeaweedFS is a
third implementation, with habits of its own.
"""

import contextlib
import datetime
import http.client
import ipaddress
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import boto3
from botocore.config import Config
from botocore.handlers import add_expect_header
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

LOOPBACK = "127.0.0.1"
START_SECONDS = 90
# Without a module named crc32c, moto stores a CRC32 and calls it a CRC32C. awscrt has the function.
RUN_MOTO = """
import sys, awscrt.checksums, moto.server
sys.modules["crc32c"] = awscrt.checksums
moto.server.main()
"""


@dataclass(frozen=True)
class Server:
    url: str
    ca_bundle: str | None = None
    access_key: str = "efsync-test"
    secret_key: str = "efsync-test-secret"
    region: str = "us-east-1"

    def environment(self):
        """The variables that point any AWS client at this server and at nothing else."""
        variables = {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        if self.ca_bundle:
            variables["AWS_CA_BUNDLE"] = self.ca_bundle
        return variables

    def client(self):
        """A boto3 client that adds no checksum unless asked, so a test decides what an object has."""
        client = boto3.client(
            "s3",
            endpoint_url=self.url,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            region_name=self.region,
            verify=self.ca_bundle,
            config=Config(
                s3={"addressing_style": "path"},
                proxies={},
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        )
        # After an empty PUT with "Expect: 100-continue", MinIO holds up the next request for 30 seconds.
        client.meta.events.unregister("before-call.s3", add_expect_header)
        return client


@contextlib.contextmanager
def moto_server():
    with tempfile.TemporaryDirectory(prefix="efsync-moto-") as folder, reserved_port() as port:
        server = Server(f"http://{LOOPBACK}:{port}")
        command = [sys.executable, "-c", RUN_MOTO, "--host", LOOPBACK, "--port", str(port)]
        with _running(command, {"TMPDIR": folder}, Path(folder), server, "/"):
            yield server


@contextlib.contextmanager
def minio_server(tls=False, parent=None, compress=False):
    """Run the `minio` on PATH, with its data in a temporary folder below `parent`."""
    with tempfile.TemporaryDirectory(prefix="efsync-minio-", dir=parent) as name, reserved_port() as port:
        folder = Path(name)
        certificates = folder / "certificates"
        certificates.mkdir()
        ca_bundle = str(issue_certificate(certificates)) if tls else None
        server = Server(f"{'https' if tls else 'http'}://{LOOPBACK}:{port}", ca_bundle)
        command = ["minio", "server", "--quiet", "--address", f"{LOOPBACK}:{port}"]
        command += ["--certs-dir", str(certificates), str(folder / "data")]
        variables = {
            "HOME": name,
            "MINIO_ROOT_USER": server.access_key,
            "MINIO_ROOT_PASSWORD": server.secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "on",  # Otherwise it sets gigabytes aside at the start.
        }
        if compress:
            variables |= {"MINIO_COMPRESSION_ENABLE": "on", "MINIO_COMPRESSION_MIME_TYPES": "*"}
        with _running(command, variables, folder, server, "/minio/health/cluster"):
            yield server


@contextlib.contextmanager
def seaweedfs_server():
    """Run the `weed` on PATH: its master, volume server, filer and S3 gateway, all on loopback."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="efsync-weed-")))
        ports = {
            f"{part}.port{kind}": stack.enter_context(reserved_port())
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        server = Server(f"http://{LOOPBACK}:{ports['s3.port']}")
        settings = ports | {
            "ip": LOOPBACK,
            "dir": folder,
            "master.telemetry": "false",
            "master.peers": "none",  # Otherwise it waits for an election.
            "master.volumeSizeLimitMB": 64,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "s3.port.iceberg": 0,
            "s3.localSocket": folder / "s3.sock",
            "filer.localSocket": folder / "filer.sock",
        }
        command = ["weed", f"-logdir={folder}", "server", "-s3"]
        command += [f"-{name}={value}" for name, value in settings.items()]
        keys = {"AWS_ACCESS_KEY_ID": server.access_key, "AWS_SECRET_ACCESS_KEY": server.secret_key}
        with _running(command, {"HOME": str(folder), **keys}, folder, server, "/healthz"):
            yield server


@contextlib.contextmanager
def dead_server():
    """An endpoint that refuses connections. Its port is held, so no one else can listen there."""
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield Server(f"http://{LOOPBACK}:{held.getsockname()[1]}")


@contextlib.contextmanager
def reserved_port():
    """Bound but not listening: the kernel gives it to no one else, and a server may still ask for it."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind((LOOPBACK, 0))
        yield held.getsockname()[1]


@contextlib.contextmanager
def _running(command, variables, folder, server, health_path):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "MINIO_"))}
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**inherited, "AWS_EC2_METADATA_DISABLED": "true", **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,  # Ctrl-C must not take the server from a client that is cleaning up.
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(server, health_path):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{' '.join(command)} did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield
    finally:
        process.kill()
        process.wait()


def _answers(server, path):
    address = urlsplit(server.url).netloc
    if server.ca_bundle:
        context = ssl.create_default_context(cafile=server.ca_bundle)
        connection = http.client.HTTPSConnection(address, timeout=START_SECONDS, context=context)
    else:
        connection = http.client.HTTPConnection(address, timeout=START_SECONDS)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False


def issue_certificate(folder):
    """Write a certificate for 127.0.0.1 under MinIO's file names; return its new authority's."""
    authority_key, server_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer, now = "efsync test authority", datetime.datetime.now(datetime.UTC)

    def signed(subject, key, *extensions):
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(hours=1),
            not_valid_after=now + datetime.timedelta(days=2),
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
        )
        for extension in extensions + identifiers:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(Encoding.PEM)

    signs_certificates = x509.KeyUsage(*[False] * 5, True, True, False, False)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK))])
    authority = folder / "authority.pem"
    authority.write_bytes(signed(issuer, authority_key, x509.BasicConstraints(True, 0), signs_certificates))
    (folder / "public.crt").write_bytes(signed(LOOPBACK, server_key, address))
    (folder / "private.key").write_bytes(
        server_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    return authority
