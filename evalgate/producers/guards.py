"""What stops a run early: a bill that runs away, and an outage."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from evalgate.base.errors import Inconclusive, Interrupted, OverBudget
from evalgate.base.records import Attempt, Side, Turn
from evalgate.base.text import clip, counted
from evalgate.checks.catalog import grader_of
from evalgate.gate.evidence import Evidence

OUTAGE_CASES = 20
UNPRICED_TURNS = 20  # a few may be canned answers, which called no model
_RAISE_THE_CAP = "Raise the cap, and `--resume` runs the rest"


class Budget:
    def __init__(self, max_calls: int | None, max_cost: float | None, evidence: Evidence) -> None:
        self._max_calls = max_calls
        self._max_cost = max_cost
        self._evidence = evidence
        self._calls = 0
        self._priced_targets: set[str] = set()
        self._unpriced_turns: Counter[str] = Counter()  # by target
        self._earlier_cost = self._cost()  # a stored baseline, or the part of a run before `--resume`

    def spend_call(self, calls: int = 1) -> None:
        """Of the agent. Raises OverBudget instead, if either cap is reached."""
        if self._max_calls is not None and self._calls + calls > self._max_calls:
            cap = counted(self._max_calls, "call")
            raise OverBudget(f"the run reached its cap of {cap} (`max_calls`)", _RAISE_THE_CAP)
        self.check_cost()
        self._calls += calls

    def observe(self, target: str, turns: Sequence[Turn]) -> None:
        if any(turn.cost_usd is not None and not turn.cut_short for turn in turns):  # a blocked one counts as free
            self._priced_targets.add(target)
        self._unpriced_turns[target] += sum(turn.cost_usd is None for turn in turns)

    def check_cost(self) -> None:
        if self._max_cost is None:
            return
        if self._cost() - self._earlier_cost >= self._max_cost:
            raise OverBudget(f"the run reached its cap of ${self._max_cost:g} (`max_cost`)", _RAISE_THE_CAP)
        for target, turns in self._unpriced_turns.items():
            if turns >= UNPRICED_TURNS and target not in self._priced_targets:
                cause = f"`max_cost` cannot be enforced, since target `{target}` gives no token counts"
                raise OverBudget(cause, "Use `max_calls` instead, and `--resume` runs the rest")

    @property
    def share_used(self) -> float:
        """Of the cap that is nearest; 0 without one."""
        shares = [0.0]
        if self._max_calls:
            shares.append(self._calls / self._max_calls)
        if self._max_cost:
            shares.append((self._cost() - self._earlier_cost) / self._max_cost)
        return max(shares)

    def _cost(self) -> float:
        cost = 0.0
        for spent in self._evidence.spent.values():
            cost += (spent.agent_cost_usd or 0) + (spent.judge_cost_usd or 0) + (spent.simulated_user_cost_usd or 0)
        return cost


@dataclass
class _Streak:
    """The cases on which a service has failed since it last worked."""

    cases: set[str] = field(default_factory=set)
    last_cause: str = ""


class OutageWatch:
    """Notices a service that has failed on many cases in a row, and on more than the gate would excuse."""

    def __init__(self, excusable: float) -> None:
        self._enough = max(OUTAGE_CASES, excusable + 1)
        self._streaks: dict[tuple[str, Side, str], _Streak] = {}  # by service, side and target

    def observe(self, attempt: Attempt) -> None:
        for service, cause in _services_used(attempt).items():
            key = service, attempt.side, attempt.target.name
            if cause is None:
                self._streaks.pop(key, None)
            else:
                streak = self._streaks.setdefault(key, _Streak())
                streak.cases.add(attempt.case.id)
                streak.last_cause = cause

    def outage_after(self, attempt: Attempt) -> Inconclusive | None:
        """What is down. It is asked once a trial has no retry left, so that a blip has been outlived."""
        if attempt.fault and attempt.fault.category == "protected":
            return Inconclusive(f"{attempt.target.location} {attempt.fault.message}")
        if not self._streaks:
            return None
        for service in _services_used(attempt):
            streak = self._streaks.get((service, attempt.side, attempt.target.name))
            if streak and len(streak.cases) >= self._enough:
                cause = f"{service} failed on {counted(len(streak.cases), 'case')} in a row, and was called no more"
                last_cause = f"The last cause: {clip(streak.last_cause, 300)}"
                return Interrupted(cause, "Once it is back, `--resume` runs the rest", detail=last_cause)
        return None


def _services_used(attempt: Attempt) -> dict[str, str | None]:
    """Each with the cause of its failure, or None if it worked."""
    services: dict[str, str | None] = {}
    judged = [check for check in attempt.checks if grader_of(check) == "judge"]
    if judged:  # every answer that cannot be judged is paid for in vain
        silences = [check.reason or "no verdict" for check in judged if check.passed is None]
        services["the judge"] = silences[0] if silences else None
    fault = attempt.fault
    if fault and fault.source == "agent" and (fault.retryable or fault.category == "throttled"):
        services[attempt.target.location] = fault.message
    else:
        services[attempt.target.location] = None
    return services
