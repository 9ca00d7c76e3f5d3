"""An evaluator as the project defines it, so that a new one needs no release of ours."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalgate.foundry.catalog import PASS_MARK_KEYS, PREFIX, USUAL_INPUTS, VERDICT, Evaluator, Scale, is_number, listed

Json = Mapping[str, Any]

_COLUMN_IN_CODE = re.compile(r"""\bitem\s*(?:\[|\.get\()\s*["'](\w+)["']""")
_BOUNDS = ("min_value", "max_value", "threshold")
# By the definition's type, for one that leaves them out.
_ALWAYS_REQUIRED = {"code": ("deployment_name", "pass_threshold"), "prompt": ("deployment_name", "threshold")}


def defined(name: str, version: Json) -> Evaluator:
    """`version` is the project's entry. What it leaves out is assumed, or taken from our catalog."""
    definition, built_in = version.get("definition") or {}, name.startswith(PREFIX)
    metrics = definition.get("metrics") or {}
    main = next((key for key, each in metrics.items() if each.get("is_primary")), next(iter(metrics), None))
    scales = {key: _scale(each, built_in=built_in) for key, each in metrics.items()}
    levels = version.get("supported_evaluation_levels")
    evaluator = Evaluator(
        name.removeprefix(PREFIX),
        scales.pop(main, Scale()),
        (),
        whole_conversations="conversation" in levels if levels else not built_in,
        metric=main,
        other_scales=scales,
        reads_columns=definition.get("type") == "code" and not built_in,
        family="builtin" if built_in else "custom",
    )
    evaluator = _with_parameters(_with_inputs(evaluator, definition), definition)
    known = listed(name) if built_in else None
    return _updated(known, evaluator, knows_levels=bool(levels)) if known else evaluator


def _scale(metric: Json, *, built_in: bool) -> Scale:
    falling = metric.get("desirable_direction") == "decrease"
    if metric.get("type") == "boolean":
        # Microsoft's own flags score 1 for "clean", whatever direction they state.
        return VERDICT if built_in else Scale(0, 1, float(not falling), falling, "binary")
    low, high, mark = (metric[key] if is_number(metric.get(key)) else None for key in _BOUNDS)
    scale = Scale(-math.inf if low is None else low, math.inf if high is None else high, mark, falling)
    return replace(scale, steps="whole") if built_in and metric.get("type") == "ordinal" else scale


def _with_inputs(evaluator: Evaluator, definition: Json) -> Evaluator:
    schema = definition.get("data_schema") or {}
    schema = (schema.get("properties") or {}).get("item") or schema  # one in code is handed the whole row
    properties = schema.get("properties") or {}
    choices = [schema, *(each for each in schema.get("anyOf") or () if "messages" not in each.get("required", ()))]
    required = tuple(next(filter(None, (each.get("required") for each in choices)), ()))
    in_code = _COLUMN_IN_CODE.findall(definition.get("code_text") or "") if evaluator.reads_columns else ()
    accepted = dict.fromkeys([*(key for key in properties or USUAL_INPUTS if key != "messages"), *in_code])
    answer = properties.get("response") or {}
    types = [each.get("type") for each in answer.get("anyOf") or [answer]]
    traced = types == ["array"] or ("array" in types and evaluator.family == "builtin")
    optional = tuple(key for key in accepted if key not in required)
    return replace(evaluator, required=required, optional=optional, reads="trace" if traced else "text")


def _with_parameters(evaluator: Evaluator, definition: Json) -> Evaluator:
    schema, scale = definition.get("init_parameters") or {}, evaluator.scale
    implied = _ALWAYS_REQUIRED.get(definition.get("type", ""), ()) if evaluator.family == "custom" else ()
    required = schema.get("required") or implied
    settings: Json = {key: {} for key in required} | (schema.get("properties") or {})
    judge_key = next((key for key in ("deployment_name", "model") if key in settings), None)
    mark_key = next((key for key in (*required, *settings) if key in PASS_MARK_KEYS), None)
    defaults = {key: settings[key]["default"] for key in required if "default" in settings[key]}
    mark = scale.pass_mark
    if mark is None and mark_key:
        mark = settings[mark_key].get("default")
    if mark is None and mark_key in required and math.isfinite(scale.high - scale.low):
        mark = (scale.low + scale.high) / 2
    if is_number(mark) and mark_key in required:
        defaults[mark_key] = mark
    return replace(
        evaluator,
        scale=replace(scale, pass_mark=mark) if is_number(mark) and scale.steps != "verdict" else scale,
        judge_key=judge_key,
        mark_key=mark_key,
        defaults=defaults,
        parameters=tuple(key for key in required if key not in (judge_key, *defaults)),
    )


def _updated(known: Evaluator, found: Evaluator, *, knows_levels: bool) -> Evaluator:
    """A definition does not say what we have learnt of pass marks and traces, so those stay."""
    ours, theirs = known.scale, found.scale
    moved = theirs.steps != "verdict" and math.isfinite(theirs.high - theirs.low) and ours.steps != "verdict"
    moved = moved and (ours.low, ours.high, ours.lower_is_better) != (theirs.low, theirs.high, theirs.lower_is_better)
    required = tuple(dict.fromkeys([*known.required, *found.required]))
    return replace(
        known,
        scale=theirs if moved else ours,
        required=required,
        optional=tuple(key for key in known.optional if key not in required),
        whole_conversations=found.whole_conversations if knows_levels else known.whole_conversations,
        parameters=tuple(key for key in found.parameters if key not in known.defaults),
    )
