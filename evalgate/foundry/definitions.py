"""An evaluator as the project defines it, so that a new one needs no release of ours."""

import math
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

from evalgate.foundry.catalog import (
    JUDGE_KEYS,
    PASS_MARK_KEYS,
    PREFIX,
    USUAL_INPUTS,
    VERDICT,
    Evaluator,
    Scale,
    built_in_evaluator,
    is_number,
)

Json = Mapping[str, Any]

_COLUMN_IN_CODE = re.compile(r"""\bitem\s*(?:\[|\.get\()\s*["'](\w+)["']""")
# The parameters that a custom evaluator needs even if its definition lists none, by the definition's type.
_ALWAYS_REQUIRED = {"code": ("deployment_name", "pass_threshold"), "prompt": ("deployment_name", "threshold")}


def read_definition(name: str, version: Json) -> Evaluator:
    """`version` is the project's entry. What it leaves out is assumed, or taken from our catalog."""
    definition = version.get("definition") or {}
    built_in = name.startswith(PREFIX)
    metrics = definition.get("metrics") or {}
    main_metric = _main_metric(metrics)
    scales = {key: _scale(metric, built_in=built_in) for key, metric in metrics.items()}
    main_scale = Scale() if main_metric is None else scales.pop(main_metric)
    levels = version.get("supported_evaluation_levels")
    whole_conversations = not built_in
    if levels:
        whole_conversations = "conversation" in levels
    family: Literal["builtin", "custom"] = "builtin" if built_in else "custom"
    evaluator = Evaluator(
        name.removeprefix(PREFIX),
        main_scale,
        (),
        whole_conversations=whole_conversations,
        metric=main_metric,
        other_scales=scales,
        reads_columns=definition.get("type") == "code" and not built_in,
        family=family,
    )
    evaluator = _with_inputs(evaluator, definition)
    evaluator = _with_parameters(evaluator, definition)
    catalogued = built_in_evaluator(name)
    if built_in and catalogued:
        return _merge(catalogued, evaluator, knows_levels=bool(levels))
    return evaluator


def _main_metric(metrics: Json) -> str | None:
    """The metric that is marked as primary, or else the first."""
    for name, metric in metrics.items():
        if metric.get("is_primary"):
            return name
    return next(iter(metrics), None)


def _scale(metric: Json, *, built_in: bool) -> Scale:
    lower_is_better = metric.get("desirable_direction") == "decrease"
    if metric.get("type") == "boolean":
        if built_in:  # Microsoft's own flags score 1 for "clean", whatever direction they state
            return VERDICT
        pass_mark = 0.0 if lower_is_better else 1.0
        return Scale(0, 1, pass_mark, lower_is_better, "binary")
    numbers = {key: value for key, value in metric.items() if is_number(value)}
    scale = Scale(
        low=numbers.get("min_value", -math.inf),
        high=numbers.get("max_value", math.inf),
        pass_mark=numbers.get("threshold"),
        lower_is_better=lower_is_better,
    )
    if built_in and metric.get("type") == "ordinal":
        return replace(scale, steps="whole")
    return scale


def _with_inputs(evaluator: Evaluator, definition: Json) -> Evaluator:
    schema = definition.get("data_schema") or {}
    schema = (schema.get("properties") or {}).get("item") or schema  # an evaluator in code is handed the whole row
    properties = schema.get("properties") or {}
    required = _required_inputs(schema)
    accepted = [key for key in properties or USUAL_INPUTS if key != "messages"]
    if evaluator.reads_columns:
        accepted += _COLUMN_IN_CODE.findall(definition.get("code_text") or "")
    optional = tuple(key for key in dict.fromkeys(accepted) if key not in required)

    response = properties.get("response") or {}
    types = [choice.get("type") for choice in response.get("anyOf") or [response]]
    if types == ["array"] or ("array" in types and evaluator.family == "builtin"):
        return replace(evaluator, required=required, optional=optional, reads="trace")
    return replace(evaluator, required=required, optional=optional, reads="text")


def _required_inputs(schema: Json) -> tuple[str, ...]:
    """What the schema requires, or else the first of its alternatives that is not for a whole conversation."""
    if schema.get("required"):
        return tuple(schema["required"])
    for choice in schema.get("anyOf") or ():
        required = choice.get("required")
        if required and "messages" not in required:
            return tuple(required)
    return ()


def _with_parameters(evaluator: Evaluator, definition: Json) -> Evaluator:
    schema = definition.get("init_parameters") or {}
    required = schema.get("required") or ()
    if not required and evaluator.family == "custom":
        required = _ALWAYS_REQUIRED.get(definition.get("type", ""), ())
    settings: Json = {key: {} for key in required} | (schema.get("properties") or {})
    judge_key = _first_of(JUDGE_KEYS, among=settings)
    mark_key = _first_of([*required, *settings], among=PASS_MARK_KEYS)
    defaults = {key: settings[key]["default"] for key in required if "default" in settings[key]}

    scale = evaluator.scale
    mark = scale.pass_mark
    if mark is None and mark_key:
        mark = settings[mark_key].get("default")
    if mark is None and mark_key in required and scale.is_finite:
        mark = (scale.low + scale.high) / 2
    if is_number(mark) and mark_key in required:
        defaults[mark_key] = mark
    if is_number(mark) and scale.steps != "verdict":
        scale = replace(scale, pass_mark=mark)
    return replace(
        evaluator,
        scale=scale,
        judge_key=judge_key,
        mark_key=mark_key,
        defaults=defaults,
        parameters=tuple(key for key in required if key not in (judge_key, *defaults)),
    )


def _first_of(keys: Iterable[str], *, among: Container[str]) -> str | None:
    return next((key for key in keys if key in among), None)


def _merge(catalogued: Evaluator, defined: Evaluator, *, knows_levels: bool) -> Evaluator:
    """Our catalog's entry, updated from the project's definition.

    A definition does not say what we have learnt of pass marks and traces, so those stay.
    """
    required = tuple(dict.fromkeys([*catalogued.required, *defined.required]))
    merged = replace(
        catalogued,
        required=required,
        optional=tuple(key for key in catalogued.optional if key not in required),
        parameters=tuple(key for key in defined.parameters if key not in catalogued.defaults),
    )
    if _scale_has_changed(catalogued.scale, defined.scale):
        merged = replace(merged, scale=defined.scale)
    if knows_levels:
        merged = replace(merged, whole_conversations=defined.whole_conversations)
    return merged


def _scale_has_changed(ours: Scale, theirs: Scale) -> bool:
    if "verdict" in (ours.steps, theirs.steps) or not theirs.is_finite:
        return False
    return (ours.low, ours.high, ours.lower_is_better) != (theirs.low, theirs.high, theirs.lower_is_better)
