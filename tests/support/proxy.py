"""An HTTP proxy before an S3 server. It logs every request and applies faults to chosen ones.

    with fault_proxy(server) as proxy:          # point the client at proxy.server
        proxy.on(faults.lose_reply, "UploadPart", nth=2)

A fault is a function of (request, forward). It may call `forward(request)`, and returns the Reply
to send, or None to hang up. The Host header is passed on as it came, so signatures stay valid.

Every request is also held against S3's service model, and a violation fails the test when the proxy
closes. A test that sends a bad value on purpose calls `proxy.violations.clear()`.
"""

import collections
import contextlib
import dataclasses
import functools
import http.client
import http.server
import math
import re
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support import service_model
from tests.support.servers import LOOPBACK, reserved_port

ALWAYS = math.inf
WAIT_SECONDS = 120
HOP_HEADERS = {"connection", "keep-alive", "transfer-encoding"}

# The first query parameter found decides; "" is the plain request.
OBJECT_OPERATIONS = {
    "GET": {"uploadId": "ListParts", "tagging": "GetObjectTagging", "attributes": "GetObjectAttributes",
            "acl": "GetObjectAcl", "": "GetObject"},
    "HEAD": {"": "HeadObject"},
    "PUT": {"uploadId": "UploadPart", "tagging": "PutObjectTagging", "": "PutObject"},
    "POST": {"uploads": "CreateMultipartUpload", "uploadId": "CompleteMultipartUpload",
             "restore": "RestoreObject"},
    "DELETE": {"uploadId": "AbortMultipartUpload", "": "DeleteObject"},
}  # fmt: skip
BUCKET_OPERATIONS = {
    "GET": {"uploads": "ListMultipartUploads", "lifecycle": "GetBucketLifecycle",
            "location": "GetBucketLocation", "list-type": "ListObjects", "versions": "ListObjectVersions",
            "versioning": "GetBucketVersioning", "session": "CreateSession"},
    "HEAD": {"": "HeadBucket"},
    "PUT": {"lifecycle": "PutBucketLifecycle"},
    "POST": {"delete": "DeleteObjects"},
}  # fmt: skip
COPY_OPERATIONS = {"PutObject": "CopyObject", "UploadPart": "UploadPartCopy"}


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]  # Names in lower case.
    body: bytes = field(repr=False)
    status: int | None = None  # What the client was told, once it has been.

    def __post_init__(self):
        path, _, query = self.target.partition("?")
        self.bucket, _, self.key = unquote(path[1:]).partition("/")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        self.size = len(self.body)
        self.part = int(self.query.get("partNumber", 0))
        known = (OBJECT_OPERATIONS if self.key else BUCKET_OPERATIONS).get(self.method, {})
        self.operation = next(
            (name for word, name in known.items() if not word or word in self.query), "Other"
        )
        if self.method == "GET" and not self.bucket:
            self.operation = "ListBuckets"
        if "x-amz-copy-source" in self.headers:
            self.operation = COPY_OPERATIONS.get(self.operation, self.operation)

    @property
    def offset(self):
        """The first byte of the range that is asked for."""
        asked = self.headers.get("range") or self.headers.get("x-amz-copy-source-range") or "bytes=0-"
        return int(asked.removeprefix("bytes=").partition("-")[0])


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)
    cut_at: int | None = None  # Hang up after this much of the body.


@dataclass
class Rule:
    fault: Callable
    matches: Callable
    nth: int
    times: float
    seen: int = 0
    hits: list[Request] = field(default_factory=list)

    def takes(self, request):
        if not self.matches(request):
            return False
        self.seen += 1
        if self.nth <= self.seen < self.nth + self.times:
            self.hits.append(request)
            return True
        return False


class Proxy:
    def __init__(self, upstream, listeners):
        url, second_url = (f"http://{LOOPBACK}:{listener.server_port}" for listener in listeners)
        self.server = dataclasses.replace(upstream, url=url)
        self.url = url
        self.second_url = second_url  # The same proxy, which a client takes for another endpoint.
        self.log = []
        self.violations = set()
        self.virtual_hosts = {}  # Their buckets. The server must be one that checks no signature.
        self.is_away = False
        self._listeners = listeners
        self._upstream = urlsplit(upstream.url).netloc
        self._rules = []
        self._unanswered = 0
        self._changed = threading.Condition()

    def on(self, fault, *operations, key="", where=None, nth=1, times=1):
        """Apply `fault` `times` times, from the `nth` matching request on. `key` is how the key ends."""

        def matches(request):
            named = not operations or request.operation in operations
            return named and request.key.endswith(key) and (where is None or where(request))

        rule = Rule(fault, matches, nth, times)
        with self._changed:
            self._rules.append(rule)
        return rule

    def always(self, fault, *operations, **selection):
        return self.on(fault, *operations, times=ALWAYS, **selection)

    def reset(self):
        """Drop every rule, hang up on held requests, let the others finish, and empty the log."""
        with self._changed:
            rules, self._rules = self._rules, []
        for rule in rules:
            if hasattr(rule.fault, "hang_up"):
                rule.fault.hang_up()
        with self._changed:
            assert self._changed.wait_for(lambda: not self._unanswered, WAIT_SECONDS)
            self.log = []

    @contextlib.contextmanager
    def away(self):
        """Refuse connections, and drop each open one at its next request."""
        self.is_away = True
        for listener in self._listeners:
            listener.shutdown()
            listener.socket.shutdown(socket.SHUT_RD)  # It stops listening, and keeps its port.
        try:
            yield
        finally:
            self.is_away = False
            for listener in self._listeners:
                listener.server_activate()
                listener.start()

    def requests(self, *operations):
        return [request for request in self.log if request.operation in operations]

    def counts(self):
        return collections.Counter(request.operation for request in self.log)

    def answer(self, request):
        with self._changed:
            self.log.append(request)
            self.violations.update(service_model.violations(request))
            self._unanswered += 1
            chosen = [rule.fault for rule in self._rules if rule.takes(request)]
        try:
            forward = self._forward
            for fault in reversed(chosen):
                forward = functools.partial(fault, forward=forward)
            reply = forward(request)
            request.status = reply.status if reply else None
            return reply
        finally:
            request.body = b""  # The log outlives the data.
            with self._changed:
                self._unanswered -= 1
                self._changed.notify_all()

    def _forward(self, request):
        headers = {name: value for name, value in request.headers.items() if name not in HOP_HEADERS}
        if request.body:
            headers["content-length"] = str(len(request.body))
        with contextlib.closing(http.client.HTTPConnection(self._upstream, timeout=WAIT_SECONDS)) as upstream:
            upstream.putrequest(request.method, request.target, skip_host=True, skip_accept_encoding=True)
            for name, value in headers.items():
                upstream.putheader(name, value)
            # A server may refuse a request, and stop reading, before its body has arrived.
            with contextlib.suppress(ConnectionError):
                upstream.endheaders(request.body)
            response = upstream.getresponse()
            kept = {name.lower(): value for name, value in response.getheaders()}
            kept = {name: value for name, value in kept.items() if name not in HOP_HEADERS}
            return Reply(response.status, kept, response.read())


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Clients get killed; that is the point.
            super().handle()

    def relay(self):
        body = self.read_body()
        headers = {name.lower(): value for name, value in self.headers.items()}
        # A client that takes this for its http_proxy sends a whole URL. It gets the same upstream.
        target = re.sub(r"^http://[^/]*", "", self.path)
        proxy = self.server.proxy
        if bucket := proxy.virtual_hosts.get(headers["host"]):
            target, headers["host"] = f"/{bucket}{target}", LOOPBACK
        reply = None if proxy.is_away else proxy.answer(Request(self.command, target, headers, body))
        self.close_connection = reply is None or reply.cut_at is not None
        if reply is None:
            return
        if self.command == "HEAD":
            reply.headers.setdefault("content-length", "0")
            reply.body = b""
        else:
            reply.headers["content-length"] = str(len(reply.body))
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body[: reply.cut_at])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def read_body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.read_exactly(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0] or b"0", 16):
            chunks.append(self.read_exactly(size + 2)[:-2])
        self.read_exactly(2)
        return b"".join(chunks)

    def read_exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionAbortedError("the client left in the middle of its request")
        return data


class _Listener(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def start(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


@contextlib.contextmanager
def fault_proxy(upstream):
    """A Proxy before `upstream`, a Server that speaks plain HTTP."""
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(reserved_port()) for _ in range(2)]
        listeners = [stack.enter_context(_Listener((LOOPBACK, port), _Handler)) for port in ports]
        proxy = Proxy(upstream, listeners)
        for listener in listeners:
            listener.proxy = proxy
            listener.start()
        try:
            yield proxy
        finally:
            proxy.reset()
            for listener in listeners:
                listener.shutdown()
    assert not proxy.violations, f"AWS would refuse these requests: {sorted(proxy.violations)}"
