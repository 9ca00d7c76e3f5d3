"""The grader seam: a check and a transcript in, a result out, now or in a later batch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from evalgate.base.errors import TryFailed
from evalgate.base.outcome import Outcome
from evalgate.base.records import CheckResult, Turn
from evalgate.checks import grading
from evalgate.checks.check import Check, Finding, GraderName, Transcript
from evalgate.checks.judged import material
from evalgate.checks.picking import pick
from evalgate.run.plan import Job
from evalgate.targets.model_client import ModelClient, Question
from evalgate.targets.usage import cost_of, sum_usage


class Grader(ABC):
    @abstractmethod
    async def grade(self, check: Check, transcript: Transcript, turn: int, job: Job) -> CheckResult:
        """A result that is `pending` leaves the check to `grade_pending`."""

    async def grade_pending(self, tries: Sequence[tuple[Job, Outcome]]) -> None:  # noqa: B027 (optional)
        """Called after each round. It records each of these tries again, once its checks are graded."""


@dataclass(frozen=True)
class Graders:
    """Hands each check to the grader that its type names. The local one is a plain function."""

    by_name: Mapping[GraderName, Grader]
    model: ModelClient | None = None  # the judge's, which also plays a simulated user

    async def grade(self, job: Job, outcome: Outcome, check: Check, turn: int) -> CheckResult:
        transcript = job.transcript(outcome.turns, outcome.broken_off)
        outcome.reads_tools |= check.spec.reads_calls
        if grader := self.by_name.get(check.spec.type.grader):
            return _carried(outcome, check, turn) or await grader.grade(check, transcript, turn, job)
        return grading.grade(check, transcript, turn)

    async def grade_case(self, job: Job, outcome: Outcome) -> None:
        """Adds the results of the case's own checks: on the turns that were answered, and failures that will last."""
        answered, simulated = len(outcome.turns), job.case.simulation is not None
        is_whole = bool(answered) and outcome.fault is None if simulated else answered == len(job.case.steps)
        for own_turn, check in job.case.checks():
            turn = max(0, len(outcome.all_turns) - 1) if simulated else own_turn
            if is_whole or (turn < answered and check.spec.scope == "turn" and not simulated):
                outcome.checks.append(await self.grade(job, outcome, check, turn))
            elif failure := grading.lasting_failure(check, job.transcript((), outcome.broken_off), turn):
                outcome.checks.append(failure)


def _carried(outcome: Outcome, check: Check, turn: int) -> CheckResult | None:
    """A verdict that was given is neither paid for nor drawn again."""
    expected = grading.describe(check)
    for earlier in outcome.carried:
        # An eval in Python adds its bounds to `expected` afterwards.
        if (earlier.turn, earlier.kind) == (turn, check.spec.kind) and earlier.expected.startswith(expected):
            outcome.carried.remove(earlier)
            graded = earlier.passed is not None or not earlier.applicable
            return earlier.model_copy(update={"expected": expected, "carried_over": True}) if graded else None
    return None


def model_failed(check: Check, turn: int, who: str, failure: TryFailed) -> CheckResult:
    said = f": {failure.fault.detail}" if failure.fault.detail else ""
    return grading.result(check, turn, passed=None, reason=f"{who} failed: {failure}{said}")


class TeamCode(Grader):
    """Of `python:`, whose expected value is the team's function."""

    async def grade(self, check: Check, transcript: Transcript, turn: int, job: Job) -> CheckResult:
        turns = transcript.turns if check.spec.scope == "conversation" else transcript.turns[: turn + 1]
        try:
            finding = await check.expected.check(replace(transcript, turns=turns), job.eval.timeout)
        except TryFailed as failure:
            return model_failed(check, turn, "the check", failure)
        if check.spec.bounded and finding.score is None:
            return grading.result(check, turn, passed=None, reason="it has a bound, but gave no score")
        return grading.conclude(check, turn, replace(finding, measure=finding.score))


@dataclass(frozen=True)
class Judge(Grader):
    model: ModelClient

    async def grade(self, check: Check, transcript: Transcript, turn: int, job: Job) -> CheckResult:
        seen = transcript.turns if check.spec.scope == "conversation" else transcript.turns[: turn + 1]
        assert check.spec.type.rubric
        rubric = check.spec.type.rubric(check)
        try:
            subject = pick(check, transcript.turns, turn)
            rubric.require_evidence(seen)
        except grading.NO_FINDING as cause:
            return grading.without_finding(check, turn, cause)
        read = partial(rubric.read, "\n".join(each.reply for each in seen))
        question = Question(rubric.instructions, material(seen, subject.text, transcript.history), rubric.tool, read)
        calls: list[Turn] = []
        try:
            score, reason = await self.model.ask(question, calls, timeout=job.eval.timeout, retries=job.eval.retries)
            result = grading.conclude(
                check, turn, Finding(score >= rubric.pass_mark, score, score, reason=reason), subject
            )
        except TryFailed as failure:
            result = model_failed(check, turn, "the judge", failure)
        usage = sum_usage([call.usage for call in calls])
        return result.model_copy(update={"usage": usage, "cost_usd": cost_of(usage, self.model.config.price)})
