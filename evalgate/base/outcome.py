"""What one try produced, before it is classified, redacted and stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from evalgate.base.errors import TryFailed
from evalgate.base.records import CheckResult, Fault, Spent, Turn


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _same_message(one: Turn, other: Turn) -> bool:
    return one.message == other.message


@dataclass
class Outcome:
    turns: list[Turn] = field(default_factory=list)  # those that were answered
    checks: list[CheckResult] = field(default_factory=list)
    fault: Fault | None = None
    skip_reason: str | None = None
    unanswered: Turn | None = None  # at which the conversation broke off
    earlier: Sequence[Sequence[Turn]] = ()  # the turns of this trial's earlier tries that broke off
    carried: list[CheckResult] = field(default_factory=list)  # judges' results of an earlier try of these turns
    reads_tools: bool = False  # an eval looked at the tool calls itself
    retry_after_s: float | None = None
    simulated_user: Spent | None = None
    regraded: bool = False
    started_at: str = field(default_factory=now)

    @property
    def pending(self) -> bool:
        """Whether a later batch completes it."""
        return self.fault is None and any(check.pending for check in self.checks)

    @property
    def all_turns(self) -> list[Turn]:
        return [*self.turns, self.unanswered] if self.unanswered else self.turns

    @property
    def broken_off(self) -> list[Sequence[Turn]]:
        """The tries that broke off, this one too, as far as they sent what this one did."""
        own = self.all_turns
        tries = [*self.earlier, own] if self.fault else self.earlier
        return [turns[: len(own)] for turns in tries if all(map(_same_message, turns, own))]

    def note(self, failure: TryFailed) -> None:
        """The first failure is the try's cause."""
        self.fault = self.fault or failure.fault
        self.retry_after_s = failure.retry_after_s
