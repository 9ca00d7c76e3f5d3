"""A trial's last attempt, as spans that it was not graded on change it. They can only make a check worse."""

from collections.abc import Iterator, Sequence

from evalgate.base.errors import AttemptFailed
from evalgate.base.outcome import Outcome, Transcript
from evalgate.base.records import Attempt, CheckResult, ToolCall, Turn, Usage
from evalgate.base.redaction import Redactor
from evalgate.base.text import joined
from evalgate.checks.catalog import CHECK_TYPES
from evalgate.checks.check import Check
from evalgate.checks.evaluation import evaluate
from evalgate.suite.plan import Trial
from evalgate.targets.usage import cost_of
from evalgate.traces.late import LateEvidence, with_late_evidence, with_strays
from evalgate.traces.reader import with_gap

_LATE = "the call came after the reply"
_UNCHECKED = "tool calls came after the eval's code had looked at them, or in no turn's trace"


def is_ban_on_tools(check: Check) -> bool:
    return check.spec.needs == "tools" and check.spec.allows_none


def _bounds_usage(result: CheckResult) -> bool:
    return result.kind in CHECK_TYPES and CHECK_TYPES[result.kind].needs in ("usage", "cost")


class AttemptReview:
    def __init__(self, trial: Trial, attempt: Attempt, redactor: Redactor) -> None:
        self.trial = trial
        self.has_changed = False
        self._checks_by_id = {}  # as the record spells it
        for _, check in trial.case.checks():
            if check.spec.type.grader == "local":
                self._checks_by_id[redactor.name(check.id)] = check
        function_read_calls = any(result.reads_tools for result in attempt.checks)
        self._code_read_calls = function_read_calls or (trial.eval.script is not None and attempt.reads_tools)
        self._bounds_usage = any(map(_bounds_usage, attempt.checks))
        self.outcome = Outcome(
            turns=list(attempt.turns),
            checks=[result.model_copy(update={"carried_over": True}) for result in attempt.checks],
            fault=attempt.fault,
            skip_reason=attempt.skip_reason,
            reads_tools=attempt.reads_tools or function_read_calls,
            regraded=True,
            started_at=attempt.started_at or "",
        )

    def add_late(self, index: int, evidence: LateEvidence) -> None:
        """Adds to the turn with this index what its own trace showed later."""
        turns = self.outcome.turns
        before = Transcript(tuple(turns))
        turn = with_late_evidence(turns[index], evidence)
        if turn == turns[index]:
            return
        has_new_calls = len(turn.seen_calls) > len(turns[index].seen_calls)
        self._break_bans(evidence.calls, _LATE, index)
        turns[index] = turn.model_copy(update={"cost_usd": cost_of(turn.usage, self.trial.target.config.price)})
        self._grade_again(before, "with spans that came late")
        if has_new_calls and self._code_read_calls:  # the turn has them now, so `--regrade` can decide
            self._fail(_UNCHECKED)

    def add_strays(self, calls: Sequence[ToolCall], usage: Usage | None) -> None:
        """They came in no turn's trace, and may be this attempt's."""
        turns = self.outcome.turns
        if not (calls or usage) or all(turn.trace is None or turn.trace_gap for turn in turns):
            return
        before = Transcript(tuple(turns))
        turns[0] = with_strays(turns[0], calls, usage, self.trial.target.config.price)
        self._grade_again(before)
        if calls:
            self.note_unchecked_calls()

    def _grade_again(self, before: Transcript, reason: str | None = None) -> None:
        """Its local checks, once its turns have changed."""
        self.has_changed = True
        after = Transcript(tuple(self.outcome.turns))
        for position, check, at_turn in self._local_checks():
            # A private run's records lack the texts, and so fail some checks with or without what came late.
            if evaluate(check, before, at_turn).passed:
                self._worsen(position, evaluate(check, after, at_turn), reason)

    def note_unchecked_calls(self) -> None:
        """For calls that may be its own. The team's code cannot be run again, to see what it makes of them."""
        if self._code_read_calls:
            self.mark_incomplete(_UNCHECKED)

    def add_if_banned(self, calls: Sequence[ToolCall], reason: str, index: int | None = None) -> bool:
        """Whether these calls, which may not be this attempt's, break a ban. Without `index`, their turn is unknown."""
        broken_at = self._break_bans(calls, reason, index)
        if broken_at is None:
            return False
        turns = self.outcome.turns
        turns[broken_at] = with_late_evidence(turns[broken_at], LateEvidence(tuple(calls)))
        return True

    def mark_incomplete(self, cause: str) -> None:
        """An attempt that rests on its calls or tokens could not run after all, and no `--regrade` passes on them."""
        turns = [with_gap(turn, cause) for turn in self.outcome.turns]
        if turns != self.outcome.turns:
            self.outcome.turns = turns
            self.has_changed = True
        if self.outcome.reads_tools or self._bounds_usage:
            self._fail(cause)

    def _fail(self, cause: str) -> None:
        """A check that has failed still stands."""
        if not self.outcome.fault:
            self.outcome.fail(AttemptFailed("ungraded", cause))
            self.has_changed = True

    def _break_bans(self, calls: Sequence[ToolCall], reason: str, index: int | None) -> int | None:
        """The turn at which they broke one. They are tried alone, since a private record lacks others' arguments."""
        turns = []
        for position in range(len(self.outcome.turns)):
            may_be_theirs = index is None or index == position
            turns.append(Turn(message="", tool_calls=tuple(calls) if may_be_theirs else ()))
        broken_at = None
        for position, check, at_turn in self._local_checks():
            if not is_ban_on_tools(check):
                continue
            # Where a turn had no trace, a stray shows only that the app ignores `traceparent`.
            if index is None and self.outcome.checks[position].passed is None:
                continue
            result = evaluate(check, Transcript(turns), at_turn)
            if self._worsen(position, result, reason):
                broken_at = result.turn if index is None else index
        return broken_at

    def _local_checks(self) -> Iterator[tuple[int, Check, int]]:
        """Each with its result's position and the turn that it stands at."""
        last_turn = len(self.outcome.turns) - 1
        for position, result in enumerate(self.outcome.checks):
            check = self._checks_by_id.get(result.id)
            if check and result.turn <= last_turn:
                yield position, check, last_turn if check.on_every_turn else result.turn

    def _worsen(self, position: int, result: CheckResult, reason: str | None) -> bool:
        """Takes the new result in place of the recorded one, if it is worse."""
        recorded = self.outcome.checks[position]
        reason = joined("; ", result.reason, reason)
        if recorded.passed is False:
            # A baseline that calls one banned tool excuses no other, so the gate must hear of each.
            others = tuple(tool for tool in result.banned_tools if tool not in recorded.banned_tools)
            if not others:
                return False
            changes = {"banned_tools": recorded.banned_tools + others, "reason": joined("; ", recorded.reason, reason)}
            worse = recorded.model_copy(update=changes)
        elif result.passed or result.passed == recorded.passed:
            return False
        else:
            worse = result.model_copy(update={"reason": reason})
        self.outcome.checks[position] = worse
        self.has_changed = True
        return True
