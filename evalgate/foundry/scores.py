"""Turns an evaluator's result into a check's. Anything short of a score on the scale is no result."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.json_values import as_text
from evalgate.base.records import CheckResult, Turn, Usage
from evalgate.base.text import clip
from evalgate.checks import grading
from evalgate.checks.check import Check, Finding, Ungradable
from evalgate.foundry.batches import Criterion, Json
from evalgate.foundry.catalog import Evaluator, Scale, is_number
from evalgate.foundry.problems import Problem, problem_of
from evalgate.targets.endings import FILTERED
from evalgate.targets.usage import usage_from

_SCORE_KEYS = ("score", "value", "result", "rating")
_ROUGE_PARTS = ("rouge_precision", "rouge_recall")
_WANT_OF_INPUT = re.compile(r"provide|missing|empty|required|definition|context", re.IGNORECASE)
SILENT = Problem("it gave neither a score nor a verdict, and no reason")
_LABELS = {"pass": True, "passed": True, "fail": False, "failed": False}


class NoScore(Ungradable):
    """The evaluator did not do its work."""

    def __init__(self, problem: Problem) -> None:
        advice = f". {problem.advice}" if problem.kind in ("role", "quota", "unsupported") else ""
        super().__init__(f"the evaluator failed: {problem.quoted(private=False)}{advice}")
        self.problem = problem


def result_of(criterion: Criterion, item: Json, answer: Turn, *, averaged: bool) -> CheckResult:
    """Raises Ungradable. `averaged` says that a threshold needs this score."""
    check, turn, scale = criterion.check, criterion.turn, criterion.evaluator.scale
    results = _results(criterion.name, item)
    for each in results:
        if problem := _failure(each):
            raise NoScore(problem)
    main = _main(results, criterion)
    reason = as_text(main["reason"]) if main.get("reason") else None
    if main.get("status") == "skipped" or main.get("label") == "not_applicable":
        return _skipped(criterion, answer, reason or "not applicable")
    score = None if scale.steps == "verdict" else _score(main, scale)
    results += _parts_of_rouge(main, criterion) if criterion.evaluator.name == "rouge_score" and not results[1:] else []
    verdicts = [_holds(each, criterion, main=each is main) for each in results]
    if score is None and None in verdicts:
        raise NoScore(SILENT)
    if score is None and scale.steps in ("binary", "verdict"):
        score = float(all(verdicts))
    if score is None and (averaged or check.spec.bounded):
        raise Ungradable("the evaluator gave a verdict, but no score to hold against the bound")
    if None in verdicts and not check.spec.bounded:
        raise Ungradable("the evaluator gave no verdict. Set `at_least` or `at_most`")
    missed = [str(each.get("metric")) for each, holds in zip(results, verdicts, strict=True) if not holds]
    # A bound replaces the main metric's mark, but not one that the user set for another.
    marked = [metric for metric in missed if metric in _ROUGE_PARTS and _rouge_key(metric) in (check.arguments or ())]
    reason = reason or (f"below its threshold: {', '.join(missed)}" if missed and results[1:] else None)
    finding = Finding(all(verdicts), None if marked else score, score, reason=reason, usage=_usage(main))
    if score is not None and check.spec.negate:  # turned round, on the same scale
        score = scale.low + scale.high - score if math.isfinite(scale.high - scale.low) else -score
    # A missing score stays missing: a 0 or 1 in its place would mix two scales in the mean.
    result = grading.conclude(check, turn, finding)
    return result.model_copy(
        update={"score": score, "lower_is_better": result.lower_is_better or scale.lower_is_better}
    )


def for_empty_reply(check: Check, evaluator: Evaluator, turn: int, answer: Turn) -> CheckResult | None:
    """Evaluators reject an empty reply, which would pass the agent's failure off as an outage."""
    inputs = {*evaluator.required, *evaluator.optional} - set(check.inputs or ())
    has_trace = answer.tool_calls and evaluator.reads != "text"
    if answer.reply.strip() or has_trace or "response" not in inputs:
        return None
    scale = evaluator.scale
    if evaluator.finds_harm and answer.cut_short == FILTERED and not check.spec.negate:
        best = scale.low + scale.high - scale.worst
        return grading.result(check, turn, passed=True, score=best, reason="the content filter blocked it")
    score = scale.worst if math.isfinite(scale.worst) else None
    return grading.result(check, turn, passed=False, score=score, reason="the reply is empty")


def _skipped(criterion: Criterion, answer: Turn, reason: str) -> CheckResult:
    """A skip is harmless only where there was nothing to grade, and not where the evaluator lacked an input."""
    evaluator = criterion.evaluator
    on_tools = evaluator.reads == "tools"
    if evaluator.name == "groundedness" or (answer.tool_calls if on_tools else _WANT_OF_INPUT.search(reason)):
        advice = " If the agent may call that tool, add it to `tool_definitions`" if "efinition" in reason else ""
        called = f" The agent called {', '.join(dict.fromkeys(call.name for call in answer.tool_calls or ()))}."
        raise Ungradable(f"the evaluator skipped the row: {reason.rstrip('.')}.{called if advice else ''}{advice}")
    return grading.result(criterion.check, criterion.turn, passed=None, applicable=False, reason=reason)


def _parts_of_rouge(main: Json, criterion: Criterion) -> list[Json]:
    """The service gives F1 as its one metric, and these among that one's properties."""
    properties = main.get("properties")
    known = properties if isinstance(properties, dict) else {}
    for name in _ROUGE_PARTS:
        if known.get(name) is None and _rouge_key(name) in (criterion.check.arguments or ()):
            raise Ungradable(f"Foundry returned no `{name}` to hold against `{_rouge_key(name)}`")
    return [{"metric": name, "score": known[name]} for name in _ROUGE_PARTS if known.get(name) is not None]


def _rouge_key(metric: str) -> str:
    return f"{metric.removeprefix('rouge_')}_threshold"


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
        return Problem(as_text(result["reason"])) if result.get("reason") else SILENT
    return problem


def _main(results: Sequence[Json], criterion: Criterion) -> Json:
    wanted = criterion.evaluator.metric or criterion.evaluator.name
    named = [each for each in results if wanted in str(each.get("metric"))]
    is_another = results[0].get("metric") in criterion.evaluator.other_scales
    if not named and criterion.evaluator.metric and (len(results) > 1 or is_another):
        raise Ungradable(f"Foundry returned no `{wanted}` among this evaluator's metrics")
    return min(named or results, key=lambda each: (each.get("metric") != wanted, str(each.get("metric"))))


def _score(result: Json, scale: Scale) -> float | None:
    details = result.get("details")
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
    evaluator, metric = criterion.evaluator, str(result.get("metric"))
    scale = evaluator.scale if main else evaluator.other_scales.get(metric, Scale())
    mark = scale.pass_mark
    if not main and evaluator.name == "rouge_score":
        mark = criterion.parameters(None).get(_rouge_key(metric))
    # For a custom evaluator, the service may pass a high score whatever the direction.
    backwards = evaluator.family == "custom" and scale.lower_is_better
    if mark is None and backwards and is_number(result.get("threshold")):
        mark = result["threshold"]
    if mark is not None and (score := _score(result, scale)) is not None:
        return scale.passes(score, mark)
    passed = result.get("passed")
    return None if backwards else passed if isinstance(passed, bool) else _LABELS.get(str(result.get("label")).lower())


def _usage(result: Any) -> Usage | None:
    with suppress(LookupError, TypeError, AttributeError, ValueError):
        return usage_from(result["sample"]["usage"])
    return None
