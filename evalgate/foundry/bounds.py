"""Whether a bound means anything on an evaluator's scale."""

from collections.abc import Iterator
from difflib import get_close_matches

from evalgate.base.records import Threshold
from evalgate.checks.check import Check
from evalgate.foundry.catalog import PASS_MARK_KEYS, Evaluator, Scale, is_number


def check_flaws(check: Check, evaluator: Evaluator) -> Iterator[str]:
    spec, scale = check.spec, evaluator.scale
    gives = f"`{evaluator.name}` gives {scale}"
    if scale.steps == "verdict":
        if spec.bounded:
            yield f"`{evaluator.name}` gives a pass or a fail, and no score to bound. Remove the bound"
        return
    least, most = spec.at_least, spec.at_most
    if not spec.bounded:
        least, most = (None, scale.pass_mark) if scale.lower_is_better else (scale.pass_mark, None)
    if least is None and most is None:
        return
    low = scale.low if least is None else max(least, scale.low)
    high = scale.high if most is None else min(most, scale.high)
    if low > high or (scale.steps == "binary" and low > 0 and high < 1):
        yield f"{gives}, so no score is within this bound. Choose one on that scale"
    elif (low, high) == (scale.low, scale.high) and not spec.soft:
        yield f"{gives}, so this bound cannot {'pass' if spec.negate else 'fail'}. Choose one on that scale"
    elif scale.lower_is_better and most is None and not spec.negate:
        yield f"{gives}, so `at_least` passes only the worst answers. Use `at_most`"


def parameter_mistakes(check: Check, evaluator: Evaluator) -> Iterator[str]:
    given = check.arguments or {}
    from_bound = [evaluator.mark_key] if check.spec.bounded else []
    if absent := [key for key in evaluator.parameters if key not in (*given, *from_bound)]:
        yield f"`{evaluator.name}` needs {', '.join(f'`{key}`' for key in absent)}. Set that under `with`"
    for key, value in given.items():
        known = [*evaluator.defaults, *PASS_MARK_KEYS]
        if evaluator.family == "builtin" and key not in known and (near := get_close_matches(key, known, 1, 0.9)):
            yield f"`{evaluator.name}` has no `{key}`. Write `{near[0]}`"
        elif key.endswith("threshold") and not is_number(value):
            yield f"`{key}` of `{evaluator.name}` must be a number. Write it without quotes"
        elif key == "threshold" and evaluator.scale.steps == "whole" and value % 1:
            yield f"Foundry takes only a whole number as `threshold` of `{evaluator.name}`. For {value:g}, use a bound"


def threshold_flaw(threshold: Threshold, scale: Scale) -> str | None:
    comparator, bound = threshold.comparator, threshold.bound
    at_low, at_high = threshold.is_met_by(scale.low), threshold.is_met_by(scale.high)
    start = f"`{threshold.metric}` gives {scale}, so `{comparator}{bound:g}`"
    if at_low and at_high:
        return f"{start} cannot fail. Choose a bound on that scale"
    if not (at_low or at_high or (comparator == "==" and scale.low <= bound <= scale.high)):
        return f"{start} cannot be met. Choose a bound on that scale"
    if scale.lower_is_better and comparator[0] == ">":
        return f'{start} passes only the worst answers. Write "<={bound:g}"'
    return None
