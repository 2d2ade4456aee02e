"""S3's error replies: how to word each, which may pass, and which would hit every file."""

import re
import time
from collections.abc import Mapping

from efsync.core.errors import FatalError
from efsync.stores.s3.replies import BadReply, S3Denied, S3Error, document, http_time
from efsync.stores.s3.transport import Response

EXPIRED = {"ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired", "InvalidToken"}
NO_EXPEDITED_CAPACITY = (
    "GlacierExpeditedRetrievalNotAvailable"  # a 503 that is neither SlowDown nor an outage
)
_SKEWED = "RequestTimeTooSkewed"
_WRONG_CLOCK_SECONDS = 300
_THROTTLED = {
    *("SlowDown", "Throttling", "ThrottlingException", "RequestLimitExceeded", "TooManyRequests"),
    "KMS.ThrottlingException",
}
_TRANSIENT = {
    *("InternalError", "ServiceUnavailable", "RequestTimeout", "IncompleteBody", "OperationAborted"),
    *("BadDigest", "XAmzContentChecksumMismatch", "ConditionalRequestConflict", "KMS.KMSInternalException"),
}
_FULL = "the server or the bucket is full"
_FATAL = {
    "NoSuchBucket": "the bucket {bucket} does not exist; check its name, and the endpoint",
    "NoSuchAccessPoint": "the access point {bucket} does not exist",
    "InvalidBucketName": "{bucket} is not a valid bucket name",
    "InvalidAccessKeyId": "the server does not know the access key; check your credentials or --profile",
    "SignatureDoesNotMatch": "the server rejects the signature; check the secret key in your credentials",
    _SKEWED: "this machine's clock is too far from the server's; set it and run again",
    **dict.fromkeys(("AllAccessDisabled", "AccountProblem"), "the server has barred all access to {bucket}"),
    **dict.fromkeys(("XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded"), _FULL),
    **dict.fromkeys(EXPIRED, "the credentials have expired and cannot be refreshed; renew them, run again"),
}
_UPLOADS = {"PutObject", "CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"}
_COPIES = {"CopyObject", "UploadPartCopy"}
# Settings that every write of a run shares, by the words in a refusal of them.
_SHARED_SETTINGS = {
    r"storage.?class": "the storage class",
    r"AccessControlListNotSupported|InvalidBucketAcl|x-amz-acl|s3:PutObjectAcl": "--acl",
    r"kms:GenerateDataKey": "the KMS key and its permissions",
}
# In a refused copy these words may be about the source object, which fails alone.
_SHARED_BY_UPLOADS = {
    r"\bkms\b": "the KMS key and its permissions",
    r"InvalidEncryption|server.side.encryption": "the encryption settings",
}


def from_response(operation: str, response: Response) -> S3Error:
    try:
        fields = {child.tag: child.text or "" for child in document(response.body, "Error")}
    except BadReply:
        fields = {}
    return from_fields(operation, response.status, response.headers, fields)


def from_fields(
    operation: str, status: int, headers: Mapping[str, str], fields: Mapping[str, str | None]
) -> S3Error:
    """`fields` are the elements of the reply's Error document."""
    code = (fields.get("Code") or "")[:80]
    code = "" if code == str(status) else code  # botocore's stand-in, for a reply with no body
    message = " ".join((fields.get("Message") or "").split())[:700]
    request_id = (headers.get("x-amz-request-id") or fields.get("RequestId") or "")[:64]
    said = (f": {message}" if message else "") + (f" (request id {request_id})" if request_id else "")
    if code == "InvalidObjectState":
        error = S3Error("it is archived; ask for it with --restore standard, and run again later")
    elif status == 403 and code in ("", "AccessDenied"):
        advice = "" if "not authorized" in message else "; check the permissions of your credentials"
        error = S3Denied(f"access denied for {operation}{said}{advice}")
    else:
        error = S3Error(f"{operation} failed with {code or f'HTTP {status}'}{said}")
    error.operation, error.status, error.code = operation, status, code
    error.reason = f"{code} {message} {fields.get('ArgumentName') or ''}"
    if status in (301, 307, 400):
        error.region = headers.get("x-amz-bucket-region") or fields.get("Region") or ""
    error.throttled = (status in (429, 503) and code != NO_EXPEDITED_CAPACITY) or code in _THROTTLED
    error.transient = error.throttled or status in (200, 408, 500, 502, 504) or code in _TRANSIENT
    if code == _SKEWED:  # with a right clock, the request was only held up after it was signed
        server_time = http_time(headers.get("date")) or time.time()
        error.transient = abs(server_time - time.time()) < _WRONG_CLOCK_SECONDS
    return error


def suggests_outage(error: S3Error) -> bool:
    """Whether the server as a whole may be away. One that asks for a slower pace is not."""
    return error.transient and error.status in (500, 502, 503, 504) and error.code not in _THROTTLED


def escalated(error: S3Error, bucket: str) -> Exception:
    """A FatalError if every other file would fail in the same way, or else the error itself."""
    if error.transient:
        return error
    if error.code in _FATAL or error.status == 507:
        return FatalError(f"{_FATAL.get(error.code, _FULL).format(bucket=bucket)} ({error})")
    if error.operation in _UPLOADS | _COPIES and error.code != "InvalidObjectState":
        settings = _SHARED_SETTINGS | (_SHARED_BY_UPLOADS if error.operation in _UPLOADS else {})
        # A denial quotes the key and the role, whose names could hold any of the words.
        reason = re.sub(r'"arn:[^"]*"|arn:\S*', "", error.reason)
        for words, setting in settings.items():
            if re.search(words, reason, re.IGNORECASE):
                return FatalError(f"{error}; other files would fail alike, so check {setting}")
    return error
