"""What one try produced, before it is classified, redacted and stored."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from evalgate.base.errors import TryFailed
from evalgate.base.records import CheckResult, Fault, Turn


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass
class Outcome:
    turns: list[Turn] = field(default_factory=list)  # those that were answered
    checks: list[CheckResult] = field(default_factory=list)
    fault: Fault | None = None
    skip_reason: str | None = None
    unanswered: str | None = None  # the message at which the conversation broke off
    retry_after_s: float | None = None
    regraded: bool = False
    started_at: str = field(default_factory=now)

    @property
    def pending(self) -> bool:
        """Whether a later batch completes it."""
        return self.fault is None and any(check.pending for check in self.checks)

    def note(self, failure: TryFailed) -> None:
        """The first failure is the try's cause."""
        self.fault = self.fault or failure.fault
        self.retry_after_s = failure.retry_after_s
