"""What a dry run would cost and how long it must take, worked out from its events alone."""

from collections import Counter
from collections.abc import Callable

from efsync.config.options import Options
from efsync.core.events import Aside, Estimate, Event, File, Notice, Start
from efsync.core.quantities import GIB, KIB, MIB, format_size
from efsync.core.text import counted
from efsync.housekeeping import prices
from efsync.housekeeping.prices import LIST_PRICES, STORAGE_CLASSES

_S3, _EFS, _EBS = (LIST_PRICES.tariffs[name] for name in ("s3", "efs", "ebs"))
_LOCKED_SECONDS = 0.0027  # EFS's fastest create or rename. Linux holds the directory's lock meanwhile
_MOST_DIRECTORIES = 100_000
_MOST_PARTS = 10_000
_PACKS = "S3 packs"
_KINDS = {"S3": "S3", _PACKS: _PACKS, "nfs": "EFS", "nfs4": "EFS"}
_KINDS |= dict.fromkeys(("ext3", "ext4", "xfs", "btrfs"), "EBS")
_PACK_BYTES, _WINDOW_BYTES = 16 * MIB, MIB  # the pack store's usual write and read
_MEMBER_BYTES, _ROW_BYTES = 7 * KIB // 4, 100  # what a file adds to its pack, and to the index
_REQUESTS_OF_A_RUN = 16  # to find an archive, hold a lease and commit
_MANY_FILES = 100
_READ_FEES = {  # nothing that a dry run sees says whether they apply
    "EFS": "the fee for reading files in EFS's Infrequent Access and Archive classes",
    **dict.fromkeys(
        ("S3", _PACKS), "any fee for retrieval from a cold class, or for data that leaves the region"
    ),
}

CommandFor = Callable[[str, str], str]
"""This run's command line, with another SRC and DST."""


class _Bill:
    """What writing to S3 costs, and keeping it."""

    def __init__(self, options: Options) -> None:
        self.requests, self.once, self.monthly = 0, 0.0, 0.0
        self.class_name = (options.storage_class or "STANDARD").upper()
        self.billed = STORAGE_CLASSES.get(self.class_name, STORAGE_CLASSES["STANDARD"])
        self._options = options

    def request(self, count: int, thousand_price: float) -> None:
        self.requests += count
        self.once += count * thousand_price / 1000

    def parts(self, size: int) -> int:
        """0 for a file that goes whole. The sizes are the S3 store's defaults."""
        options = self._options
        threshold = options.multipart_threshold
        if size <= ((options.part_size or 16 * MIB) if threshold is None else threshold):
            return 0
        return min(_MOST_PARTS, -(-size // (options.part_size or (8 * MIB if size <= GIB else 16 * MIB))))

    def add_objects(self, size: int, count: int = 1, parts: int = 0) -> None:
        billed = self.billed
        self.request(count, billed.thousand_writes)  # the PUT, or the end of the upload
        self.request(parts and count * (parts + 1), (_S3 if billed.is_archive else billed).thousand_writes)
        index = billed.is_archive * prices.ARCHIVE_INDEX_BYTES
        self.monthly += count * (max(size, billed.least_bytes) + index) / GIB * billed.gb_month
        self.monthly += count * billed.is_archive * prices.monthly_storage_cost(prices.ARCHIVE_NAME_BYTES)

    def add_packs(self, files: int, size: int) -> None:
        """For files that share packs."""
        if files:
            total = size + files * _MEMBER_BYTES
            count = -(-total // (self._options.part_size or _PACK_BYTES))
            self.add_objects(total // count, count)
            self.add_objects(_MEMBER_BYTES)  # the directories
            self.request(count, _S3.thousand_writes)  # each pack's rows, for a resume
            self.monthly += prices.monthly_storage_cost(files * _ROW_BYTES)
        self.request(_REQUESTS_OF_A_RUN, _S3.thousand_writes)


class Estimator:
    """A listener. Call `finish` with the run's totals once the last file has been shown."""

    def __init__(self, options: Options, command_for: CommandFor = "efsync copy {} {}".format) -> None:
        self._options = options
        self._command_for = command_for
        self._bill = _Bill(options)
        self._estimate = Estimate()
        self._start: Start | None = None
        self._source = self._destination = ""  # a value of _KINDS, or empty for what has no price
        self._priced: set[str] = set()
        self._unknown: dict[str, None] = {}
        self._locked: Counter[str] = Counter()  # by directory: the requests that hold its lock
        self._small_files = self._small_bytes = self._deletes = 0
        self._packed_files = self._packed_bytes = self._unpacked_bytes = 0

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            self._begin(event)
        elif not (isinstance(event, File) and self._options.dry_run):
            return
        elif event.action == "copied" or (event.action == "pending" and self._options.wait):
            self._read(event.bytes)
            self._write(event.bytes)
            self._lock(event.path)
        elif event.action == "mended" and self._destination == "S3":
            self._bill.request(1, self._bill.billed.thousand_writes)
        elif event.action == "removed" and self._source == "S3":
            self._bill.request(1, 0.0)  # each on condition of its ETag
        elif event.action == "deleted":
            self._deletes += self._destination == "S3"

    def _begin(self, start: Start) -> None:
        self._start = start
        self._source = _KINDS.get(start.source_kind, "")
        self._destination = _KINDS.get(start.destination_kind, "")
        # Reading from EBS is free, so none of its prices is used for that.
        used = {self._source.replace("EBS", ""), self._destination} - {""}
        self._priced |= {kind.replace(_PACKS, "S3") for kind in used}
        for side, kind in (("SRC", start.source_kind), ("DST", start.destination_kind)):
            if kind not in _KINDS:
                self._unknown[f"all costs of {side}, as no price of {kind} is known"] = None
        if fee := _READ_FEES.get(self._source):
            self._unknown[fee] = None

    def _read(self, size: int) -> None:
        bill = self._bill
        if self._source == "EFS":
            bill.once += _efs_gigabytes(size, others=1) * _EFS.gb_read  # the open
        elif self._source == "S3":  # between buckets the server copies, after one HEAD
            bill.request(1 if self._destination == "S3" else bill.parts(size) or 1, _S3.thousand_reads)
        elif self._source == _PACKS and bill.parts(size):
            bill.request(bill.parts(size), _S3.thousand_reads)
        elif self._source == _PACKS:
            self._unpacked_bytes += size + _MEMBER_BYTES

    def _write(self, size: int) -> None:
        bill = self._bill
        if self._destination == _PACKS and not bill.parts(size):
            self._packed_files += 1
            self._packed_bytes += size
        elif self._destination in ("S3", _PACKS):
            bill.add_objects(size, parts=bill.parts(size))
            if size < self._least_bytes:
                self._small_files += 1
                self._small_bytes += size
        elif self._destination == "EFS":
            bill.once += _efs_gigabytes(size, others=2) * _EFS.gb_written  # the create and the mtime
            bill.monthly += size / GIB * _EFS.gb_month
        elif self._destination == "EBS":
            bill.monthly += size / GIB * _EBS.gb_month

    @property
    def _least_bytes(self) -> int:
        overhead = prices.ARCHIVE_INDEX_BYTES + prices.ARCHIVE_NAME_BYTES
        return overhead if self._bill.billed.is_archive else self._bill.billed.least_bytes

    def _lock(self, path: str) -> None:
        if self._destination != "EFS":
            return
        directory, is_staged = path.rpartition("/")[0], self._start and self._start.staging
        self._locked[directory or "."] += 1 if directory and is_staged else 2  # a stage saves the rename
        if len(self._locked) > _MOST_DIRECTORIES:  # forgetting some can only lower a lower bound
            self._locked = Counter(dict(self._locked.most_common(_MOST_DIRECTORIES // 10)))

    def finish(self, directories: int, files: int, unchanged: int) -> list[Event]:
        if not self._start:  # there was nothing to resume
            return []
        estimate, bill, page = self._estimate, self._bill, self._options.page_size
        if self._source == "S3":
            bill.request(max(1, directories) + files // page, _S3.thousand_writes)
        elif self._source == _PACKS:
            reads = self._unpacked_bytes // _WINDOW_BYTES + files // 500  # the packs, and the index's blocks
            bill.request(_REQUESTS_OF_A_RUN // 2 + reads, _S3.thousand_reads)
        if self._destination == "S3":  # only what is there already gets listed
            bill.request(1 + min(directories, unchanged) + unchanged // page, _S3.thousand_writes)
        elif self._destination == _PACKS:
            bill.add_packs(self._packed_files, self._packed_bytes)
        bill.request(-(-self._deletes // 1000), 0.0)
        estimate.requests, estimate.cost, estimate.monthly_cost = bill.requests, bill.once, bill.monthly
        for estimate.fullest_directory, requests in self._locked.most_common(1):
            estimate.least_seconds = round(requests * _LOCKED_SECONDS, 3)
        estimate.priced_as, estimate.left_out = sorted(self._priced), list(self._unknown)
        return [*map(Notice, self._warnings()), estimate]

    def after_real_run(self, files: int, size: int) -> list[Event]:
        """Only the totals are known here, so it speaks only where the average file is small."""
        if self._destination != "S3" or files < _MANY_FILES or size >= files * self._least_bytes:
            return []
        return [
            Aside(f"{self._rule}, and this run wrote {counted(files, 'file')}. {self._advice(files, size)}")
        ]

    @property
    def _rule(self) -> str:
        name, least = self._bill.class_name, format_size(self._least_bytes)
        if self._bill.billed.is_archive:
            return f"{name} adds {least} to each object"
        return f"{name} bills at least {least} an object"

    def _warnings(self) -> list[str]:
        name, billed = self._bill.class_name, self._bill.billed
        files, size = self._small_files, self._small_bytes
        if "S3" in self._priced and name not in STORAGE_CLASSES:
            return [f"the price of {name} is not known, so the estimate is that of STANDARD"]
        if not files:
            return []
        total = format_size(files * self._least_bytes + billed.is_archive * size)
        warning = (
            f"{self._rule}, so {counted(files, 'smaller file')} of {format_size(size)} in all would be billed as "
            f"{total}, for at least {billed.least_days} days"
        )
        is_worth_packing = files >= _MANY_FILES and self._destination == "S3"
        return [f"{warning}. {self._advice(files, size)}" if is_worth_packing else warning]

    def _advice(self, files: int, size: int) -> str:
        assert self._start
        loose, packed = _Bill(self._options), _Bill(self._options)
        loose.add_objects(size // files, files)
        packed.add_packs(files, size)
        return (
            f"In packs they would cost {_dollars(packed.once)} once and {_dollars(packed.monthly)} a month, "
            f"in place of {_dollars(loose.once)} and {_dollars(loose.monthly)}: "
            + self._command_for(self._start.source, "pack:" + self._start.destination)
        )


def _dollars(amount: float) -> str:
    """With enough digits to compare two small amounts."""
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.6f}".rstrip("0")


def _efs_gigabytes(size: int, others: int) -> float:
    """What Elastic throughput meters for one file's data, and for its `others` requests."""
    return ((size and max(size, _EFS.least_data_bytes)) + others * _EFS.metadata_bytes) / GIB
