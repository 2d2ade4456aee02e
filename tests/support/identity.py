"""Loopback mocks of the services that issue credentials: STS, instance metadata, a container's agent."""

import contextlib
import datetime
import http.server
import json
import re
import threading
import time

from tests.support.servers import LOOPBACK

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
ROLES = "/latest/meta-data/iam/security-credentials/"


def key_of(request):
    """The access key that signed one of the proxy's requests."""
    return re.search(r"Credential=([^/]*)", request.headers["authorization"])[1]


class Issuer:
    """Gives new keys to each request: KEY1, KEY2 and so on."""

    def __init__(self, url):
        self.url = url
        self.lifetime = 3600  # Seconds.
        self.failing = False
        self.failures = 0
        self.expiries = {}  # Of every key issued.
        self.sts_regions = []  # What each request to STS was signed for.
        self.paths = []
        self._lock = threading.Lock()

    def as_container(self):
        return NO_KEYS | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.url}/container"}

    def as_instance(self):
        return NO_KEYS | {"AWS_EC2_METADATA_DISABLED": "false", "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url}

    def as_sts(self, home):
        (home / ".aws").mkdir(exist_ok=True)
        (home / ".aws/config").write_text(
            "[default]\nrole_arn = arn:aws:iam::123456789012:role/copier\nsource_profile = base\n"
            "[profile base]\naws_access_key_id = BASE\naws_secret_access_key = base-secret\n"
        )
        return NO_KEYS | {"AWS_ENDPOINT_URL_STS": self.url}

    def has_expired(self, request):
        return self.expiries[key_of(request)] < time.time()

    def answer(self, path, headers):
        """The status and the body."""
        self.paths.append(path)
        plain = {
            "/latest/api/token": "token",
            "/latest/meta-data/placement/availability-zone/": "ap-south-1b",
            ROLES: "copier",
        }
        if path in plain:
            return 200, plain[path]
        with self._lock:
            if self.failing:
                self.failures += 1
                return 503, "away"
            key = f"KEY{len(self.expiries) + 1}"
            self.expiries[key] = time.time() + self.lifetime
        expiry = datetime.datetime.fromtimestamp(self.expiries[key], datetime.UTC).isoformat()
        fields = {"AccessKeyId": key, "SecretAccessKey": f"secret-of-{key}", "Expiration": expiry}
        if path != "/":
            return 200, json.dumps({**fields, "Token": f"token-of-{key}"})
        self.sts_regions.append(re.search(r"/([^/]*)/sts/", headers["authorization"])[1])
        fields["SessionToken"] = f"token-of-{key}"
        inner = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        result = f"<AssumeRoleResult><Credentials>{inner}</Credentials></AssumeRoleResult>"
        return 200, f"<AssumeRoleResponse>{result}</AssumeRoleResponse>"


class _Handler(http.server.BaseHTTPRequestHandler):
    def reply(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        status, text = self.server.issuer.answer(self.path, self.headers)
        with contextlib.suppress(ConnectionError):
            self.send_response_only(status)
            self.send_header("content-length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

    do_GET = do_PUT = do_POST = reply


@contextlib.contextmanager
def issuing():
    with http.server.ThreadingHTTPServer((LOOPBACK, 0), _Handler) as server:
        server.issuer = Issuer(f"http://{LOOPBACK}:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.issuer
        finally:
            server.shutdown()
