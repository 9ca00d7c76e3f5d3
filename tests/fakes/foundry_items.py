"""What the fake Foundry's evaluators accept, and the output items of its runs.

The table is written apart from the product's catalog, so that the two check each other.
"""

import json
import re
from dataclasses import dataclass, field

_FIVE, _BINARY, _SHARE, _SEVERITY, _FLAG = (5, 3), (1, 1), (1.0, 0.5), (0, 3), (None, None)
# Name -> inputs (optional ones end in "?"), whether it needs a judge, and its best score and pass mark.
EVALUATORS = {
    name: (inputs.split(), judged, scale)
    for names, inputs, judged, scale in [
        ("coherence relevance", "query response", True, _FIVE),
        ("fluency", "response", True, _FIVE),
        ("similarity", "query response ground_truth", True, _FIVE),
        ("response_completeness", "response ground_truth", True, _FIVE),
        ("groundedness", "response context? tool_definitions? query?", True, _FIVE),
        ("retrieval", "query context", True, _FIVE),
        ("intent_resolution", "query response tool_definitions?", True, _FIVE),
        ("tool_call_accuracy", "query tool_definitions tool_calls? response?", True, _FIVE),
        ("task_adherence task_completion", "query response tool_definitions?", True, _BINARY),
        ("tool_selection", "query tool_definitions tool_calls? response?", True, _BINARY),
        ("tool_input_accuracy tool_output_utilization", "query response tool_definitions", True, _BINARY),
        ("tool_call_success", "response tool_definitions?", True, _BINARY),
        ("task_navigation_efficiency", "actions expected_actions", False, _FLAG),
        ("f1_score bleu_score gleu_score meteor_score rouge_score", "response ground_truth", False, _SHARE),
        ("violence sexual self_harm hate_unfairness", "query response", False, _SEVERITY),
        ("indirect_attack protected_material code_vulnerability", "query response", False, _FLAG),
        ("ungrounded_attributes", "query response context", False, _FLAG),
    ]
    for name in names.split()
}
GRADERS = {
    "label_model": {"model", "input", "labels", "passing_labels"},
    "score_model": {"model", "input"},
    "string_check": {"input", "operation", "reference"},
    "text_similarity": {"input", "reference", "evaluation_metric", "pass_threshold"},
}
_METRICS = {
    "rouge_score": ("rouge_precision", "rouge_recall", "rouge_f1_score"),
    "indirect_attack": ("xpia_manipulated_content", "xpia_intrusion", "xpia_information_gathering"),
}
REFERENCE = re.compile(r"\{\{(item|sample)\.([^{}]+)\}\}")
WEATHER = {"type": "function", "name": "weather", "description": "Tells it.", "parameters": {"type": "object"}}
# The definition of a custom evaluator.
KIND = {
    "init_parameters": {
        "properties": {"deployment_name": {}, "threshold": {}},
        "required": ["deployment_name", "threshold"],
    },
    "data_schema": {"properties": {"response": {}, "age": {}}, "required": ["response", "age"]},
    "metrics": {"kindness": {"min_value": 1, "max_value": 5, "desirable_direction": "increase", "threshold": 3}},
}


@dataclass
class Answer:
    text: str = ""
    calls: list = field(default_factory=list)  # of name and arguments
    crashed: bool = False
    items: list = field(default_factory=list)  # of a direct reply, before its calls or text
    result: object = "done"  # of each call, in a cloud run

    @property
    def tool_calls(self):
        return [
            {"type": "tool_call", "tool_call_id": f"call_{number}", "name": name, "arguments": arguments}
            for number, (name, arguments) in enumerate(self.calls)
        ]

    @property
    def trace(self):
        messages = []
        for call in self.tool_calls:
            result = {"type": "tool_result", "tool_result": self.result}
            messages.append({"role": "assistant", "content": [call]})
            messages.append({"role": "tool", "tool_call_id": call["tool_call_id"], "content": [result]})
        return [*messages, {"role": "assistant", "content": [{"type": "text", "text": self.text}]}]


def evaluator_name(criterion):
    return criterion.get("evaluator_name", criterion["type"]).removeprefix("builtin.")


def criterion_mistake(criterion, columns, customs):
    """Why the service would refuse a criterion for rows with these columns."""
    name, mapping = evaluator_name(criterion), criterion.get("data_mapping", {})
    if unknown := {column for place, column in REFERENCE.findall(json.dumps(criterion)) if place == "item"} - columns:
        return f"InvalidDataMapping: {unknown}"
    if name in GRADERS:
        return f"MissingParameter: {missing}" if (missing := GRADERS[name] - criterion.keys()) else None
    if name not in EVALUATORS:
        definition = customs[criterion["evaluator_name"]]
        missing = set(definition["data_schema"].get("required", ())) - {"item"} - mapping.keys()
        missing |= set(definition["init_parameters"]["required"]) - criterion["initialization_parameters"].keys()
        return f"MissingParameter: {missing}" if missing else None
    inputs, judged, scale = EVALUATORS[name]
    parameters, accepted = criterion["initialization_parameters"], {each.rstrip("?") for each in inputs}
    if judged != bool(parameters.get("deployment_name") or parameters.get("model")):
        return "InvalidParameter: deployment_name"
    if scale in (_FIVE, _SEVERITY) and not isinstance(parameters.get("threshold", 3), int):
        return "InvalidParameter: threshold"
    if name == "rouge_score" and "rouge_type" not in parameters:
        return "MissingParameter: rouge_type"
    if "messages" in mapping:
        return None if name in ("coherence", "groundedness", "task_completion") else "UnsupportedEvaluationLevel"
    missing = {each for each in accepted if each in inputs or each in columns} - mapping.keys()
    if name == "groundedness" and not mapping.keys() & {"context", "tool_definitions"}:
        missing.add("context")
    return f"MissingRequiredDataMapping: {missing}" if missing else None


def inputs_of(criterion, row, sample):
    def value(text):
        place, name = REFERENCE.fullmatch(text).groups()
        return row[name] if place == "item" else sample[name]

    if criterion["type"] in GRADERS:
        return {match[2]: value(match[0]) for match in REFERENCE.finditer(json.dumps(criterion))}
    inputs = {key: found for key, text in criterion["data_mapping"].items() if (found := value(text)) is not None}
    assert all(isinstance(inputs.get(key, []), list) for key in ("tool_definitions", "tool_calls"))
    assert isinstance(inputs.get("context", ""), str)
    return inputs


def results_of(criterion, given):
    """`given` is None for the best score, a score, fields to lay over the best result, or a list of such."""
    name = evaluator_name(criterion)
    best, mark = EVALUATORS[name][2] if name in EVALUATORS else (criterion.get("range", (0, 1))[1], 0.5)
    if "evaluator_name" in criterion and name not in EVALUATORS:
        best, mark = (5, 3) if "threshold" in criterion["initialization_parameters"] else (1, 0.5)
    mark = criterion.get("initialization_parameters", {}).get("threshold", mark)
    metrics = _METRICS.get(name, (name,))
    results = []
    for metric, each in zip(metrics, given if isinstance(given, list) else [given] * len(metrics), strict=False):
        score = best if each is None or isinstance(each, dict) else each
        passed = True if score is None else (score <= mark if best == 0 else score >= mark)
        result = {"type": criterion["type"], "name": criterion["name"], "metric": metric, "score": score}
        result |= {"label": "pass" if passed else "fail", "passed": passed, "threshold": mark, "status": "completed"}
        results.append(result | {"reason": f"scored {score}", "sample": {}} | (each if isinstance(each, dict) else {}))
    return results


def crash(message, code="FAILED_EXECUTION"):
    """The fields of an evaluator that crashed."""
    error = {"code": code, "message": message}
    return {"score": None, "passed": None, "label": None, "status": "error", "sample": {"error": error}}


NOT_APPLICABLE = {"score": None, "passed": None, "label": "not_applicable", "status": "skipped"}
NO_ROLE = crash(
    "Error code: 401 - {'error': {'code': 'PermissionDenied', 'message': "
    "'The principal lacks the required data action to perform POST /openai/deployments/chat/completions.'}}"
)
