"""Asks S3 to restore archived objects, for --restore."""

from xml.etree.ElementTree import Element, SubElement, tostring

from efsync.core.errors import Vanished
from efsync.core.model import Entry
from efsync.stores.s3 import refusals
from efsync.stores.s3.client import Call
from efsync.stores.s3.objects import source_error
from efsync.stores.s3.prefix import Prefix, version_query
from efsync.stores.s3.replies import S3Error

ALWAYS_ARCHIVED = ("GLACIER", "DEEP_ARCHIVE")
CLASSES = (*ALWAYS_ARCHIVED, "INTELLIGENT_TIERING")  # only a HEAD tells which tier the last one is in
_DAYS = 7  # for which S3 keeps, and bills, the restored copy


def restore(prefix: Prefix, entry: Entry) -> bool:
    """See `Archive.restore`."""
    response = prefix.head(entry.name, version_id=entry.version_id)
    if response is None:
        raise Vanished
    told = response.headers
    storage_class, state = told.get("x-amz-storage-class"), told.get("x-amz-restore", "")
    archive = storage_class if storage_class in ALWAYS_ARCHIVED else told.get("x-amz-archive-status")
    if not archive or 'ongoing-request="false"' in state:
        return True
    if state or prefix.client.context.read_only:
        return False
    tier = (prefix.options.restore or "").capitalize()
    if tier == "Expedited" and archive.startswith("DEEP_ARCHIVE"):
        tier = "Standard"
        prefix.remarks.warnings["tier"] = "Deep Archive has no expedited restore, so standard is asked for"
    try:
        _ask(prefix, entry, archive, tier)
    except S3Error as error:
        if error.code != refusals.NO_EXPEDITED_CAPACITY:
            raise
        prefix.remarks.warnings["capacity"] = (
            "S3 has no capacity for expedited restores just now, so standard is asked for"
        )
        _ask(prefix, entry, archive, "Standard")
    return False


def _ask(prefix: Prefix, entry: Entry, archive: str, tier: str) -> None:
    request = Element("RestoreRequest")
    # An object of Intelligent-Tiering moves back to its frequent tier, and S3 refuses a duration for that.
    if archive in ALWAYS_ARCHIVED:
        SubElement(request, "Days").text = str(_DAYS)
    SubElement(SubElement(request, "GlacierJobParameters"), "Tier").text = tier
    query, sent = {"restore": "", **version_query(entry.version_id)}, {"content-type": "application/xml"}
    try:
        prefix.send(Call("RestoreObject", "POST", prefix.key(entry.name), query, sent, tostring(request)))
    except S3Error as error:
        if error.code != "RestoreAlreadyInProgress":
            raise source_error(error) from None
