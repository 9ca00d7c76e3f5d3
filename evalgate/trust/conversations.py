"""A run's conversations, each with the case of today's suite that it belongs to."""

from collections import defaultdict
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.records import Attempt
from evalgate.store.folder import Store
from evalgate.suite.types import Case, Suite


def stored_conversations(folder: Path, suite: Suite) -> dict[str, list[tuple[Case, Attempt]]]:
    """By eval, one for each case and target. Those that broke off, or had a secret masked, are no evidence."""
    store = Store.open(folder)
    if store.manifest.private:
        raise UsageError(f"{folder}: is a private run, which stores no conversation. Name another.")
    by_id = {case.id: case for eval_ in suite.evals for case in eval_.cases}
    # An edited check may have given a row another id.
    by_opening = {
        (eval_.id, case.steps[0].message): case for eval_ in suite.evals for case in eval_.cases if case.steps
    }
    found: dict[str, dict[tuple[str, str], tuple[Case, Attempt]]] = defaultdict(dict)
    for attempt in store.records():
        turns = attempt.turns
        if attempt.side != "head" or not turns or any(turn.unanswered or turn.redacted for turn in turns):
            continue
        case = by_id.get(attempt.case.id) or by_opening.get((attempt.case.eval, turns[0].message))
        if case and [turn.message for turn in turns[: len(case.steps)]] == [step.message for step in case.steps]:
            found[attempt.case.eval].setdefault((attempt.case.id, attempt.target.name), (case, attempt))
    return {name: list(own.values()) for name, own in found.items()}
