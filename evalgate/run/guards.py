"""What stops a run early: a bill that runs away, and an outage."""

from evalgate.base.errors import OverBudget
from evalgate.base.records import Attempt, Side
from evalgate.base.text import clip, counted
from evalgate.checks.catalog import grader_of
from evalgate.gate.evidence import Evidence

OUTAGE_CASES = 20


class Budget:
    def __init__(self, max_calls: int | None, max_cost: float | None, evidence: Evidence) -> None:
        self._max_calls = max_calls
        self._max_cost = max_cost
        self._evidence = evidence
        self._calls = 0
        self._earlier_cost = self._cost()  # a stored baseline, or the part of a run before `--resume`

    def _cost(self) -> float:
        sides = self._evidence.spent.values()
        return sum(
            each or 0
            for side in sides
            for each in (side.agent_cost_usd, side.judge_cost_usd, side.simulated_user_cost_usd)
        )

    def spend_call(self, calls: int = 1) -> None:
        advice = "Raise the cap, and `--resume` runs the rest"
        if self._max_calls is not None and self._calls + calls > self._max_calls:
            raise OverBudget(f"the run reached its cap of {counted(self._max_calls, 'call')} (`max_calls`). {advice}")
        if self._max_cost is not None and self._cost() - self._earlier_cost >= self._max_cost:
            raise OverBudget(f"the run reached its cap of ${self._max_cost:g} (`max_cost`). {advice}")
        self._calls += calls


class OutageWatch:
    """Notices a service that has failed on many cases in a row, and on more than the gate would excuse."""

    def __init__(self, excusable: float) -> None:
        self._enough = max(OUTAGE_CASES, excusable + 1)
        self._failing: dict[tuple[str, Side, str], set[str]] = {}

    def outage_after(self, attempt: Attempt, *, final: bool) -> str | None:
        """What is down, if this try shows it. `final`: its case has no retry left, so a blip has been outlived."""
        target, fault = attempt.target, attempt.fault
        if fault and fault.category == "protected":
            return f"{target.location} {fault.message}"
        down = fault and fault.source == "agent" and (fault.retryable or fault.category == "throttled")
        outage = self._count(target.location, fault.message if fault and down else None, attempt)
        if judged := [check for check in attempt.checks if grader_of(check) == "judge"]:
            # Every answer that cannot be judged is paid for in vain.
            silence = next((check.reason or "no verdict" for check in judged if check.passed is None), None)
            outage = self._count("the judge", silence, attempt) or outage
        return outage if final else None

    def _count(self, service: str, cause: str | None, attempt: Attempt) -> str | None:
        streak = service, attempt.side, attempt.target.name
        if cause is None:
            self._failing.pop(streak, None)
            return None
        failing = self._failing.setdefault(streak, set())
        failing.add(attempt.case.id)
        if len(failing) < self._enough:
            return None
        advice = f"The last cause: {clip(cause, 300)}. Once it is back, `--resume` runs the rest"
        return f"{service} failed on {counted(len(failing), 'case')} in a row, and was called no more. {advice}"
