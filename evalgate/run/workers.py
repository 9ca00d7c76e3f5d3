"""The producer that holds each conversation itself, many at once, and tries again where a failure may pass."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from functools import partial

from evalgate.base.errors import Inconclusive, OverBudget, TryFailed
from evalgate.base.outcome import Outcome
from evalgate.base.records import CheckResult, Side
from evalgate.base.time_limit import TimeLimit
from evalgate.checks.check import Check
from evalgate.gate.budget import planned_cases
from evalgate.net.failures import backoff_s
from evalgate.run.context import RunContext
from evalgate.run.engine import Producer
from evalgate.run.graders import Graders
from evalgate.run.guards import OutageWatch
from evalgate.run.plan import Job
from evalgate.run.replay import broken_off
from evalgate.run.simulation import next_message
from evalgate.suite.types import TeamFunction
from evalgate.targets.agent import Agent
from evalgate.targets.recording import RecordingSession

# Workers that start together get their replies together, and then each waits for all the others to be read.
_STAGGER_S = 0.0015


class Workers(Producer):
    def __init__(self, run: RunContext, graders: Graders, agent_for: Callable[[Job], Agent]) -> None:
        self._run = run
        self._graders = graders
        self._agent_for = agent_for
        self._watch = OutageWatch(run.suite.gate.max_infrastructure_rate * planned_cases(run.store.manifest))
        self._probed: set[tuple[Side, str]] = set()
        self._dead_baselines: set[str] = set()  # by target

    async def produce(self, jobs: Sequence[Job]) -> None:
        lanes = defaultdict(list)  # a folder of Python evals may have a concurrency of its own
        for job in jobs:
            lanes[job.eval.concurrency].append(job)
            if (job.side, job.target.name) not in self._probed:
                await self._probe(job)
        for width, lane in lanes.items():
            queue = iter(lane)
            try:
                async with asyncio.TaskGroup() as group:
                    workers = [group.create_task(self._work(queue, seat)) for seat in range(min(width, len(lane)))]
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            if over_budget := next(filter(None, (worker.result() for worker in workers)), None):
                raise over_budget

    async def _probe(self, job: Job) -> None:
        run = self._run
        self._probed.add((job.side, job.target.name))
        try:
            await self._agent_for(job).wait_until_ready(run.seconds_left, in_container=run.settings.in_container)
        except Inconclusive as dead:
            self._give_up_on(job, str(dead))

    async def _work(self, queue: Iterator[Job], seat: int) -> OverBudget | None:
        await asyncio.sleep(seat * _STAGGER_S)
        try:
            for job in queue:
                await self._trial(job)
        except OverBudget as stop:
            return stop
        return None

    async def _trial(self, job: Job) -> None:
        store = self._run.store
        stored = store.evidence.tries(job.key, job.side)
        earlier = broken_off([store.read(entry.id) for entry in stored if entry.trial == job.trial and entry.fault])
        for failures in range(job.eval.retries + 1):
            outcome = Outcome(earlier=earlier)
            over_budget = await self._try(job, outcome)
            attempt = self._run.recorder.record(job, outcome)
            if over_budget:
                raise over_budget
            pause = max(backoff_s(failures + 1), outcome.retry_after_s or 0) if attempt.fault else 0
            can_pass = attempt.disposition == "infrastructure_failure" and attempt.fault and attempt.fault.retryable
            again = can_pass and failures < job.eval.retries and pause < self._run.seconds_left
            if outage := self._watch.outage_after(attempt, final=not again):
                self._give_up_on(job, outage)
            if not again:
                break
            earlier = [*earlier, outcome.all_turns]
            await asyncio.sleep(pause)
        if not outcome.pending:  # that one is counted once it is graded
            self._run.progress.advance(attempt.disposition)

    async def _try(self, job: Job, outcome: Outcome) -> OverBudget | None:
        """The checks run before the teardown, since one may look at what the agent did."""
        if job.side == "baseline" and job.target.name in self._dead_baselines:
            outcome.note(TryFailed("connection", "not called, since the baseline is down"))
            return None
        agent = self._agent_for(job)
        if job.eval.reads_state and not agent.calls_agent:
            cause = "the eval has a setup or teardown, so its code can check only a conversation that it holds now"
            outcome.note(TryFailed("eval_error", cause, source="eval"))
            return None
        setup, teardown = (job.eval.setup, job.eval.teardown) if agent.calls_agent else (None, None)
        try:
            await _prepare(setup, job, outcome)
            over_budget = None if outcome.fault else await self._converse(job, agent, outcome)
            await self._graders.grade_case(job, outcome)
        finally:
            await _prepare(teardown, job, outcome)
        return over_budget

    async def _converse(self, job: Job, agent: Agent, outcome: Outcome) -> OverBudget | None:
        limit, outcome.regraded = TimeLimit(job.eval.timeout), agent.replays
        agent.recall(outcome)
        spend = partial(self._run.budget.spend_call, 1 if agent.calls_agent else 0)
        session = RecordingSession(
            agent, job.target, job.case, limit, outcome, spend, partial(next_message, self._graders.model, job)
        )

        async def grade(check: Check, turn: int) -> CheckResult:
            with limit.paused():
                return await self._graders.grade(job, outcome, check, turn)

        try:
            async with aclosing(session), limit:
                await job.eval.driver(job.case, session, grade)
        except TryFailed as failure:
            outcome.note(failure)
        except OverBudget:
            if not outcome.turns:  # otherwise they were paid for, and are stored first
                raise
        capped = self._run.suite.config.max_cost and job.target.config.price and agent.calls_agent
        if capped and any(turn.cost_usd is None for turn in outcome.turns):
            self._run.note(f"`max_cost` cannot be enforced: target `{job.target.name}` gave no token counts.")
        return session.over_budget

    def _give_up_on(self, job: Job, cause: str) -> None:
        """A dead preview ends the run. Without a baseline there is still a verdict."""
        if job.side == "head":
            raise Inconclusive(cause)
        if job.target.name not in self._dead_baselines:
            self._dead_baselines.add(job.target.name)
            self._run.note(f"The baseline excuses nothing that it has not graded: {cause}.")


async def _prepare(function: TeamFunction | None, job: Job, outcome: Outcome) -> None:
    try:
        if function:
            await function.prepare(job.case.row, job.eval.timeout)
    except TryFailed as failure:
        outcome.note(failure)
