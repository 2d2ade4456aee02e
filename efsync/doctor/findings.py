"""What doctor reports. Each event's fields are those of its JSON line."""

from dataclasses import dataclass

from efsync.core.events import Event

OK, ADVICE, PROBLEM, UNKNOWN = "ok", "advice", "problem", "unknown"


@dataclass
class Finding(Event):
    event = "finding"
    subject: str
    check: str
    status: str
    value: str
    why: str
    fix: str | None = None  # a shell command

    @property
    def needs_mending(self) -> bool:
        return self.status in (ADVICE, PROBLEM)


@dataclass
class Diagnosis(Event):
    event = "summary"
    ok: int
    advice: int
    problems: int
    unknown: int
    exit_code: int
    targets: list[str]  # the subjects that are paths or buckets


@dataclass
class Check:
    """One question about a subject, and why its answer matters."""

    subject: str
    name: str
    why: str

    def ok(self, value: str) -> Finding:
        return Finding(self.subject, self.name, OK, value, self.why)

    def judge(self, value: str, good: bool, fix: str | None, otherwise: str = ADVICE) -> Finding:
        return self.ok(value) if good else Finding(self.subject, self.name, otherwise, value, self.why, fix)

    def problem(self, value: str, fix: str | None) -> Finding:
        return self.judge(value, False, fix, PROBLEM)

    def unknown(self, reason: str) -> Finding:
        return Finding(self.subject, self.name, UNKNOWN, f"unknown ({reason})", self.why)
