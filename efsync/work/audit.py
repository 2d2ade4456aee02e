"""What verify --against does with the entries that the walk finds. The manifest stands in for the source."""

import stat

from efsync.core.checksums import Tally
from efsync.core.model import Checksum, Entry, Kind, Times, join
from efsync.core.quantities import format_moment, nanoseconds
from efsync.stores.compare import same_time
from efsync.work.expected import Expected, escaped
from efsync.work.hashing import sha256_of
from efsync.work.outcome import shown
from efsync.work.survey import OneSided

_Values = dict[str, tuple[object, object]]
"""For each aspect that differs: what the manifest has, and what is there."""


class Auditor(OneSided):
    def file(self, source: Entry, destination: Entry | None) -> None:
        self.visit.counts.found_files += 1
        self.visit.counts.found_bytes += source.size
        if source.problem and not source.etag:  # an object's problem hinders only a copy of it
            self.visit.fail(source.name, source.problem)
        else:
            self.check_later(source, None)

    def check(self, source: Entry, destination: Entry | None) -> None:
        visit, found = self.visit, source
        path = shown(join(visit.path, found.name))
        visit.out.met += (path,)
        expected = self.context.expected.get(path)
        if expected is None:
            if found.kind is Kind.FILE or not self.context.job.lists_only_files:
                visit.differs(found.name, "extra")
        elif expected.result in ("skipped", "itself"):
            visit.counts.skipped += 1
        elif expected.result in ("failed", "pending"):
            visit.fail(found.name, f"the manifest has it as {expected.result}, and so cannot vouch for it")
        elif values := self._content(expected, found) | self._metadata(expected, found):
            sides = ({aspect: str(pair[side]) for aspect, pair in values.items()} for side in (0, 1))
            visit.differs(found.name, "differs", ", ".join(values), *sides)
        else:
            visit.counts.matched += 1
            visit.list_file("matched", found.name, found.size)

    def _content(self, expected: Expected, found: Entry) -> _Values:
        kind = found.kind.name.lower()
        if expected.kind not in ("", kind) or (expected.checksum and found.kind is Kind.SPECIAL):
            return {"kind": (expected.kind or "file", kind)}
        if expected.size not in (None, found.size):
            return {"size": (expected.size, found.size)}
        if found.kind is Kind.SYMLINK and expected.target:
            target = escaped(found.target or self._read_target(found))
            # The manifest puts ./ before a target that a spreadsheet would not take for text.
            return {} if expected.target in (target, "./" + target) else {"target": (expected.target, target)}
        if not expected.checksum:
            self.visit.counts.unproven += found.kind is Kind.FILE and found.size > 0
            return {}
        checksum = self.visit.retry(self._checksum_like, expected.checksum, found)
        self.visit.counts.moved += found.size
        return {} if checksum == expected.checksum else {"content": (expected.checksum, checksum)}

    def _read_target(self, link: Entry) -> str:
        with self.visit.source.open(link) as reader, reader.piece(0, link.size) as content:
            return content.tobytes().decode(errors="surrogateescape")

    def _checksum_like(self, recorded: str, found: Entry) -> str:
        """The file's checksum, by the algorithm of the recorded one."""
        algorithm, _, rest = recorded.partition(":")
        folder, pace = self.visit.source, self.visit.pace()
        if algorithm == "sha256":
            return f"sha256:{sha256_of(folder, found, pace).hex()}"
        value, _, part_size = rest.partition("/")
        tally, offset = Tally(Checksum(algorithm, int(value, 16), int(part_size or 0))), 0
        with folder.open(found) as reader:
            for chunk in reader.chunks(0, found.size):
                pace(len(chunk))
                tally.add(offset, chunk)
                offset += len(chunk)
            reader.confirm()
        return recorded if tally.matches() else f"another {algorithm}"

    def _metadata(self, expected: Expected, found: Entry) -> _Values:
        recorded = found
        if expected.mode is not None:
            recorded = recorded._replace(mode=stat.S_IFMT(found.mode or 0) | expected.mode)
        if expected.uid is not None and expected.gid is not None:
            recorded = recorded._replace(uid=expected.uid, gid=expected.gid)
        # The store knows which of these it keeps, and for whom.
        aspects = self.visit.source.differences(recorded, found) if recorded is not found else []
        values: _Values = {}
        if "mode" in aspects:
            values["mode"] = f"{expected.mode or 0:04o}", f"{(found.mode or 0) & 0o7777:04o}"
        if "owner" in aspects:
            values["owner"] = f"{expected.uid}:{expected.gid}", f"{found.uid}:{found.gid}"
        if expected.mtime and found.times is Times.EXACT and format_moment(found.mtime_ns) != expected.mtime:
            then = found._replace(mtime_ns=nanoseconds(expected.mtime))
            if not same_time(then, found, self.context.source.time_resolution()):
                values["mtime"] = expected.mtime, format_moment(found.mtime_ns)
        return values
