"""Which servers the transports trust, with certificates made as people make them."""

import base64
import codecs
import datetime
import socket
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from efsync.core.errors import UsageError
from efsync.stores.s3.transport import CertificateError
from tests.support import needs
from tests.support.wire import GET, native_only, opened, serving

pytestmark = native_only
BY_ADDRESS = "-subj", "/CN=server", "-addext", "subjectAltName=IP:127.0.0.1"


@pytest.fixture
def issue(tmp_path):
    """`issue(name, *flags)` runs `openssl req -x509`, and returns the certificate's file and its key's."""

    def run(name, *flags):
        certificate, key = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        command = [needs.program("openssl"), "req", "-x509", "-nodes", "-out", certificate, "-keyout", key]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", *flags]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    return run


def issued_by(authority):
    return "-CA", authority[0], "-CAkey", authority[1], "-addext", "basicConstraints=critical,CA:FALSE"


def status(identity, verify, host="127.0.0.1"):
    verify = verify if isinstance(verify, bool) else str(verify)
    with (
        serving(identity=identity) as server,
        opened("native", server.url.replace("127.0.0.1", host), verify=verify) as transport,
    ):
        return transport.send(GET, None).status


def test_a_self_signed_certificate_is_trusted_only_from_the_bundle(issue):
    own, twin = issue("own", *BY_ADDRESS), issue("twin", *BY_ADDRESS)
    assert status(own, own[0]) == status(own, False) == 200
    for verify in (True, twin[0]):
        with pytest.raises(CertificateError, match="not trusted"):
            status(own, verify)
    with pytest.raises(CertificateError, match="not valid for localhost"):
        status(own, own[0], "localhost")


def test_a_bundle_may_hold_the_authority_or_the_servers_own_certificate(issue):
    authority = issue("authority", "-subj", "/CN=authority")
    own, sibling = (issue(name, *BY_ADDRESS, *issued_by(authority)) for name in ("own", "sibling"))
    assert status(own, authority[0]) == status(own, own[0]) == 200
    with pytest.raises(CertificateError, match="not trusted"):
        status(own, sibling[0])


def test_the_common_name_counts_only_where_no_other_name_is_listed(issue):
    named = issue("named", "-subj", "/O=Example/CN=localhost")
    assert status(named, named[0], "localhost") == 200
    for flags in (
        ("-subj", "/O=localhost/CN=other"),
        ("-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:other"),
    ):
        wrong = issue("wrong", *flags)
        with pytest.raises(CertificateError, match="not valid for localhost"):
            status(wrong, wrong[0], "localhost")


def test_an_expired_certificate_is_refused_although_the_bundle_holds_it(issue):
    path, key_path = issue("own", *BY_ADDRESS)
    good = x509.load_pem_x509_certificate(path.read_bytes())
    years = (datetime.datetime(year, 1, 1, tzinfo=datetime.UTC) for year in (2001, 2002))
    builder = x509.CertificateBuilder(
        good.issuer, good.subject, good.public_key(), 1, *years, list(good.extensions)
    )
    key = serialization.load_pem_private_key(key_path.read_bytes(), None)
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))

    with pytest.raises(CertificateError, match="expired"):
        status((path, key_path), path)


def test_the_systems_trust_store_is_the_default(issue, monkeypatch):
    own = issue("own", *BY_ADDRESS)
    monkeypatch.setenv("SSL_CERT_FILE", str(own[0]))
    assert status(own, True) == 200


def test_a_bundle_may_be_a_folder_or_saved_on_windows_but_not_empty(issue, tmp_path):
    own, folder = issue("own", *BY_ADDRESS), tmp_path / "folder"
    folder.mkdir()
    (folder / "0123abcd.0").write_bytes(own[0].read_bytes())
    (tmp_path / "windows").write_bytes(codecs.BOM_UTF8 + own[0].read_bytes().replace(b"\n", b"\r\n"))
    assert status(own, folder) == status(own, tmp_path / "windows") == 200
    with pytest.raises(UsageError, match="holds no PEM certificate"):
        status(own, own[1])


@pytest.mark.parametrize("secure_proxy", [False, True])
def test_https_goes_through_a_tunnel_and_is_still_checked(issue, secure_proxy):
    own, stranger = issue("own", *BY_ADDRESS), issue("stranger", *BY_ADDRESS)

    def tunnel(peer):
        port = int(peer.read_request().target.rpartition(":")[2])
        peer.send(b"HTTP/1.1 200 Connected\r\n\r\n")
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            peer.relay(upstream)

    with (
        serving(identity=own) as server,
        serving(identity=stranger) as untrusted,
        serving(tunnel, own if secure_proxy else None) as proxy,
    ):
        settings = {"verify": str(own[0]), "proxy": proxy.url.replace("//", "//me:secret@")}
        with opened("native", server.url, **settings) as transport:
            assert transport.send(GET, None).status == 200
        with opened("native", untrusted.url, **settings) as transport, pytest.raises(CertificateError):
            transport.send(GET, None)

    assert proxy.heard[0].target == server.url.removeprefix("https://")
    assert proxy.heard[0].headers["proxy-authorization"] == "Basic " + base64.b64encode(b"me:secret").decode()
    assert "proxy-authorization" not in server.heard[0].headers
