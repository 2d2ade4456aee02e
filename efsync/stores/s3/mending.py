"""Changes the stored mode, owner or mtime of an object, and nothing else.

S3 changes metadata only by copying an object onto itself. That copy would lose the storage class, the
encryption, the ACL and the locks, so they are read first and named in the request.
"""

import time
from collections import defaultdict
from collections.abc import Mapping

from efsync.core.errors import Denied
from efsync.core.model import Entry
from efsync.stores.s3 import archive, headers, limits, metadata, replies
from efsync.stores.s3.client import Call
from efsync.stores.s3.objects import ObjectReader
from efsync.stores.s3.prefix import Prefix
from efsync.stores.s3.replies import S3Error

_LOCK = "x-amz-object-lock-"
_GRANTEES = {"ID": "id", "URI": "uri", "EmailAddress": "emailAddress"}


def why_unmendable(old: Entry) -> str:
    """As far as a listing tells, so that a dry run knows it too."""
    if old.storage_class in archive.ALWAYS_ARCHIVED:
        return "it is archived"
    return "it is larger than 5 GiB" if old.size > limits.MAX_REQUEST else ""


def warn_unmended(prefix: Prefix, name: str, reason: str) -> None:
    prefix.remarks.warnings["unmended"] = (
        f"{prefix.key(name)} keeps its stored mode, owner and mtime, which cannot be changed in place: "
        f"{reason}. --ignore-times sends such files again"
    )


def mended_headers(current: ObjectReader, changed: Entry) -> dict[str, str]:
    """For a copy of `current` onto itself. Raises Denied if its ACL may not be read."""
    told = current.headers
    return {
        **headers.carried_over(told),
        **metadata.headers_for(changed),
        **headers.storage_class_of(told),
        **headers.encryption_of(told),
        **_locks(told),
        **_grants(current),
        "x-amz-metadata-directive": "REPLACE",
    }


def _locks(told: Mapping[str, str]) -> dict[str, str]:
    names = ["legal-hold"]
    if (replies.iso_time(told.get(_LOCK + "retain-until-date")) or 0) > time.time():  # S3 refuses a past date
        names += ["mode", "retain-until-date"]
    return {_LOCK + name: told[_LOCK + name] for name in names if told.get(_LOCK + name)}


def _grants(current: ObjectReader) -> dict[str, str]:
    prefix, asked = current.prefix, current.prefix.options.acl
    if prefix.client.endpoint.is_directory_bucket:
        return {}
    try:
        call = Call("GetObjectAcl", "GET", current.key, {"acl": ""})
        policy = prefix.client.xml(call, "AccessControlPolicy", prefix.remarks)
    except S3Error as error:
        if isinstance(error, Denied) and asked:
            return {"x-amz-acl": asked}
        if error.status not in (400, 405, 501):  # these come from servers that have no ACLs
            raise
        return {}
    grants: dict[str, list[str]] = defaultdict(list)
    for grant in policy.iter("Grant"):
        header = "x-amz-grant-" + grant.findtext("Permission", "").lower().replace("_", "-")
        for tag, kind in _GRANTEES.items():
            if grantee := grant.findtext("Grantee/" + tag):
                grants[header].append(f'{kind}="{grantee}"')
                break
    # Every new object gets this one, and a bucket with ACLs turned off refuses to be told so.
    if grants in ({}, {"x-amz-grant-full-control": [f'id="{policy.findtext("Owner/ID")}"']}):
        # Many bucket policies let other accounts write only with this ACL.
        return {"x-amz-acl": asked} if asked == "bucket-owner-full-control" else {}
    return {header: ", ".join(grantees) for header, grantees in grants.items()}
