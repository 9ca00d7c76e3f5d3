"""A data file of microsoft/ai-agent-evals: its evaluators, their settings and its rows, in one JSON object."""

import json
from collections.abc import Iterator
from typing import Any

from evalgate.base.json_values import as_text
from evalgate.base.text import listed
from evalgate.config.options import Options
from evalgate.config.templates import is_template
from evalgate.config.yaml_source import Document
from evalgate.foundry.catalog import ITEM_REFERENCE, built_in_evaluator
from evalgate.importers.translation import ASSERT, Translation, column, evaluator_name

_KEYS = ("name", "evaluators", "evaluator_parameters", "openai_graders", "data_mapping", "data")
_OPERATIONAL = "builtin.operational_metrics"
_GROUPS = {"builtin.content_safety": ("violence", "sexual", "self_harm", "hate_unfairness")}
_FROM_THE_AGENT = ("response", "tool_calls", "actions")


def translate(document: Document, options: Options) -> Document:
    file = Translation(document)
    if not options.agent:
        advice = "Pass `--agent NAME:VERSION`, or that input"
        raise file.refusal((), "a data file of ai-agent-evals names no agent", advice)
    file.note_unread(_KEYS)
    mapping = _column_mapping(file)
    assertions: list[dict[str, Any]] = []
    for index, assertion in _assertions(file, mapping):
        file.stands_for((*ASSERT, len(assertions)), ("evaluators", index))
        assertions.append(assertion)
    if not assertions:
        raise file.refusal(("evaluators",), "`evaluators` names nothing that scores an answer", "Add one")
    file.stands_for(("evals",), ("data",))
    file.note(("evaluators",), "this file sets no gate, so every row must meet each evaluator's pass mark.")
    eval_ = {
        "id": file.get(str, "name") or document.path.stem,
        "dataset": document.path.name,
        "send": column(mapping.get("query", "query")),
        "assert": assertions,
    }
    return file.document({"target": {"protocol": "foundry", "execution": "cloud"}, "evals": [eval_]})


def _column_mapping(file: Translation) -> dict[str, str]:
    """The column of each input that `data_mapping` names, but for those that the agent's answer gives."""
    mapping = {key: file.get(str, "data_mapping", key) for key in file.get(dict, "data_mapping")}
    from_the_agent = [key for key in mapping if key in _FROM_THE_AGENT]
    if from_the_agent:
        file.note(("data_mapping",), f"{listed(from_the_agent)} is taken from the agent's answer, not from a column.")
    return {key: name for key, name in mapping.items() if key not in from_the_agent}


def _assertions(file: Translation, mapping: dict[str, str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each check, with the position in `evaluators` that it comes from."""
    for index in range(len(file.get(list, "evaluators"))):
        written = file.get(str, "evaluators", index)
        name = evaluator_name(written)
        if name == _OPERATIONAL:
            file.note(("evaluators", index), f"`{written}` gives no score. The report shows tokens and latency.")
            continue
        given = file.get(dict, "openai_graders", written) | file.get(dict, "evaluator_parameters", written)
        for evaluator in _GROUPS.get(name, (name,)):
            inputs = {key: column(mapping.get(key, key)) for key in _inputs_to_name(evaluator, given, mapping)}
            yield index, {"foundry": evaluator, "with": _escape_templates(given) or None, "inputs": inputs or None}


def _inputs_to_name(name: str, given: dict[str, Any], mapping: dict[str, str]) -> list[str]:
    """The inputs that the check must name: a grader's columns, and the mapped ones that this evaluator reads."""
    inputs = [key for namespace, key in ITEM_REFERENCE.findall(as_text(given)) if namespace == "item"]
    evaluator = built_in_evaluator(name)
    for key in mapping:
        if evaluator is None or key in (*evaluator.required, *evaluator.optional):
            inputs.append(key)
    return [key for key in dict.fromkeys(inputs) if key != "query"]


def _escape_templates(value: Any) -> Any:
    """Keeps each `{{ }}` in the value as it is written, since those are for Foundry to fill in."""
    if isinstance(value, dict):
        return {key: _escape_templates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escape_templates(item) for item in value]
    if is_template(value):
        return "{{ " + json.dumps(value, ensure_ascii=False) + " }}"
    return value
