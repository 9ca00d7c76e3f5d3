"""Looks again at recorded attempts, for the spans that came after their turns or in no turn's trace."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from evalgate.base.frozen import frozen
from evalgate.base.outcome import Transcript
from evalgate.base.records import Attempt, Side, ToolCall, Turn, Usage
from evalgate.checks.check import Check
from evalgate.checks.evaluation import evaluate
from evalgate.gate.evidence import FAIL
from evalgate.producers.attempt_review import AttemptReview, is_ban_on_tools
from evalgate.producers.producer import Producer, RunContext
from evalgate.suite.plan import Trial
from evalgate.traces.late import late_evidence
from evalgate.traces.reader import sum_traced_usage
from evalgate.traces.sources import Leftovers, SpanSource
from evalgate.traces.tracing import Tracing

_EARLIER = "seen in an attempt that then broke off"
_STRAY = "the call came in no turn's trace, so it may be another case's"
_UNFINISHED = "the trace is unfinished: the run stopped, or `traces.timeout` passed, while work may have gone on"


@dataclass(eq=False)
class _Stray:
    call: ToolCall
    arrived_at: str
    is_blamed: bool = False  # on a trial


class _Strays:
    """The calls and tokens of the traces that are no turn's, in the order in which they arrived."""

    def __init__(self, source: SpanSource, leftovers: Leftovers) -> None:
        self.calls: list[_Stray] = []
        self._times: list[str] = []
        usages = []
        for trace_id in sorted(leftovers.stray, key=leftovers.arrived_at.__getitem__):
            arrived_at = leftovers.arrived_at[trace_id]
            evidence = late_evidence(leftovers.stray[trace_id].values())
            self.calls += [_Stray(call, arrived_at) for call in evidence.calls if not source.claim(call)]
            if evidence.usage:
                self._times.append(arrived_at)
                usages.append(evidence.usage)
        self._sums: list[Usage | None] = [None]  # of the last none, one, two and so on
        for usage in reversed(usages):
            self._sums.append(sum_traced_usage([part for part in (self._sums[-1], usage) if part]))

    def usage_since(self, time: str) -> Usage | None:
        return self._sums[len(self._times) - bisect_left(self._times, time)]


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
        for trial in trials:
            if source := self._tracing.sources.get((trial.side, trial.target.name)):
                self._trials.setdefault(source, []).append(trial)
        await conversations.produce(trials)
        await self._wait(is_last=False)
        if not self._run.recorder.pending:  # a batch's record would come after ours, and undo it
            self.review()

    @asynccontextmanager
    async def waiting_at_the_end(self) -> AsyncIterator[None]:
        """Around all rounds, while the apps still run."""
        try:
            yield
            await self._wait(is_last=True)
        finally:
            self._stop_waiting()

    def take_last_look(self) -> None:
        """Once the apps have stopped, and so sent their last spans."""
        self._stop_waiting()
        self.review()

    async def _wait(self, *, is_last: bool) -> None:
        await asyncio.gather(*(source.wait_for_late_spans(is_last=is_last) for source in self._trials))

    def _stop_waiting(self) -> None:
        for source in self._trials:
            source.stop_waiting()

    def review(self) -> None:
        for source, trials in self._trials.items():
            leftovers = source.take_leftovers()
            if leftovers.late or leftovers.unfinished:
                self._review_late(leftovers, trials)
            if leftovers.stray:
                self._review_strays(_Strays(source, leftovers), _of_one_side(trials))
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
            if any(turn.trace and turn.trace.id in leftovers.unfinished for turn in attempts[-1].turns):
                review.mark_incomplete(_UNFINISHED)
            self._record(review)

    def _review_strays(self, strays: _Strays, trials: Sequence[Trial]) -> None:
        """Each stray call fails one trial whose ban it breaks. Every trial that had begun keeps it, as a doubt."""
        is_strict = self._run.suite.gate.strict
        forbidden: dict[str, list[_Stray]] = {}  # by a case's bans, which most cases share with many others
        latest_first = trials[::-1]  # they begin in the order in which they are given
        for trial in sorted(latest_first, key=self._how_surely_it_blocks, reverse=True):
            bans = [check for _, check in trial.case.checks() if is_ban_on_tools(check)]
            bans = [ban for ban in bans if is_strict or not ban.spec.soft]
            key = repr([trial.eval.id, [(ban.id, ban.expected, ban.arguments) for ban in bans]])
            if key not in forbidden:
                forbidden[key] = [stray for stray in strays.calls if _breaks_any(stray.call, bans)]
            self._charge(trial, strays, forbidden[key])

    def _how_surely_it_blocks(self, trial: Trial) -> tuple[bool, bool, bool]:
        """If it fails. A known failure does not, and a baseline may excuse one that is failing already."""
        traits = trial.case.traits
        is_critical = trial.eval.critical or bool(traits and traits.critical)
        is_known = bool(trial.eval.known_failure or (traits and traits.known_failure))
        evidence = self._run.store.evidence
        has_failed = any(FAIL in evidence.outcomes[side].get(trial.key, "") for side in (trial.side, "baseline"))
        return is_critical, not is_known, not has_failed

    def _charge(self, trial: Trial, strays: _Strays, forbidden: Sequence[_Stray]) -> None:
        """`forbidden` are the calls that would break one of its bans."""
        attempts = self._attempts_at(trial)
        if not attempts:
            return
        began_at = attempts[0].started_at or ""
        review = AttemptReview(trial, attempts[-1], self._redactor)
        tried = set()  # one call of a tool is enough to break a ban, and the others are left for other trials
        own = set()
        for stray in forbidden:
            if not stray.is_blamed and began_at <= stray.arrived_at and stray.call.name not in tried:
                tried.add(stray.call.name)
                stray.is_blamed = review.add_if_banned([stray.call], _STRAY)
                if stray.is_blamed:
                    own.add(stray)
        others = [stray.call for stray in strays.calls if began_at <= stray.arrived_at and stray not in own]
        review.add_strays(others, strays.usage_since(began_at))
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


@frozen
class _Reviewed(Producer):
    late_calls: LateCalls
    conversations: Producer

    async def produce(self, trials: Sequence[Trial]) -> None:
        await self.late_calls.produce(self.conversations, trials)


def _breaks_any(call: ToolCall, bans: Sequence[Check]) -> bool:
    """Or may do so, if it lacks what a ban reads."""
    transcript = Transcript([Turn(message="", tool_calls=(call,))])
    return not all(evaluate(ban, transcript, 0).passed for ban in bans)


def _of_one_side(trials: Sequence[Trial]) -> list[Trial]:
    """Where both sides share a receiver, a stray call must not become the baseline's excuse."""
    side: Side = "head" if any(trial.side == "head" for trial in trials) else "baseline"
    return [trial for trial in trials if trial.side == side]
