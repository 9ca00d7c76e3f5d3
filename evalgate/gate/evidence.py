"""The little of each record that the gate needs, so that memory stays flat however long replies are."""

from collections.abc import Iterator
from dataclasses import dataclass

from evalgate.base.records import Attempt, Disposition, Fault, Side, total

CaseKey = tuple[str, str]  # case id, target name

# A case's trials as text, one letter each, which is quick to count, slice and cache.
PASS, FAIL, UNGRADED, MISSING = "P", "F", "U", "."
_LETTERS = {"passed": PASS, "behavior_failure": FAIL}


@dataclass(frozen=True, slots=True)
class Try:
    id: str  # of the whole record, which the store can read back
    trial: int
    number: int
    disposition: Disposition
    fault: Fault | None
    scores: tuple[tuple[str, float], ...]
    soft_misses: int
    latency_s: float | None  # of the whole conversation
    tokens: int | None
    cost_usd: float | None
    reads_tools: bool = False
    not_applicable: tuple[str, ...] = ()  # the checks that an evaluator skipped
    skipped_a_gate: bool = False
    lower_is_better: tuple[str, ...] = ()  # among its scores

    @property
    def graded(self) -> bool:
        return self.disposition in ("passed", "behavior_failure")


@dataclass
class Spending:
    """What all tries cost, retries and baselines included. Cost is null where nothing reported one."""

    agent_calls: int = 0
    agent_tokens: int = 0
    agent_cost_usd: float | None = None
    judge_tokens: int = 0
    judge_cost_usd: float | None = None
    simulated_user_tokens: int = 0
    simulated_user_cost_usd: float | None = None


class Evidence:
    def __init__(self) -> None:
        self._tries: dict[Side, dict[CaseKey, list[Try]]] = {"head": {}, "baseline": {}}
        self.outcomes: dict[Side, dict[CaseKey, str]] = {"head": {}, "baseline": {}}
        self.spent: dict[Side, Spending] = {"head": Spending(), "baseline": Spending()}
        self.retries = 0  # here, of tries that could not run
        self.unmatched: dict[str, set[str]] = {}  # by target, the paths that found nothing in any reply here
        self.warnings: set[tuple[str, str]] = set()  # each with its target

    def add(self, attempt: Attempt) -> Try:
        turns = attempt.turns
        tokens = total(turn.usage.total if turn.usage else None for turn in turns)
        entry = Try(
            id=attempt.id,
            trial=attempt.trial,
            number=attempt.try_number,
            disposition=_disposition(attempt),
            fault=attempt.fault and attempt.fault.model_copy(update={"detail": None}),
            scores=tuple((check.name, check.score) for check in attempt.checks if check.score is not None),
            soft_misses=sum(check.soft and check.passed is False for check in attempt.checks),
            latency_s=total(turn.latency_s for turn in turns),
            tokens=None if tokens is None else int(tokens),
            cost_usd=total(turn.cost_usd for turn in turns),
            reads_tools=attempt.reads_tools,
            not_applicable=tuple(check.name for check in attempt.checks if not check.applicable),
            skipped_a_gate=any(not (check.applicable or check.soft) for check in attempt.checks),
            lower_is_better=tuple(check.name for check in attempt.checks if check.lower_is_better),
        )
        if attempt.side == "head":
            self._note_doubts(attempt)
        self.note((attempt.case.id, attempt.target.name), attempt.side, entry)
        self._count_spending(attempt)
        return entry

    def note(self, key: CaseKey, side: Side, entry: Try) -> None:
        """Trials come in any order, but the tries of one trial come in theirs."""
        self._tries[side].setdefault(key, []).append(entry)
        outcomes, index = self.outcomes[side], entry.trial - 1
        known = outcomes.get(key, "").ljust(index, MISSING)
        outcomes[key] = known[:index] + _LETTERS.get(entry.disposition, UNGRADED) + known[index + 1 :]

    def _note_doubts(self, attempt: Attempt) -> None:
        target = attempt.target.name
        self.retries += attempt.try_number > 1 and not attempt.regraded
        for turn in attempt.turns:
            self.warnings.update((target, warning) for warning in turn.warnings)
            if not turn.unanswered:
                self.unmatched.setdefault(target, set(turn.unmatched)).intersection_update(turn.unmatched)

    def _count_spending(self, attempt: Attempt) -> None:
        spent = self.spent[attempt.side]
        for turn in attempt.turns if attempt.target.calls_agent and not attempt.regraded else ():
            spent.agent_calls += 1
            spent.agent_tokens += (turn.usage and turn.usage.total) or 0
            if turn.cost_usd is not None:
                spent.agent_cost_usd = (spent.agent_cost_usd or 0) + turn.cost_usd
        if user := attempt.simulated_user:
            spent.simulated_user_tokens += (user.usage and user.usage.total) or 0
            if user.cost_usd is not None:
                spent.simulated_user_cost_usd = (spent.simulated_user_cost_usd or 0) + user.cost_usd
        for check in attempt.checks:
            if check.carried_over:
                continue
            spent.judge_tokens += (check.usage and check.usage.total) or 0
            if check.cost_usd is not None:
                spent.judge_cost_usd = (spent.judge_cost_usd or 0) + check.cost_usd

    def cases(self, side: Side = "head") -> Iterator[CaseKey]:
        return iter(self._tries[side])

    def tries(self, key: CaseKey, side: Side = "head") -> list[Try]:
        """Every try of a case, in order of trial and try."""
        found = self._tries[side].get(key, [])
        return found if len(found) < 2 else sorted(found, key=lambda entry: (entry.trial, entry.number))

    def trials(self, key: CaseKey, side: Side = "head") -> dict[int, Try]:
        """The deciding try of each trial, by trial number."""
        return {entry.trial: entry for entry in self.tries(key, side)}


def _disposition(attempt: Attempt) -> Disposition:
    """A baseline that ran out of time gave no answer, and so none that could excuse a wrong one."""
    if attempt.side == "baseline" and attempt.turns and attempt.turns[-1].unanswered:
        failed = {check.kind for check in attempt.checks if check.passed is False}
        return "infrastructure_failure" if failed == {"max_latency_s"} else attempt.disposition
    return attempt.disposition
