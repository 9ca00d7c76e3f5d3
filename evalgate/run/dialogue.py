"""One try: the conversation with the agent, and its checks. YAML and Python evals both run on this."""

from collections.abc import Mapping
from typing import Any

from evalgate.checks.grading import grade
from evalgate.checks.spec import Check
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
        try:
            async with self._wire.time_limit(each.timeout):
                for step in self.job.case.steps:
                    await self.send(step.message, step.tool_results)
        except TryFailed as failure:
            self.outcome.fault = failure.fault
            self.retry_after_s = failure.retry_after_s if isinstance(failure, HttpFailure) else None
        except OverBudget as stop:
            if not self.outcome.turns:
                raise
            self.over_budget = stop  # the turns so far were paid for, so they are stored first
            self.outcome.fault = TryFailed("ungraded", str(stop), source="eval").fault
        await self.grade_steps()
        if self._unanswered is not None:
            self.outcome.turns.append(Turn(message=self._unanswered))
        return self.outcome

    async def send(self, message: str, tool_results: Mapping[str, Any]) -> Turn:
        job = self.job
        self._services.budget.spend_call()
        if self._chat is None:
            dialect = job.target.dialect(job.target.config, job.case.row, job.case.system)
            self._chat = Chat(dialect, self._services.endpoint(job), self._wire)
        self._unanswered = message
        turn = await self._chat.send(message, tool_results)
        self._unanswered = None
        self.outcome.turns.append(turn)
        return turn

    async def grade_steps(self) -> None:
        """Grade a YAML case on the turns that were answered, whoever called the agent."""
        answered = len(self.outcome.turns)
        for turn, check in self.job.case.checks():
            if answered == len(self.job.case.steps) or (turn < answered and check.spec.scope == "turn"):
                self.outcome.checks.append(await self.grade(check, turn))

    async def grade(self, check: Check, turn: int) -> CheckResult:
        return grade(check, self.outcome.turns, turn)
