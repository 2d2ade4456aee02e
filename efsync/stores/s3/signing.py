"""Makes a request into a message of the AWS CRT, and has the CRT sign it."""

import time
from typing import Any
from urllib.parse import urlsplit

from awscrt import auth, http

from efsync.stores.s3.config import Endpoint, Keys
from efsync.stores.s3.transport import UNSIGNED_PAYLOAD, Request, Streamed


class Signer:
    def __init__(self, endpoint: Endpoint) -> None:
        url = urlsplit(endpoint.url)
        self._authority, self._base, self._region = url.netloc, url.path, endpoint.region
        self._latest: tuple[object, Any] = (None, None)

    def message(self, request: Request, keys: Keys | None, body_stream: object = None) -> Any:
        body, target = request.body, self._base + request.target
        headers = [("host", self._authority), *request.headers.items()]
        if body is not None:
            headers.append(("content-length", str(request.length)))
        if isinstance(body, Streamed) and not keys:  # else the signer adds it
            headers.append(("x-amz-content-sha256", body.payload))
        message = http.HttpRequest(
            request.method,
            target if target[:1] == "/" else "/" + target,
            http.HttpHeaders(headers),
            body_stream,
        )
        if keys:
            payload = body.payload if isinstance(body, Streamed) else UNSIGNED_PAYLOAD
            auth.aws_sign_request(message, self._config(keys, payload)).result()
        return message

    def _config(self, keys: Keys, payload: str) -> Any:
        """A config carries the time of signing, so it serves for one second."""
        wanted = (keys, payload, int(time.time()))
        made_for, config = self._latest
        if made_for != wanted:
            config = auth.AwsSigningConfig(
                credentials_provider=auth.AwsCredentialsProvider.new_static(*keys[:3]),
                region=self._region,
                service="s3",
                use_double_uri_encode=False,
                should_normalize_uri_path=False,
                signed_body_value=payload,
                signed_body_header_type=auth.AwsSignedBodyHeaderType.X_AMZ_CONTENT_SHA_256,
            )
            self._latest = (wanted, config)
        return config
