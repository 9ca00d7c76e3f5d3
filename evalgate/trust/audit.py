"""Spoils passing conversations, and sees which damage each eval notices."""

import json
import random
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from evalgate.base.records import Attempt, CheckResult, Turn
from evalgate.base.text import counted
from evalgate.checks.catalog import grader_of
from evalgate.suite.types import Case, Eval, Suite
from evalgate.trust.conversations import stored_conversations
from evalgate.trust.damage import DAMAGES
from evalgate.trust.given import Given, GradeGiven, suite_of

MOST_CONVERSATIONS = 20  # of each eval


class _Trial(NamedTuple):
    eval: str
    original: str  # the id of the same conversation, unspoiled
    damage: str | None
    case: Case
    turns: Sequence[Turn]


@dataclass
class EvalAudit:
    caught: Counter[str] = field(default_factory=Counter)  # these three by the kind of damage
    missed: Counter[str] = field(default_factory=Counter)
    unjudged: Counter[str] = field(default_factory=Counter)  # only a judge could tell, and none did
    only_limits: bool = True  # all its checks are bans and budgets, which an answer need not be right to pass

    @property
    def is_blind(self) -> bool:
        return bool(self.missed) and not (self.caught or self.unjudged or self.only_limits)


class Audit:
    """It first grades with no model. `judge` then asks about what that leaves open."""

    def __init__(self, folder: Path, suite: Suite, grade: GradeGiven, seed: int) -> None:
        self._suite, self._grade = suite, grade
        self.evals = {eval_.id: EvalAudit() for eval_ in suite.evals}
        self._trials = {trial.case.id: trial for trial in _trials(folder, suite, seed)}
        graded = {attempt.case.id: attempt for attempt in self._graded(self._trials, with_models=False)}
        self.is_whole = len(graded) == len(self._trials)
        self._open: dict[str, int] = {}  # by trial, the calls to a model that it takes
        for name, trial in self._trials.items():
            original = graded.get(trial.original)
            # Today's checks may fail even the real conversation, and then catch nothing by failing a spoiled one.
            if trial.damage and name in graded and original and not self._is_caught(original):
                self.evals[trial.eval].only_limits &= self._only_limits(trial.case, original)
                self._note(graded[name])

    @property
    def calls_needed(self) -> int:
        return sum(self._open.values())

    def judge(self) -> None:
        for attempt in self._graded(set(self._open), with_models=True):
            trial = self._trials[attempt.case.id]
            self.evals[trial.eval].unjudged -= Counter([trial.damage or ""])
            del self._open[attempt.case.id]
            self._note(attempt)
        self.is_whole &= not self._open

    def _graded(self, names: Collection[str], *, with_models: bool) -> Iterator[Attempt]:
        def with_trials(eval_: Eval) -> Eval:
            own = (trial.case for name, trial in self._trials.items() if trial.eval == eval_.id and name in names)
            return replace(eval_, cases=tuple(own))

        evals = [eval_ for eval_ in map(with_trials, self._suite.evals) if eval_.cases]
        conversations = {name: trial.turns for name, trial in self._trials.items()}
        suite = suite_of(evals, self._suite)
        if not with_models:  # so many ungraded checks in a row are no outage
            suite = replace(suite, gate=suite.gate.model_copy(update={"max_infrastructure_rate": 1}))
        return self._grade(Given(suite, conversations, with_models)) if evals else iter(())

    def _note(self, attempt: Attempt) -> None:
        trial = self._trials[attempt.case.id]
        audit, waiting = self.evals[trial.eval], sum(map(_awaits_a_model, attempt.checks))
        tally = audit.caught if self._is_caught(attempt) else audit.unjudged if waiting else audit.missed
        tally[trial.damage or ""] += 1
        if tally is audit.unjudged:
            self._open[attempt.case.id] = waiting

    def _is_caught(self, attempt: Attempt) -> bool:
        """Whatever would keep a run from being green: a failure, an eval that raises, or a miss that a mean shows."""
        gate = self._suite.gate
        means = {*(each.metric for each in gate.thresholds), *(each.figure for each in gate.watch)}
        by_checks = any(
            not check.passed and check.applicable and not _awaits_a_model(check)
            for check in attempt.checks
            if gate.strict or not check.soft or check.name in means
        )
        return by_checks or bool(attempt.fault and attempt.fault.category == "eval_error")

    def _only_limits(self, case: Case, attempt: Attempt) -> bool:
        ceilings = {
            check.spec.score_name for _, check in case.checks() if check.spec.at_least is None and check.spec.bounded
        }
        return all(
            check.negated or check.kind.startswith(("max_", "only_")) or check.lower_is_better or check.name in ceilings
            for check in attempt.checks
        )

    def as_json(self) -> str:
        evals = {
            name: {key: getattr(audit, key) for key in ("caught", "missed", "unjudged")} | {"finding": _finding(audit)}
            for name, audit in self.evals.items()
        }
        return json.dumps({"schema": "evalgate/audit/v1", "evals": evals}, indent=2) + "\n"

    def in_lines(self) -> Iterator[str]:
        for name, audit in self.evals.items():
            yield f"{name}: {_finding(audit)}"
            for kind, missed in audit.missed.items():
                tried = missed + audit.caught[kind]
                yield f"  missed {kind.replace('_', ' ')} in {missed} of {tried}; {DAMAGES[kind].remedy} would catch it"


def _awaits_a_model(check: CheckResult) -> bool:
    return check.passed is None and check.applicable and grader_of(check) not in ("local", "code")


def _finding(audit: EvalAudit) -> str:
    if audit.is_blind:
        return "it noticed no damage, so it may be unable to fail"
    if audit.caught:
        left = f"; {audit.unjudged.total():,} more need a judge" if audit.unjudged else ""
        tried = counted(audit.caught.total() + audit.missed.total(), "spoiled conversation")
        return f"it caught {audit.caught.total():,} of {tried}{left}"
    if audit.unjudged:
        return "untried, since only a judge could tell"
    if audit.missed:
        return "it only bans things or sets budgets, so it says nothing of whether an answer is right"
    return "untried, since the run has no conversation of it that passes today's checks"


def _trials(folder: Path, suite: Suite, seed: int) -> Iterator[_Trial]:
    stored = stored_conversations(folder, suite)
    replies = {name: sorted({attempt.turns[-1].reply for _, attempt in found}) for name, found in stored.items()}
    for eval_ in (eval_ for eval_ in suite.evals if not eval_.harness):
        chance = random.Random(f"{seed} {eval_.id}")
        passing = (pair for pair in stored.get(eval_.id, ()) if pair[1].disposition == "passed")
        ordered = sorted(passing, key=lambda pair: (pair[1].case.id, pair[1].target.name))
        for number, (case, attempt) in enumerate(chance.sample(ordered, min(MOST_CONVERSATIONS, len(ordered)))):
            original, other = f"{eval_.id}/{number}", _another_reply(replies, eval_.id, attempt, chance)
            yield _Trial(eval_.id, original, None, replace(case, id=original, skip=None), attempt.turns)
            for kind, damage in DAMAGES.items():
                if spoiled := damage.done_to(attempt.turns, other, chance):
                    yield _Trial(eval_.id, original, kind, replace(case, id=f"{original}/{kind}", skip=None), spoiled)


def _another_reply(replies: Mapping[str, list[str]], name: str, own: Attempt, chance: random.Random) -> str | None:
    """Of the same eval, if it has one that differs."""
    for pool in (replies[name], sorted(reply for each in replies.values() for reply in each)):
        if others := [reply for reply in pool if reply.strip() and reply != own.turns[-1].reply]:
            return chance.choice(others)
    return None
