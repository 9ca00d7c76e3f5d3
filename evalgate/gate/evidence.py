"""The little of each record that the gate and the lists of cases need, so that long replies take no memory."""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from evalgate.base.frozen import frozen
from evalgate.base.records import Attempt, CheckResult, Disposition, Fault, FileInfo, Side, Usage, total
from evalgate.checks.catalog import CHECK_TYPES

CaseKey = tuple[str, str]  # case id, target name

# A case's trials as text, one letter each, which is quick to count, slice and cache.
PASS, FAIL, UNGRADED, MISSING = "P", "F", "U", "."
_LETTERS = {"passed": PASS, "behavior_failure": FAIL}
_LONGEST_QUESTION = 320  # as much as a line of the report looks at


class CheckSummary(NamedTuple):
    id: str
    is_placed: bool  # its id comes from what it is, and not from its position among the checks of its name
    kind: str
    asks: int  # a hash of what it expects; 0 in a private record, which does not say
    failed: bool
    soft: bool
    bans_tool: bool
    banned_tools: tuple[str, ...] = ()  # that were called; a record of an earlier release does not say


class Failure(NamedTuple):
    """Which checks an attempt failed, among all that it had."""

    eval: str
    definition: str  # the digest of its case
    checks: tuple[CheckSummary, ...]

    @property
    def failed_count(self) -> int:
        return sum(check.failed for check in self.checks)


@frozen(slots=True)
class AttemptSummary:
    id: str  # of the whole record, which the store can read back
    trial: int
    number: int  # among the attempts at its trial
    disposition: Disposition
    fault: Fault | None  # without its detail
    scores: tuple[tuple[str, float], ...]
    soft_misses: int
    latency_s: float | None  # of the whole conversation
    tokens: int | None
    cost_usd: float | None
    reads_tools: bool = False
    not_applicable: tuple[str, ...] = ()  # the checks that an evaluator skipped
    skipped_required_check: bool = False  # one of those is not soft
    lower_is_better: tuple[str, ...] = ()  # among its scores
    failure: Failure | None = None
    question: str = ""  # how its first message starts; empty for another tool's test, and on a baseline

    @property
    def graded(self) -> bool:
        return self.disposition in ("passed", "behavior_failure")


@dataclass
class Spending:
    """What all attempts cost, retries and baselines included. A cost is None where nothing reported one."""

    agent_calls: int = 0
    agent_tokens: int = 0
    agent_cost_usd: float | None = None
    judge_tokens: int = 0
    judge_cost_usd: float | None = None
    simulated_user_tokens: int = 0
    simulated_user_cost_usd: float | None = None


class Evidence:
    """A summary of each attempt of a run, on both sides."""

    def __init__(self) -> None:
        self._attempts: dict[Side, dict[CaseKey, list[AttemptSummary]]] = defaultdict(dict)
        self.outcomes: dict[Side, dict[CaseKey, str]] = defaultdict(dict)  # a letter for each trial
        self.broke_tool_ban: dict[Side, dict[CaseKey, None]] = defaultdict(dict)  # a set, in order
        self.spent: dict[Side, Spending] = {"head": Spending(), "baseline": Spending()}
        self.retries = 0  # here, of attempts that could not run
        self.unmatched: dict[str, set[str]] = {}  # by target, the paths that found nothing in any reply here
        self.warnings: set[tuple[str, str]] = set()  # each with its target
        self.attached_in_code: dict[str, set[FileInfo]] = defaultdict(set)  # here, by case id

    def add(self, attempt: Attempt) -> AttemptSummary:
        summary = _summarize(attempt)
        if attempt.side == "head":
            self._note_doubts(attempt)
            for turn in attempt.turns:
                if files := [file for file in turn.files if file.path]:
                    self.attached_in_code[attempt.case.id].update(files)
        self.note((attempt.case.id, attempt.target.name), attempt.side, summary)
        if attempt.side in self.spent:
            self._count_spending(attempt)
        return summary

    def with_baseline(self, side: Side | None) -> "Evidence":
        """A view in which that side's attempts, or none, stand as the baseline's."""
        view = copy(self)
        view._attempts = self._attempts | {"baseline": self._attempts[side] if side else {}}
        view.outcomes = self.outcomes | {"baseline": self.outcomes[side] if side else {}}
        view.broke_tool_ban = self.broke_tool_ban | {"baseline": self.broke_tool_ban[side] if side else {}}
        return view

    def note(self, key: CaseKey, side: Side, summary: AttemptSummary) -> None:
        """Trials may come in any order, but the attempts at one trial must come in theirs."""
        self._attempts[side].setdefault(key, []).append(summary)
        index = summary.trial - 1
        letter = _LETTERS.get(summary.disposition, UNGRADED)
        letters = self.outcomes[side].get(key, "").ljust(index, MISSING)
        self.outcomes[side][key] = letters[:index] + letter + letters[index + 1 :]
        if summary.failure and any(check.failed and check.bans_tool for check in summary.failure.checks):
            self.broke_tool_ban[side][key] = None

    def _note_doubts(self, attempt: Attempt) -> None:
        """Keeps what a reviewer should hear of: retries, warnings, and paths that never match."""
        target = attempt.target.name
        if attempt.number > 1 and not attempt.regraded:
            self.retries += 1
        for turn in attempt.turns:
            for warning in turn.warnings:
                self.warnings.add((target, warning))
            if turn.unanswered:
                continue
            if target in self.unmatched:
                self.unmatched[target].intersection_update(turn.unmatched)
            else:
                self.unmatched[target] = set(turn.unmatched)

    def _count_spending(self, attempt: Attempt) -> None:
        spent = self.spent[attempt.side]
        if attempt.target.calls_agent and not attempt.regraded:
            for turn in attempt.turns:
                spent.agent_calls += 1
                spent.agent_tokens += _tokens(turn.usage) or 0
                spent.agent_cost_usd = _add_cost(spent.agent_cost_usd, turn.cost_usd)
        if user := attempt.simulated_user:
            spent.simulated_user_tokens += _tokens(user.usage) or 0
            spent.simulated_user_cost_usd = _add_cost(spent.simulated_user_cost_usd, user.cost_usd)
        for check in attempt.checks:
            if not check.carried_over:
                spent.judge_tokens += _tokens(check.usage) or 0
                spent.judge_cost_usd = _add_cost(spent.judge_cost_usd, check.cost_usd)

    def cases(self, side: Side = "head") -> Iterator[CaseKey]:
        return iter(self._attempts[side])

    def attempts(self, key: CaseKey, side: Side = "head") -> list[AttemptSummary]:
        """Every attempt of a case, in order of trial and number."""
        summaries = self._attempts[side].get(key, [])
        if len(summaries) < 2:
            return summaries
        return sorted(summaries, key=lambda summary: (summary.trial, summary.number))

    def trials(self, key: CaseKey, side: Side = "head") -> dict[int, AttemptSummary]:
        """The last attempt at each trial, which decides it, by the trial's number."""
        return {summary.trial: summary for summary in self.attempts(key, side)}


def _summarize(attempt: Attempt) -> AttemptSummary:
    fault = attempt.fault
    if fault:
        fault = fault.model_copy(update={"detail": None})
    tokens = total(_tokens(turn.usage) for turn in attempt.turns)
    if tokens is not None:
        tokens = int(tokens)
    cost_usd = total(turn.cost_usd for turn in attempt.turns)
    if any(turn.trace and turn.trace.stray_usage for turn in attempt.turns):  # it may have taken more
        tokens = cost_usd = None
    not_applicable = [check for check in attempt.checks if not check.applicable]
    disposition = _disposition(attempt)
    failure = None
    if disposition == "behavior_failure":
        failure = Failure(attempt.case.eval, attempt.case.digest, tuple(map(_summarize_check, attempt.checks)))
    question = ""
    if attempt.side == "head" and attempt.turns and not attempt.test:
        question = attempt.turns[0].message[:_LONGEST_QUESTION]
    return AttemptSummary(
        id=attempt.id,
        trial=attempt.trial,
        number=attempt.number,
        disposition=disposition,
        fault=fault,
        scores=_shared(tuple((check.name, check.score) for check in attempt.checks if check.score is not None)),
        soft_misses=sum(check.soft and check.passed is False for check in attempt.checks),
        latency_s=total(turn.latency_s for turn in attempt.turns),
        tokens=tokens,
        cost_usd=cost_usd,
        reads_tools=attempt.reads_tools,
        not_applicable=tuple(check.name for check in not_applicable),
        skipped_required_check=any(not check.soft for check in not_applicable),
        lower_is_better=tuple(check.name for check in attempt.checks if check.lower_is_better),
        failure=failure,
        question=question,
    )


def _summarize_check(check: CheckResult) -> CheckSummary:
    check_id = check.id or check.name
    check_type = CHECK_TYPES.get(check.kind)
    is_ban = check_type is not None and check_type.needs == "tools" and check_type.is_ban != bool(check.negated)
    bans_tool = is_ban or bool(check.banned_tools)
    asks = hash((check.expected, repr(check.expected_arguments))) if check.expected else 0
    is_placed = check_id != check.name and not check_id.startswith(f"{check.name}~")
    failed = check.passed is False
    return CheckSummary(check_id, is_placed, check.kind, asks, failed, check.soft, bans_tool, check.banned_tools)


@lru_cache(maxsize=256)
def _shared(scores: tuple[tuple[str, float], ...]) -> tuple[tuple[str, float], ...]:
    """Most attempts have the same scores as many others, and one copy serves them all."""
    return scores


def _disposition(attempt: Attempt) -> Disposition:
    """A baseline that ran out of time gave no answer, and so none that could excuse a wrong one."""
    if attempt.side != "head" and attempt.turns and attempt.turns[-1].unanswered:
        failed = [check for check in attempt.checks if check.passed is False]
        if failed and all(_bounds_latency(check) for check in failed):
            return "infrastructure_failure"
    return attempt.disposition


def _bounds_latency(check: CheckResult) -> bool:
    return check.kind in CHECK_TYPES and CHECK_TYPES[check.kind].bounds_latency


def _tokens(usage: Usage | None) -> int | None:
    if usage is None:
        return None
    return usage.total


def _add_cost(so_far: float | None, cost: float | None) -> float | None:
    """The sum stays None until some cost is known."""
    if cost is None:
        return so_far
    return (so_far or 0) + cost
