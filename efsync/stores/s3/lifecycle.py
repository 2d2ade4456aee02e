"""The bucket rule that aborts incomplete uploads."""

import hashlib
import os
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from efsync.stores.s3 import replies
from efsync.stores.s3.client import Call, Client
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.writing import xml_call

_MINIMUM_SIZE = "x-amz-transition-default-minimum-object-size"  # a bucket setting that a PUT would reset


def read_rules(client: Client) -> tuple[Element, dict[str, str]]:
    """The configuration, and the headers that must go back with it."""
    try:
        response = client.send(Call("GetBucketLifecycleConfiguration", "GET", query={"lifecycle": ""}))
    except S3Error as error:
        if error.code != "NoSuchLifecycleConfiguration":
            raise
        return Element("LifecycleConfiguration"), {}
    kept = {name: value for name, value in response.headers.items() if name == _MINIMUM_SIZE}
    return replies.document(response.body, "LifecycleConfiguration"), kept


def set_abort_rule(client: Client, prefix: str, days: int) -> None:
    """Adds or updates efsync's own rule for the prefix, and leaves the others as they are."""
    rules, headers = read_rules(client)
    name = "efsync-abort-incomplete-" + hashlib.sha256(os.fsencode(prefix)).hexdigest()[:12]
    for rule in list(rules):
        if rule.tag != "Rule" or rule.findtext("ID") == name:
            rules.remove(rule)
    rule = SubElement(rules, "Rule")
    SubElement(rule, "ID").text = name
    SubElement(SubElement(rule, "Filter"), "Prefix").text = os.fsencode(prefix).decode()
    SubElement(rule, "Status").text = "Enabled"
    SubElement(SubElement(rule, "AbortIncompleteMultipartUpload"), "DaysAfterInitiation").text = str(days)
    rules.set("xmlns", "http://s3.amazonaws.com/doc/2006-03-01/")
    xml = ElementTree.tostring(rules, "unicode")
    call = xml_call("PutBucketLifecycleConfiguration", "PUT", None, {"lifecycle": ""}, xml)
    client.send(call._replace(headers={**call.headers, **headers}))
