"""What a dry run would cost and how long it must take, worked out from its events alone."""

from collections import Counter

from efsync.config.options import Options
from efsync.core.events import Estimate, Event, File, Notice, Start
from efsync.core.quantities import GIB, MIB, format_size
from efsync.core.text import counted
from efsync.housekeeping import prices
from efsync.housekeeping.prices import LIST_PRICES, STORAGE_CLASSES

_S3, _EFS, _EBS = (LIST_PRICES.tariffs[name] for name in ("s3", "efs", "ebs"))
_LOCKED_SECONDS = 0.0027  # EFS's fastest create or rename. Linux holds the directory's lock meanwhile
_MOST_DIRECTORIES = 100_000
_MOST_PARTS = 10_000
_KINDS = {"S3": "S3", "nfs": "EFS", "nfs4": "EFS"} | dict.fromkeys(("ext3", "ext4", "xfs", "btrfs"), "EBS")


class Estimator:
    """A listener. Call `finish` with the run's totals once the last file has been shown."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._class_name = (options.storage_class or "STANDARD").upper()
        self._class = STORAGE_CLASSES.get(self._class_name, STORAGE_CLASSES["STANDARD"])
        self._estimate = Estimate()
        self._source = self._destination = ""  # S3, EFS, EBS, or empty for what has no price
        self._has_started = self._staging = False
        self._priced: set[str] = set()
        self._locked: Counter[str] = Counter()  # by directory: the requests that hold its lock
        self._small_files = self._small_bytes = self._deletes = 0

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            self._source = _KINDS.get(event.source_kind, "")
            self._destination = _KINDS.get(event.destination_kind, "")
            self._has_started, self._staging = True, event.staging
            self._priced |= {self._source, self._destination} - {""}
        elif isinstance(event, File) and event.action == "copied":
            self._read(event.bytes)
            self._write(event.bytes)
            self._lock(event.path)
        elif isinstance(event, File) and event.action == "mended" and self._destination == "S3":
            self._request(1, self._class.thousand_writes)
        elif isinstance(event, File) and event.action == "removed" and self._source == "S3":
            self._request(1, 0.0)  # each on condition of its ETag
        elif isinstance(event, File) and event.action == "deleted":
            self._deletes += self._destination == "S3"

    def _request(self, count: int, thousand_price: float) -> None:
        self._estimate.requests += count
        self._estimate.cost += count * thousand_price / 1000

    def _parts(self, size: int) -> int:
        """0 for a file that goes whole. The sizes are the S3 store's defaults."""
        options = self._options
        threshold = options.multipart_threshold
        if size <= ((options.part_size or 16 * MIB) if threshold is None else threshold):
            return 0
        return min(_MOST_PARTS, -(-size // (options.part_size or (8 * MIB if size <= GIB else 16 * MIB))))

    def _read(self, size: int) -> None:
        if self._source == "EFS":
            self._estimate.cost += _efs_gigabytes(size, others=1) * _EFS.gb_read  # the open
        elif self._source == "S3":  # between buckets the server copies, after one HEAD
            self._request(1 if self._destination == "S3" else self._parts(size) or 1, _S3.thousand_reads)

    def _write(self, size: int) -> None:
        estimate, billed = self._estimate, self._class
        if self._destination == "S3":
            parts = self._parts(size)
            self._request(1, billed.thousand_writes)  # the PUT, or the end of the upload
            self._request(parts and parts + 1, (_S3 if billed.is_archive else billed).thousand_writes)
            index = billed.is_archive * prices.ARCHIVE_INDEX_BYTES
            estimate.monthly_cost += (max(size, billed.least_bytes) + index) / GIB * billed.gb_month
            estimate.monthly_cost += billed.is_archive * prices.monthly_storage_cost(
                prices.ARCHIVE_NAME_BYTES
            )
            if size < self._least_bytes:
                self._small_files += 1
                self._small_bytes += size
        elif self._destination == "EFS":
            estimate.cost += _efs_gigabytes(size, others=2) * _EFS.gb_written  # the create and the mtime
            estimate.monthly_cost += size / GIB * _EFS.gb_month
        elif self._destination == "EBS":
            estimate.monthly_cost += size / GIB * _EBS.gb_month

    @property
    def _least_bytes(self) -> int:
        overhead = prices.ARCHIVE_INDEX_BYTES + prices.ARCHIVE_NAME_BYTES
        return overhead if self._class.is_archive else self._class.least_bytes

    def _lock(self, path: str) -> None:
        if self._destination != "EFS":
            return
        directory = path.rpartition("/")[0]
        self._locked[directory or "."] += 1 if directory and self._staging else 2  # a stage saves the rename
        if len(self._locked) > _MOST_DIRECTORIES:  # forgetting some can only lower a lower bound
            self._locked = Counter(dict(self._locked.most_common(_MOST_DIRECTORIES // 10)))

    def finish(self, directories: int, files: int, unchanged: int) -> list[Event]:
        if not self._has_started:  # there was nothing to resume
            return []
        estimate, page = self._estimate, self._options.page_size
        if self._source == "S3":
            self._request(max(1, directories) + files // page, _S3.thousand_writes)
        if self._destination == "S3":  # only what is there already gets listed
            self._request(1 + min(directories, unchanged) + unchanged // page, _S3.thousand_writes)
        self._request(-(-self._deletes // 1000), 0.0)
        for estimate.fullest_directory, requests in self._locked.most_common(1):
            estimate.least_seconds = round(requests * _LOCKED_SECONDS, 3)
        estimate.priced_as = sorted(self._priced)
        return [*map(Notice, self._warnings()), estimate]

    def _warnings(self) -> list[str]:
        name, least = self._class_name, format_size(self._least_bytes)
        if "S3" in self._priced and name not in STORAGE_CLASSES:
            return [f"the price of {name} is not known, so the estimate is that of STANDARD"]
        if not self._small_files:
            return []
        small = f"{counted(self._small_files, 'smaller file')} of {format_size(self._small_bytes)} in all"
        billed = self._small_files * self._least_bytes + self._class.is_archive * self._small_bytes
        rule = (
            f"adds {least} to each object" if self._class.is_archive else f"bills at least {least} an object"
        )
        return [
            f"{name} {rule}, so {small} would be billed as {format_size(billed)}, "
            f"for at least {self._class.least_days} days"
        ]


def _efs_gigabytes(size: int, others: int) -> float:
    """What Elastic throughput meters for one file's data, and for its `others` requests."""
    return ((size and max(size, _EFS.least_data_bytes)) + others * _EFS.metadata_bytes) / GIB
