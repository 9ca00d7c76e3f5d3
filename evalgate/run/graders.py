"""The grader seam: a check and a transcript in, a result out, now or in a later batch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evalgate.base.outcome import Outcome
from evalgate.base.records import CheckResult, Turn
from evalgate.checks import grading
from evalgate.checks.check import Check, GraderName, Transcript
from evalgate.run.plan import Job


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

    async def grade(self, job: Job, turns: Sequence[Turn], check: Check, turn: int) -> CheckResult:
        if grader := self.by_name.get(check.spec.type.grader):
            return await grader.grade(check, job.transcript(turns), turn, job)
        return grading.grade(check, job.transcript(turns), turn)

    async def grade_case(self, job: Job, outcome: Outcome) -> None:
        """Adds the results of the case's own checks, on the turns that were answered."""
        answered = len(outcome.turns)
        for turn, check in job.case.checks():
            if answered == len(job.case.steps) or (turn < answered and check.spec.scope == "turn"):
                outcome.checks.append(await self.grade(job, outcome.turns, check, turn))
