"""Runs jobs concurrently, and retries the infrastructure failures that can pass."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import aclosing

from evalgate.run.dialogue import Dialogue
from evalgate.run.guards import OutageWatch, OverBudget
from evalgate.run.plan import Job
from evalgate.run.services import Services
from evalgate.targets.transport import Wire, backoff_s

# Workers that start together get their replies together, and then each waits for all the others to be read.
_STAGGER_S = 0.0015


class Workers:
    def __init__(self, services: Services, watch: OutageWatch) -> None:
        self._services = services
        self._watch = watch

    async def run(self, jobs: Sequence[Job]) -> None:
        lanes = defaultdict(list)  # a folder of Python evals may have a concurrency of its own
        for job in jobs:
            lanes[job.eval.concurrency].append(job)
        for width, lane in lanes.items():
            queue = iter(lane)
            try:
                async with asyncio.TaskGroup() as group:
                    workers = [group.create_task(self._work(queue, seat)) for seat in range(min(width, len(lane)))]
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            for worker in workers:
                if over_budget := worker.result():
                    raise over_budget

    async def _work(self, queue: Iterator[Job], seat: int) -> OverBudget | None:
        await asyncio.sleep(seat * _STAGGER_S)
        async with aclosing(Wire()) as wire:
            try:
                for job in queue:
                    await self._trial(job, wire)
            except OverBudget as stop:
                return stop
        return None

    async def _trial(self, job: Job, wire: Wire) -> None:
        for failures in range(job.eval.retries + 1):
            dialogue = Dialogue(job, self._services, wire)
            attempt = self._services.recorder.record(job, await dialogue.play())
            if dialogue.over_budget:
                raise dialogue.over_budget
            pause = max(backoff_s(failures + 1), dialogue.retry_after_s or 0) if attempt.fault else 0
            can_pass = attempt.disposition == "infrastructure_failure" and attempt.fault and attempt.fault.retryable
            again = can_pass and failures < job.eval.retries and pause < self._services.seconds_left
            if outage := self._watch.outage_after(attempt, final=not again):
                self._services.give_up_on(job, outage)
            if not again:
                break
            await asyncio.sleep(pause)
        if not dialogue.outcome.awaits_evaluators:  # that one is counted once it is scored
            self._services.progress.advance(attempt.disposition)
