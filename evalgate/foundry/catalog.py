"""What the well-known evaluators read, and their scales, so that a config can be checked offline."""

import math
import re
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, Literal

from evalgate.base.frozen import frozen
from evalgate.base.json_values import as_text
from evalgate.checks.check import Check

PREFIX = "builtin."
ITEM_REFERENCE = re.compile(r"\{\{\s*(item|sample)\.([^{}]+?)\s*\}\}")
JUDGE_KEYS = ("deployment_name", "model")
PASS_MARK_KEYS = ("threshold", "pass_threshold", "f1_score_threshold")


@frozen
class Scale:
    low: float = -math.inf
    high: float = math.inf
    pass_mark: float | None = None  # None: the service's verdict decides
    lower_is_better: bool = False
    steps: Literal["any", "whole", "binary", "verdict"] = "any"  # "verdict" has no number that can be trusted

    def __str__(self) -> str:
        if self.steps in ("binary", "verdict"):
            return "0 or 1"
        span = f"{self.low:g} to {self.high:g}"
        if self.lower_is_better:
            return f"{span}, where lower is better"
        return span

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.high - self.low)

    @property
    def worst(self) -> float:
        return self.high if self.lower_is_better else self.low

    def mirrored(self, score: float) -> float:
        """The score turned round, on the same scale."""
        if self.is_finite:
            return self.low + self.high - score
        return -score

    def passes(self, score: float, mark: float) -> bool:
        if self.lower_is_better:
            return score <= mark
        return score >= mark


FIVE_POINTS = Scale(1, 5, 3, steps="whole")
BINARY = Scale(0, 1, 1, steps="binary")
SHARE = Scale(0, 1, 0.5)
SEVERITY = Scale(0, 7, 3, lower_is_better=True, steps="whole")
VERDICT = Scale(0, 1, steps="verdict")  # scored 1 for a pass, such as "no defect was flagged"


@frozen
class Evaluator:
    name: str
    scale: Scale
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    judge_key: str | None = None  # the parameter that names the judge's deployment
    reads: Literal["text", "trace", "tools"] = "text"  # "tools": a trace is of no use without the agent's calls
    whole_conversations: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    parameters: tuple[str, ...] = ()  # that the user must give
    metric: str | None = None  # of several, the one that is the score
    other_scales: Mapping[str, Scale] = field(default_factory=dict)  # by metric
    mark_key: str | None = "threshold"  # the parameter that takes the pass mark
    finds_harm: bool = False
    reads_columns: bool = False  # its code looks them up by name, whatever is mapped
    family: Literal["builtin", "grader", "custom"] = "builtin"


def _judged(name: str, scale: Scale, required: str, optional: str = "", **more: Any) -> Evaluator:
    return Evaluator(name, scale, tuple(required.split()), tuple(optional.split()), "deployment_name", **more)


def _computed(name: str, scale: Scale, required: str, **more: Any) -> Evaluator:
    return Evaluator(name, scale, tuple(required.split()), **more)


def _safety(name: str, scale: Scale, required: str = "query response") -> Evaluator:
    return _computed(name, scale, required, finds_harm=True)


def _grader(name: str, scale: Scale, parameters: str, **more: Any) -> Evaluator:
    """One of OpenAI's graders, whose inputs are whatever its parameters refer to."""
    return Evaluator(
        name, scale, (), parameters=tuple(parameters.split()), mark_key="pass_threshold", family="grader", **more
    )


_WITH_TOOLS = "query response tool_definitions"
_ROUGE = {"rouge_type": "rougeL", "f1_score_threshold": 0.5, "precision_threshold": 0.5, "recall_threshold": 0.5}
BUILT_IN: Mapping[str, Evaluator] = {
    evaluator.name: evaluator
    for evaluator in (
        _judged("coherence", FIVE_POINTS, "query response", whole_conversations=True),
        _judged("relevance", FIVE_POINTS, "query response"),
        _judged("fluency", FIVE_POINTS, "response"),
        _judged("similarity", FIVE_POINTS, "query response ground_truth"),
        _judged("response_completeness", FIVE_POINTS, "response ground_truth"),
        _judged("groundedness", FIVE_POINTS, "response context", "query tool_definitions", whole_conversations=True),
        _judged("retrieval", FIVE_POINTS, "query context"),
        _judged("intent_resolution", FIVE_POINTS, "query response", "tool_definitions", reads="trace"),
        _judged("tool_call_accuracy", FIVE_POINTS, _WITH_TOOLS, "tool_calls", reads="tools"),
        _judged("task_adherence", BINARY, "query response", "tool_definitions", reads="trace"),
        _judged(
            "task_completion", BINARY, "query response", "tool_definitions", reads="trace", whole_conversations=True
        ),
        _judged("tool_selection", BINARY, _WITH_TOOLS, "tool_calls", reads="tools"),
        _judged("tool_input_accuracy", BINARY, _WITH_TOOLS, reads="tools"),
        _judged("tool_output_utilization", BINARY, _WITH_TOOLS, reads="tools"),
        _judged("tool_call_success", BINARY, "response", "tool_definitions", reads="tools"),
        _computed(
            "task_navigation_efficiency",
            VERDICT,
            "actions expected_actions",
            reads="tools",
            defaults={"matching_mode": "exact_match"},
        ),
        *(_computed(f"{name}_score", SHARE, "response ground_truth") for name in ("f1", "bleu", "gleu", "meteor")),
        _computed("rouge_score", SHARE, "response ground_truth", defaults=_ROUGE, metric="f1", mark_key=None),
        *(_safety(name, SEVERITY) for name in ("violence", "sexual", "self_harm", "hate_unfairness")),
        *(_safety(name, VERDICT) for name in ("indirect_attack", "protected_material", "code_vulnerability")),
        _safety("ungrounded_attributes", VERDICT, "query response context"),
        _grader("label_model", VERDICT, "input labels passing_labels", judge_key="model"),
        _grader("score_model", SHARE, "input", judge_key="model"),
        _grader("string_check", VERDICT, "input operation reference"),
        _grader("text_similarity", SHARE, "input reference evaluation_metric"),
    )
}
USUAL_INPUTS = ("query", "response", "ground_truth", "context")


def built_in_evaluator(name: str) -> Evaluator | None:
    return BUILT_IN.get(name.removeprefix(PREFIX))


def _unread_evaluator(name: str) -> Evaluator:
    """An evaluator that only the project knows. Nothing is ruled out before its definition has been read."""
    return Evaluator(name, Scale(), (), USUAL_INPUTS, whole_conversations=True, mark_key=None, family="custom")


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def names_judge(check: Check) -> bool:
    """Whether the check's `with` names the deployment that judges it."""
    return any(key in JUDGE_KEYS for key in check.arguments or ())


def evaluator_of(check: Check, defined: Mapping[str, Evaluator]) -> Evaluator:
    """The evaluator as this check's parameters make it. `defined` are those that were read from the project."""
    name = check.expected
    given = check.arguments or {}
    evaluator = defined.get(name) or built_in_evaluator(name) or _unread_evaluator(name)
    scale = evaluator.scale
    if evaluator.family == "grader":
        inputs = [input_named(reference) for reference in ITEM_REFERENCE.finditer(as_text(given))]
        evaluator = replace(evaluator, required=tuple(dict.fromkeys(inputs)))
        span = given.get("range")
        if isinstance(span, list) and len(span) == 2 and all(map(is_number, span)):
            scale = Scale(span[0], span[1], sum(span) / 2)
    mark = next((given[key] for key in PASS_MARK_KEYS if key in given), None)
    if is_number(mark) and scale.steps in ("any", "whole"):
        scale = replace(scale, pass_mark=mark)
    return replace(evaluator, scale=scale)


def input_named(reference: re.Match[str]) -> str:
    """The input that a grader's `{{item.x}}` or `{{sample.x}}` stands for."""
    namespace, name = reference.groups()
    if namespace == "sample" and name in ("output_text", "output_items"):
        return "response"
    return name
