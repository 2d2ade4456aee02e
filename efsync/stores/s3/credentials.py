"""Keeps a run supplied with valid keys. botocore finds and refreshes them."""

import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from efsync.config.options import Options
from efsync.core.errors import EfsyncError, FatalError
from efsync.stores.s3 import control
from efsync.stores.s3.config import SESSION_TOKEN, Endpoint, Keys
from efsync.stores.s3.session import failing_as, is_environment_enough, new_session

NO_CREDENTIALS = (
    "no AWS credentials found; run `aws configure` or `aws sso login`, name a --profile, "
    "or use --no-sign-request for a public bucket"
)
_EXPIRED = "the credentials have expired, and their source has no newer ones"
_LEAST_INTERVAL = 1.0  # seconds between two renewals, however many workers ask
_METADATA_ATTEMPTS = 3

Fetch = Callable[[Keys | None], Keys]
"""Gets keys. The argument is the ones that the server has rejected as expired, if any."""


class CredentialsUnavailable(FatalError):
    """There are no valid keys now, but their source may yet come back."""


class Credentials:
    """The keys that the threads of one process share. One thread renews them while the others go on."""

    def __init__(self, fetch: Fetch, keys: Keys | None = None) -> None:
        self._fetch = fetch
        self._keys = keys
        self._failure = ""
        self._next_try = 0.0
        self._renewing = threading.Lock()

    def current(self, rejected: Keys | None = None) -> Keys:
        """Keys other than `rejected`. If renewing fails, the old ones serve until the server rejects them."""
        keys = self._keys
        if keys and not keys.same_as(rejected):
            if time.time() < keys.renew_at or not self._renewing.acquire(blocking=False):
                return keys
        else:
            self._renewing.acquire()
        try:
            return self._renew(rejected)
        finally:
            self._renewing.release()

    def _renew(self, rejected: Keys | None) -> Keys:
        if self._keys is None:  # with no keys yet, a failure is a wrong setting and not an outage
            try:
                self._keys = self._fetch(None)
            except EfsyncError as error:
                raise FatalError(str(error)) from None
            return self._keys
        is_rejected = self._keys.same_as(rejected)
        if (is_rejected or time.time() >= self._keys.renew_at) and time.monotonic() >= self._next_try:
            try:
                self._keys, self._failure = self._fetch(rejected if is_rejected else None), ""
            except CredentialsUnavailable as error:
                self._failure = str(error)
            if self._failure or self._keys.same_as(rejected) or time.time() >= self._keys.renew_at:
                self._next_try = time.monotonic() + _LEAST_INTERVAL
        if self._keys.same_as(rejected):
            raise CredentialsUnavailable(self._failure or _EXPIRED)
        return self._keys


class KeySource:
    """One botocore session, and the two kinds of keys that come from it."""

    def __init__(self, endpoint: Endpoint, options: Options, session: Any = None) -> None:
        self._endpoint = endpoint
        self._options = options
        self._session = session
        self._client: Any = None
        self._lock = threading.RLock()  # a session is not safe from several threads

    def _open(self, afresh: bool = False) -> Any:
        """A new session forgets the keys that botocore has cached, and reads the user's files again."""
        if afresh or self._session is None:
            self._session, self._client = new_session(self._endpoint.profile, self._endpoint.region), None
            # The instance's service drops requests when many workers ask at once.
            name = "metadata_service_num_attempts"
            attempts = max(_METADATA_ATTEMPTS, self._session.get_config_variable(name))
            self._session.set_config_variable(name, attempts)
        return self._session

    def boto(self) -> Any:
        with self._lock:
            self._client = self._client or control.new_client(self._open(), self._endpoint, self._options)
            return self._client

    def identity(self, rejected: Keys | None) -> Keys:
        """The keys of the user or the role."""
        if rejected is None and is_environment_enough(self._endpoint.profile):
            secrets = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
            return Keys(*secrets, os.getenv("AWS_SESSION_TOKEN") or None, math.inf)
        with self._lock, failing_as(CredentialsUnavailable, "get AWS credentials"):
            found = self._open(afresh=rejected is not None).get_credentials()
            if found is None:
                raise CredentialsUnavailable(NO_CREDENTIALS)
            frozen = found.get_frozen_credentials()
            keys = Keys(frozen.access_key, frozen.secret_key, frozen.token, time.time() + _interval(found))
        if found.method == "env" and keys.same_as(rejected):  # nothing can change those during a run
            raise FatalError("the credentials in the environment have expired; renew them and run again")
        return keys

    def bucket_session(self, rejected: Keys | None) -> Keys:
        """The keys of a session on a directory bucket, which last five minutes."""
        try:
            with self._lock, control.translated_errors(self._endpoint):
                self._open(afresh=rejected is not None)
                given = self.boto().create_session(Bucket=self._endpoint.bucket)["Credentials"]
        except EfsyncError as error:
            raise CredentialsUnavailable(f"cannot open a session on the directory bucket: {error}") from None
        half_way = (time.time() + given["Expiration"].timestamp()) / 2
        secrets = given["AccessKeyId"], given["SecretAccessKey"], given["SessionToken"]
        return Keys(*secrets, half_way, SESSION_TOKEN)


def _interval(credentials: Any) -> float:
    """Seconds until botocore is asked again: it decides when to refresh, but only when it is asked."""
    if not hasattr(credentials, "refresh_needed"):
        return math.inf
    return next((step for step in (60, 10) if not credentials.refresh_needed(2 * step)), _LEAST_INTERVAL)
