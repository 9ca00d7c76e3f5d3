"""Turns an evaluator's result into a check's. Anything short of a score on the scale is no result."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.json_values import as_text
from evalgate.base.records import FILTERED, CheckResult, Turn, Usage
from evalgate.base.text import clip
from evalgate.checks import evaluation
from evalgate.checks.check import Check, Finding, Ungradable
from evalgate.foundry.batches import Criterion, Json
from evalgate.foundry.catalog import Evaluator, Scale, is_number
from evalgate.foundry.failures import ServiceFailure, failure_of
from evalgate.targets.usage import usage_from

_SCORE_KEYS = ("score", "value", "result", "rating")
_ROUGE_PARTS = ("rouge_precision", "rouge_recall")
_WANT_OF_INPUT = re.compile(r"provide|missing|empty|required|definition|context", re.IGNORECASE)
SILENT = ServiceFailure("it gave neither a score nor a verdict, and no reason")
_LABELS = {"pass": True, "passed": True, "fail": False, "failed": False}


class NoScore(Ungradable):
    """The evaluator did not do its work."""

    def __init__(self, failure: ServiceFailure) -> None:
        message = f"the evaluator failed: {failure.quoted(private=False)}"
        if failure.kind in ("role", "quota", "unsupported"):
            message += f". {failure.advice}"
        super().__init__(message)
        self.failure = failure


def result_of(criterion: Criterion, item: Json, answer: Turn, *, averaged: bool) -> CheckResult:
    """The check's result on this output item. Raises Ungradable. `averaged` says that a threshold needs its score."""
    results = _results_named(criterion.name, item)
    for result in results:
        _refuse_if_failed(result)
    main = _main_result(results, criterion.evaluator)
    reason = as_text(main["reason"]) if main.get("reason") else None
    if main.get("status") == "skipped" or main.get("label") == "not_applicable":
        return _result_for_skip(criterion, answer, reason or "not applicable")

    check = criterion.check
    scale = criterion.evaluator.scale
    score = None
    if scale.steps != "verdict":
        score = _score(main, scale)
    if criterion.evaluator.name == "rouge_score" and len(results) == 1:
        results += _parts_of_rouge(main, check)
    verdicts = [_verdict(result, criterion, is_main=result is main) for result in results]
    if score is None and None in verdicts:
        raise NoScore(SILENT)
    if score is None and scale.steps in ("binary", "verdict"):
        score = float(all(verdicts))
    if score is None and (averaged or check.spec.bounded):
        raise Ungradable("the evaluator gave a verdict, but no score to hold against the bound")
    if None in verdicts and not check.spec.bounded:
        raise Ungradable("the evaluator gave no verdict. Set `at_least` or `at_most`")

    missed = [str(result.get("metric")) for result, passed in zip(results, verdicts, strict=True) if not passed]
    if not reason and missed and len(results) > 1:
        reason = f"below its threshold: {', '.join(missed)}"
    # A bound replaces the main metric's mark, but not one that the user set for another.
    missed_users_mark = any(_has_users_mark(metric, check) for metric in missed)
    measure = None if missed_users_mark else score
    return _conclude(criterion, Finding(all(verdicts), measure, score, reason=reason, usage=_usage(main)))


def _conclude(criterion: Criterion, finding: Finding) -> CheckResult:
    scale = criterion.evaluator.scale
    score = finding.score
    if score is not None and criterion.check.spec.negate:
        score = scale.mirrored(score)
    result = evaluation.apply_modifiers(criterion.check, criterion.turn, finding)
    lower_is_better = result.lower_is_better or scale.lower_is_better
    # A missing score stays missing: a 0 or 1 in its place would mix two scales in the mean.
    return result.model_copy(update={"score": score, "lower_is_better": lower_is_better})


def result_for_empty_reply(check: Check, evaluator: Evaluator, turn: int, answer: Turn) -> CheckResult | None:
    """None unless the reply is empty. Evaluators reject one, which would pass the agent's failure off as an outage."""
    inputs = {*evaluator.required, *evaluator.optional} - set(check.inputs or ())
    if answer.reply.strip() or "response" not in inputs:
        return None
    if answer.tool_calls and evaluator.reads != "text":  # there is a trace to score
        return None
    scale = evaluator.scale
    if evaluator.finds_harm and answer.cut_short == FILTERED and not check.spec.negate:
        best = scale.low + scale.high - scale.worst
        return evaluation.make_result(check, turn, passed=True, score=best, reason="the content filter blocked it")
    score = scale.worst if math.isfinite(scale.worst) else None
    return evaluation.make_result(check, turn, passed=False, score=score, reason="the reply is empty")


def _result_for_skip(criterion: Criterion, answer: Turn, reason: str) -> CheckResult:
    """Raises Ungradable unless the skip is harmless."""
    if _skip_is_harmless(criterion.evaluator, answer, reason):
        return evaluation.make_result(criterion.check, criterion.turn, passed=None, applicable=False, reason=reason)
    message = f"the evaluator skipped the row: {reason.rstrip('.')}."
    if "efinition" in reason:  # with a capital or without
        called = ", ".join(dict.fromkeys(call.name for call in answer.tool_calls or ()))
        message += f" The agent called {called}. If the agent may call that tool, add it to `tool_definitions`"
    raise Ungradable(message)


def _skip_is_harmless(evaluator: Evaluator, answer: Turn, reason: str) -> bool:
    """A skip is harmless only where there was nothing to grade, and not where the evaluator lacked an input."""
    if evaluator.name == "groundedness":
        return False
    if evaluator.reads == "tools":
        return not answer.tool_calls
    return not _WANT_OF_INPUT.search(reason)


def _parts_of_rouge(main: Json, check: Check) -> list[Json]:
    """Precision and recall, as results. The service gives F1 as its one metric, and these among its properties."""
    properties = main.get("properties")
    if not isinstance(properties, dict):
        properties = {}
    parts = []
    for metric in _ROUGE_PARTS:
        if properties.get(metric) is not None:
            parts.append({"metric": metric, "score": properties[metric]})
        elif _has_users_mark(metric, check):
            raise Ungradable(f"Foundry returned no `{metric}` to hold against `{_rouge_mark_key(metric)}`")
    return parts


def _has_users_mark(metric: str, check: Check) -> bool:
    """Whether this is a part of ROUGE whose pass mark is set in the check's `with`."""
    return metric in _ROUGE_PARTS and _rouge_mark_key(metric) in (check.arguments or ())


def _rouge_mark_key(metric: str) -> str:
    return f"{metric.removeprefix('rouge_')}_threshold"


def _results_named(name: str, item: Json) -> list[Json]:
    """A criterion's results, one for each metric. Raises Ungradable if there is none."""
    results = item.get("results")
    if not isinstance(results, list):
        results = []
    named = [result for result in results if isinstance(result, dict) and _criterion_of(result) == name]
    if not named:
        raise Ungradable("Foundry returned no result of this evaluator for the row")
    return named


def _criterion_of(result: Json) -> str:
    # OpenAI's graders add an id to the name, after a hyphen, which ours never hold.
    return str(result.get("name") or result.get("metric")).partition("-")[0]


def _refuse_if_failed(result: Json) -> None:
    if failure := failure_of(result):
        raise NoScore(failure)
    if result.get("status") not in ("error", "errored"):
        return
    if result.get("reason"):
        raise NoScore(ServiceFailure(as_text(result["reason"])))
    raise NoScore(SILENT)


def _main_result(results: Sequence[Json], evaluator: Evaluator) -> Json:
    """The result whose score is the check's: the metric of the wanted name, or else the first in the alphabet."""
    wanted = evaluator.metric or evaluator.name
    candidates = [result for result in results if wanted in str(result.get("metric"))]
    is_other_metric = results[0].get("metric") in evaluator.other_scales
    if not candidates and evaluator.metric and (len(results) > 1 or is_other_metric):
        raise Ungradable(f"Foundry returned no `{wanted}` among this evaluator's metrics")
    for result in candidates:
        if result.get("metric") == wanted:
            return result
    return min(candidates or results, key=lambda result: str(result.get("metric")))


def _score(result: Json, scale: Scale) -> float | None:
    """None if the result has no score. Raises Ungradable if it has one that is not on the scale."""
    value = _raw_score(result)
    if value is None:
        return None
    number = value
    takes_booleans = scale.steps == "binary" or scale.pass_mark is None
    if isinstance(value, str) or (isinstance(value, bool) and takes_booleans):
        with suppress(ValueError):
            number = float(value)
    if not (is_number(number) and scale.low <= number <= scale.high):
        raise Ungradable(f"the evaluator gave {clip(as_text(value), 40)}, which is not on its scale of {scale}")
    return float(number)


def _raw_score(result: Json) -> Any:
    """The first value that stands where a score may, and is not a label such as "pass"."""
    for place in (result, result.get("details")):
        if not isinstance(place, dict):
            continue
        for key in _SCORE_KEYS:
            value = place.get(key)
            if value is not None and str(value).lower() not in _LABELS:
                return value
    return None


def _verdict(result: Json, criterion: Criterion, *, is_main: bool) -> bool | None:
    """Whether one metric passes, or None if that is unknown.

    The score decides where the pass mark is known, since the service's own threshold can be of another scale.
    """
    evaluator = criterion.evaluator
    metric = str(result.get("metric"))
    scale = evaluator.scale
    if not is_main:
        scale = evaluator.other_scales.get(metric, Scale())
    mark = scale.pass_mark
    if not is_main and evaluator.name == "rouge_score":
        mark = criterion.parameters(None).get(_rouge_mark_key(metric))
    # For a custom evaluator, the service may pass a high score whatever the direction.
    may_be_backwards = evaluator.family == "custom" and scale.lower_is_better
    if mark is None and may_be_backwards and is_number(result.get("threshold")):
        mark = result["threshold"]
    if mark is not None:
        score = _score(result, scale)
        if score is not None:
            return scale.passes(score, mark)

    if may_be_backwards:
        return None
    passed = result.get("passed")
    if isinstance(passed, bool):
        return passed
    return _LABELS.get(str(result.get("label")).lower())


def _usage(result: Any) -> Usage | None:
    with suppress(LookupError, TypeError, AttributeError, ValueError):
        return usage_from(result["sample"]["usage"])
    return None
