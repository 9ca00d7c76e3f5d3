"""The grader of judged checks."""

from dataclasses import dataclass

from evalgate.base.errors import TryFailed
from evalgate.base.records import CheckResult, Turn
from evalgate.checks import grading
from evalgate.checks.check import Check, Finding, Transcript
from evalgate.checks.judged import material
from evalgate.run.graders import Grader
from evalgate.run.plan import Job
from evalgate.targets.model_client import ModelClient, Question
from evalgate.targets.usage import cost_of, sum_usage

PASS_MARK = 0.5


@dataclass(frozen=True)
class Judge(Grader):
    model: ModelClient

    async def grade(self, check: Check, transcript: Transcript, turn: int, job: Job) -> CheckResult:
        try:
            subject = grading.pick(check, transcript.turns, turn)
        except grading.NO_FINDING as cause:
            return grading.without_finding(check, turn, cause)
        seen = transcript.turns if check.spec.scope == "conversation" else transcript.turns[: turn + 1]
        assert check.spec.type.rubric
        rubric = check.spec.type.rubric(check)
        question = Question(rubric.instructions, material(seen, subject.text), rubric.tool, rubric.read)
        calls: list[Turn] = []
        try:
            score, reason = await self.model.ask(question, calls, timeout=job.eval.timeout, retries=job.eval.retries)
            result = grading.conclude(check, turn, Finding(score >= PASS_MARK, score, score, reason=reason), subject)
        except TryFailed as failure:
            said = f": {failure.fault.detail}" if failure.fault.detail else ""
            result = grading.result(check, turn, passed=None, reason=f"the judge failed: {failure}{said}")
        usage = sum_usage([call.usage for call in calls])
        return result.model_copy(update={"usage": usage, "cost_usd": cost_of(usage, self.model.config.price)})
