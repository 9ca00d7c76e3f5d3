"""Whether a bound means anything on an evaluator's scale."""

from collections.abc import Iterator
from difflib import get_close_matches

from evalgate.base.errors import Problem
from evalgate.base.manifest import Threshold
from evalgate.base.text import listed
from evalgate.checks.check import Check
from evalgate.foundry.catalog import PASS_MARK_KEYS, Evaluator, Scale, is_number


def check_flaw(check: Check, evaluator: Evaluator, where: str) -> Problem | None:
    """Why the check's bound, or else the evaluator's pass mark, tells nothing about an answer."""
    spec = check.spec
    scale = evaluator.scale
    if scale.steps == "verdict":
        if not spec.bounded:
            return None
        return Problem(f"`{evaluator.name}` gives a pass or a fail, and no score to bound", "Remove the bound", where)

    if spec.bounded:
        at_least, at_most = spec.at_least, spec.at_most
    elif scale.lower_is_better:
        at_least, at_most = None, scale.pass_mark
    else:
        at_least, at_most = scale.pass_mark, None
    if at_least is None and at_most is None:
        return None

    # The scores from `low` to `high` are within the bound.
    low = scale.low if at_least is None else max(at_least, scale.low)
    high = scale.high if at_most is None else min(at_most, scale.high)
    gives = f"`{evaluator.name}` gives {scale}"
    if low > high or (scale.steps == "binary" and low > 0 and high < 1):
        return Problem(f"{gives}, so no score is within this bound", "Choose one on that scale", where)
    if (low, high) == (scale.low, scale.high) and not spec.soft:
        outcome = "pass" if spec.negate else "fail"
        return Problem(f"{gives}, so this bound cannot {outcome}", "Choose one on that scale", where)
    if scale.lower_is_better and at_most is None and not spec.negate:
        return Problem(f"{gives}, so `at_least` passes only the worst answers", "Use `at_most`", where)
    return None


def parameter_mistakes(check: Check, evaluator: Evaluator, where: str) -> Iterator[Problem]:
    """What is missing from the check's `with`, misspelt in it, or of a type that Foundry refuses."""
    name = evaluator.name
    given = check.arguments or {}
    missing = [key for key in evaluator.parameters if key not in given]
    if check.spec.bounded:  # the bound is sent as the pass mark
        missing = [key for key in missing if key != evaluator.mark_key]
    if missing:
        yield Problem(f"`{name}` needs {listed(missing)}", "Set that under `with`", where)

    known = [*evaluator.defaults, *PASS_MARK_KEYS]
    for key, value in given.items():
        nearest = []
        if evaluator.family == "builtin" and key not in known:
            nearest = get_close_matches(key, known, n=1, cutoff=0.9)
        if nearest:
            yield Problem(f"`{name}` has no `{key}`", f"Write `{nearest[0]}`", where)
        elif key.endswith("threshold") and not is_number(value):
            yield Problem(f"`{key}` of `{name}` must be a number", "Write it without quotes", where)
        elif key == "threshold" and evaluator.scale.steps == "whole" and value % 1:
            cause = f"Foundry takes only a whole number as `threshold` of `{name}`"
            yield Problem(cause, f"For {value:g}, use a bound", where)


def threshold_flaw(threshold: Threshold, scale: Scale, where: str) -> Problem | None:
    """Why a threshold of the gate tells nothing about a mean on this scale."""
    comparator, bound = threshold.comparator, threshold.bound
    met_at_low = threshold.is_met_by(scale.low)
    met_at_high = threshold.is_met_by(scale.high)
    met_between = comparator == "==" and scale.low <= bound <= scale.high
    subject = f"`{threshold.metric}` gives {scale}, so `{comparator}{bound:g}`"
    if met_at_low and met_at_high:
        return Problem(f"{subject} cannot fail", "Choose a bound on that scale", where)
    if not (met_at_low or met_at_high or met_between):
        return Problem(f"{subject} cannot be met", "Choose a bound on that scale", where)
    if scale.lower_is_better and comparator.startswith(">"):
        return Problem(f"{subject} passes only the worst answers", f'Write "<={bound:g}"', where)
    return None
