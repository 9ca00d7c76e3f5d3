"""`agentops.yaml`. Its thresholds hold for means, so each evaluator becomes a soft check under a threshold."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from evalgate.base.json_values import is_blank
from evalgate.config.options import Options
from evalgate.config.yaml_source import Document, Location
from evalgate.datasets.config import DatasetConfig
from evalgate.datasets.read import read_dataset
from evalgate.datasets.rows import Row
from evalgate.foundry.catalog import BUILT_IN, PREFIX
from evalgate.importers.agentops_target import KEYS, json_path, recorded_target, target_of
from evalgate.importers.translation import ASSERT, Translation, column, evaluator_name

Json = dict[str, Any]
_KEYS = (*KEYS, "version", "dataset", "dataset_sync", "response_source", "evaluators", "thresholds")
_LATENCY = "avg_latency_seconds"
_DEFAULT_BOUNDS = {"tool_call_accuracy": ">=0.7", "task_adherence": ">=0.5", _LATENCY: "<=30"}
_CALLS_FROM = {"http": "`tool_calls_field`", "recorded": "the column `actual_tool_calls`"}
_COLUMNS = {"$prompt": "input", "$expected": "expected", "$context": "context", "$tool_definitions": "tool_definitions"}
# The mappings that say what evalgate does anyway.
_AS_OURS = {("query", "$prompt"), ("response", "$prediction"), ("ground_truth", "$expected")}
_AS_OURS |= {(name, f"${name}") for name in ("context", "tool_calls", "tool_definitions")}


def translate(document: Document, options: Options) -> Document:
    file = Translation(document)
    _refuse_unknown_form(file)
    dataset = _dataset(file)
    file.note_unread(_KEYS)
    rows = read_dataset(DatasetConfig(path=dataset), document.path.parent).rows
    if file.get(str, "response_source") == "dataset":
        target, endpoint = recorded_target(file, rows)
    else:
        target, endpoint = target_of(file, options)

    assertions: list[Any] = []
    names = []
    for index, (name, inputs) in enumerate(_evaluators(file, rows, target)):
        names.append(name.removeprefix(PREFIX))
        if name != _LATENCY:
            origin: Location = ("dataset",)
            if file.get(list, "evaluators"):
                origin = ("evaluators", index)
            file.stands_for((*ASSERT, len(assertions)), origin)
            assertions.append({"foundry": name, "soft": True, "inputs": inputs or None})
    if _has_column(rows, "tool_calls") and target.get("tool_calls") != "tool_calls":
        file.note(("dataset",), "the column `tool_calls` is not read: tool evaluators grade the agent's own calls.")

    file.stands_for(("evals",), ("dataset",))
    eval_: Json = {"id": PurePath(dataset).stem, "dataset": dataset, "assert": assertions or ["succeeded"]}
    if target["protocol"] not in ("http", "recorded") and target.get("execution") != "cloud":
        eval_["tool_results"] = _tool_results(file, rows)
    foundry = {"endpoint": endpoint, "dataset_sync": _dataset_sync(file)}
    gate = {"thresholds": _thresholds(file, names, target)}
    return file.document({"target": target, "foundry": foundry, "evals": [eval_], "gate": gate})


def _refuse_unknown_form(file: Translation) -> None:
    if file.get(str, "version") != "1":
        raise file.refusal(("version",), "evalgate reads `version: 1` of agentops.yaml, and no other")
    source = file.get(str, "response_source")
    if source not in ("", "agent", "dataset"):
        raise file.refusal(("response_source",), f"`response_source` is `{source}`", "Use `agent` or `dataset`")


def _dataset(file: Translation) -> str:
    dataset = file.get(str, "dataset")
    if not dataset:
        raise file.refusal(("dataset",), "`dataset` is missing", "Name a JSONL file")
    if "://" in dataset:
        advice = "Download it in an earlier step, and name the file"
        raise file.refusal(("dataset",), "a dataset at a URL is not read", advice)
    return dataset


def _has_column(rows: Sequence[Row], name: str) -> bool:
    return any(row.values.get(name) for row in rows)


def _evaluators(file: Translation, rows: Sequence[Row], target: Json) -> Iterator[tuple[str, Json]]:
    """The name and inputs of each evaluator that the file lists, or else of those that agentops would choose."""
    entries = file.get(list, "evaluators")
    for index, entry in enumerate(entries):
        if isinstance(entry, dict):
            yield evaluator_name(file.get(str, "evaluators", index, "name")), _inputs(file, index, target)
        else:
            yield evaluator_name(file.get(str, "evaluators", index)), {}
    if entries:
        return
    for name in _default_evaluators(rows, target):
        if need := _missing_need(name, rows, target):
            file.note(("dataset",), f"`{name}`, which agentops would choose, is not run: it needs {need}.")
        else:
            yield name, {}
    yield _LATENCY, {}


def _default_evaluators(rows: Sequence[Row], target: Json) -> Iterator[str]:
    """The evaluators that agentops chooses, by the kind of target and the dataset's columns."""
    yield from ("coherence", "fluency", "similarity")
    if "model" in target:
        yield "f1_score"
        return
    yield "response_completeness"
    if _has_column(rows, "context"):
        yield from ("groundedness", "relevance", "retrieval")
    if _has_column(rows, "tool_calls") or _has_column(rows, "tool_definitions"):
        yield from ("tool_call_accuracy", "intent_resolution", "task_adherence")


def _missing_need(name: str, rows: Sequence[Row], target: Json) -> str | None:
    """What keeps an evaluator, which the user did not ask for by name, from scoring every row."""
    evaluator = BUILT_IN[name]
    if evaluator.reads == "tools" and target["protocol"] in _CALLS_FROM and "tool_calls" not in target:
        return _CALLS_FROM[target["protocol"]]
    columns = {"ground_truth": "expected", "context": "context"}  # by the evaluator's input
    if target["protocol"] != "foundry":  # otherwise the agent's definition has them
        columns["tool_definitions"] = "tool_definitions"
    for key in evaluator.required:
        if key in columns and any(is_blank(row.values.get(columns[key])) for row in rows):
            return f"the column `{columns[key]}` in every row"
    return None


def _inputs(file: Translation, index: int, target: Json) -> Json:
    """An evaluator's `input_mapping` as a check's `inputs`. One from the agent's response is set on `target`."""
    inputs = {}
    for key in file.get(dict, "evaluators", index, "input_mapping"):
        location = ("evaluators", index, "input_mapping", key)
        source = file.get(str, *location)
        if (key, source) in _AS_OURS:
            continue
        if source in _COLUMNS or source.startswith("$row."):
            inputs[key] = column(_COLUMNS.get(source) or source.removeprefix("$row."))
        elif source.startswith("$response.") and key in ("context", "tool_calls") and target["protocol"] == "http":
            name = source.removeprefix("$response.")
            target[key] = json_path(file.get(str, "response_fields", name) or name)
        else:
            advice = "Map a column with `$row.<name>` or, from an HTTP agent, `context` with `$response.<name>`"
            raise file.refusal(location, f"`{key}` cannot be taken from `{source}`", advice)
    return inputs


def _thresholds(file: Translation, names: Sequence[str], target: Json) -> dict[str, str]:
    bounds = {}
    for name in names:
        if bound := _default_bound(name):
            file.stands_for(("gate", "thresholds", name), ("thresholds",))
            bounds[name] = bound
    for metric in file.get(dict, "thresholds"):
        file.stands_for(("gate", "thresholds", metric), ("thresholds", metric))
        written = file.get(str, "thresholds", metric)
        bounds[metric] = {"true": "==1", "false": "==0"}.get(written.strip().lower(), written)

    reason = _why_no_latency(target)
    if reason and _LATENCY in bounds:
        bound = bounds.pop(_LATENCY)
        whose = "agentops' default bound"
        if _LATENCY in file.get(dict, "thresholds"):
            whose = "the bound"
        file.note(("thresholds", _LATENCY), f"{whose} `{_LATENCY} {bound}` is not applied: {reason}.")
    for name in names:
        if name not in bounds and name != _LATENCY:
            file.note(("evaluators",), f"`{name}` has no threshold, so it is scored but cannot fail the gate.")
    return bounds


def _why_no_latency(target: Json) -> str | None:
    if target["protocol"] == "recorded":
        return "no agent is called"
    if target.get("execution") == "cloud":
        return "a cloud run does not measure it. Use `execution: local` to apply it"
    return None


def _default_bound(name: str) -> str | None:
    if name in _DEFAULT_BOUNDS:
        return _DEFAULT_BOUNDS[name]
    if name not in BUILT_IN:
        return None
    scale = BUILT_IN[name].scale
    comparator = "<=" if scale.lower_is_better else ">="
    mark = scale.high if scale.pass_mark is None else scale.pass_mark
    return f"{comparator}{mark:g}"


def _dataset_sync(file: Translation) -> Json:
    file.stands_for(("foundry", "dataset_sync"), ("dataset_sync",))
    return {key: value for key, value in file.get(dict, "dataset_sync").items() if value not in (None, "content-hash")}


def _tool_results(file: Translation, rows: Sequence[Row]) -> Json:
    """A result for each function that the dataset names. An agent that calls one says nothing until it has that."""
    tools = []
    for row in rows:
        for name in ("tool_definitions", "tool_calls"):
            value = row.values.get(name)
            if isinstance(value, list):
                tools += value
    results = {}
    for tool in tools:
        if isinstance(tool, dict) and isinstance(tool.get("name"), str):
            results[tool["name"]] = {"status": "ok"}
    if results:
        file.note(("dataset",), 'each call of a function that the dataset names is answered with `{"status": "ok"}`.')
    return results
