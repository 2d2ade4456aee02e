"""Requests to one bucket, with keys and retries, over any transport."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote
from xml.etree.ElementTree import Element

from efsync.config.options import MAX_PARALLEL
from efsync.core.checksums import Bytes
from efsync.core.errors import FatalError, ItemError
from efsync.stores.base import Remarks
from efsync.stores.context import StoreContext
from efsync.stores.outage import Outage
from efsync.stores.s3 import control, refusals, replies
from efsync.stores.s3.choice import open_transport
from efsync.stores.s3.config import Access, Endpoint, Keys
from efsync.stores.s3.credentials import Credentials, CredentialsUnavailable, Fetch, KeySource
from efsync.stores.s3.habits import Habits
from efsync.stores.s3.keyspace import CutBudget
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.retries import Retries
from efsync.stores.s3.session import proxy_for, resolve, session_if_needed
from efsync.stores.s3.transport import NetworkError, Request, Response, Streamed

T = TypeVar("T")
_COPIES = {"CopyObject", "UploadPartCopy"}
_SLOW_OPERATIONS = {"CompleteMultipartUpload", *_COPIES}
_PROBE_SECONDS = 10.0
_RENEWALS = 3  # for one request: after a long pause, the next keys in line may have expired too


class Call(NamedTuple):
    operation: str
    method: str
    key: str | None = None  # None addresses the bucket
    query: Mapping[str, str] = {}
    headers: Mapping[str, str] = {}
    body: Bytes | Streamed | None = None
    into: memoryview | None = None
    leave_open: bool = False


class Handover(NamedTuple):
    """What a worker gets of the orchestrator's client."""

    endpoint: Endpoint
    keys: Mapping[str, Keys] | None  # by kind. None on another host, which finds its own keys and proxy


def quoted(text: str, safe: str = "") -> str:
    return quote(os.fsencode(text), safe)


def _names_version(call: Call) -> bool:
    return "versionId" in call.query or "?versionId=" in call.headers.get("x-amz-copy-source", "")


def _first_key(prefix: str) -> Call:
    query = {"list-type": "2", "max-keys": "1", "prefix": prefix, "encoding-type": "url"}
    return Call("ListObjectsV2", "GET", query=query)


class Client:
    def __init__(
        self, endpoint: Endpoint, context: StoreContext, session: Any = None, keys: Mapping[str, Keys] = {}
    ) -> None:
        self.endpoint = endpoint
        self.context = context
        self.lists_in_order = not endpoint.is_directory_bucket
        self.cut_budget = CutBudget()
        self.reads_trailers = True
        self.habits = Habits()
        self.probe_had_keys = False  # saves asking again
        self.first_key: str | None = None  # that `connect` saw
        self._transport = open_transport(endpoint, context)
        self._transport.fan_out = min(self._transport.fan_out, context.options.threads or MAX_PARALLEL)
        self._retries = Retries(endpoint, context, self._why_away)
        self._key_outage = Outage(context)
        self._source = KeySource(endpoint, context.options, session)
        self._credentials: dict[str, Credentials] = {}
        kinds = {} if context.options.no_sign_request else {"identity": self._source.identity}
        if kinds and endpoint.is_directory_bucket:
            kinds["session"] = self._source.bucket_session
        for kind, fetch in kinds.items():
            self._credentials[kind] = Credentials(partial(self._renew, kind, fetch), keys.get(kind))
        self.credentials = self._credentials.get("session") or self._credentials.get("identity")
        payer = context.options.request_payer
        self._common_headers = {"x-amz-request-payer": payer} if payer else {}

    @classmethod
    def connect(
        cls, bucket: str, context: StoreContext, is_source: bool = False, probe: str = ""
    ) -> "Client":
        """Finds the bucket, in whichever region. Raises FatalError within seconds if that fails."""
        access = Access.of(context.options, is_source)
        session = session_if_needed(access.profile)
        for _ in range(2):
            endpoint = resolve(session, bucket, access, context.options)
            client = cls(endpoint, context, session)
            client._retries.has_reached = False
            try:
                found = client.xml(_first_key(probe), "ListBucketResult")
                client.probe_had_keys = found.find("Contents") is not None
                if key := found.findtext("Contents/Key"):
                    client.first_key = replies.key_of(key, replies.is_url_encoded(found))
            except replies.S3Denied:
                pass  # the bucket is there, and other permissions may be enough for the job
            except ItemError as error:
                client.close()
                region = error.region if isinstance(error, S3Error) else ""
                if region == endpoint.region or not region.replace("-", "").isalnum():
                    raise FatalError(f"{endpoint.url}: {error}") from None
                access = access._replace(region=region)
                continue
            client._retries.has_reached = True
            return client
        raise FatalError(f"the server keeps redirecting the bucket {bucket}; name its --region")

    def handover(self, secrets: bool) -> Handover:
        if not secrets:
            return Handover(self.endpoint._replace(proxy=None), None)
        for kind, credentials in self._credentials.items():
            self.context.answers[self._topic(kind)] = credentials.current
        return Handover(self.endpoint, {kind: held.current() for kind, held in self._credentials.items()})

    @classmethod
    def resumed(cls, handover: Handover, context: StoreContext) -> "Client":
        """A worker's client, for a bucket that `connect` has found."""
        endpoint, keys = handover
        if keys is None:
            endpoint = endpoint._replace(proxy=proxy_for(endpoint.url))
        return cls(endpoint, context, keys=keys or {})

    def _renew(self, kind: str, fetch: Fetch, rejected: Keys | None) -> Keys:
        """The orchestrator renews the keys once, for all the workers on its host."""
        ask = self.context.ask  # a worker gets it only after it has opened its stores
        return cast(Keys, ask(self._topic(kind), rejected)) if ask else fetch(rejected)

    def _topic(self, kind: str) -> str:
        return f"{kind} keys of {self.endpoint.profile} for {self.endpoint.url}"

    def close(self) -> None:
        self._transport.close()

    @contextmanager
    def boto(self) -> Iterator[Any]:
        """boto3's client for the same bucket and settings. In the block, its errors become efsync's."""
        with control.translated_errors(self.endpoint):
            yield self._source.boto()

    def send(self, call: Call, remarks: Remarks | None = None) -> Response:
        return self.retrying(lambda: self.attempt(call), remarks)

    def xml(self, call: Call, tag: str, remarks: Remarks | None = None) -> Element:
        return self.retrying(lambda: replies.document(self.attempt(call).body, tag), remarks)

    def retrying(self, action: Callable[[], T], remarks: Remarks | None = None) -> T:
        """Repeats an action, with backoff, for as long as its failures may pass."""
        return self._retries.run(action, remarks)

    def attempt(self, call: Call) -> Response:
        """Sends once, and again if the keys had expired, which means that nothing was done."""
        # A directory bucket takes a copy only from the role itself, as its source may be another bucket.
        credentials = self._credentials.get("identity") if call.operation in _COPIES else self.credentials
        request, rejected = self._request(call), None
        for _ in range(1 + _RENEWALS):
            keys = self._keys(credentials, rejected) if credentials else None
            response = self._transport.send(request, keys)
            if response.status < 300 and replies.is_result(call.operation, response):
                return response
            error = refusals.from_response(call.operation, response)
            if error.code == "NoSuchKey" and _names_version(call):
                error.code = "NoSuchVersion"  # a lost version is an error, unlike a source that vanished
            cause = error
            if call.method == "HEAD" and error.status == 400 and keys and keys.token:
                # The reply to a HEAD has no body to name the cause, so ask in a way that gets one.
                cause = refusals.from_response("", self._transport.send(self._request(_first_key("")), keys))
            if keys is None or cause.code not in refusals.EXPIRED:
                raise error
            rejected = keys
        raise cause

    def _keys(self, credentials: Credentials, rejected: Keys | None) -> Keys:
        def why_none() -> str:
            try:
                credentials.current(rejected)
            except CredentialsUnavailable as error:
                return str(error)
            return ""

        while rejected and self._retries.has_reached and why_none():
            self._key_outage.ride_out(why_none, 0)
        return credentials.current(rejected)

    def _why_away(self) -> str:
        """Any answer about the bucket, even a refusal, shows that the server is there."""
        timeout = min(self.context.options.timeout, _PROBE_SECONDS)
        request = self._request(Call("HeadBucket", "HEAD"))._replace(timeout=timeout)
        try:
            status = self._transport.send(
                request, self.credentials.current() if self.credentials else None
            ).status
        except NetworkError as error:
            return f"cannot reach {self.endpoint.server}: {error}"
        return f"{self.endpoint.server} answers HTTP {status}" if status in (500, 502, 503, 504) else ""

    @property
    def fan_out(self) -> int:
        return self._transport.fan_out

    def attempt_all(self, calls: Sequence[Call], remarks: Remarks) -> list[Response | None]:
        """Sends each once, side by side. None for each that failed, for whatever reason."""
        keys = self.credentials.current() if self.credentials else None
        try:
            responses = self._transport.send_all([self._request(call) for call in calls], keys)
        except NetworkError:
            remarks.retried = True
            return [None] * len(calls)
        results: list[Response | None] = []
        for call, response in zip(calls, responses, strict=True):
            if response and response.status >= 300:
                remarks.throttled |= refusals.from_response(call.operation, response).throttled
            remarks.retried |= response is None or response.status >= 500
            is_good = response and response.status < 300 and not replies.lacks_etag(call.operation, response)
            results.append(response if is_good else None)
        return results

    def _request(self, call: Call) -> Request:
        target = "" if call.key is None else "/" + quoted(call.key, "/")
        if call.query:
            pairs = sorted(call.query.items())
            target += "?" + "&".join(f"{name}={quoted(value)}" for name, value in pairs)
        timeout = self.context.options.timeout * (5 if call.operation in _SLOW_OPERATIONS else 1)
        body = b"" if call.body is None and call.method in ("PUT", "POST") else call.body
        headers = {**call.headers, **self._common_headers}
        return Request(call.method, target, headers, body, call.into, timeout, call.leave_open)
