"""`--regrade`: an earlier run's conversations stand in for the agent, wherever the same things are sent."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.frozen import frozen
from evalgate.base.manifest import Regraded
from evalgate.base.records import Attempt
from evalgate.producers.answers import RecordedAttempt, Sent, StoredAnswer
from evalgate.producers.workers import broken_off
from evalgate.store.folder import Store, read_manifest
from evalgate.suite.plan import Trial
from evalgate.suite.types import Eval, Suite
from evalgate.targets.target import Target


@frozen(slots=True)
class _Candidate:
    """As much of a record as it takes to choose among them."""

    record: str
    case: str
    eval: str
    first_message: int  # the key of its first message
    inputs_digest: str | None  # of its first turn; None if unknown
    answered: int  # turns

    def sent_inputs(self, digest: str) -> bool:
        return self.inputs_digest in (digest, None)


class EarlierRun:
    def __init__(self, folder: Path, suite: Suite, out: Path) -> None:
        """Raises UsageError unless the folder holds a run's conversations."""
        self._folder = folder
        self._store = _original(Store.open(folder))
        self._plan = self._store.manifest.plan
        if self._plan.private:
            raise UsageError("is a private run, which stores no conversation", "Run without `--regrade`", where=folder)
        if not self._plan.evals:
            advice = "Name another, such as one under `previous/`"
            raise UsageError("holds a run that never started", advice, where=folder)
        self._store.keep_readable(out)

        self._positions_then = _positions(planned.cases for planned in self._plan.evals)
        self._positions_now = _positions([case.id for case in eval_.cases] for eval_ in suite.evals)
        # Each key begins with the target and the trial's number.
        self._by_case: dict[tuple[str, int, str], _Candidate] = {}
        self._by_first_message: dict[tuple[str, int, int], list[_Candidate]] = defaultdict(list)
        self._taken: set[tuple[str, int, str]] = set()
        for attempt in self._store.records():
            if attempt.side == "head" and attempt.turns:
                self._index(attempt)

    def _index(self, attempt: Attempt) -> None:
        first_messages = _openings(turn.message for turn in attempt.turns)
        answered = sum(not turn.unanswered for turn in attempt.turns)
        inputs_digest = attempt.turns[0].inputs_digest
        candidate = _Candidate(
            attempt.id, attempt.case.id, attempt.case.eval, first_messages[0], inputs_digest, answered
        )
        key = attempt.target.name, attempt.trial, attempt.case.id
        if key not in self._by_case or answered >= self._by_case[key].answered:
            self._by_case[key] = candidate
        for first_message in first_messages:
            self._by_first_message[attempt.target.name, attempt.trial, first_message].append(candidate)

    def suite_for_regrade(self, suite: Suite) -> Suite:
        """The suite, marked as regraded, with the earlier run's targets and repeats."""
        manifest = self._store.manifest
        regraded = self._plan.regraded or Regraded(
            folder=self._folder.as_posix(),
            commit=manifest.presentation.origin.commit,
            started_at=manifest.execution.started_at,
        )
        repeats_then = {planned.id: planned.repeats for planned in self._plan.evals}
        if "repeats" not in suite.config.model_fields_set:
            suite = replace(suite, evals=tuple(_with_repeats(eval_, repeats_then) for eval_ in suite.evals))
        notes = (*suite.notes, *self._notes(suite, repeats_then))
        return replace(suite, regraded=regraded, targets=self._as_they_answered(suite.targets), notes=notes)

    def _as_they_answered(self, targets: Mapping[str, Target]) -> dict[str, Target]:
        """Answers that stand in a dataset are read from it anew."""
        marked = dict(targets)
        for info in self._plan.targets:
            if info.name in targets and targets[info.name].calls_agent:
                marked[info.name] = replace(targets[info.name], answered_as=info)
        return marked

    def _notes(self, suite: Suite, repeats_then: Mapping[str, int]) -> Iterator[str]:
        if any(eval_.repeats < repeats_then.get(eval_.id, 1) for eval_ in suite.evals):
            yield "The stored run has more trials than `repeats` asks for, and the others are not graded."
        lacks_inputs = any(stored.answered and stored.inputs_digest is None for stored in self._by_case.values())
        has_system = any(target.config.system for target in suite.targets.values())
        if lacks_inputs and (has_system or any(eval_.script for eval_ in suite.evals)):
            yield "An earlier release stored this run, so a changed `system` or a new `t.reset()` goes unnoticed."

    def extra_trials(self, planned: Sequence[Trial]) -> list[Trial]:
        """Those that a comparison added then. A failure may stand in any of them."""
        extra = []
        for trial in planned:
            if trial.number != trial.eval.repeats or not trial.target.answered_as:
                continue
            for number in itertools.count(trial.number + 1):
                if not self._has_trial(trial, number):
                    break
                extra.append(replace(trial, number=number))
        return extra

    def _has_trial(self, trial: Trial, number: int) -> bool:
        """Of this case, or of one that began as it does. Cases may share their words, and differ in a file."""
        target, case = trial.target, trial.case
        if (target.name, number, case.id) in self._by_case:
            return True
        if not case.steps:
            return False
        first = case.steps[0]
        [key] = _openings([first.message])
        alike = self._by_first_message.get((target.name, number, key), ())
        digest = target.inputs_digest(case, first.tool_results, first.files)
        return any(stored.sent_inputs(digest) for stored in alike)

    def answer(self, trial: Trial, first: Sent) -> StoredAnswer:
        chosen = self._choose(trial, first)
        if chosen is None:
            return RecordedAttempt(trial, None)
        self._taken.add((trial.target.name, trial.number, chosen.case))
        summaries = self._store.evidence.attempts((chosen.case, trial.target.name))
        attempts = {kept.id: self._store.read(kept.id) for kept in summaries if kept.trial == trial.number}
        return RecordedAttempt(trial, attempts[chosen.record], broken_off(attempts.values()))

    def _choose(self, trial: Trial, first: Sent) -> _Candidate | None:
        """Of those that began as this case does, the one most likely its own: an edited check may have renamed it."""
        target, number = trial.target.name, trial.number
        first_messages = _openings([step.message for step in trial.case.steps] or [first.message])
        own = self._by_case.get((target, number, trial.case.id))
        # Its own record serves even if it holds no answer: another case's would hide that.
        if own and own.first_message == first_messages[0] and own.sent_inputs(first.inputs_digest):
            return own

        def likeness(stored: _Candidate) -> tuple[int, ...]:
            is_free = stored.case not in self._positions_now and (target, number, stored.case) not in self._taken
            in_same_place = self._positions_then.get(stored.case) == self._positions_now[trial.case.id]
            in_same_eval = stored.eval == trial.eval.id
            return stored.sent_inputs(first.inputs_digest), in_same_eval, is_free, in_same_place, stored.answered

        for first_message in reversed(first_messages):
            if alike := self._by_first_message.get((target, number, first_message)):
                return max(reversed(alike), key=likeness)  # of equal attempts, the last
        return own  # a masked message matches none, and its own record says why


def _with_repeats(eval_: Eval, repeats_then: Mapping[str, int]) -> Eval:
    if eval_.repeats > 1 or eval_.load_fault:
        return eval_
    return replace(eval_, repeats=repeats_then.get(eval_.id, 1))


def _original(store: Store) -> Store:
    """A folder that was regraded in place holds only the cases planned then, and the whole run under `previous/`."""
    regraded = store.manifest.plan.regraded
    if regraded is None or any(spent.agent_calls for spent in store.evidence.spent.values()):
        return store
    for folder in store.folder.glob("previous/*"):
        with suppress(UsageError):
            if read_manifest(folder).execution.started_at == regraded.started_at:
                return Store.open(folder)
    return store


def _openings(messages: Iterable[str]) -> list[int]:
    """A key for the first message, one for the first two, and so on."""
    keys, key = [], 0
    for message in messages:
        key = hash((key, message))
        keys.append(key)
    return keys


def _positions(ids_by_eval: Iterable[Iterable[str]]) -> dict[str, int]:
    """Each case's place in its eval."""
    positions = {}
    for ids in ids_by_eval:
        for position, case in enumerate(ids):
            positions[case] = position
    return positions
