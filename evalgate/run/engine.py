"""Hands rounds of jobs to their producers until the plan is done, the deadline passes or the run is cancelled."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from evalgate.base.errors import RunError
from evalgate.base.outcome import Outcome
from evalgate.base.records import Stop
from evalgate.checks.catalog import grader_of
from evalgate.gate.regression import wanted_trials
from evalgate.run.context import RunContext
from evalgate.run.graders import Graders
from evalgate.run.plan import Job, planned_jobs


class Producer(ABC):
    """The producer seam."""

    batched: ClassVar[bool] = False  # a round takes it minutes, however small

    @abstractmethod
    async def produce(self, jobs: Sequence[Job]) -> None:
        """Has each job's conversation graded, and gives it to the run's recorder. Raises RunError to end the run."""


async def until_stopped(work: Callable[[], Coroutine[Any, Any, None]], run: RunContext) -> Stop | None:
    """Returns why the work ended early, if it did."""
    task, cancellation = asyncio.create_task(work()), run.settings.cancellation
    with cancellation.calling(partial(task.get_loop().call_soon_threadsafe, task.cancel)):
        await asyncio.wait([task], timeout=run.seconds_left)
        late = task.cancel()
        try:
            await task
        except RunError as error:
            return error.stop
        except asyncio.CancelledError:
            deadline = f"reached its deadline of {run.suite.config.deadline:g} s"
            cause = f"was cancelled ({cancellation.cause})" if cancellation.cause or not late else deadline
            message = f"the run {cause}; `--resume` runs the rest"
            return Stop(verdict="inconclusive", message=message, cancelled=bool(cancellation.cause))
    return None


@dataclass(frozen=True)
class Engine:
    run: RunContext
    graders: Graders
    producers: Mapping[str, Producer]  # by target

    async def carry_out(self) -> None:
        options = self.run.settings.options
        planned = planned_jobs(self.run.suite, options.shard)
        await self._round(self._left_of(planned) if options.resume else planned)
        while self.run.store.manifest.baseline and (extra := self._jobs_for_comparison(planned)):
            await self._round(extra)

    async def _round(self, jobs: Sequence[Job]) -> None:
        recorder = self.run.recorder
        self.run.progress.expect(len(jobs))
        shares = defaultdict(list)
        for job in jobs:
            if job.eval.load_fault or job.eval.skip:
                recorder.record_last(job, Outcome(fault=job.eval.load_fault, skip_reason=job.eval.skip))
            else:
                shares[self.producers[job.target.name]].append(job)
        # Batches last, so that none is paid for in a run that a dead preview ends.
        for producer in sorted(shares, key=lambda producer: producer.batched):
            await producer.produce(shares[producer])
        pending, recorder.pending = recorder.pending, []
        for grader in self.graders.by_name.values() if pending else ():
            await grader.grade_pending(pending)

    def _jobs_for_comparison(self, planned: Sequence[Job]) -> list[Job]:
        """A live baseline's trials, and the extra ones that settle doubt."""
        suite, store = self.run.suite, self.run.store
        by_key = {job.key: job for job in planned}
        targets = {"head": suite.targets, "baseline": suite.baseline_targets}
        batched = [name for name, producer in self.producers.items() if producer.batched]
        wanted = wanted_trials(store.manifest, store.evidence, by_key.keys(), batched)
        return [replace(by_key[key], target=targets[side][key[1]], side=side, trial=n) for key, side, n in wanted]

    def _left_of(self, planned: Sequence[Job]) -> list[Job]:
        """What never ran goes first, so that cases which always fail cannot stop every resumed run early."""
        left = [job for job in (*planned, *self._begun_on_baseline(planned)) if not self._settled(job)]
        return sorted(left, key=lambda job: bool(self.run.store.evidence.tries(job.key, job.side)))

    def _begun_on_baseline(self, planned: Sequence[Job]) -> Iterator[Job]:
        """The comparison never asks twice for a trial, not even one that could not run."""
        targets, evidence = self.run.suite.baseline_targets, self.run.store.evidence
        for job in planned:
            if job.target.name in targets and job.trial in evidence.trials(job.key, "baseline"):
                yield replace(job, target=targets[job.target.name], side="baseline")

    def _settled(self, job: Job) -> bool:
        """Whether an earlier part of this run, now resumed, already has this trial's answer."""
        store = self.run.store
        earlier = store.evidence.trials(job.key, job.side).get(job.trial)
        if earlier and earlier.fault and earlier.fault.source == "judge" and not store.manifest.private:
            attempt = store.read(earlier.id)
            ungraded = {grader_of(check) for check in attempt.checks if check.passed is None and check.applicable}
            if ungraded == {"evaluator"} and not any(turn.redacted for turn in attempt.turns):
                # The answer was paid for, and needs only its scores.
                self.run.recorder.pending.append((job, Outcome(list(attempt.turns), list(attempt.checks))))
                return True
        return earlier is not None and earlier.disposition != "infrastructure_failure"
