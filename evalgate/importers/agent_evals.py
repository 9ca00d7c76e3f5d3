"""A data file of microsoft/ai-agent-evals: its evaluators, their settings and its rows, in one JSON object."""

import json
from collections.abc import Iterator
from typing import Any

from evalgate.base.json_values import as_text
from evalgate.base.text import listed
from evalgate.config.settings import Settings
from evalgate.config.templates import is_template
from evalgate.config.yaml_source import Document
from evalgate.foundry.catalog import BUILT_IN, ITEM_REFERENCE, PREFIX
from evalgate.importers.translation import ASSERT, Translation, column, evaluator_name

_KEYS = ("name", "evaluators", "evaluator_parameters", "openai_graders", "data_mapping", "data")
_OPERATIONAL = "builtin.operational_metrics"
_GROUPS = {"builtin.content_safety": ("violence", "sexual", "self_harm", "hate_unfairness")}
_FROM_THE_AGENT = ("response", "tool_calls", "actions")


def translate(document: Document, settings: Settings) -> Document:
    file = Translation(document)
    if not settings.options.agent:
        advice = "Pass `--agent NAME:VERSION`, or that input"
        raise file.refusal((), f"a data file of ai-agent-evals names no agent. {advice}.")
    file.note_unread(_KEYS)
    mapping = {key: file.get(str, "data_mapping", key) for key in file.get(dict, "data_mapping")}
    if recorded := [key for key in mapping if key in _FROM_THE_AGENT]:
        file.note(("data_mapping",), f"{listed(recorded)} is taken from the agent's answer, not from a column.")
    assertions: list[dict[str, Any]] = []
    for index, assertion in _assertions(file, {key: name for key, name in mapping.items() if key not in recorded}):
        file.stands_for((*ASSERT, len(assertions)), ("evaluators", index))
        assertions.append(assertion)
    if not assertions:
        raise file.refusal(("evaluators",), "`evaluators` names nothing that scores an answer. Add one.")
    file.stands_for(("evals",), ("data",))
    file.note(("evaluators",), "this file sets no gate, so every row must meet each evaluator's pass mark.")
    eval_ = {
        "id": file.get(str, "name") or document.path.stem,
        "dataset": document.path.name,
        "send": column(mapping.get("query", "query")),
        "assert": assertions,
    }
    return file.document({"target": {"protocol": "foundry", "execution": "cloud"}, "evals": [eval_]})


def _assertions(file: Translation, mapping: dict[str, str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for index in range(len(file.get(list, "evaluators"))):
        written = file.get(str, "evaluators", index)
        name = evaluator_name(written)
        if name == _OPERATIONAL:
            file.note(("evaluators", index), f"`{written}` gives no score. The report shows tokens and latency.")
            continue
        given = file.get(dict, "openai_graders", written) | file.get(dict, "evaluator_parameters", written)
        for each in _GROUPS.get(name, (name,)):
            inputs = {key: column(mapping.get(key, key)) for key in _inputs(each, given, mapping)}
            yield index, {"foundry": each, "with": _verbatim(given) or None, "inputs": inputs or None}


def _inputs(name: str, given: dict[str, Any], mapping: dict[str, str]) -> list[str]:
    """Those that must be named: a grader's columns, and the mapped ones that this evaluator reads."""
    known = BUILT_IN.get(name.removeprefix(PREFIX))
    read = (*known.required, *known.optional) if known else tuple(mapping)
    referred = (found[2] for found in ITEM_REFERENCE.finditer(as_text(given)) if found[1] == "item")
    return [key for key in dict.fromkeys([*referred, *(key for key in mapping if key in read)]) if key != "query"]


def _verbatim(value: Any) -> Any:
    """Its `{{ }}` are for Foundry to fill in."""
    if isinstance(value, dict):
        return {key: _verbatim(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_verbatim, value))
    return f"{{{{ {json.dumps(value, ensure_ascii=False)} }}}}" if is_template(value) else value
