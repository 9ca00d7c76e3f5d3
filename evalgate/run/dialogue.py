"""One try: the conversation with the agent, and its checks. YAML and Python evals both run on this."""

from collections.abc import Mapping
from typing import Any

from evalgate.checks.grading import grade, result
from evalgate.checks.spec import JUDGED, Check
from evalgate.errors import TryFailed
from evalgate.model import CheckResult, Turn
from evalgate.run.guards import OverBudget
from evalgate.run.plan import Job
from evalgate.run.recorder import Outcome
from evalgate.run.services import Services
from evalgate.targets.chat import Chat
from evalgate.targets.transport import HttpFailure, Wire


class Dialogue:
    def __init__(self, job: Job, services: Services, wire: Wire) -> None:
        self.job = job
        self.outcome = Outcome()
        self.session: str | None = None
        self.retry_after_s: float | None = None
        self.over_budget: OverBudget | None = None
        self._services = services
        self._wire = wire
        self._chat: Chat | None = None
        self._unanswered: str | None = None

    async def play(self) -> Outcome:
        each = self.job.eval
        if each.load_fault or each.skip:
            return Outcome(fault=each.load_fault, skip_reason=each.skip)
        if self.job.side == "baseline" and self.job.target.name in self._services.dead_baselines:
            return Outcome(fault=TryFailed("connection", "not called, since the baseline is down").fault)
        try:
            async with self._wire.time_limit(each.timeout):
                await self._converse()
        except TryFailed as failure:
            self._note(failure)
        except OverBudget:
            if not self.outcome.turns:  # otherwise they were paid for, and are stored first
                raise
        await self.grade_steps()
        if self._unanswered is not None:
            self.outcome.turns.append(Turn(message=self._unanswered))
        return self.outcome

    async def _converse(self) -> None:
        if script := self.job.eval.script:
            from evalgate.python.script import run_script

            await run_script(script, self)
        for step in self.job.case.steps:
            await self.send(step.message, step.tool_results)

    async def send(self, message: str, tool_results: Mapping[str, Any]) -> Turn:
        """A failure is noted before it is raised, so that an eval which catches it cannot hide it."""
        try:
            self._services.budget.spend_call()
            self._chat = self._chat or self._new_chat()
            self._unanswered = message
            turn = await self._chat.send(message, tool_results)
        except TryFailed as failure:
            self._note(failure)
            raise
        except OverBudget as stop:
            self.over_budget = stop
            self._note(TryFailed("ungraded", str(stop), source="eval"))
            raise
        self._unanswered = None
        self.session = turn.session
        self.outcome.turns.append(turn)
        return turn

    def _new_chat(self) -> Chat:
        target, case = self.job.target, self.job.case
        self._wire.forget_cookies()
        return Chat(target.dialect(target.config, case.row, case.system), self._services.endpoint(self.job), self._wire)

    def reset(self) -> None:
        self._chat = self.session = None

    def _note(self, failure: TryFailed) -> None:
        self.outcome.fault = self.outcome.fault or failure.fault
        if isinstance(failure, HttpFailure):
            self.retry_after_s = failure.retry_after_s

    async def grade_steps(self) -> None:
        """Grade a YAML case on the turns that were answered, whoever called the agent."""
        answered = len(self.outcome.turns)
        for turn, check in self.job.case.checks():
            if answered == len(self.job.case.steps) or (turn < answered and check.spec.scope == "turn"):
                self.outcome.checks.append(await self.grade(check, turn))

    async def grade(self, check: Check, turn: int) -> CheckResult:
        if check.spec.kind not in JUDGED:
            return grade(check, self.outcome.turns, turn)
        if self._services.judge is None:
            return result(check, turn, passed=None, reason="there is no judge. Add `judge: {url: ..., model: ...}`")
        return await self._services.judge.grade(check, self.outcome.turns, turn, self._wire, self.job.eval)
