"""The one grading function. An answer is graded the same way whether it was just given or has been stored."""

from evalgate.base.outcome import Transcript
from evalgate.base.records import CheckResult
from evalgate.base.time_limits import TimeLimit
from evalgate.checks import evaluation
from evalgate.checks.check import Check
from evalgate.grading.graders import GradingContext
from evalgate.store.migrations import is_result_of
from evalgate.suite.types import Case, Dialogue, Script


async def grade(case: Case, transcript: Transcript, context: GradingContext) -> list[CheckResult]:
    """The results of the case's checks. One whose turn got no answer has a result only if it has failed for good."""
    results = []
    for turn, check in case.checks():
        if case.simulation:  # its checks are on its last turn, wherever that fell
            turn = max(0, len(transcript.all_turns) - 1)
        if _is_answered(check, turn, case, transcript):
            results.append(await grade_check(check, turn, case, transcript, context))
        elif failure := evaluation.lasting_failure(check, transcript, turn):
            results.append(failure)
    return results


def _is_answered(check: Check, turn: int, case: Case, transcript: Transcript) -> bool:
    if case.simulation:
        return bool(transcript.turns) and transcript.fault is None
    if check.spec.scope == "conversation":
        return len(transcript.turns) == len(case.steps)
    return turn < len(transcript.turns)


async def grade_check(
    check: Check, turn: int, case: Case, transcript: Transcript, context: GradingContext
) -> CheckResult:
    grader = context.graders.get(check.spec.type.grader)
    if grader is None:
        return evaluation.evaluate(check, transcript, turn)
    if reused := _reuse(check, turn, context.reusable):
        return reused
    return await grader.grade(check, turn, case, transcript, context)


def _reuse(check: Check, turn: int, reusable: list[CheckResult]) -> CheckResult | None:
    """A verdict that was given is neither paid for nor drawn again."""
    for earlier in reusable:
        if earlier.turn == turn and is_result_of(earlier, check):
            reusable.remove(earlier)
            # Without the bounds that an eval in Python added to `expected`, and will add again.
            return earlier.model_copy(update={"expected": evaluation.describe(check), "carried_over": True})
    return None


async def run_script(script: Script, case: Case, dialogue: Dialogue, limit: TimeLimit, context: GradingContext) -> None:
    """An eval in Python chooses its messages and its checks as it goes, so each check is graded when it is made."""

    async def grade_now(check: Check, turn: int) -> CheckResult:
        with limit.paused():
            return await grade_check(check, turn, case, dialogue.outcome.transcript, context)

    await script(case, dialogue, grade_now)
