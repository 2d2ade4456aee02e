"""The bucket's lifecycle rules, and the one among them that aborts incomplete uploads."""

import hashlib
import os
from typing import Any

from efsync.stores.s3.client import Client
from efsync.stores.s3.replies import S3Error

Rule = dict[str, Any]
_MINIMUM_SIZE = "TransitionDefaultMinimumObjectSize"  # a setting of the bucket, which a PUT would reset


def read_configuration(client: Client) -> dict[str, Any]:
    try:
        with client.boto() as s3:
            return {"Rules": [], **s3.get_bucket_lifecycle_configuration(Bucket=client.endpoint.bucket)}
    except S3Error as error:
        if error.code != "NoSuchLifecycleConfiguration":
            raise
        return {"Rules": []}


def prefix_of(rule: Rule) -> str:
    selection = rule.get("Filter", rule)
    return str(selection.get("And", selection).get("Prefix", ""))


def set_abort_rule(client: Client, prefix: str, days: int) -> None:
    """Adds or updates efsync's own rule for the prefix, and leaves the others as they are."""
    configuration = read_configuration(client)
    name = "efsync-abort-incomplete-" + hashlib.sha256(os.fsencode(prefix)).hexdigest()[:12]
    others = [rule for rule in configuration["Rules"] if rule.get("ID") != name]
    selection: Rule = {"Prefix": os.fsencode(prefix).decode()}
    # S3 refuses a mix of rules with a Filter and rules in the older form, with a Prefix at the top.
    if not any("Prefix" in rule and "Filter" not in rule for rule in others):
        selection = {"Filter": selection}
    abort = {"AbortIncompleteMultipartUpload": {"DaysAfterInitiation": days}}
    rules = [*others, {"ID": name, "Status": "Enabled", **selection, **abort}]
    kept = {_MINIMUM_SIZE: configuration[_MINIMUM_SIZE]} if _MINIMUM_SIZE in configuration else {}
    with client.boto() as s3:
        s3.put_bucket_lifecycle_configuration(
            Bucket=client.endpoint.bucket, LifecycleConfiguration={"Rules": rules}, **kept
        )
