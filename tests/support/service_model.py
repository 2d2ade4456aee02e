"""Holds a request against botocore's model of S3, which AWS generates from the service itself.

The test servers accept much that AWS refuses, so the proxy checks every request here.
"""

import functools
import re
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

import botocore.session

# Where the proxy's name for an operation is not the model's.
MODEL_NAMES = {
    "ListObjects": "ListObjectsV2",
    "GetBucketLifecycle": "GetBucketLifecycleConfiguration",
    "PutBucketLifecycle": "PutBucketLifecycleConfiguration",
}
# These belong to HTTP, the signature or the body's framing, so no operation lists them.
COMMON_HEADERS = {
    *("host", "user-agent", "accept", "accept-encoding", "connection", "expect", "transfer-encoding"),
    *("content-length", "content-type", "content-md5", "content-encoding", "proxy-authorization"),
    *("authorization", "x-amz-date", "x-amz-content-sha256", "x-amz-security-token"),
    *("x-amz-s3session-token", "x-amz-trailer", "x-amz-decoded-content-length"),
    *("amz-sdk-invocation-id", "amz-sdk-request"),
    "x-amz-request-payer",  # S3 ignores it where it has no meaning.
}


@functools.cache
def _operation(name):
    return _service().operation_model(MODEL_NAMES.get(name, name))


@functools.cache
def _service():
    return botocore.session.Session().get_service_model("s3")


def violations(request):
    """What AWS would object to in one of the proxy's requests."""
    if request.operation == "Other":
        return [f"{request.method} {request.target} is no operation that the proxy knows"]
    operation = _operation(request.operation)
    found = [
        *_check_parameters(operation, request),
        *_check_checksums(operation, request.headers),
        *_check_body(operation, request.body),
    ]
    return [f"{operation.name}: {problem}" for problem in found]


def _check_parameters(operation, request):
    fixed = dict(parse_qsl(urlsplit(operation.http["requestUri"]).query, keep_blank_values=True))
    unclaimed = {
        "header": dict(request.headers),
        "querystring": {name: value for name, value in request.query.items() if fixed.get(name) != value},
    }
    for member, shape in operation.input_shape.members.items():
        place, name = shape.serialization.get("location"), shape.serialization.get("name", member)
        if place == "headers":  # User metadata: any header with this prefix.
            unclaimed["header"] = {k: v for k, v in unclaimed["header"].items() if not k.startswith(name)}
        elif place in unclaimed:
            value = unclaimed[place].pop(name.lower() if place == "header" else name, None)
            if value is not None:
                yield from _check_value(name, shape, value)
            elif member in operation.input_shape.required_members:
                yield f"{name} is required"
    known = set(COMMON_HEADERS)
    if member := operation.http_checksum.get("requestAlgorithmMember"):  # It stands for a header for each.
        known |= {f"x-amz-checksum-{name.lower()}" for name in operation.input_shape.members[member].enum}
    yield from (f"unknown header {name}" for name in unclaimed["header"].keys() - known)
    yield from (f"unknown parameter {name}" for name in unclaimed["querystring"])


def _check_checksums(operation, headers):
    named = [name for name in headers if re.fullmatch(r"x-amz-checksum-(crc|sha|md5|xx).*", name)]
    named += filter(None, [headers.get("x-amz-trailer")])
    if operation.http_checksum.get("requestChecksumRequired") and not (named or "content-md5" in headers):
        yield "a checksum of the body is required"
    algorithm = headers.get("x-amz-sdk-checksum-algorithm")
    if algorithm and named != [f"x-amz-checksum-{algorithm.lower()}"]:
        yield f"{algorithm} is announced, but the checksums sent are {named}"


def _check_body(operation, body):
    member = operation.input_shape.serialization.get("payload")
    shape = operation.input_shape.members.get(member)
    if shape is None:
        yield from ["it takes no body"] if body else []
    elif shape.type_name == "structure" and (body or member in operation.input_shape.required_members):
        try:
            root = ElementTree.fromstring(body)
        except ElementTree.ParseError:
            yield "the body is not XML"
            return
        if _tag(root) != shape.serialization.get("name", member):
            yield f"unknown root element {_tag(root)}"
        yield from _check_element(root, shape)


def _check_element(element, shape):
    if shape.type_name == "list":
        for item in [element] if shape.serialization.get("flattened") else element:
            yield from _check_element(item, shape.member)
    elif shape.type_name == "structure":
        tags = {member: inner.serialization.get("name", member) for member, inner in shape.members.items()}
        shapes, present = {tags[member]: shape.members[member] for member in tags}, set(map(_tag, element))
        yield from (
            f"{tags[name]} is required" for name in shape.required_members if tags[name] not in present
        )
        for child in element:
            if _tag(child) in shapes:
                yield from _check_element(child, shapes[_tag(child)])
            else:
                yield f"unknown element {_tag(child)}"
    else:
        yield from _check_value(_tag(element), shape, element.text or "")


def _check_value(name, shape, text):
    if shape.type_name == "list":
        for item in text.split(","):
            yield from _check_value(name, shape.member, item.strip())
        return
    allowed = ["true", "false"] if shape.type_name == "boolean" else getattr(shape, "enum", None)
    if allowed and text not in allowed:
        yield f"{name} cannot be {text!r}"
    if shape.type_name in ("integer", "long") and not re.fullmatch("[0-9]+", text):
        yield f"{name} must be a number, not {text!r}"


def _tag(element):
    return element.tag.rpartition("}")[2]
