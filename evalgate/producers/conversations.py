"""The producer that holds each conversation with the agent itself."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from evalgate.base.attachments import Files, infos
from evalgate.base.errors import AttemptFailed, Inconclusive, OverBudget
from evalgate.base.outcome import Outcome
from evalgate.base.records import Side, Turn
from evalgate.base.time_limits import TimeLimit
from evalgate.grading.grade import grade, run_script
from evalgate.grading.graders import Graders, GradingContext
from evalgate.producers.guards import Budget
from evalgate.producers.producer import RunContext
from evalgate.producers.simulation import SimulatedUser
from evalgate.producers.workers import Workers
from evalgate.suite.plan import Trial
from evalgate.suite.types import Case, Dialogue, TeamFunction
from evalgate.targets.agent import Agent, Session, Simulation
from evalgate.targets.giving_up import checked_for_giving_up
from evalgate.targets.model_client import ModelClient

Agents = Mapping[Side, Mapping[str, Agent]]  # by side and target


class Conversations(Workers):
    def __init__(self, run: RunContext, agents: Agents, graders: Graders, judge_model: ModelClient | None) -> None:
        super().__init__(run)
        self._agents = agents
        self._graders = graders
        self._judge_model = judge_model  # which plays a simulated user
        self._awaited: set[tuple[Side, str]] = set()

    async def produce(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if (trial.side, trial.target.name) not in self._awaited:
                await self._wait_until_ready(trial)
        await super().produce(trials)

    async def _wait_until_ready(self, trial: Trial) -> None:
        self._awaited.add((trial.side, trial.target.name))
        agent = self._agents[trial.side][trial.target.name]
        try:
            await agent.wait_until_ready(self.run.runtime.seconds_left, in_container=self.run.machine.in_container)
        except Inconclusive as outage:
            self.give_up_on(trial, outage)

    async def attempt(self, trial: Trial, outcome: Outcome) -> None:
        """The checks run before the teardown, since one may look at what the agent did."""
        if trial.side == "baseline" and trial.target.name in self.dead_baselines:
            outcome.fail(AttemptFailed("connection", "not called, since the baseline is down"))
            return
        context = self.run.grading_context(trial.eval, self._graders)
        has_ended = False
        try:
            await _call_fixture(trial.eval.setup, trial, outcome)
            if not outcome.fault:
                await self._converse(trial, outcome, context)
            has_ended = True
            outcome.checks += await grade(trial.case, outcome.transcript, context)
        except asyncio.CancelledError:
            await self._record_interrupted(trial, outcome, has_ended=has_ended)
            raise
        finally:
            await _call_fixture(trial.eval.teardown, trial, outcome)

    async def _record_interrupted(self, trial: Trial, outcome: Outcome, *, has_ended: bool) -> None:
        """Keeps a whole answer, or a check that has failed, when the run stops. A resume would otherwise ask anew."""
        if not has_ended:
            outcome.fail(AttemptFailed("ungraded", "the run ended during this attempt", source="eval"))
        for result in await grade(trial.case, outcome.transcript, self.run.grading_context(trial.eval, {})):
            if result.passed is None:
                result = result.model_copy(update={"reason": "the run ended before it was graded"})
            outcome.checks.append(result)
        has_failed = any(result.passed is False and not result.soft for result in outcome.checks)
        if has_ended or has_failed:
            self.run.recorder.record_last(trial, outcome)

    async def _converse(self, trial: Trial, outcome: Outcome, context: GradingContext) -> None:
        agent = self._agents[trial.side][trial.target.name]
        limit = TimeLimit(trial.eval.timeout)
        user = SimulatedUser(self._judge_model, context.timeout, context.retry)
        dialogue = _LiveDialogue(trial, agent, user, limit, self.run.budget, outcome)
        try:
            async with aclosing(dialogue), limit:
                if trial.eval.script:
                    await run_script(trial.eval.script, trial.case, dialogue, limit, context)
                else:
                    await _send_steps(trial.case, dialogue)
        except AttemptFailed as failure:
            outcome.fail(failure)
        except OverBudget:
            if not outcome.turns:  # otherwise they were paid for, and are stored first
                raise
        self.run.budget.observe(trial.target.name, outcome.turns)
        if self.run.suite.config.max_cost and any(turn.cost_usd is None for turn in outcome.turns):
            self.run.note(
                f"`max_cost` leaves out the replies of target `{trial.target.name}` that gave no token counts."
            )


async def _send_steps(case: Case, dialogue: Dialogue) -> None:
    for step in case.steps:
        await dialogue.send(step.message, step.tool_results, step.files)
    if case.simulation:
        await dialogue.simulate(case.simulation, case.steps[-1].tool_results)


async def _call_fixture(function: TeamFunction | None, trial: Trial, outcome: Outcome) -> None:
    if function is None:
        return
    try:
        await function.prepare(trial.case.row, trial.eval.timeout)
    except AttemptFailed as failure:
        outcome.fail(failure)


@dataclass
class _LiveDialogue:
    """A failure goes into the outcome before it is raised, so that an eval which catches it cannot hide it."""

    trial: Trial
    agent: Agent
    user: SimulatedUser
    limit: TimeLimit
    budget: Budget
    outcome: Outcome
    session_id: str | None = None  # the agent's own, of the conversation that is open
    _session: Session | None = None
    _was_reset: bool = False
    _files_by_turn: list[Files] = field(default_factory=list)  # since the last reset

    async def send(self, message: str, tool_results: Mapping[str, Any], files: Files = ()) -> Turn:
        after_reset = self._was_reset and bool(self.outcome.turns)
        try:
            self._refuse_if_unsendable(files)
            self.budget.spend_call()
            turn = await self._answer(await self._open_session(), message, tool_results, files)
        except AttemptFailed as failure:
            self.outcome.fail(failure)
            raise
        except OverBudget as over_budget:
            self.outcome.over_budget = over_budget
            self.outcome.fail(AttemptFailed("ungraded", str(over_budget), source="eval"))
            raise
        turn = self.trial.target.as_recorded(turn, self.trial.case, tool_results, files, after_reset=after_reset)
        self.session_id = turn.session
        self.outcome.unanswered = None
        self.outcome.turns.append(turn)
        return turn

    def _refuse_if_unsendable(self, files: Files) -> None:
        """What an eval in Python sends may not have been known before the run."""
        target, case = self.trial.target, self.trial.case
        if files and (problem := target.why_unsendable(files, case.row)):
            raise AttemptFailed("eval_error", f"the message has a file, but {problem}", source="eval")
        self._files_by_turn.append(files)
        if problem := target.protocol.why_last_turn_fails(case, self._files_by_turn):
            message = f"target `{target.name}` cannot be asked: the message {problem}"
            raise AttemptFailed("eval_error", message, source="eval")

    async def _open_session(self) -> Session:
        if self._was_reset:
            self._was_reset = False
            await self.aclose()  # the conversation before the reset may hold the only process
        if self._session is None:
            self._session = self.agent.open_session(self.trial.case, self.limit)
        return self._session

    async def _answer(self, session: Session, message: str, tool_results: Mapping[str, Any], files: Files) -> Turn:
        """What was seen of a turn that breaks off is kept: a banned call, or a budget that is already spent."""
        started_s = self.limit.used_s
        try:
            return checked_for_giving_up(await session.send(message, tool_results, files))
        except BaseException as error:  # the time limit arrives as a cancellation
            waited_s = None
            if _reached_the_agent(error):
                waited_s = round(self.limit.used_s - started_s, 4)
            broken = session.broken_turn(message)
            self.outcome.unanswered = broken.model_copy(update={"latency_s": waited_s, "files": infos(files)})
            raise

    async def simulate(self, simulation: Simulation, tool_results: Mapping[str, Any]) -> None:
        while len(self.outcome.turns) < simulation.max_turns:
            try:
                with self.limit.paused():
                    move = await self.user.next_move(simulation, self.trial.case, self.outcome)
            except AttemptFailed as failure:
                self.outcome.fail(failure)
                raise
            if move.message is not None:
                await self.send(move.message, tool_results)
            if move.is_done:
                return

    def reset(self) -> None:
        self._was_reset = True
        self._files_by_turn = []
        self.session_id = None

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.aclose()


def _reached_the_agent(error: BaseException) -> bool:
    return not (isinstance(error, AttemptFailed) and error.fault.category in ("connection", "throttled"))
