"""Runs rounds of jobs until the plan is done, the deadline passes or a signal arrives."""

import asyncio
import signal
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from types import FrameType

from evalgate.checks.grading import lacks_only_evaluators
from evalgate.errors import Inconclusive, RunError
from evalgate.model import Side, Stop
from evalgate.run.guards import OutageWatch
from evalgate.run.plan import Job, planned_jobs
from evalgate.run.recorder import Outcome
from evalgate.run.services import Services
from evalgate.run.workers import Workers
from evalgate.targets.readiness import wait_until_ready


class Engine:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._probed: set[tuple[Side, str]] = set()
        self._signal: str | None = None

    async def run(self) -> Stop | None:
        """Returns why the run ended early, if it did."""
        services = self._services
        work = asyncio.create_task(self._rounds())
        with self._cancelling(work):
            await asyncio.wait([work], timeout=services.seconds_left)
            late = work.cancel()
            try:
                await work
            except RunError as error:
                return error.stop
            except asyncio.CancelledError:
                deadline = f"reached its deadline of {services.suite.config.deadline:g} s"
                cause = f"was cancelled ({self._signal})" if self._signal or not late else deadline
                return Stop(
                    verdict="inconclusive",
                    message=f"the run {cause}; `--resume` runs the rest",
                    cancelled=bool(self._signal),
                )
        return None

    @contextmanager
    def _cancelling(self, work: "asyncio.Task[None]") -> Iterator[None]:
        loop = asyncio.get_running_loop()

        def cancel(number: int, _: FrameType | None) -> None:
            if self._signal is None:  # a second signal must not cut the clean-up short
                self._signal = signal.Signals(number).name
                loop.call_soon_threadsafe(work.cancel)

        earlier = {number: signal.signal(number, cancel) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    async def _rounds(self) -> None:
        services = self._services
        jobs = planned_jobs(services.suite, services.settings.options.shard)
        cases = sum(len(each.cases) * len(each.targets) for each in services.suite.evals)
        watch = OutageWatch(services.suite.gate.max_infrastructure_rate * cases)
        workers = Workers(services, watch)
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(services.progress.showing())
            if any(each.script for each in services.suite.evals):
                from evalgate.python.script import prints_through

                stack.enter_context(prints_through(services.settings.console, private=services.store.manifest.private))
            if server := services.suite.config.server:
                from evalgate.run.server import running

                await stack.enter_async_context(running(server, services.suite, services.settings))
            if services.suite.uses_foundry:
                await stack.enter_async_context(services.foundry)
            await self._round(self._left_of(jobs) if services.settings.options.resume else jobs, workers)
            while services.store.manifest.baseline and (extra := self._jobs_for_comparison(jobs)):
                await self._round(extra, workers)

    def _left_of(self, planned: Sequence[Job]) -> list[Job]:
        """What never ran goes first, so that cases which always fail cannot stop every resumed run early."""
        left = [job for job in (*planned, *self._begun_on_baseline(planned)) if not self._settled(job)]
        return sorted(left, key=lambda job: bool(self._services.store.evidence.tries(job.key, job.side)))

    def _begun_on_baseline(self, planned: Sequence[Job]) -> Iterator[Job]:
        """The comparison never asks twice for a trial, not even one that could not run."""
        targets, evidence = self._services.suite.baseline_targets, self._services.store.evidence
        for job in planned:
            if job.target.name in targets and job.trial in evidence.trials(job.key, "baseline"):
                yield replace(job, target=targets[job.target.name], side="baseline")

    def _jobs_for_comparison(self, planned: Sequence[Job]) -> list[Job]:
        """A live baseline's trials, and the extra ones that settle doubt."""
        from evalgate.gate.regression import wanted_trials

        suite, store = self._services.suite, self._services.store
        by_key = {job.key: job for job in planned}
        targets = {"head": suite.targets, "baseline": suite.baseline_targets}
        return [
            replace(by_key[each.key], target=targets[each.side][each.key[1]], side=each.side, trial=each.trial)
            for each in wanted_trials(store.manifest, store.evidence, by_key.keys())
        ]

    def _settled(self, job: Job) -> bool:
        """Whether an earlier part of this run, now resumed, already has this trial's answer."""
        store = self._services.store
        earlier = store.evidence.trials(job.key, job.side).get(job.trial)
        if earlier and earlier.fault and earlier.fault.source == "judge" and not store.manifest.private:
            attempt = store.read(earlier.id)
            if lacks_only_evaluators(attempt.checks):  # the answer was paid for, and needs only its scores
                self._services.recorder.awaiting.append((job, Outcome(list(attempt.turns), list(attempt.checks))))
                return True
        return earlier is not None and earlier.disposition != "infrastructure_failure"

    async def _round(self, jobs: Sequence[Job], workers: Workers) -> None:
        services = self._services
        services.progress.expect(len(jobs))
        for side_and_target, job in {(job.side, job.target.name): job for job in jobs}.items():
            if side_and_target not in self._probed:
                self._probed.add(side_and_target)
                await self._probe(job)
        await workers.run([job for job in jobs if not job.target.in_cloud])
        if in_cloud := [job for job in jobs if job.target.in_cloud]:
            await services.foundry.run_in_cloud(in_cloud)
        if services.recorder.awaiting:
            await services.foundry.score_awaiting()

    async def _probe(self, job: Job) -> None:
        services, target = self._services, job.target
        if target.on_foundry or not target.config.ready_timeout:
            return
        # Ending just before the deadline lets the message say what the preview answered.
        seconds = min(target.config.ready_timeout, services.seconds_left - 0.5)
        try:
            await wait_until_ready(services.endpoint(job), seconds, in_container=services.settings.in_container)
        except Inconclusive as dead:
            services.give_up_on(job, str(dead))
