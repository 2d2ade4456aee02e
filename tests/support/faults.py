"""What the proxy can do to a request. See proxy.py for the shape of a fault."""

import random
import re
import threading

from tests.support.proxy import WAIT_SECONDS, Reply


def error(status, code, message="Injected by the test proxy", headers=None):
    """Answer with an S3 error; the server never sees the request."""
    body = f'<?xml version="1.0"?>\n<Error><Code>{code}</Code><Message>{message}</Message></Error>'

    def fault(request, forward):
        return Reply(status, {"content-type": "application/xml", **(headers or {})}, body.encode())

    return fault


internal_error = error(500, "InternalError")
error_in_a_200 = error(200, "InternalError")
slow_down = error(503, "SlowDown", "Please reduce your request rate.")
deny = error(403, "AccessDenied", "Access Denied")
expired = error(400, "ExpiredToken", "The provided token has expired.")


def bad_gateway(request, forward):
    """What a load balancer answers while the server behind it is away."""
    return Reply(502, {"content-type": "text/html"}, b"<html><h1>502 Bad Gateway</h1></html>")


def hang_up(request, forward):
    """The server never sees the request, and the client gets no reply."""


def lose_reply(request, forward):
    """The server does the work, and the client never hears of it."""
    forward(request)


def cut_body(request, forward):
    """Hang up half-way through the reply's body, or before a reply that has none."""
    reply = forward(request)
    reply.cut_at = len(reply.body) // 2
    return reply if reply.body else None


def flip_request_bit(request, forward):
    request.body = _flipped(request.body)
    return forward(request)


def flip_reply_bit(request, forward):
    reply = forward(request)
    reply.body = _flipped(reply.body)
    return reply


def _flipped(data):
    middle = len(data) // 2
    return data and data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def ignore_range(request, forward):
    """Changes the request, so it needs a server that checks no signature."""
    asked = request.headers.pop("range", None)
    reply = forward(request)
    if asked:
        request.headers["range"] = asked
    return reply


def shuffle_listing(seed):
    """Reorder the entries of each page."""
    entry = re.compile(rb"<(?:Contents|CommonPrefixes)>.*?</(?:Contents|CommonPrefixes)>", re.DOTALL)

    def fault(request, forward):
        reply = forward(request)
        entries = entry.findall(reply.body)
        random.Random(seed).shuffle(entries)
        reply.body = entry.sub(lambda _: entries.pop(), reply.body)
        return reply

    return fault


def opaque_etags(request, forward):
    """ETags that look like MD5s and are not, as under SSE-KMS. Needs a server that checks no signature."""
    for name in ("if-match", "if-none-match", "x-amz-copy-source-if-match"):
        if name in request.headers:
            request.headers[name] = _mirror_digests(request.headers[name].encode()).decode()
    if request.operation == "CompleteMultipartUpload":
        request.body = _mirror_xml_etags(request.body)
    reply = forward(request)
    if reply is None:
        return None
    if "etag" in reply.headers:
        reply.headers["etag"] = _mirror_digests(reply.headers["etag"].encode()).decode()
    if request.operation != "GetObject":
        reply.body = _mirror_xml_etags(reply.body)
    return reply


def _mirror_digests(text):
    return re.sub(rb"[0-9a-f]{32}", lambda digest: digest[0][::-1], text)


def _mirror_xml_etags(document):
    return re.sub(rb"<ETag>.*?</ETag>", lambda element: _mirror_digests(element[0]), document)


def only_region(region):
    """Redirect, as S3 does, every request that was signed for another region."""
    redirect = error(301, "PermanentRedirect", headers={"x-amz-bucket-region": region})

    def fault(request, forward):
        if f"/{region}/s3/" not in request.headers.get("authorization", ""):
            return redirect(request, forward)
        reply = forward(request)
        reply.headers["x-amz-bucket-region"] = region
        return reply

    return fault


def edit_reply(pattern, replacement):
    """Rewrite the reply's body by a regular expression."""

    def fault(request, forward):
        reply = forward(request)
        reply.body = re.sub(pattern, replacement, reply.body)
        return reply

    return fault


def first(action):
    """Call `action()` while the request waits, then let it through."""

    def fault(request, forward):
        action()
        return forward(request)

    return fault


class Hold:
    """Keep requests waiting until `release()`. One that is never released is a stall.

    With `served=True` the server does the work first, and it is the reply that waits.
    """

    def __init__(self, served=False):
        self.reached = threading.Event()
        self._served = served
        self._decided = threading.Event()
        self._released = False

    def __call__(self, request, forward):
        reply = forward(request) if self._served else None
        self.reached.set()
        self._decided.wait()
        if not self._released:
            return None
        return reply if self._served else forward(request)

    def wait(self):
        assert self.reached.wait(WAIT_SECONDS), "no request reached the hold"

    def release(self):
        self._released = True
        self._decided.set()

    def hang_up(self):
        self._decided.set()
