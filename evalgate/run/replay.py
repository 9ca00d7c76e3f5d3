"""An agent that answers from a stored try, for as long as it is sent the same things."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalgate.base.errors import TryFailed
from evalgate.base.outcome import Outcome
from evalgate.base.records import Attempt, CheckResult, Turn
from evalgate.base.time_limit import TimeLimit
from evalgate.run.plan import Job
from evalgate.targets.agent import Agent, CaseInputs, Session
from evalgate.targets.thinking import as_it_came
from evalgate.targets.usage import cost_of

_NONE_STORED = "no stored conversation sent what this case sends. Run it without `--regrade`"
_UNANSWERED = "the stored run got no answer to this case. Run it without `--regrade`"
_REDACTED = "a secret was masked in the stored turn, so it is no evidence. Run the case without `--regrade`"


@dataclass
class Replay(Agent, Session):
    """One try. It is its own session, since a conversation that was reset goes on in the same record."""

    calls_agent = False
    replays = True

    job: Job
    # From the first message and the digest of its inputs: a trial's tries, with the one to replay last.
    choose: Callable[[str, str], Sequence[Attempt]]
    carried: Sequence[CheckResult] = ()
    _outcome: Outcome = field(default_factory=Outcome)
    _tries: Sequence[Attempt] = ()
    _after_reset: bool = False

    def recall(self, outcome: Outcome) -> None:
        self._outcome, outcome.carried = outcome, list(self.carried)

    def open_session(self, case: CaseInputs, limit: TimeLimit) -> Session:
        self._after_reset = bool(self._outcome.turns)
        return self

    async def send(self, message: str, tool_results: Mapping[str, Any]) -> Turn:
        target, outcome = self.job.target, self._outcome
        inputs = target.inputs_digest(self.job.case, tool_results, after_reset=self._after_reset)
        self._after_reset = False
        if not self._tries:
            self._tries = self.choose(message, inputs)
            outcome.earlier = [*outcome.earlier, *broken_off(self._tries)]
        turn = next(iter(self._tries[-1].turns[len(outcome.turns) :]), None) if self._tries else None
        if turn and turn.redacted:
            raise TryFailed("ungraded", _REDACTED)
        if turn and turn.unanswered:
            raise TryFailed("bad_reply", _UNANSWERED)
        if not (turn and turn.message == message and self._sent_alike(turn, inputs, tool_results)):
            raise TryFailed("bad_reply", _NONE_STORED)
        cost_usd = cost_of(turn.usage, target.config.price) or turn.cost_usd
        return as_it_came(turn).model_copy(update={"cost_usd": cost_usd})

    def stored_message(self) -> str | None:
        stored = self._tries[-1]
        turn = next(iter(stored.turns[len(self._outcome.turns) :]), None)
        if turn is None and stored.fault and stored.fault.source != "judge":  # its user broke off
            raise TryFailed("bad_reply", _UNANSWERED)
        return turn.message if turn else None

    def _sent_alike(self, turn: Turn, inputs: str, tool_results: Mapping[str, Any]) -> bool:
        if turn.inputs_digest is not None:
            return turn.inputs_digest == inputs
        # The first release stored only the message, and the results of tools.
        case, answered = self.job.case, (call for call in turn.tool_calls or () if call.name in tool_results)
        nothing_else = not (case.system or self.job.target.row_columns)
        same_results = all(call.result == tool_results[call.name] for call in answered)
        return (self._tries[-1].case.digest == case.digest or nothing_else) and same_results


def broken_off(tries: Sequence[Attempt]) -> list[Sequence[Turn]]:
    """The turns of those that broke off, where they are still as the agent gave them."""
    return [each.turns for each in tries if each.fault and not any(turn.redacted for turn in each.turns)]
