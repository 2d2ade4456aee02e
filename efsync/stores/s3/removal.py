"""Deletes objects in batches, either whatever they hold or only while they are the version that was read."""

import os
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from efsync.core import checksums
from efsync.core.errors import ItemError, SourceChanged
from efsync.core.model import Entry, Kind
from efsync.stores.s3 import limits, replies
from efsync.stores.s3.client import Call
from efsync.stores.s3.prefix import Prefix
from efsync.stores.s3.replies import S3Error

_REPLACED = "it was replaced after it was read, so it stays"


class Removal:
    def __init__(self, prefix: Prefix, conditional: bool) -> None:
        self._prefix = prefix
        self._conditional = conditional
        # MinIO deletes whatever the condition says, and no reply tells such a server from one that obeys.
        self._looks_first = conditional and prefix.client.endpoint.custom_url is not None
        self._errors: dict[str, Exception] = {}

    def run(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        """Returns the errors by name."""
        # Keep batches small, so that each delete follows its HEAD closely.
        looks_first = self._looks_first and any(map(self._condition, entries))
        step = self._prefix.client.fan_out if looks_first else limits.MAX_DELETES
        for start in range(0, len(entries), step):
            batch = entries[start : start + step]
            for entry in self._delete_together(batch):
                try:
                    self._delete(entry)  # a request of its own gives the cause
                except ItemError as error:
                    self._errors[entry.name] = error
        return self._errors

    def _condition(self, entry: Entry) -> str:
        is_tied = self._conditional and entry.etag and entry.kind is not Kind.DIRECTORY
        return f'"{entry.etag}"' if is_tied else ""

    def _unchanged(self, entries: Sequence[Entry]) -> list[Entry]:
        """Those that are still to be deleted. Call it before each try: a retry may come minutes later."""
        if not self._looks_first:
            return list(entries)
        prefix, files = self._prefix, [entry for entry in entries if self._condition(entry)]
        calls = [Call("HeadObject", "HEAD", prefix.key(entry.name)) for entry in files]
        unchanged = [entry for entry in entries if not self._condition(entry)]
        for entry, early in zip(files, prefix.client.attempt_all(calls, prefix.remarks), strict=True):
            try:
                if response := early or prefix.head(entry.name):
                    if replies.etag_of(response.headers.get("etag")) != entry.etag:
                        raise SourceChanged(_REPLACED)
                    unchanged.append(entry)
            except ItemError as error:
                self._errors[entry.name] = error
        return unchanged

    def _delete_together(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        """Returns those that are not known to be gone."""
        prefix = self._prefix
        # XML cannot carry every control character.
        batch = [entry for entry in entries if prefix.key(entry.key).isprintable()]
        if len(batch) < 2:
            return entries
        others = [entry for entry in entries if not prefix.key(entry.key).isprintable()]

        def attempt() -> list[Entry]:
            batch[:] = self._unchanged(batch)
            by_key = {prefix.key(entry.key): entry for entry in batch}
            if not by_key:
                return []
            result = replies.document(prefix.client.attempt(self._batch_call(by_key)).body, "DeleteResult")
            failed = {replies.key_of(item.findtext("Key", ""), False) for item in result.iterfind("Error")}
            return [by_key[key] for key in sorted(failed)] if failed <= by_key.keys() else batch

        try:
            return prefix.client.retrying(attempt, prefix.remarks) + others
        except S3Error as error:
            if error.status not in (400, 403, 501):
                raise
            return batch + others

    def _batch_call(self, by_key: Mapping[str, Entry]) -> Call:
        request = Element("Delete")
        SubElement(request, "Quiet").text = "true"
        for key, entry in by_key.items():
            item = SubElement(request, "Object")
            SubElement(item, "Key").text = os.fsencode(key).decode()
            if condition := self._condition(entry):
                SubElement(item, "ETag").text = condition
        body = tostring(request, encoding="unicode").encode()
        digest = checksums.encode(checksums.MD5, checksums.digest(checksums.MD5, [body]))
        sent = {"content-md5": digest, "content-type": "application/xml"}
        return Call("DeleteObjects", "POST", None, {"delete": ""}, sent, body)

    def _delete(self, entry: Entry) -> None:
        call, condition = Call("DeleteObject", "DELETE", self._prefix.key(entry.key)), self._condition(entry)
        try:
            self._send_if_unchanged(
                entry, call._replace(headers={"if-match": condition} if condition else {})
            )
        except S3Error as error:
            if error.status == 412:  # some servers say that of an object that is gone, too
                if self._prefix.head(entry.name):
                    raise SourceChanged(_REPLACED) from None
            elif error.status == 501 and condition and self._looks_first:
                self._send_if_unchanged(entry, call)
            elif error.code != "NoSuchKey":
                raise

    def _send_if_unchanged(self, entry: Entry, call: Call) -> None:
        client = self._prefix.client
        client.retrying(lambda: self._unchanged([entry]) and client.attempt(call), self._prefix.remarks)


def keeps_old_version(prefix: Prefix, name: str) -> bool:
    """Whether the object would survive being replaced."""
    response = prefix.head(name)
    if response is None or response.headers.get("x-amz-version-id", "null") != "null":
        return True  # a version with an id survives even while versioning is suspended
    call = Call("GetBucketVersioning", "GET", query={"versioning": ""})
    try:
        settings = prefix.client.xml(call, "VersioningConfiguration", prefix.remarks)
    except S3Error:
        return False
    # MinIO can switch versioning off for some prefixes.
    return settings.findtext("Status") == "Enabled" and settings.find("ExcludedPrefixes") is None
