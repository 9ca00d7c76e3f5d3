"""What one attempt produced, before it is classified, redacted and stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from evalgate.base.errors import AttemptFailed, OverBudget
from evalgate.base.frozen import frozen
from evalgate.base.records import CheckResult, ExternalTest, Fault, Spent, Turn


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@frozen(slots=True)
class Transcript:
    """What was said in one attempt. With its case, it is all that grading sees."""

    turns: Sequence[Turn]  # those that were answered
    unanswered: Turn | None = None  # at which the conversation broke off
    fault: Fault | None = None  # why it did
    earlier: Sequence[Sequence[Turn]] = ()  # the turns of this trial's earlier attempts that broke off

    @property
    def all_turns(self) -> Sequence[Turn]:
        if self.unanswered:
            return [*self.turns, self.unanswered]
        return self.turns

    @property
    def broken_off(self) -> list[Sequence[Turn]]:
        """The attempts that broke off, this one too, as far as they sent what this one did."""
        own = self.all_turns
        attempts = [turns[: len(own)] for turns in self.earlier if _same_messages(turns, own)]
        if self.fault:
            attempts.append(own)
        return attempts


def _same_messages(ones: Sequence[Turn], others: Sequence[Turn]) -> bool:
    pairs = zip(ones, others, strict=False)
    return all(one.message == other.message and one.files == other.files for one, other in pairs)


@dataclass
class Outcome:
    """A producer fills it in as the attempt goes, so that nothing that was paid for is lost if it breaks off."""

    turns: list[Turn] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)
    fault: Fault | None = None
    skip_reason: str | None = None
    unanswered: Turn | None = None
    earlier: Sequence[Sequence[Turn]] = ()
    reads_tools: bool = False  # an eval looked at the tool calls itself
    retry_after_s: float | None = None
    simulated_user: Spent | None = None
    test: ExternalTest | None = None
    regraded: bool = False
    over_budget: OverBudget | None = None  # ends the run, once this attempt is stored
    started_at: str = field(default_factory=now)

    @property
    def transcript(self) -> Transcript:
        """As it stands now."""
        return Transcript(tuple(self.turns), self.unanswered, self.fault, self.earlier)

    @property
    def pending(self) -> bool:
        """Whether a later batch completes it."""
        return self.fault is None and any(check.pending for check in self.checks)

    def fail(self, failure: AttemptFailed) -> None:
        """The first failure is the attempt's cause."""
        self.fault = self.fault or failure.fault
        self.retry_after_s = failure.retry_after_s
