"""Hands rounds of jobs to their producers until the plan is done, the deadline passes or the run is cancelled."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from evalgate.base.errors import RunError, TryFailed
from evalgate.base.outcome import Outcome
from evalgate.base.records import Stop
from evalgate.base.threads import AbandonedAtExit
from evalgate.gate.regression import Pace, wanted_trials
from evalgate.run.context import RunContext
from evalgate.run.graders import Graders
from evalgate.run.plan import Job, planned_jobs
from evalgate.run.resumption import Resumption
from evalgate.targets.agent import Agent


class Producer(ABC):
    """The producer seam."""

    pace: Pace = "single"

    @abstractmethod
    async def produce(self, jobs: Sequence[Job]) -> None:
        """Has each job's conversation graded, and gives it to the run's recorder. Raises RunError to end the run."""


async def until_stopped(work: Callable[[], Coroutine[Any, Any, None]], run: RunContext) -> Stop | None:
    """Returns why the work ended early, if it did."""
    loop = asyncio.get_running_loop()
    loop.set_default_executor(AbandonedAtExit())
    loop.set_exception_handler(partial(_warn_of_leak, run))
    task, cancellation = asyncio.create_task(work()), run.settings.cancellation
    with cancellation.calling(partial(loop.call_soon_threadsafe, task.cancel)):
        await asyncio.wait([task], timeout=run.seconds_left)
        task.cancel()
        try:
            await task
        except RunError as error:
            return error.stop
        except asyncio.CancelledError:
            deadline = f"reached its deadline of {run.suite.config.deadline:g} s"
            cause = f"was cancelled ({cancellation.cause})" if cancellation.cause else deadline
            message = f"the run {cause}; `--resume` runs the rest"
            return Stop(verdict="inconclusive", message=message, cancelled=bool(cancellation.cause))
    return None


def _warn_of_leak(run: RunContext, _: object, context: dict[str, Any]) -> None:
    """asyncio's own handler would write past the console, and so past redaction."""
    error = context.get("exception")
    said = "" if run.store.manifest.private else f": {error}"
    if error and not isinstance(error, TryFailed):
        run.settings.console.warn(f"a task that nothing waited for raised {type(error).__name__}{said}")


@dataclass(frozen=True)
class Engine:
    run: RunContext
    graders: Graders
    producer_for: Callable[[Job], Producer]
    replaying: Callable[[Callable[[Job], Agent]], Producer]  # makes a producer over agents that replay

    async def carry_out(self) -> None:
        options = self.run.settings.options
        planned = planned_jobs(self.run.suite, options.shard)
        left = planned
        if options.resume:
            resumption = Resumption(self.run)
            stored = self.replaying(resumption.agent_for)
            await self._round(resumption.to_grade(planned), lambda _: stored)
            left = resumption.to_ask(planned)
        await self._round(left, self.producer_for)
        while self.run.store.manifest.baseline and (extra := self._jobs_for_comparison(planned)):
            await self._round(extra, self.producer_for)

    async def _round(self, jobs: Sequence[Job], producer_for: Callable[[Job], Producer]) -> None:
        recorder = self.run.recorder
        self.run.progress.expect(len(jobs))
        shares = defaultdict(list)
        for job in jobs:
            if (skip := job.eval.skip or job.case.skip) or job.eval.load_fault:
                recorder.record_last(job, Outcome(fault=job.eval.load_fault, skip_reason=skip))
            else:
                shares[producer_for(job)].append(job)
        # Batches last, so that none is paid for in a run that a dead preview ends.
        for producer in sorted(shares, key=lambda producer: producer.pace != "single"):
            await producer.produce(shares[producer])
        pending, recorder.pending = recorder.pending, []
        for grader in self.graders.by_name.values() if pending else ():
            await grader.grade_pending(pending)

    def _jobs_for_comparison(self, planned: Sequence[Job]) -> list[Job]:
        """A live baseline's trials, and the extra ones that settle doubt."""
        suite, store = self.run.suite, self.run.store
        by_key = {job.key: job for job in planned}
        targets = {"head": suite.targets, "baseline": suite.baseline_targets}
        paces = {key: self.producer_for(job).pace for key, job in by_key.items()}
        wanted = wanted_trials(store.manifest, store.evidence, paces)
        return [replace(by_key[key], target=targets[side][key[1]], side=side, trial=n) for key, side, n in wanted]
