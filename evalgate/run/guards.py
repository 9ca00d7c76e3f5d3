"""What stops a run early: a bill that runs away, and an outage."""

from evalgate.errors import Inconclusive
from evalgate.gate.evidence import CaseKey, Evidence
from evalgate.model import Attempt, Fault
from evalgate.values import counted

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
        self._failing: dict[str, set[CaseKey]] = {}

    def observe(self, attempt: Attempt, *, final: bool) -> None:
        if attempt.side == "baseline":  # without a baseline there is still a verdict
            return
        target, fault = attempt.target, attempt.fault
        if fault and fault.category == "protected":
            raise Inconclusive(f"{target.location} {fault.message}")
        if not (fault and _suggests_outage(fault)):
            self._failing.pop(target.name, None)
            return
        failing = self._failing.setdefault(target.name, set())
        failing.add((attempt.case.id, target.name))
        # Only once a case has used up its retries, so that a blip is outlived.
        if final and len(failing) >= self._enough:
            raise Inconclusive(
                f"{target.location} stopped answering: {counted(len(failing), 'case')} in a row failed, the last with "
                f'"{fault.message}". Once it is back, `--resume` runs the rest'
            )


def _suggests_outage(fault: Fault) -> bool:
    return fault.source == "agent" and (fault.retryable or fault.category == "throttled")
