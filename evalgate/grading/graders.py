"""The grader seam, for checks that call something: a judge, the team's function or a service."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import partial

from evalgate.base.errors import AttemptFailed
from evalgate.base.frozen import frozen
from evalgate.base.outcome import Outcome, Transcript
from evalgate.base.records import CheckResult, Turn
from evalgate.base.retries import RetryPolicy
from evalgate.checks import evaluation
from evalgate.checks.check import Check, Finding, GraderName
from evalgate.checks.judged import material
from evalgate.checks.picking import pick
from evalgate.suite.plan import Trial
from evalgate.suite.types import Case
from evalgate.targets.model_client import ModelClient, Question
from evalgate.targets.usage import cost_of, sum_usage

Graders = Mapping[GraderName, "Grader"]


@frozen(slots=True)
class GradingContext:
    """The graders, and what they may spend on one attempt."""

    graders: Graders
    timeout: float  # of each call
    retry: RetryPolicy
    reusable: list[CheckResult] = field(default_factory=list)  # verdicts on this very transcript, already paid for


class Grader(ABC):
    @abstractmethod
    async def grade(
        self, check: Check, turn: int, case: Case, transcript: Transcript, context: GradingContext
    ) -> CheckResult:
        """A result that is `pending` leaves the check to `grade_pending`."""

    async def grade_pending(self, attempts: Sequence[tuple[Trial, Outcome]]) -> None:  # noqa: B027 (optional)
        """Called after each round. It records each of these attempts again, once its checks are graded."""


def ungraded(check: Check, turn: int, who: str, failure: AttemptFailed) -> CheckResult:
    """The result of a check whose grader failed."""
    reason = f"{who} failed: {failure}"
    if failure.fault.detail:
        reason += f": {failure.fault.detail}"
    return evaluation.make_result(check, turn, passed=None, reason=reason)


def _turns_seen(check: Check, turn: int, transcript: Transcript) -> Sequence[Turn]:
    if check.spec.scope == "conversation":
        return transcript.turns
    return transcript.turns[: turn + 1]


class TeamCode(Grader):
    """Of `python:`, whose expected value is the team's function."""

    async def grade(
        self, check: Check, turn: int, case: Case, transcript: Transcript, context: GradingContext
    ) -> CheckResult:
        try:
            finding = await check.expected.check(case.row, _turns_seen(check, turn, transcript), context.timeout)
        except AttemptFailed as failure:
            return ungraded(check, turn, "the check", failure)
        if check.spec.bounded and finding.score is None:
            return evaluation.make_result(check, turn, passed=None, reason="it has a bound, but gave no score")
        return evaluation.apply_modifiers(check, turn, replace(finding, measure=finding.score))


@frozen
class Judge(Grader):
    model: ModelClient

    async def grade(
        self, check: Check, turn: int, case: Case, transcript: Transcript, context: GradingContext
    ) -> CheckResult:
        assert check.spec.type.rubric
        rubric = check.spec.type.rubric(check)
        seen = _turns_seen(check, turn, transcript)
        try:
            subject = pick(check, transcript.turns, turn)
            if finding := rubric.decide_without_judge(subject):
                return evaluation.apply_modifiers(check, turn, finding, subject)
            rubric.require_evidence(seen)
        except evaluation.CHECK_ERRORS as cause:
            return evaluation.without_finding(check, turn, cause)

        replies = "\n".join(answered.reply for answered in seen)
        message = material(seen, subject.text, case.history)
        question = Question(
            rubric.instructions, message, rubric.tool, partial(rubric.read, replies), case.files_up_to(seen)
        )
        calls: list[Turn] = []
        try:
            score, reason = await self.model.ask(question, calls, context.timeout, context.retry)
        except AttemptFailed as failure:
            result = ungraded(check, turn, "the judge", failure)
        else:
            finding = Finding(holds=score >= rubric.pass_mark, measure=score, score=score, reason=reason)
            result = evaluation.apply_modifiers(check, turn, finding, subject)
        usage = sum_usage([call.usage for call in calls])
        return result.model_copy(update={"usage": usage, "cost_usd": cost_of(usage, self.model.config.price)})
