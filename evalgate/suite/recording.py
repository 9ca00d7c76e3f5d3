"""How often a run that records a baseline repeats each case, where the team has not said."""

import math
from dataclasses import replace

from evalgate.suite.types import Suite

FEWEST_REPEATS = 5  # enough beside a live baseline, which can be asked for more
MOST_REPEATS = 25
TRIALS_A_TARGET = 500
_SIZED_BY_THE_TEAM = {"repeats", "max_calls", "max_cost", "deadline"}


def repeats_of_only_baseline(cases: int) -> int:
    return max(FEWEST_REPEATS, min(MOST_REPEATS, math.ceil(TRIALS_A_TARGET / cases)))


def as_only_baseline(suite: Suite) -> Suite:
    """A small suite gets more repeats, since no later run can add trials to a record."""
    if not suite.is_baseline_run or suite.file.config.model_fields_set & _SIZED_BY_THE_TEAM:
        return suite
    return with_enough_repeats(replace(suite, is_only_baseline=True))


def with_enough_repeats(suite: Suite) -> Suite:
    """An external suite's size is known only after its first run."""
    if not suite.is_only_baseline or any(eval_.undiscovered for eval_ in suite.evals):
        return suite
    cases = sum(len(eval_.cases) for eval_ in suite.evals if not eval_.skip)
    repeats = repeats_of_only_baseline(max(1, cases))
    evals = []
    for eval_ in suite.evals:
        if eval_.has_own_repeats or eval_.runs_whole or eval_.skip or eval_.load_fault:
            evals.append(eval_)
        else:
            evals.append(replace(eval_, repeats=repeats))
    return replace(suite, evals=tuple(evals))
