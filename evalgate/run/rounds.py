"""Hands trials to their producers, a round at a time."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from evalgate.base.errors import RunError
from evalgate.base.frozen import frozen
from evalgate.base.outcome import Outcome
from evalgate.gate.scheduling import Pace, wanted_trials
from evalgate.grading.graders import Graders
from evalgate.producers.producer import Producer, RunContext
from evalgate.producers.stored import StoredAnswers
from evalgate.run.setup import ExtraTrials
from evalgate.suite.plan import Trial
from evalgate.suite.recording import with_enough_repeats
from evalgate.suite.types import Suite

if TYPE_CHECKING:
    from evalgate.producers.external.producer import ExternalRuns
    from evalgate.run.live_side import LiveSideRunner

Produce = Callable[[Sequence[Trial]], Awaitable[None]]


@frozen
class Discovery:
    suite: Suite  # with the cases that the external suites named
    interruption: BaseException | None = None  # to be raised once the plan is stored, so that no result is lost


@frozen
class Producers:
    run: RunContext
    graders: Graders
    by_target: Mapping[str, Producer]
    external_suites: "Mapping[str, ExternalRuns]"  # by eval
    live: "LiveSideRunner | None"
    stored_extra_trials: ExtraTrials | None

    async def discover(self) -> Discovery:
        """Runs each external suite once. A step that only listed its cases would double a tool's start-up."""
        suite = self.run.suite
        for external in self.external_suites.values():
            try:
                await external.run_first()
            except (RunError, asyncio.CancelledError) as interruption:
                return Discovery(external.with_discovered_cases(suite), interruption)
            suite = external.with_discovered_cases(suite)
        return Discovery(with_enough_repeats(suite))

    async def produce(self, trials: Sequence[Trial]) -> None:
        try:
            await self._in_their_own_code(await self._as_asked(trials), self._produce)
        finally:
            if self.live:
                self.live.note_lacking_files()

    async def _in_their_own_code(self, trials: Sequence[Trial], produce: Produce) -> None:
        """Both sides run together, unless each has evals in Python of its own."""
        own_code = self.live.baseline.own_code() if self.live else None
        if own_code is None:
            await produce(trials)
            return
        await produce([trial for trial in trials if trial.side == "head"])
        with own_code:
            await produce([trial for trial in trials if trial.side == "baseline"])

    async def _produce(self, trials: Sequence[Trial]) -> None:
        self.run.progress.expect(len(trials))
        shares = defaultdict(list)
        for trial in trials:
            skip = trial.eval.skip or trial.case.skip
            if skip or trial.load_fault:
                self.run.recorder.record_last(trial, Outcome(fault=trial.load_fault, skip_reason=skip))
            else:
                shares[self._producer_of(trial)].append(trial)
        # Batches last, so that none is paid for in a run that a dead preview ends.
        for producer in sorted(shares, key=lambda producer: producer.pace != "single"):
            await producer.produce(shares[producer])
        await self._grade_pending()

    async def produce_rest(self, planned: Sequence[Trial]) -> None:
        """Of a run that is resumed: first the grades that its stored answers lack, and then the answers."""
        from evalgate.producers.resume import ResumedRun

        resumed = ResumedRun(self.run.store)
        answered = await self._as_asked(resumed.to_grade(planned))
        self.run.progress.expect(len(answered))
        await self._in_their_own_code(answered, StoredAnswers(self.run, resumed.answer, self.graders).produce)
        await self._grade_pending()
        await self.produce(resumed.to_ask(planned))

    def next_round(self, planned: Sequence[Trial]) -> list[Trial]:
        """The next round of a comparison: a live baseline's trials, and more of both sides where there is doubt."""
        store = self.run.store
        if store.manifest.plan.baseline is None:
            return []
        if self.stored_extra_trials:
            stored = self.stored_extra_trials(planned)
            if ungraded := [trial for trial in stored if trial.number not in store.evidence.trials(trial.key)]:
                return ungraded
        by_case = {trial.key: trial for trial in planned}
        paces = {key: self._pace_of(trial) for key, trial in by_case.items()}
        wanted = wanted_trials(store.manifest, store.evidence, paces, self.run.spare_trials())
        return [replace(by_case[key], side=side, number=number) for key, side, number in wanted]

    async def _as_asked(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        """The baseline's trials get its targets, and its own version of each case. The order stays."""
        of_baseline = [trial for trial in trials if trial.side == "baseline"]
        if not (self.live and of_baseline):
            return trials
        own_trials = await self.live.own_trials(of_baseline, self.external_suites)
        own = {(trial.key, trial.number): trial for trial in own_trials}
        asked = []
        for trial in trials:
            if trial.side == "head":
                asked.append(trial)
            elif (trial.key, trial.number) in own:
                asked.append(own[trial.key, trial.number])
        return asked

    def _producer_of(self, trial: Trial) -> Producer:
        if trial.eval.external:
            return self.external_suites[trial.eval.id]
        return self.by_target[trial.target.name]

    def _pace_of(self, trial: Trial) -> Pace:
        if trial.eval.skip:  # it has no producer, and gets no extra trial
            return "single"
        return self._producer_of(trial).pace

    async def _grade_pending(self) -> None:
        pending, self.run.recorder.pending = self.run.recorder.pending, []
        if pending:
            for grader in self.graders.values():
                await grader.grade_pending(pending)
