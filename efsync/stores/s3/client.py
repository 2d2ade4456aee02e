"""Requests to one bucket, with retries, over any transport."""

import os
import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import quote
from xml.etree.ElementTree import Element

from efsync.core.checksums import Bytes
from efsync.core.errors import FatalError, ItemError
from efsync.stores.base import Remarks
from efsync.stores.context import StoreContext
from efsync.stores.s3 import replies
from efsync.stores.s3.choice import Transports
from efsync.stores.s3.config import Access, Credentials, Endpoint, Keys, new_session, resolve
from efsync.stores.s3.replies import BadReply, S3Error
from efsync.stores.s3.transport import (
    CertificateError,
    ConnectError,
    NetworkError,
    Request,
    Response,
    Streamed,
)

T = TypeVar("T")
_THROTTLED_ATTEMPTS = 3  # times as many: S3 asks for patience while a prefix scales
_FIRST_CONTACT_SECONDS = 3.0
_SLOW_OPERATIONS = {"CompleteMultipartUpload", "CopyObject", "UploadPartCopy"}  # may also fail in a 200


class Call(NamedTuple):
    operation: str
    method: str
    key: str | None = None  # None addresses the bucket
    query: Mapping[str, str] = {}
    headers: Mapping[str, str] = {}
    body: Bytes | Streamed | None = None
    into: memoryview | None = None
    leave_open: bool = False


def quoted(text: str, safe: str = "") -> str:
    return quote(os.fsencode(text), safe)


class Client:
    def __init__(self, endpoint: Endpoint, context: StoreContext, credentials: Credentials | None) -> None:
        self.endpoint = endpoint
        self.context = context
        self.credentials = credentials
        self.lists_in_order = not endpoint.is_directory_bucket
        self.reads_trailers = True
        self.probe_had_keys = False  # saves asking again
        self._reached = True
        self._transports = Transports(endpoint, context)
        payer = context.options.request_payer
        self._common_headers = {"x-amz-request-payer": payer} if payer else {}

    @classmethod
    def connect(
        cls, bucket: str, context: StoreContext, is_source: bool = False, probe: str = ""
    ) -> "Client":
        """Finds the bucket, in whichever region. Raises FatalError within seconds if that fails."""
        options, access = context.options, Access.of(context.options, is_source)
        session = new_session(access.profile)
        for _ in range(2):
            endpoint = resolve(session, bucket, access, options)
            client = cls(
                endpoint, context, None if options.no_sign_request else Credentials(endpoint, None, session)
            )
            client._reached = False
            query = {"list-type": "2", "max-keys": "1", "prefix": probe, "encoding-type": "url"}
            try:
                found = client.xml(Call("ListObjectsV2", "GET", query=query), "ListBucketResult")
                client.probe_had_keys = found.find("Contents") is not None
            except ItemError as error:
                region = error.region if isinstance(error, S3Error) else ""
                if region and region != endpoint.region and region.replace("-", "").isalnum():
                    access = access._replace(region=region)
                    continue
                if not isinstance(error, replies.S3Denied):
                    raise FatalError(f"{endpoint.url}: {error}") from None
            client._reached = True
            return client
        raise FatalError(f"the server keeps redirecting the bucket {bucket}; name its --region")

    @classmethod
    def resumed(cls, endpoint: Endpoint, keys: Keys | None, context: StoreContext) -> "Client":
        """A worker's client, for a bucket that `connect` has found."""
        return cls(
            endpoint, context, None if context.options.no_sign_request else Credentials(endpoint, keys)
        )

    def close(self) -> None:
        self._transports.close()

    def send(self, call: Call, remarks: Remarks | None = None) -> Response:
        return self.retrying(lambda: self.attempt(call), remarks)

    def xml(self, call: Call, tag: str, remarks: Remarks | None = None) -> Element:
        return self.retrying(lambda: replies.document(self.attempt(call).body, tag), remarks)

    def retrying(self, action: Callable[[], T], remarks: Remarks | None = None) -> T:
        """Repeats an action, with backoff, for as long as its failures may pass."""
        started, failures = time.monotonic(), 0
        while True:
            self.context.checkpoint()
            try:
                return action()
            except (S3Error, BadReply, NetworkError) as error:
                failures += 1
                throttled = isinstance(error, S3Error) and error.throttled
                if throttled and remarks:
                    remarks.throttled = True
                if failures >= self._attempts_for(error, time.monotonic() - started):
                    raise self._final(error) from None
            growth = 1.5 if throttled else 2.5
            self.context.wait(min(10.0, 0.05 * growth ** (failures - 1)) * random.uniform(0.5, 1))

    def _attempts_for(self, error: Exception, elapsed: float) -> int:
        attempts = self.endpoint.attempts
        if isinstance(error, S3Error):
            return attempts * _THROTTLED_ATTEMPTS if error.throttled else attempts if error.transient else 1
        if isinstance(error, CertificateError):
            return 1
        return attempts if self._reached else 1 if elapsed > _FIRST_CONTACT_SECONDS else min(attempts, 4)

    def _final(self, error: Exception) -> Exception:
        server = self.endpoint.custom_url or self.endpoint.url
        if isinstance(error, S3Error):
            return error.escalated(self.endpoint.bucket)
        if isinstance(error, CertificateError):
            return FatalError(f"cannot verify the TLS certificate of {server} ({error}); see --ca-bundle")
        if isinstance(error, ConnectError):
            return FatalError(f"cannot reach {server}: {error}; check the endpoint and the network")
        return (
            ItemError(f"no whole reply from the server: {error}")
            if isinstance(error, NetworkError)
            else error
        )

    def attempt(self, call: Call) -> Response:
        """Sends once, and once more if the credentials had expired, which means that nothing was done."""
        request = self._request(call)
        transport = self._transports.for_request(request)
        for renewed in (False, True):
            keys = self.credentials.current() if self.credentials else None
            response = transport.send(request, keys)
            failed_late = (
                call.operation in _SLOW_OPERATIONS and b"<Error" in response.body[:4096].lstrip()[:200]
            )
            if response.status < 300 and not failed_late:
                return response
            error = replies.refusal(call.operation, response)
            # The answer to a HEAD has no body that could name the cause.
            expired = error.code in replies.EXPIRED or (call.method == "HEAD" and error.status == 400)
            if renewed or not (expired and keys and self.credentials and self.credentials.reject(keys)):
                break
        raise error

    @property
    def fan_out(self) -> int:
        return self._transports.usual().fan_out

    def attempt_all(self, calls: Sequence[Call], remarks: Remarks) -> list[Response | None]:
        """Sends each once, side by side. None for each that failed, for whatever reason."""
        keys = self.credentials.current() if self.credentials else None
        try:
            responses = self._transports.usual().send_all([self._request(call) for call in calls], keys)
        except NetworkError:
            return [None] * len(calls)
        for call, response in zip(calls, responses, strict=True):
            if response and response.status >= 300:
                remarks.throttled |= replies.refusal(call.operation, response).throttled
        return [response if response and response.status < 300 else None for response in responses]

    def _request(self, call: Call) -> Request:
        target = "" if call.key is None else "/" + quoted(call.key, "/")
        if call.query:
            pairs = sorted(call.query.items())
            target += "?" + "&".join(f"{name}={quoted(value)}" for name, value in pairs)
        timeout = self.context.options.timeout
        if not self._reached:
            timeout = min(timeout, 8.0)
        elif call.operation in _SLOW_OPERATIONS:
            timeout *= 5
        body = b"" if call.body is None and call.method in ("PUT", "POST") else call.body
        headers = {**call.headers, **self._common_headers}
        return Request(call.method, target, headers, body, call.into, timeout, call.leave_open)
