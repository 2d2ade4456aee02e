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
from tests.support.wire import GET, Peer, native_only, opened, reply, serving

pytestmark = pytest.mark.parametrize("kind", [pytest.param("native", marks=native_only), "boto3"])
BY_ADDRESS = "-subj", "/CN=server", "-addext", "subjectAltName=IP:127.0.0.1"


def openssl(*arguments):
    subprocess.run([needs.program("openssl"), *arguments], check=True, capture_output=True)


@pytest.fixture
def issue(tmp_path):
    """`issue(name, *flags)` runs `openssl req -x509`, and returns the certificate's file and its key's."""

    def run(name, *flags):
        certificate, key = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        new_key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key
        openssl("req", "-x509", "-out", certificate, *new_key, *flags)
        return certificate, key

    return run


def issued_by(authority):
    return "-CA", authority[0], "-CAkey", authority[1], "-addext", "basicConstraints=critical,CA:FALSE"


def tunnel(peer):
    """A proxy that finds every host on loopback."""
    port = int(peer.read_request().target.rpartition(":")[2])
    peer.send(b"HTTP/1.1 200 Connected\r\n\r\n")
    with socket.create_connection(("127.0.0.1", port)) as upstream:
        peer.relay(upstream)


@pytest.fixture
def status(kind):
    def ask(identity, verify, host="127.0.0.1", **fields):
        verify = verify if isinstance(verify, bool) else str(verify)
        with (
            serving(identity=identity) as server,
            opened(kind, server.url.replace("127.0.0.1", host), verify=verify, **fields) as transport,
        ):
            return transport.send(GET, None).status

    return ask


def test_a_self_signed_certificate_is_trusted_only_from_the_bundle(issue, status):
    own, twin = issue("own", *BY_ADDRESS), issue("twin", *BY_ADDRESS)
    assert status(own, own[0]) == status(own, False) == 200
    for verify in (True, twin[0]):
        with pytest.raises(CertificateError, match="not trusted"):
            status(own, verify)
    with pytest.raises(CertificateError, match="not valid for 'localhost'"):
        status(own, own[0], "localhost")


def test_a_bundle_may_hold_the_authority_or_the_servers_own_certificate(issue, status):
    authority = issue("authority", "-subj", "/CN=authority")
    own, sibling = (issue(name, *BY_ADDRESS, *issued_by(authority)) for name in ("own", "sibling"))
    assert status(own, authority[0]) == status(own, own[0]) == 200
    with pytest.raises(CertificateError, match="not trusted"):
        status(own, sibling[0])


def test_the_common_name_counts_only_where_no_other_name_is_listed(issue, status):
    named = issue("named", "-subj", "/O=Example/CN=localhost")
    assert status(named, named[0], "localhost") == 200
    for flags in (
        ("-subj", "/O=localhost/CN=other"),
        ("-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:other"),
    ):
        wrong = issue("wrong", *flags)
        with pytest.raises(CertificateError, match="not valid for 'localhost'"):
            status(wrong, wrong[0], "localhost")


def test_an_authoritys_name_constraints_bind_the_common_name(issue, status):
    limit = "-addext", "nameConstraints=critical,permitted;DNS:example.org"
    authority = issue("authority", "-subj", "/CN=authority", *limit)
    inside, outside = (
        issue(top, "-subj", f"/CN=s3.example.{top}", *issued_by(authority)) for top in ("org", "com")
    )
    with serving(tunnel) as proxy:
        assert status(inside, authority[0], "s3.example.org", proxy=proxy.url) == 200
        with pytest.raises(CertificateError, match="subtree violation"):
            status(outside, authority[0], "s3.example.com", proxy=proxy.url)


def test_a_version_1_or_p521_certificate_is_trusted(issue, status, tmp_path):
    authority = issue("authority", "-subj", "/CN=authority")
    p521 = issue("p521", *BY_ADDRESS, *issued_by(authority), "-pkeyopt", "ec_paramgen_curve:P-521")
    assert status(p521, authority[0]) == status(p521, False) == 200

    v1, request = issue("v1", "-subj", "/CN=localhost"), tmp_path / "request"
    openssl("req", "-new", "-key", v1[1], "-subj", "/CN=localhost", "-out", request)
    openssl("x509", "-req", "-in", request, "-CA", authority[0], "-CAkey", authority[1], "-out", v1[0])
    assert status(v1, authority[0], "localhost") == 200


def test_an_expired_certificate_is_refused_although_the_bundle_holds_it(issue, status):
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


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_the_systems_trust_store_is_the_default(issue, status, monkeypatch, variable):
    authority = issue("authority", "-subj", "/CN=authority")
    own = issue("own", *BY_ADDRESS, *issued_by(authority))
    monkeypatch.setenv(variable, str(authority[0] if variable == "SSL_CERT_FILE" else authority[0].parent))
    assert status(own, True) == 200


def test_a_bundle_may_be_saved_on_windows_or_with_trust_settings_but_not_empty(issue, status, tmp_path):
    authority = issue("authority", "-subj", "/CN=authority")
    own, bundle = issue("own", *BY_ADDRESS, *issued_by(authority)), tmp_path / "bundle"
    bundle.write_bytes(codecs.BOM_UTF8 + authority[0].read_bytes().replace(b"\n", b"\r\n"))
    assert status(own, bundle) == 200
    openssl("x509", "-in", authority[0], "-addtrust", "serverAuth", "-out", bundle)
    assert status(own, bundle) == 200
    openssl("x509", "-in", authority[0], "-addreject", "serverAuth", "-out", bundle)
    with pytest.raises(CertificateError, match="not trusted"):
        status(own, bundle)
    with pytest.raises(UsageError, match="holds no PEM certificate"):
        status(own, own[1])


def test_a_server_that_only_openssl_accepts_still_gets_batches(issue, kind):
    own = issue("own", *BY_ADDRESS)
    with (
        serving(Peer.answering(reply(200, b"content")), own) as server,
        opened(kind, server.url, verify=str(own[0])) as transport,
    ):
        transport.send(GET, None)
        bodies = [response and response.body for response in transport.send_all([GET] * 20, None)]
    assert bodies == [b"content" if kind == "native" else None] * 20


@pytest.mark.parametrize("secure_proxy", [False, True])
def test_https_goes_through_a_tunnel_and_is_still_checked(issue, kind, secure_proxy):
    own, stranger = issue("own", *BY_ADDRESS), issue("stranger", *BY_ADDRESS)

    with (
        serving(identity=own) as server,
        serving(identity=stranger) as untrusted,
        serving(tunnel, own if secure_proxy else None) as proxy,
    ):
        settings = {"verify": str(own[0]), "proxy": proxy.url.replace("//", "//me:secret@")}
        with opened(kind, server.url, **settings) as transport:
            assert transport.send(GET, None).status == 200
        with opened(kind, untrusted.url, **settings) as transport, pytest.raises(CertificateError):
            transport.send(GET, None)

    assert proxy.heard[0].target == server.url.removeprefix("https://")
    assert proxy.heard[0].headers["proxy-authorization"] == "Basic " + base64.b64encode(b"me:secret").decode()
    assert "proxy-authorization" not in server.heard[0].headers
