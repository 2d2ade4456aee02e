"""What the transports put on the wire, and how they take a server that misbehaves."""

import base64
import contextlib
import datetime
import errno
import hashlib
import os
import re
import socket
import threading
import zlib
from pathlib import Path
from urllib.parse import quote

import pytest
from botocore import auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from efsync import __version__
from efsync.core.errors import ItemError, Stopped
from efsync.stores.s3.config import SECURITY_TOKEN, SESSION_TOKEN, Keys
from efsync.stores.s3.transport import ConnectError, NetworkError, Request, Streamed
from tests.support import needs, trees
from tests.support.command import wait_until
from tests.support.lister import lister
from tests.support.routes import IN_PARTS, LARGE, PART
from tests.support.wire import GET, OK, Peer, native_only, opened, reply, serving

both = pytest.mark.parametrize("kind", [pytest.param("native", marks=native_only), "boto3"])

AWKWARD_KEYS = ["plain", "a b+c", "../up/./x", "/lead//double/", "100%25", "é/日本\n\t", "~!*'();:@&=$,?#[]"]
AWKWARD_QUERIES = [
    "",
    "?uploads=",
    "?partNumber=1&uploadId=a%2Bb%2F%3D",
    "?list-type=2&prefix=a%20%C3%A9~%2A",
]
AWKWARD_HEADERS = {
    "x-amz-meta-spaces": "two  spaces,   three",
    "x-amz-meta-tab": "a\tb \t c",
    "x-amz-meta-empty": "",
    "x-amz-meta-a_b": "sorts after a-b",
    "x-amz-meta-a-b": '"quoted", with a comma',
    "x-amz-tagging": "a%20b=c%26d",
    "Content-Type": "text/plain; charset=utf-8",
}


def botocore_signature(heard, url, sent, keys, service):
    """botocore's Authorization for the path and the time that the server saw."""
    message = AWSRequest(sent.method, url + heard.target, dict(sent.headers))
    credentials = Credentials(*keys[:3])
    if keys.token_header == SESSION_TOKEN:
        signer = auth.S3ExpressAuth(credentials, service, "eu-west-3", identity_cache=None)
    else:
        signer = auth.S3SigV4Auth(credentials, service, "eu-west-3")
    signer.payload = lambda request: heard.headers["x-amz-content-sha256"]
    moment = datetime.datetime.strptime(heard.headers["x-amz-date"], "%Y%m%dT%H%M%S%z")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(auth, "get_current_datetime", lambda: moment)
        signer.add_auth(message)
    return message.headers["Authorization"]


@both
@pytest.mark.parametrize("path", ["", "/bucket"], ids=["virtual-hosted", "path-style"])
@pytest.mark.parametrize(
    ("service", "token", "token_header"),
    [("s3", None, SECURITY_TOKEN), ("s3", "to+ken/=", SECURITY_TOKEN), ("s3express", "t", SESSION_TOKEN)],
)
def test_the_signature_is_botocores_for_what_the_server_hears(kind, path, service, token, token_header):
    keys = Keys("AKID", "se/cr+et", token, 0, token_header)
    trailer = Streamed(lambda: iter([b"abc"]), 3, "STREAMING-UNSIGNED-PAYLOAD-TRAILER")
    targets = [f"/{quote(key)}{query}" for key in AWKWARD_KEYS for query in AWKWARD_QUERIES] + AWKWARD_QUERIES
    requests = [Request("GET", target, {}, None, None, 5) for target in targets]
    requests += [Request("PUT", "/k", AWKWARD_HEADERS, body, None, 5) for body in (b"", b"abc", trailer)]
    requests += [Request("PUT", "/k", {"content-disposition": 'inline; filename="é"'}, b"", None, 5)]

    with serving() as server, opened(kind, server.url + path, signing_name=service) as transport:
        for request in requests:
            transport.send(request, keys)

    for sent, heard in zip(requests, server.heard, strict=True):
        assert heard.target == "/" + (path + sent.target).removeprefix("/")
        expected = botocore_signature(heard, server.url, sent, keys, service)
        assert heard.headers["authorization"] == expected, sent
        assert heard.headers.get(token_header) == token
        assert heard.headers["x-amz-content-sha256"] == getattr(sent.body, "payload", "UNSIGNED-PAYLOAD")
        assert heard.headers["user-agent"] == f"efsync/{__version__}"
        assert {name: heard.headers[name.lower()] for name in sent.headers} == sent.headers


@both
def test_a_line_break_in_a_header_fails_its_request_and_sends_nothing(kind):
    with serving() as server, opened(kind, server.url) as transport:
        with pytest.raises(ItemError, match="x-amz-meta-note"):
            transport.send(GET._replace(headers={"x-amz-meta-note": "a\r\nx-amz-acl: public-read"}), None)
        assert server.heard == []


@both
def test_a_connection_is_used_again_unless_the_server_has_closed_it(kind):
    closed = threading.Event()

    def twice(peer):
        for _ in range(2):
            peer.read_request()
            peer.send(OK)
        peer.close()
        closed.set()

    with serving(twice) as server, opened(kind, server.url) as transport:
        assert [transport.send(GET, None).status for _ in range(2)] == [200, 200]
        assert closed.wait(30)
        assert transport.send(GET, None).status == 200
        assert server.connections == 2


@native_only
@pytest.mark.parametrize("streamed", [False, True])
def test_a_refusal_that_comes_before_the_whole_upload_is_heard(streamed):
    def refuse(peer):
        peer.read_head()
        peer.send(reply(403, b"<Error/>"))

    piece = bytes(1 << 20)
    body = Streamed(lambda: iter([piece] * 32), 32 << 20) if streamed else piece * 32
    with serving(refuse) as server, opened("native", server.url) as transport:
        for _ in range(5):
            assert transport.send(Request("PUT", "/k", {}, body, None, 30), None)[::2][:2] == (
                403,
                b"<Error/>",
            )


@both
def test_an_error_of_the_source_passes_through_and_the_upload_stays_short(kind):
    def produce():
        yield b"half"
        raise OSError(errno.EIO, "the disk failed")

    with (
        serving() as server,
        opened(kind, server.url) as transport,
        pytest.raises(OSError, match="disk failed"),
    ):
        transport.send(Request("PUT", "/k", {}, Streamed(produce, 8), None, 5), None)
    assert server.heard == []


@both
def test_a_reply_that_stands_still_times_out(kind):
    def stall(peer):
        peer.read_request()
        peer.send(reply(200, b"0123456789")[:-5])
        peer.read_head()

    with (
        serving(stall) as server,
        opened(kind, server.url) as transport,
        pytest.raises(NetworkError, match="without progress"),
    ):
        transport.send(GET._replace(timeout=0.2), None)


@native_only
@pytest.mark.parametrize("batch", [False, True])
def test_a_stop_ends_a_wait_for_the_server(batch):
    def stop(peer):
        peer.read_request()
        transport.context.stop.set()
        peer.read_head()

    request = GET._replace(timeout=3600)
    with serving(stop) as server, opened("native", server.url) as transport, pytest.raises(Stopped):
        transport.send_all([request] * 3, None) if batch else transport.send(request, None)


@both
def test_a_range_goes_to_a_descriptor_with_its_crc(kind, tmp_path):
    content = trees.noise(3_000_001)
    request = GET._replace(leave_open=True)

    with (
        serving(Peer.answering(reply(200, content))) as server,
        opened(kind, server.url) as transport,
        (tmp_path / "file").open("wb") as file,
    ):
        with contextlib.closing(transport.send(request, None).unread) as body:
            assert body.save(file.fileno(), 2, 1000, "crc32") == (1000, zlib.crc32(content[:1000]))
            rest = body.save(file.fileno(), 1002, len(content), "crc32")
        assert rest == (len(content) - 1000, zlib.crc32(content[1000:]))

        unwritable = os.open(tmp_path / "file", os.O_RDONLY)
        with (
            contextlib.closing(transport.send(request, None).unread) as body,
            pytest.raises(OSError) as caught,
        ):
            body.save(unwritable, 0, 10, "")
        os.close(unwritable)

    assert (caught.value.errno, caught.value.strerror) == (errno.EBADF, os.strerror(errno.EBADF))
    assert (tmp_path / "file").read_bytes() == bytes(2) + content


@native_only
def test_an_object_with_hundreds_of_metadata_fields_can_be_read():
    fields = {f"x-amz-meta-{number}": "é" for number in range(400)}
    with (
        serving(Peer.answering(reply(200, b"", fields))) as server,
        opened("native", server.url) as transport,
    ):
        assert transport.send(GET, None).headers.items() >= fields.items()


@native_only
def test_a_batch_keeps_its_order_and_loses_only_the_request_that_failed():
    def echo(peer):
        while (heard := peer.read_request()) and heard.target != "/7":
            peer.send(reply(200, heard.body))

    requests = [Request("PUT", f"/{number}", {}, b"%d" % number, None, 30) for number in range(50)]
    with serving(echo) as server, opened("native", server.url) as transport:
        responses = transport.send_all(requests, None)

    expected = [None if request.target == "/7" else request.body for request in requests]
    assert [response and response.body for response in responses] == expected
    assert (len(server.heard), server.connections) == (50, transport.fan_out)


@native_only
def test_a_batch_fills_the_buffers_that_it_is_lent():
    buffers = [bytearray(size) for size in (7, 9, 6)]
    with serving(Peer.answering(reply(200, b"content"))) as server, opened("native", server.url) as transport:
        responses = transport.send_all([GET._replace(into=memoryview(buffer)) for buffer in buffers], None)

    assert [response and (response.body, response.received) for response in responses] == [
        (b"", 7),
        (b"", 7),
        None,
    ]
    assert buffers[:2] == [b"content", b"content\0\0"]


@both
def test_plain_http_goes_through_a_proxy_with_its_password(kind):
    with serving() as server, serving() as proxy:
        address = proxy.url.replace("//", "//me:p%40ss@")
        with opened(kind, server.url + "/bucket", proxy=address) as transport:
            dotted = GET._replace(target="/a/../b")
            if kind == "boto3":
                with pytest.raises(ItemError, match="through an http proxy"):
                    transport.send(dotted, None)
            transport.send(sent := dotted if kind == "native" else GET, None)

    [heard] = proxy.heard
    assert heard.target == server.url + "/bucket" + sent.target
    assert heard.headers["proxy-authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert server.heard == []


@native_only
def test_a_refused_connection_and_a_refusing_proxy_are_named():
    with socket.socket() as held, serving(Peer.answering(reply(407))) as proxy:
        held.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{held.getsockname()[1]}"
        with opened("native", url, verify=False) as transport, pytest.raises(ConnectError, match=r"refused$"):
            transport.send(GET, None)
        with (
            opened("native", url, verify=False, proxy=proxy.url) as transport,
            pytest.raises(ConnectError, match="proxy answered 407"),
        ):
            transport.send(GET, None)


@both
def test_the_addresses_of_a_name_are_tried_side_by_side(kind, efsync, tmp_path):
    needs.mounting()
    dead = [f"127.0.0.{number}" for number in range(2, 10)]
    with lister(["a"]) as server, contextlib.ExitStack() as stack:
        port = server.server_address[1]
        for address in dead:  # a listener whose queue is full lets further callers wait
            stack.enter_context(socket.create_server((address, port), backlog=0))
            stack.enter_context(socket.create_connection((address, port)))
        hosts = {"dead.test": dead, "alive.test": [*dead[:2], "127.0.0.1"]}
        lines = (f"{address} {name}\n" for name, addresses in hosts.items() for address in addresses)
        (tmp_path / "hosts").write_text("".join(lines))
        with_hosts = "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"'

        def start(name):
            flags = f"--endpoint-url=http://{name}:{port}", f"--transport={kind}", "--no-sign-request"
            return efsync.start("du", "s3://bucket", *flags, prefix=(*with_hosts, tmp_path / "hosts"))

        def waiting():
            return set(re.findall(rf" (\w+):{port:04X} 02 ", Path("/proc/net/tcp").read_text()))  # SYN_SENT

        start("alive.test").wait()
        start("dead.test")
        wait_until(lambda: len(waiting()) == len(dead), "a connection to each address at once")


@pytest.mark.minio
def test_a_profile_can_ask_for_signed_payloads(route, proxy, efsync, transport):
    trees.write(efsync.home, {".aws/config": "[default]\ns3 =\n  payload_signing_enabled = true\n"})
    job = route("upload")
    job.src.write({"a": b"a", "b": b"b", "large": LARGE[: PART + 1]})

    job.copy(IN_PARTS, transport, "--max-memory=8M")  # too little to hold a part

    signed = {request.headers["x-amz-content-sha256"] for request in proxy.log}
    assert signed >= {hashlib.sha256(body).hexdigest() for body in (b"", b"a", LARGE[:PART])}
    assert {len(value) for value in signed} == {64}
