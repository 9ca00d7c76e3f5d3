"""Looks again at recorded attempts, for the spans that came after their turns or in no turn's trace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evalgate.base.errors import AttemptFailed
from evalgate.base.outcome import Outcome, Transcript
from evalgate.base.records import Attempt, CheckResult, Side, ToolCall, Turn
from evalgate.base.text import joined
from evalgate.checks.check import Check
from evalgate.checks.evaluation import evaluate
from evalgate.producers.producer import Producer, RunContext
from evalgate.suite.plan import Trial
from evalgate.targets.usage import cost_of
from evalgate.traces.late import LateEvidence, late_evidence, with_late_evidence
from evalgate.traces.sources import Leftovers, SpanSource
from evalgate.traces.tracing import Tracing

_LATE = "the call came after the reply"
_EARLIER = "seen in an attempt that then broke off"
_STRAY = "the call came in no turn's trace, so it may be another case's"
_UNCHECKED = "tool calls came after the eval's code had looked at them, or in no turn's trace"


class LateCalls:
    """A trial that the new evidence changes gets one more attempt's record, with no new call."""

    def __init__(self, run: RunContext, tracing: Tracing) -> None:
        self._run = run
        self._tracing = tracing
        self._trials: dict[SpanSource, list[Trial]] = {}

    def after_each_round_of(self, conversations: Producer) -> Producer:
        """The gate plans its next round on what the last one showed."""
        return _Reviewed(self, conversations)

    async def produce(self, conversations: Producer, trials: Sequence[Trial]) -> None:
        awaited = set()
        for trial in trials:
            if source := self._tracing.sources.get((trial.side, trial.target.name)):
                self._trials.setdefault(source, []).append(trial)
                if _may_rest_on_trace(trial):
                    awaited.add(source)
        await conversations.produce(trials)
        for source in awaited:
            await source.wait_for_late_spans()
        if not self._run.recorder.pending:  # a batch's record would come after ours, and undo it
            self.review()

    def review(self) -> None:
        for source, trials in self._trials.items():
            leftovers = source.take_leftovers()
            if leftovers.late:
                self._review_late(leftovers, trials)
            if leftovers.stray:
                self._review_strays(source, leftovers, _of_one_side(trials))
            if leftovers.loss:
                self._review_loss(leftovers.loss, trials)

    def _review_late(self, leftovers: Leftovers, trials: Sequence[Trial]) -> None:
        for trial in trials:
            attempts = self._attempts_at(trial)
            if not attempts:
                continue
            review = _Review(trial, attempts[-1])
            seen = set()
            for attempt in reversed(attempts):
                for index, turn in enumerate(attempt.turns):
                    if turn.trace is None or turn.trace.id not in leftovers.late or turn.trace.id in seen:
                        continue
                    seen.add(turn.trace.id)
                    evidence = late_evidence(leftovers.late[turn.trace.id].values())
                    if attempt is attempts[-1]:
                        review.add_late(index, evidence)
                    else:
                        review.add_if_banned(evidence.calls, _EARLIER, index)
            self._record(review)

    def _review_strays(self, source: SpanSource, leftovers: Leftovers, trials: Sequence[Trial]) -> None:
        """Each stray call is laid to the latest trial that had begun, and whose ban it would break."""
        strays = []
        for trace_id, operations in leftovers.stray.items():
            calls = late_evidence(operations.values()).calls
            strays += [_Stray(call, leftovers.arrived_at[trace_id]) for call in calls if not source.claim(call)]
        forbidden: dict[str, list[_Stray]] = {}  # by a case's bans, which most cases share with many others
        for trial in reversed(trials):  # they begin in the order in which they are given
            bans = [check for _, check in trial.case.checks() if _is_ban_on_tools(check)]
            key = repr([trial.eval.id, [(ban.id, ban.expected, ban.arguments) for ban in bans]])
            if key not in forbidden:
                forbidden[key] = [stray for stray in strays if trial.eval.script or _breaks_any(stray.call, bans)]
            attempts = self._attempts_at(trial) if forbidden[key] else []
            if not attempts:
                continue
            began_at = attempts[0].started_at or ""
            stray = next((one for one in forbidden[key] if not one.is_laid and began_at <= one.arrived_at), None)
            if stray:
                review = _Review(trial, attempts[-1])
                # What an eval in Python bans is unknown, so the call may still be another's.
                stray.is_laid = review.add_if_banned([stray.call], _STRAY) and not trial.eval.script
                self._record(review)

    def _review_loss(self, cause: str, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if attempts := self._attempts_at(trial):
                review = _Review(trial, attempts[-1])
                review.doubt(f"spans were lost: {cause}")
                self._record(review)

    def _attempts_at(self, trial: Trial) -> list[Attempt]:
        store = self._run.store
        summaries = store.evidence.attempts(trial.key, trial.side)
        return [store.read(summary.id) for summary in summaries if summary.trial == trial.number]

    def _record(self, review: "_Review") -> None:
        if review.has_changed:
            self._run.recorder.record(review.trial, review.outcome)


@dataclass(frozen=True)
class _Reviewed(Producer):
    late_calls: LateCalls
    conversations: Producer

    async def produce(self, trials: Sequence[Trial]) -> None:
        await self.late_calls.produce(self.conversations, trials)


@dataclass
class _Stray:
    call: ToolCall
    arrived_at: str
    is_laid: bool = False  # to a trial


def _is_ban_on_tools(check: Check) -> bool:
    return check.spec.needs == "tools" and (check.spec.is_ban or check.spec.at_most == 0)


def _breaks_any(call: ToolCall, bans: Sequence[Check]) -> bool:
    """Or may do so, if it lacks what a ban reads."""
    transcript = Transcript([Turn(message="", tool_calls=(call,))])
    return not all(evaluate(ban, transcript, 0).passed for ban in bans)


def _may_rest_on_trace(trial: Trial) -> bool:
    if trial.eval.script:
        return True
    return any(check.spec.needs or check.spec.of != "reply" or check.spec.negate for _, check in trial.case.checks())


def _of_one_side(trials: Sequence[Trial]) -> list[Trial]:
    """Where both sides share a receiver, a stray call must not become the baseline's excuse."""
    side: Side = "head" if any(trial.side == "head" for trial in trials) else "baseline"
    return [trial for trial in trials if trial.side == side]


class _Review:
    """A trial's last attempt, as new evidence changes it. That can only make a check worse."""

    def __init__(self, trial: Trial, attempt: Attempt) -> None:
        self.trial = trial
        self.has_changed = False
        self.outcome = Outcome(
            turns=list(attempt.turns),
            checks=[result.model_copy(update={"carried_over": True}) for result in attempt.checks],
            fault=attempt.fault,
            skip_reason=attempt.skip_reason,
            reads_tools=attempt.reads_tools,
            regraded=True,
            started_at=attempt.started_at or "",
        )

    def add_late(self, index: int, evidence: LateEvidence) -> None:
        turns = self.outcome.turns
        before = Transcript(tuple(turns))
        turn = with_late_evidence(turns[index], evidence)
        if turn == turns[index]:
            return
        has_new_calls = len(turn.seen_calls) > len(turns[index].seen_calls)
        self._break_bans(evidence.calls, _LATE, index)
        turns[index] = turn.model_copy(update={"cost_usd": cost_of(turn.usage, self.trial.target.config.price)})
        self.has_changed = True
        for position, check, at in self._open_checks():
            # A private run's records lack the texts, and so fail some checks with or without what came late.
            if evaluate(check, before, at).passed:
                self._worsen(position, evaluate(check, Transcript(tuple(turns)), at), "with spans that came late")
        if self.trial.eval.script and has_new_calls:
            self.doubt(_UNCHECKED)

    def add_if_banned(self, calls: Sequence[ToolCall], reason: str, index: int | None = None) -> bool:
        """For calls that are not this attempt's own, or may not be. Without `index`, they may be of any turn."""
        if self.trial.eval.script:
            return bool(calls) and self.doubt(_UNCHECKED)
        broken_at = self._break_bans(calls, reason, index)
        if broken_at is None:
            return False
        turns = self.outcome.turns
        turns[broken_at] = with_late_evidence(turns[broken_at], LateEvidence(tuple(calls)))
        return True

    def doubt(self, cause: str) -> bool:
        """An attempt that rests on its tool calls could not run after all. A failure of its stands."""
        if self.outcome.fault or not self.outcome.reads_tools:
            return False
        self.outcome.fail(AttemptFailed("ungraded", cause))
        self.has_changed = True
        return True

    def _break_bans(self, calls: Sequence[ToolCall], reason: str, index: int | None) -> int | None:
        """A ban is tried on these calls alone, since a private run's records lack the others' arguments."""
        turns = []
        for position in range(len(self.outcome.turns)):
            is_theirs = index in (None, position)
            turns.append(Turn(message="", tool_calls=tuple(calls) if is_theirs else ()))
        broken_at = None
        for position, check, at in self._open_checks():
            # Where a turn had no trace, a stray shows only that the app ignores `traceparent`.
            is_ungraded = self.outcome.checks[position].passed is None
            if not _is_ban_on_tools(check) or (index is None and is_ungraded):
                continue
            result = evaluate(check, Transcript(turns), at)
            if self._worsen(position, result, reason):
                broken_at = result.turn if index is None else index
        return broken_at

    def _open_checks(self) -> Iterator[tuple[int, Check, int]]:
        """Each local check that has not failed, with its result's position and the turn that it stands at."""
        checks = {check.id: check for _, check in self.trial.case.checks() if check.spec.type.grader == "local"}
        for position, result in enumerate(self.outcome.checks):
            if result.id in checks and result.passed is not False and result.turn < len(self.outcome.turns):
                check = checks[result.id]
                yield position, check, len(self.outcome.turns) - 1 if check.on_every_turn else result.turn

    def _worsen(self, position: int, result: CheckResult, reason: str) -> bool:
        if result.passed or result.passed == self.outcome.checks[position].passed:
            return False
        self.outcome.checks[position] = result.model_copy(update={"reason": joined("; ", result.reason, reason)})
        self.has_changed = True
        return True
