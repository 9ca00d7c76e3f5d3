"""What stops a run early: a bill that runs away, and an outage."""

from evalgate.checks.spec import JUDGED
from evalgate.errors import Inconclusive
from evalgate.gate.evidence import Evidence
from evalgate.model import Attempt
from evalgate.values import clip, counted

OUTAGE_CASES = 20


class OverBudget(Inconclusive):
    """No further call starts. Those in flight are paid for, so they finish and are stored."""


class Budget:
    def __init__(self, max_calls: int | None, max_cost: float | None, evidence: Evidence) -> None:
        self._max_calls = max_calls
        self._max_cost = max_cost
        self._evidence = evidence
        self._calls = 0
        self._earlier_cost = self._cost()  # a stored baseline, or the part of a run before `--resume`

    def _cost(self) -> float:
        return sum((side.agent_cost_usd or 0) + (side.judge_cost_usd or 0) for side in self._evidence.spent.values())

    def spend_call(self, calls: int = 1) -> None:
        advice = "Raise the cap, and `--resume` runs the rest"
        if self._max_calls is not None and self._calls + calls > self._max_calls:
            raise OverBudget(f"the run reached its cap of {counted(self._max_calls, 'call')} (`max_calls`). {advice}")
        if self._max_cost is not None and self._cost() - self._earlier_cost >= self._max_cost:
            raise OverBudget(f"the run reached its cap of ${self._max_cost:g} (`max_cost`). {advice}")
        self._calls += calls


class OutageWatch:
    """Stops the run once a target has failed on many cases in a row, and more than the gate would excuse."""

    def __init__(self, excusable: float) -> None:
        self._enough = max(OUTAGE_CASES, excusable + 1)
        self._failing: dict[tuple[str, str], set[str]] = {}

    def observe(self, attempt: Attempt, *, final: bool) -> None:
        if attempt.side == "baseline":  # without a baseline there is still a verdict
            return
        target, fault = attempt.target, attempt.fault
        if fault and fault.category == "protected":
            raise Inconclusive(f"{target.location} {fault.message}")
        judged = [check for check in attempt.checks if check.kind in JUDGED]
        if judged:  # every answer that cannot be judged is paid for in vain
            silent = next((check for check in judged if check.passed is None), None)
            self._count("the judge", (silent.reason or "no verdict") if silent else None, attempt, final=True)
        down = fault and fault.source == "agent" and (fault.retryable or fault.category == "throttled")
        self._count(target.location, fault.message if fault and down else None, attempt, final=final)

    def _count(self, service: str, cause: str | None, attempt: Attempt, *, final: bool) -> None:
        streak = service, attempt.target.name
        if cause is None:
            self._failing.pop(streak, None)
            return
        failing = self._failing.setdefault(streak, set())
        failing.add(attempt.case.id)
        # Only once a case has used up its retries, so that a blip is outlived.
        if final and len(failing) >= self._enough:
            raise Inconclusive(
                f"{service} failed on {counted(len(failing), 'case')} in a row, so the run stopped early. "
                f"The last cause: {clip(cause, 300)}. Once it is back, `--resume` runs the rest"
            )
