"""Looks again at recorded attempts, for the spans that came after their turns or in no turn's trace."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalgate.base.outcome import Transcript
from evalgate.base.records import Attempt, Side, ToolCall, Turn
from evalgate.checks.check import Check
from evalgate.checks.evaluation import evaluate
from evalgate.producers.attempt_review import AttemptReview, is_ban_on_tools
from evalgate.producers.producer import Producer, RunContext
from evalgate.suite.plan import Trial
from evalgate.traces.late import late_evidence
from evalgate.traces.sources import Leftovers, SpanSource
from evalgate.traces.tracing import Tracing

_EARLIER = "seen in an attempt that then broke off"
_STRAY = "the call came in no turn's trace, so it may be another case's"


@dataclass
class _Stray:
    call: ToolCall
    arrived_at: str
    is_blamed: bool = False  # on a trial


class LateCalls:
    """A trial that the new evidence changes gets one more attempt's record, with no new call."""

    def __init__(self, run: RunContext, tracing: Tracing) -> None:
        self._run = run
        self._redactor = run.machine.console.redactor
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
            review = AttemptReview(trial, attempts[-1], self._redactor)
            seen = set()
            for attempt in reversed(attempts):
                for index, turn in enumerate(attempt.turns):
                    if turn.trace is None or turn.trace.id not in leftovers.late or turn.trace.id in seen:
                        continue
                    seen.add(turn.trace.id)
                    evidence = late_evidence(leftovers.late[turn.trace.id].values())
                    if attempt is attempts[-1]:
                        review.add_late(index, evidence)
                    elif evidence.calls:
                        review.note_unchecked_calls()
                        review.add_if_banned(evidence.calls, _EARLIER, index)
            self._record(review)

    def _review_strays(self, source: SpanSource, leftovers: Leftovers, trials: Sequence[Trial]) -> None:
        """Each stray call is blamed on the latest trial that had begun, and whose ban it would break."""
        strays = []
        for trace_id, operations in leftovers.stray.items():
            for call in late_evidence(operations.values()).calls:
                if not source.claim(call):
                    strays.append(_Stray(call, leftovers.arrived_at[trace_id]))

        forbidden: dict[str, list[_Stray]] = {}  # by a case's bans, which most cases share with many others
        for trial in reversed(trials):  # they begin in the order in which they are given
            bans = [check for _, check in trial.case.checks() if is_ban_on_tools(check)]
            key = repr([trial.eval.id, [(ban.id, ban.expected, ban.arguments) for ban in bans]])
            if key not in forbidden:
                forbidden[key] = [stray for stray in strays if _breaks_any(stray.call, bans)]
            if forbidden[key] or (strays and _has_team_code(trial)):
                self._blame(trial, strays, forbidden[key])

    def _blame(self, trial: Trial, strays: Sequence[_Stray], forbidden: Sequence[_Stray]) -> None:
        """`forbidden` are those among them that would break one of its bans."""
        attempts = self._attempts_at(trial)
        if not attempts:
            return
        began_at = attempts[0].started_at or ""
        review = AttemptReview(trial, attempts[-1], self._redactor)
        if any(began_at <= stray.arrived_at for stray in strays):
            review.note_unchecked_calls()
        tried = set()  # one call of a tool is enough to break a ban, and the others are left for earlier trials
        for stray in forbidden:
            if not stray.is_blamed and began_at <= stray.arrived_at and stray.call.name not in tried:
                tried.add(stray.call.name)
                stray.is_blamed = review.add_if_banned([stray.call], _STRAY)
        self._record(review)

    def _review_loss(self, cause: str, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if attempts := self._attempts_at(trial):
                review = AttemptReview(trial, attempts[-1], self._redactor)
                review.mark_incomplete(f"spans were lost: {cause}")
                self._record(review)

    def _attempts_at(self, trial: Trial) -> list[Attempt]:
        store = self._run.store
        summaries = store.evidence.attempts(trial.key, trial.side)
        return [store.read(summary.id) for summary in summaries if summary.trial == trial.number]

    def _record(self, review: AttemptReview) -> None:
        if review.has_changed:
            self._run.recorder.record(review.trial, review.outcome)


@dataclass(frozen=True)
class _Reviewed(Producer):
    late_calls: LateCalls
    conversations: Producer

    async def produce(self, trials: Sequence[Trial]) -> None:
        await self.late_calls.produce(self.conversations, trials)


def _breaks_any(call: ToolCall, bans: Sequence[Check]) -> bool:
    """Or may do so, if it lacks what a ban reads."""
    transcript = Transcript([Turn(message="", tool_calls=(call,))])
    return not all(evaluate(ban, transcript, 0).passed for ban in bans)


def _has_team_code(trial: Trial) -> bool:
    if trial.eval.script:
        return True
    return any(check.spec.type.grader == "code" for _, check in trial.case.checks())


def _may_rest_on_trace(trial: Trial) -> bool:
    if _has_team_code(trial):
        return True
    return any(check.spec.needs or check.spec.of != "reply" or check.spec.negate for _, check in trial.case.checks())


def _of_one_side(trials: Sequence[Trial]) -> list[Trial]:
    """Where both sides share a receiver, a stray call must not become the baseline's excuse."""
    side: Side = "head" if any(trial.side == "head" for trial in trials) else "baseline"
    return [trial for trial in trials if trial.side == side]
