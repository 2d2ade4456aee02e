"""Asks S3 to restore archived objects, for --restore."""

from efsync.core.errors import Vanished
from efsync.core.model import Entry
from efsync.stores.s3.client import Call
from efsync.stores.s3.objects import source_error
from efsync.stores.s3.prefix import Prefix, version_query
from efsync.stores.s3.replies import S3Error

_ALWAYS_ARCHIVED = ("GLACIER", "DEEP_ARCHIVE")
CLASSES = (*_ALWAYS_ARCHIVED, "INTELLIGENT_TIERING")  # only a HEAD tells which tier the last one is in
_DAYS = 7  # for which S3 keeps, and bills, the restored copy


def restore(prefix: Prefix, entry: Entry) -> bool:
    """See `Archive.restore`."""
    response = prefix.head(entry.name, version_id=entry.version_id)
    if response is None:
        raise Vanished
    told = response.headers
    storage_class, state = told.get("x-amz-storage-class"), told.get("x-amz-restore", "")
    archive = storage_class if storage_class in _ALWAYS_ARCHIVED else told.get("x-amz-archive-status")
    if not archive or 'ongoing-request="false"' in state:
        return True
    if state or prefix.client.context.read_only:
        return False
    tier = (prefix.options.restore or "").capitalize()
    if tier == "Expedited" and archive.startswith("DEEP_ARCHIVE"):
        tier = "Standard"
        prefix.remarks.warnings["tier"] = "Deep Archive has no expedited restore, so standard is asked for"
    # An object of Intelligent-Tiering moves back to its frequent tier, and S3 refuses a duration for that.
    days = f"<Days>{_DAYS}</Days>" if archive in _ALWAYS_ARCHIVED else ""
    body = f"<RestoreRequest>{days}<GlacierJobParameters><Tier>{tier}</Tier></GlacierJobParameters></RestoreRequest>"
    query, sent = {"restore": "", **version_query(entry.version_id)}, {"content-type": "application/xml"}
    try:
        prefix.send(Call("RestoreObject", "POST", prefix.key(entry.name), query, sent, body.encode()))
    except S3Error as error:
        if error.code != "RestoreAlreadyInProgress":
            raise source_error(error) from None
    return False
