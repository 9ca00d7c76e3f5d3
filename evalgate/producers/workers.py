"""Runs many trials at once, attempts each again where a failure may pass, and stops at an outage."""

import asyncio
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from evalgate.base.errors import Inconclusive, OverBudget
from evalgate.base.outcome import Outcome
from evalgate.base.records import Attempt, Turn
from evalgate.base.retries import Retryable
from evalgate.producers.guards import OutageWatch
from evalgate.producers.producer import Producer, RunContext
from evalgate.suite.plan import Trial

# Workers that start together get their replies together, and then each waits for all the others to be read.
_STAGGER_S = 0.0015


class _WorthRetrying(Retryable):
    retryable = True

    def __init__(self, outcome: Outcome, attempt: Attempt) -> None:
        self.outcome = outcome
        self.attempt = attempt
        self.retry_after_s = outcome.retry_after_s


class Workers(Producer):
    """A subclass says what one attempt is."""

    def __init__(self, run: RunContext) -> None:
        self.run = run
        self.dead_baselines: set[str] = set()  # by target
        plan = run.store.manifest.plan
        self._watch = OutageWatch(plan.gate.max_infrastructure_rate * plan.case_count)

    @abstractmethod
    async def attempt(self, trial: Trial, outcome: Outcome) -> None:
        """Fills in the outcome. Raises OverBudget only if nothing was paid for."""

    def give_up_on(self, trial: Trial, outage: Inconclusive) -> None:
        """A dead preview ends the run. Without a baseline there is still a verdict."""
        if trial.side == "head":
            raise outage
        if trial.target.name not in self.dead_baselines:
            self.dead_baselines.add(trial.target.name)
            self.run.note(f"The baseline excuses nothing that it has not graded: {outage}.")

    async def produce(self, trials: Sequence[Trial]) -> None:
        by_concurrency = defaultdict(list)  # a folder of Python evals may have one of its own
        for trial in trials:
            by_concurrency[trial.eval.concurrency].append(trial)
        for concurrency, share in by_concurrency.items():
            await self._run_all(iter(share), min(concurrency, len(share)))

    async def _run_all(self, queue: Iterator[Trial], concurrency: int) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                workers = [group.create_task(self._work(queue, index * _STAGGER_S)) for index in range(concurrency)]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        for worker in workers:
            if over_budget := worker.result():
                raise over_budget

    async def _work(self, queue: Iterator[Trial], delay_s: float) -> OverBudget | None:
        """Returned and not raised, so that the other workers finish the calls that are paid for."""
        await asyncio.sleep(delay_s)
        try:
            for trial in queue:
                await self._run_trial(trial)
        except OverBudget as over_budget:
            return over_budget
        return None

    async def _run_trial(self, trial: Trial) -> None:
        one_attempt = partial(self._record_attempt, trial, self._stored_broken_off(trial))
        try:
            outcome, attempt = await self.run.retry_policy(trial.eval).call(one_attempt)
        except _WorthRetrying as last:
            outcome, attempt = last.outcome, last.attempt
        if outage := self._watch.outage_after(attempt):
            self.give_up_on(trial, outage)
        if not outcome.pending:  # that one is counted once it is graded
            self.run.progress.advance(attempt.disposition)

    async def _record_attempt(self, trial: Trial, earlier: list[Sequence[Turn]]) -> tuple[Outcome, Attempt]:
        outcome = Outcome(earlier=tuple(earlier))
        await self.attempt(trial, outcome)
        attempt = self.run.recorder.record(trial, outcome)
        if outcome.over_budget:
            raise outcome.over_budget
        self._watch.observe(attempt)
        if attempt.disposition == "infrastructure_failure" and attempt.fault and attempt.fault.retryable:
            earlier.append(outcome.transcript.all_turns)
            raise _WorthRetrying(outcome, attempt)
        return outcome, attempt

    def _stored_broken_off(self, trial: Trial) -> list[Sequence[Turn]]:
        """Of a trial that is resumed."""
        store = self.run.store
        summaries = store.evidence.attempts(trial.key, trial.side)
        return broken_off(store.read(kept.id) for kept in summaries if kept.trial == trial.number and kept.fault)


def broken_off(attempts: Iterable[Attempt]) -> list[Sequence[Turn]]:
    """The turns of those that broke off, where they are still as the agent gave them."""
    return [attempt.turns for attempt in attempts if attempt.fault and not any(turn.redacted for turn in attempt.turns)]
