"""Turns an evaluator's result into a check's. Anything short of a score on the scale is no result."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.json_values import as_text
from evalgate.base.records import CheckResult, Usage
from evalgate.base.text import clip
from evalgate.checks import grading
from evalgate.checks.check import Finding, Ungradable
from evalgate.foundry.batches import Criterion, Json
from evalgate.foundry.catalog import is_number
from evalgate.foundry.problems import Problem, problem_of
from evalgate.targets.usage import usage_from

_SCORE_KEYS = ("score", "value", "result", "rating")
_LABELS = {"pass": True, "passed": True, "fail": False, "failed": False}


class NoScore(Ungradable):
    """The evaluator did not do its work."""

    def __init__(self, problem: Problem) -> None:
        advice = f". {problem.advice}" if problem.kind in ("role", "quota") else ""
        super().__init__(f"the evaluator failed: {problem.quoted(private=False)}{advice}")
        self.problem = problem


def result_of(criterion: Criterion, item: Json, *, averaged: bool) -> CheckResult:
    """Raises Ungradable. `averaged` says that a threshold needs this score."""
    check, turn, scale = criterion.check, criterion.turn, criterion.evaluator.scale
    results = _results(criterion.name, item)
    for each in results:
        if problem := _failure(each):
            raise NoScore(problem)
    main = _main(results, criterion)
    reason = as_text(main["reason"]) if main.get("reason") else None
    if main.get("status") == "skipped" or main.get("label") == "not_applicable":
        return grading.result(check, turn, passed=None, applicable=False, reason=reason or "not applicable")
    score = None if scale.steps == "verdict" else _score(main, criterion)
    verdicts = [_holds(each, criterion, main=each is main) for each in results]
    if score is None and None in verdicts:
        raise NoScore(Problem("it gave neither a score nor a verdict"))
    if score is None and scale.steps in ("binary", "verdict"):
        score = float(all(verdicts))
    if score is None and (averaged or check.spec.bounded):
        raise Ungradable("the evaluator gave a verdict, but no score to hold against the bound")
    if None in verdicts and not check.spec.bounded:
        raise Ungradable("the evaluator gave no verdict. Set `at_least` or `at_most`")
    finding = Finding(all(verdicts), score, score, reason=reason, usage=_usage(main))
    if score is not None and check.spec.negate:  # turned round, on the same scale
        score = scale.low + scale.high - score if math.isfinite(scale.high - scale.low) else -score
    # A missing score stays missing: a 0 or 1 in its place would mix two scales in the mean.
    return grading.conclude(check, turn, finding).model_copy(update={"score": score})


def _results(name: str, item: Json) -> list[Json]:
    listed = item.get("results")
    results = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    # OpenAI's graders add an id to the name, after a hyphen, which ours never hold.
    if own := [each for each in results if str(each.get("name") or each.get("metric")).partition("-")[0] == name]:
        return own
    raise Ungradable("Foundry returned no result of this evaluator for the row")


def _failure(result: Json) -> Problem | None:
    problem = problem_of(result)
    if problem is None and result.get("status") in ("error", "errored"):
        return Problem(as_text(result.get("reason") or "it gave no reason"))
    return problem


def _main(results: Sequence[Json], criterion: Criterion) -> Json:
    wanted = criterion.evaluator.metric or criterion.evaluator.name
    named = [each for each in results if wanted in str(each.get("metric"))]
    if not named and criterion.evaluator.metric and len(results) > 1:
        raise Ungradable(f"Foundry returned no `{wanted}` among this evaluator's metrics")
    return min(named or results, key=lambda each: (each.get("metric") != wanted, str(each.get("metric"))))


def _score(result: Json, criterion: Criterion) -> float | None:
    scale, details = criterion.evaluator.scale, result.get("details")
    places = [result, details] if isinstance(details, dict) else [result]
    values = (place[key] for place in places for key in _SCORE_KEYS if place.get(key) is not None)
    value = next((each for each in values if str(each).lower() not in _LABELS), None)
    if value is None:
        return None
    number = value
    if isinstance(value, str) or (isinstance(value, bool) and (scale.steps == "binary" or scale.pass_mark is None)):
        with suppress(ValueError):
            number = float(value)
    if not (is_number(number) and scale.low <= number <= scale.high):
        raise Ungradable(f"the evaluator gave {clip(as_text(value), 40)}, which is not on its scale of {scale}")
    return float(number)


def _holds(result: Json, criterion: Criterion, *, main: bool) -> bool | None:
    """By the score where the pass mark is known, since the service's own threshold can be of another scale."""
    scale = criterion.evaluator.scale
    mark = scale.pass_mark if main else None
    if not main and criterion.evaluator.name == "rouge_score":
        metric = "recall" if "recall" in str(result.get("metric")) else "precision"
        mark = criterion.parameters(None)[f"{metric}_threshold"]
    if mark is not None and (score := _score(result, criterion)) is not None:
        return scale.passes(score, mark)
    passed = result.get("passed")
    return passed if isinstance(passed, bool) else _LABELS.get(str(result.get("label")).lower())


def _usage(result: Any) -> Usage | None:
    with suppress(LookupError, TypeError, AttributeError, ValueError):
        return usage_from(result["sample"]["usage"])
    return None
