"""Spoils passing conversations, and sees which damage each eval notices."""

import json
import random
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from evalgate.base.manifest import GateRules
from evalgate.base.records import Attempt, CheckResult, Turn
from evalgate.base.text import counted
from evalgate.checks.catalog import CHECK_TYPES, grader_of
from evalgate.config.runtime import Machine
from evalgate.suite.types import Case, Suite
from evalgate.trust.conversations import grade_conversations, stored_conversations
from evalgate.trust.damage import DAMAGES

MOST_CONVERSATIONS = 20  # of each eval


class _Conversation(NamedTuple):
    """A stored conversation to grade, as it was or with one kind of damage."""

    eval_id: str
    original_id: str  # of the same conversation, unspoiled
    damage: str | None  # a key of DAMAGES
    case: Case  # its id is the conversation's
    turns: Sequence[Turn]


@dataclass
class EvalAudit:
    """What one eval made of its spoiled conversations, counted by the kind of damage."""

    caught: Counter[str] = field(default_factory=Counter)
    missed: Counter[str] = field(default_factory=Counter)
    unjudged: Counter[str] = field(default_factory=Counter)  # only a judge could tell, and none did
    only_limits: bool = True  # all its checks are bans and budgets, which an answer need not be right to pass

    @property
    def is_blind(self) -> bool:
        """Whether it missed all the damage, though it has a check that is meant to notice some."""
        return bool(self.missed) and not (self.caught or self.unjudged or self.only_limits)

    @property
    def finding(self) -> str:
        if self.is_blind:
            return "it noticed no damage, so it may be unable to fail"
        if self.caught:
            graded = counted(self.caught.total() + self.missed.total(), "spoiled conversation")
            finding = f"it caught {self.caught.total():,} of {graded}"
            if self.unjudged:
                finding += f"; {self.unjudged.total():,} more need a judge"
            return finding
        if self.unjudged:
            return "untried, since only a judge could tell"
        if self.missed:
            return "it only bans things or sets budgets, so it says nothing of whether an answer is right"
        return "untried, since the run has no conversation of it that passes today's checks"


class Audit:
    """Creating one grades the spoiled conversations with no model. `judge` then asks about what that leaves open."""

    def __init__(self, folder: Path, suite: Suite, machine: Machine, seed: int) -> None:
        self._suite = suite
        self._machine = machine
        self._conversations = {chosen.case.id: chosen for chosen in _choose_conversations(folder, suite, seed)}
        self._calls_needed: dict[str, int] = {}  # to a model, by the id of each conversation that is still unjudged
        self.evals = {eval_.id: EvalAudit() for eval_ in suite.evals}

        attempts = {attempt.case.id: attempt for attempt in self._grade(self._conversations, with_models=False)}
        self.is_complete = len(attempts) == len(self._conversations)
        for case_id, conversation in self._conversations.items():
            if conversation.damage is None or case_id not in attempts:
                continue
            original = attempts.get(conversation.original_id)
            # Today's checks may fail even the real conversation, and then catch nothing by failing a spoiled one.
            if original is None or _is_caught(original, suite.gate):
                continue
            if not _has_only_limits(conversation.case, original):
                self.evals[conversation.eval_id].only_limits = False
            # An empty reply fails a judge's check unasked, which must not vouch for a judge that passes everything.
            if conversation.damage != "empty_reply" or not _fails_only_judged_checks(attempts[case_id]):
                self._tally(attempts[case_id])

    @property
    def calls_needed(self) -> int:
        """How many calls to a model `judge` would make."""
        return sum(self._calls_needed.values())

    def judge(self) -> None:
        for attempt in self._grade(set(self._calls_needed), with_models=True):
            conversation = self._conversations[attempt.case.id]
            assert conversation.damage
            # Subtracting a Counter also drops a count that reaches 0.
            self.evals[conversation.eval_id].unjudged -= Counter([conversation.damage])
            del self._calls_needed[attempt.case.id]
            self._tally(attempt)
        if self._calls_needed:
            self.is_complete = False

    def _grade(self, case_ids: Collection[str], *, with_models: bool) -> Iterator[Attempt]:
        chosen = [conversation for case_id, conversation in self._conversations.items() if case_id in case_ids]
        evals = []
        for eval_ in self._suite.evals:
            cases = tuple(conversation.case for conversation in chosen if conversation.eval_id == eval_.id)
            if cases:
                evals.append(replace(eval_, cases=cases))
        if not evals:
            return iter(())
        turns = {conversation.case.id: conversation.turns for conversation in chosen}
        return grade_conversations(self._suite, evals, turns, self._machine, with_models=with_models)

    def _tally(self, attempt: Attempt) -> None:
        conversation = self._conversations[attempt.case.id]
        assert conversation.damage
        audit = self.evals[conversation.eval_id]
        calls_needed = sum(_awaits_model(check) for check in attempt.checks)
        if _is_caught(attempt, self._suite.gate):
            audit.caught[conversation.damage] += 1
        elif calls_needed:
            audit.unjudged[conversation.damage] += 1
            self._calls_needed[attempt.case.id] = calls_needed
        else:
            audit.missed[conversation.damage] += 1

    def as_json(self) -> str:
        evals = {}
        for eval_id, audit in self.evals.items():
            evals[eval_id] = {
                "caught": audit.caught,
                "missed": audit.missed,
                "unjudged": audit.unjudged,
                "finding": audit.finding,
            }
        return json.dumps({"schema": "evalgate/audit/v1", "evals": evals}, indent=2) + "\n"

    def as_lines(self) -> Iterator[str]:
        for eval_id, audit in self.evals.items():
            yield f"{eval_id}: {audit.finding}"
            for kind, missed in audit.missed.items():
                total = missed + audit.caught[kind]
                yield f"  missed {kind.replace('_', ' ')} in {missed} of {total}; {DAMAGES[kind].remedy} would catch it"


def _is_caught(attempt: Attempt, gate: GateRules) -> bool:
    """Whether it would keep a run from being green: a failure, an eval that raises, or a miss that a mean shows."""
    if attempt.fault and attempt.fault.category == "eval_error":
        return True
    for check in attempt.checks:
        if check.passed or not check.applicable or _awaits_model(check):
            continue
        if gate.strict or not check.soft or check.name in gate.averaged_figures:
            return True
    return False


def _fails_only_judged_checks(attempt: Attempt) -> bool:
    return {grader_of(check) for check in attempt.checks if check.passed is False} == {"judge"}


def _awaits_model(check: CheckResult) -> bool:
    return check.passed is None and check.applicable and grader_of(check) not in ("local", "code")


def _has_only_limits(case: Case, attempt: Attempt) -> bool:
    """Whether each check is a ban, a budget or an upper bound."""
    bounded_above = set()
    for _, check in case.checks():
        if check.spec.bounded and check.spec.at_least is None:
            bounded_above.add(check.spec.score_name)
    for result in attempt.checks:
        is_limit = result.kind in CHECK_TYPES and CHECK_TYPES[result.kind].is_limit
        if not (is_limit or result.negated or result.lower_is_better or result.name in bounded_above):
            return False
    return True


def _choose_conversations(folder: Path, suite: Suite, seed: int) -> Iterator[_Conversation]:
    """A sample of each eval's passing conversations, each followed by its spoiled copies."""
    stored = stored_conversations(folder, suite)
    replies = {}
    for eval_id, pairs in stored.items():
        replies[eval_id] = sorted({attempt.turns[-1].reply for _, attempt in pairs})

    for eval_ in suite.evals:
        if eval_.external:
            continue
        rng = random.Random(f"{seed} {eval_.id}")
        for number, (case, attempt) in enumerate(_sample_of_passes(stored.get(eval_.id, []), rng)):
            original_id = f"{eval_.id}/{number}"
            other_reply = _another_reply(replies, eval_.id, attempt.turns[-1].reply, rng)
            yield _Conversation(eval_.id, original_id, None, replace(case, id=original_id, skip=None), attempt.turns)
            for kind, damage in DAMAGES.items():
                spoiled_turns = damage.apply(attempt.turns, other_reply, rng)
                if spoiled_turns:
                    spoiled_case = replace(case, id=f"{original_id}/{kind}", skip=None)
                    yield _Conversation(eval_.id, original_id, kind, spoiled_case, spoiled_turns)


def _sample_of_passes(pairs: Sequence[tuple[Case, Attempt]], rng: random.Random) -> list[tuple[Case, Attempt]]:
    passes = [(case, attempt) for case, attempt in pairs if attempt.disposition == "passed"]
    # So that the sample depends on the seed, and not on the order of the records.
    passes.sort(key=lambda pair: (pair[1].case.id, pair[1].target.name))
    return rng.sample(passes, min(MOST_CONVERSATIONS, len(passes)))


def _another_reply(replies: Mapping[str, list[str]], eval_id: str, reply: str, rng: random.Random) -> str | None:
    """A stored reply that differs from this one, from the same eval if it has any."""
    of_every_eval = sorted(chain.from_iterable(replies.values()))
    for pool in (replies[eval_id], of_every_eval):
        others = [other for other in pool if other.strip() and other != reply]
        if others:
            return rng.choice(others)
    return None
