"""An answer that already exists: in a run's records, in a dataset's row, or given to `calibrate` or `audit`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evalgate.base.errors import AttemptFailed
from evalgate.base.frozen import frozen
from evalgate.base.records import Attempt, CheckResult, Turn
from evalgate.store.migrations import completed_turn
from evalgate.suite.plan import Trial
from evalgate.targets.protocols.recorded import ONE_REPLY, RecordedRow
from evalgate.targets.target import undo_strip_thinking
from evalgate.targets.usage import cost_of

_NONE_STORED = "no stored conversation sent what this case sends. Run it without `--regrade`"
_UNANSWERED = "the stored run got no answer to this case. Run it without `--regrade`"
_REDACTED = "a secret was masked in the stored turn, so it is no evidence. Run the case without `--regrade`"


@frozen(slots=True)
class Sent:
    """What one turn would send to the agent."""

    message: str
    tool_results: Mapping[str, Any]
    inputs_digest: str


class StoredAnswer(ABC):
    """One trial's conversation."""

    is_from_a_run = False  # so its calls were counted there
    broken_off: Sequence[Sequence[Turn]] = ()  # the trial's attempts that did not reach their end
    reusable: Sequence[CheckResult] = ()  # verdicts on it that need not be paid for again

    @abstractmethod
    def turn(self, position: int, sent: Sent) -> Turn:
        """Raises AttemptFailed if it has no answer to this."""

    @abstractmethod
    def user_message(self, position: int) -> str | None:
        """What the user said there; None past the end."""


AnswerSource = Callable[[Trial, Sent], StoredAnswer]  # from a trial and its first message; may raise AttemptFailed


@dataclass
class GivenTurns(StoredAnswer):
    """Replies that answer whatever is sent."""

    turns: Sequence[Turn]
    why_no_more: str = "the eval sends more messages than there are replies to"

    def turn(self, position: int, sent: Sent) -> Turn:
        if position >= len(self.turns):
            raise AttemptFailed("eval_error", self.why_no_more, source="eval")
        return self.turns[position].model_copy(update={"message": sent.message})

    def user_message(self, position: int) -> str | None:
        if position < len(self.turns):
            return self.turns[position].message
        return None


def answer_in_row(trial: Trial, first: Sent) -> StoredAnswer:
    """The source of `protocol: recorded`."""
    return GivenTurns([RecordedRow(trial.target.config, trial.case).turn()], why_no_more=ONE_REPLY)


@dataclass
class RecordedAttempt(StoredAnswer):
    """An attempt of a run. It answers only what was sent then."""

    is_from_a_run = True

    trial: Trial
    attempt: Attempt | None  # None if the run has none for this trial
    broken_off: Sequence[Sequence[Turn]] = ()
    reusable: Sequence[CheckResult] = ()

    def turn(self, position: int, sent: Sent) -> Turn:
        if self.attempt is None or position >= len(self.attempt.turns):
            raise AttemptFailed("bad_reply", _NONE_STORED)
        case, target = self.trial.case, self.trial.target
        may_differ = self.attempt.case.digest != case.digest and bool(case.system or target.row_columns or case.files)
        turn = completed_turn(
            self.attempt.turns[position], sent.inputs_digest, sent.tool_results, may_differ=may_differ
        )
        if turn.redacted:
            raise AttemptFailed("ungraded", _REDACTED)
        if turn.unanswered:
            raise AttemptFailed("bad_reply", _UNANSWERED)
        if turn.message != sent.message or turn.inputs_digest != sent.inputs_digest:
            raise AttemptFailed("bad_reply", _NONE_STORED)
        cost_usd = cost_of(turn.usage, target.config.price) or turn.cost_usd  # by today's price
        return undo_strip_thinking(turn).model_copy(update={"cost_usd": cost_usd})

    def user_message(self, position: int) -> str | None:
        if self.attempt is None:
            return None
        if position < len(self.attempt.turns):
            return self.attempt.turns[position].message
        if self.attempt.fault and self.attempt.fault.source != "judge":  # its user broke off
            raise AttemptFailed("bad_reply", _UNANSWERED)
        return None
