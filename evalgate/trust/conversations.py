"""The conversations that `calibrate` and `audit` work on: read from a run, and graded with no agent."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evalgate.base.attachments import infos
from evalgate.base.errors import Interrupted, RunCancelled, RunError, UsageError
from evalgate.base.records import Attempt, Turn
from evalgate.config.options import Options
from evalgate.config.runtime import Machine
from evalgate.producers.answers import GivenTurns, Sent, StoredAnswer
from evalgate.producers.producer import RunContext
from evalgate.run.event_loop import run_until_stopped
from evalgate.run.settings import Settings
from evalgate.run.setup import Setup
from evalgate.run.storage import open_store, seal
from evalgate.run.wiring import connect
from evalgate.store.folder import Store
from evalgate.suite.plan import Trial, planned_trials
from evalgate.suite.types import Case, Eval, Suite
from evalgate.targets.config import TargetConfig
from evalgate.targets.target import Target

_GIVEN = Target("given", TargetConfig(protocol="recorded"))


def stored_conversations(folder: Path, suite: Suite) -> dict[str, list[tuple[Case, Attempt]]]:
    """By eval, one for each case and target, with the case of today's suite that it belongs to."""
    store = Store.open(folder)
    if store.manifest.plan.private:
        raise UsageError("is a private run, which stores no conversation", "Name another", where=folder)
    by_id, by_opening = {}, {}
    for eval_ in suite.evals:
        for case in eval_.cases:
            by_id[case.id] = case
            if case.steps:  # an edited check may have given a row another id
                by_opening[eval_.id, case.steps[0].message, infos(case.steps[0].files)] = case

    found: dict[str, dict[tuple[str, str], tuple[Case, Attempt]]] = defaultdict(dict)
    for attempt in filter(_is_evidence, store.records()):
        first = attempt.turns[0]
        its_case = by_id.get(attempt.case.id) or by_opening.get((attempt.case.eval, first.message, first.files))
        if its_case and _answers(attempt, its_case):
            found[attempt.case.eval].setdefault((attempt.case.id, attempt.target.name), (its_case, attempt))
    return {eval_id: list(pairs.values()) for eval_id, pairs in found.items()}


def _is_evidence(attempt: Attempt) -> bool:
    if attempt.side != "head" or not attempt.turns:
        return False
    return not any(turn.unanswered or turn.redacted for turn in attempt.turns)


def _answers(attempt: Attempt, case: Case) -> bool:
    if any(len(case.files_of(turn)) < len(turn.files) for turn in attempt.turns):  # one has changed since
        return False
    sent = [(turn.message, turn.files) for turn in attempt.turns[: len(case.steps)]]
    return sent == [(step.message, infos(step.files)) for step in case.steps]


def grade_conversations(
    suite: Suite,
    evals: Sequence[Eval],
    conversations: Mapping[str, Sequence[Turn]],  # by case id
    machine: Machine,
    *,
    with_models: bool = True,
) -> Iterator[Attempt]:
    """The last attempt of each of these evals' cases that it got to.

    It is a run like any other, so that the deadline, `max_cost` and Foundry's batches apply. Its folder is not kept.
    """

    def given_answer(trial: Trial, first: Sent) -> StoredAnswer:
        return GivenTurns(conversations[trial.case.id])

    suite = _on_given_answers(suite, evals, with_models=with_models)
    setup = Setup(suite, answers={_GIVEN.name: given_answer}, with_models=with_models)
    trials = planned_trials(suite, None)
    with tempfile.TemporaryDirectory(prefix="evalgate-") as folder:
        store = open_store(setup, Settings(Options(out=Path(folder)), machine))
        run = RunContext(suite, store, machine, time.monotonic())

        async def grade_all() -> None:
            async with connect(run, setup) as producers:
                await producers.produce(trials)

        try:
            if error := run_until_stopped(grade_all, run):
                _raise_or_warn(error, machine)
            for trial in trials:
                if attempts := store.evidence.attempts(trial.key):
                    yield store.read(attempts[-1].id)
        finally:
            seal(store)


def _on_given_answers(suite: Suite, evals: Sequence[Eval], *, with_models: bool) -> Suite:
    once = tuple(replace(eval_, targets=(_GIVEN.name,), repeats=1, min_passes=None, skip=None) for eval_ in evals)
    gate = suite.gate
    if not with_models:  # so many ungraded checks in a row are no outage
        gate = gate.model_copy(update={"max_infrastructure_rate": 1})
    config = suite.config.model_copy(update={"server": None})
    return replace(suite, config=config, evals=once, targets={_GIVEN.name: _GIVEN}, gate=gate)


def _raise_or_warn(error: RunError, machine: Machine) -> None:
    if isinstance(error, RunCancelled):
        raise KeyboardInterrupt
    if isinstance(error, UsageError):
        raise error
    if isinstance(error, Interrupted):  # there is no folder to resume, as its advice would have it
        machine.console.warn(str(replace(error.problems[0], advice=None)))
    else:
        machine.console.warn(str(error))
