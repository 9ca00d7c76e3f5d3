"""`agentops.yaml`. Its thresholds hold for means, so each evaluator becomes a soft check under a threshold."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from evalgate.base.json_values import is_blank
from evalgate.config.settings import Settings
from evalgate.config.yaml_source import Document
from evalgate.datasets.config import DatasetConfig
from evalgate.datasets.read import read_dataset
from evalgate.datasets.rows import Row
from evalgate.foundry.catalog import BUILT_IN, PREFIX
from evalgate.importers.agentops_target import KEYS, json_path, recorded_target, target_of
from evalgate.importers.translation import ASSERT, Translation, column, evaluator_name

Json = dict[str, Any]
_KEYS = (*KEYS, "version", "dataset", "dataset_sync", "response_source", "evaluators", "thresholds")
_LATENCY = "avg_latency_seconds"
_OWN_DEFAULTS = {"tool_call_accuracy": ">=0.7", "task_adherence": ">=0.5", _LATENCY: "<=30"}
_CALLS_FROM = {"http": "`tool_calls_field`", "recorded": "the column `actual_tool_calls`"}
_COLUMNS = {"$prompt": "input", "$expected": "expected", "$context": "context", "$tool_definitions": "tool_definitions"}
_AS_OURS = {("query", "$prompt"), ("response", "$prediction"), ("ground_truth", "$expected")}
_AS_OURS |= {(name, f"${name}") for name in ("context", "tool_calls", "tool_definitions")}


def translate(document: Document, settings: Settings) -> Document:
    file = Translation(document)
    dataset = _dataset(file)
    file.note_unread(_KEYS)
    rows = read_dataset(DatasetConfig(path=dataset), document.path.parent).rows
    recorded = file.get(str, "response_source") == "dataset"
    target, endpoint = recorded_target(file, rows) if recorded else target_of(file, settings)
    assertions: list[Any] = []
    names = []
    for index, (name, inputs) in enumerate(_evaluators(file, rows, target)):
        names.append(name.removeprefix(PREFIX))
        if name != _LATENCY:
            listed = ("evaluators", index) if file.get(list, "evaluators") else ("dataset",)
            file.stands_for((*ASSERT, len(assertions)), listed)
            assertions.append({"foundry": name, "soft": True, "inputs": inputs or None})
    if _has(rows, "tool_calls") and target.get("tool_calls") != "tool_calls":
        file.note(("dataset",), "the column `tool_calls` is not read: tool evaluators grade the agent's own calls.")
    file.stands_for(("evals",), ("dataset",))
    eval_ = {"id": PurePath(dataset).stem, "dataset": dataset, "assert": assertions or ["succeeded"]}
    foundry = {"endpoint": endpoint, "dataset_sync": _dataset_sync(file)}
    evals, gate = [eval_ | _tool_results(file, rows, target)], {"thresholds": _thresholds(file, names, target)}
    return file.document({"target": target, "foundry": foundry, "evals": evals, "gate": gate})


def _dataset(file: Translation) -> str:
    if file.get(str, "version") != "1":
        raise file.refusal(("version",), "evalgate reads `version: 1` of agentops.yaml, and no other.")
    if (source := file.get(str, "response_source")) not in ("", "agent", "dataset"):
        raise file.refusal(("response_source",), f"`response_source` is `{source}`. Use `agent` or `dataset`.")
    if not (dataset := file.get(str, "dataset")):
        raise file.refusal(("dataset",), "`dataset` is missing. Name a JSONL file.")
    if "://" in dataset:
        advice = "Download it in an earlier step, and name the file"
        raise file.refusal(("dataset",), f"a dataset at a URL is not read. {advice}.")
    return dataset


def _has(rows: Sequence[Row], name: str) -> bool:
    return any(row.values.get(name) for row in rows)


def _evaluators(file: Translation, rows: Sequence[Row], target: Json) -> Iterator[tuple[str, Json]]:
    entries = file.get(list, "evaluators")
    for index, entry in enumerate(entries):
        if isinstance(entry, dict):
            yield evaluator_name(file.get(str, "evaluators", index, "name")), _inputs(file, index, target)
        else:
            yield evaluator_name(file.get(str, "evaluators", index)), {}
    if entries:
        return
    for name in _chosen(rows, target):
        if lacking := _lacking(name, rows, target):
            file.note(("dataset",), f"`{name}`, which agentops would choose, is not run: it needs {lacking}.")
        else:
            yield name, {}
    yield _LATENCY, {}


def _chosen(rows: Sequence[Row], target: Json) -> Iterator[str]:
    """As agentops chooses: by the kind of target and the dataset's columns."""
    is_model = "model" in target
    yield from ("coherence", "fluency", "similarity", "f1_score" if is_model else "response_completeness")
    if _has(rows, "context") and not is_model:
        yield from ("groundedness", "relevance", "retrieval")
    if (_has(rows, "tool_calls") or _has(rows, "tool_definitions")) and not is_model:
        yield from ("tool_call_accuracy", "intent_resolution", "task_adherence")


def _lacking(name: str, rows: Sequence[Row], target: Json) -> str | None:
    """What keeps an evaluator, which the user did not ask for by name, from scoring every row."""
    evaluator = BUILT_IN[name]
    if evaluator.reads == "tools" and target["protocol"] in _CALLS_FROM and "tool_calls" not in target:
        return _CALLS_FROM[target["protocol"]]
    needed = {"ground_truth": "expected", "context": "context"}
    if target["protocol"] != "foundry":  # otherwise the agent's definition has them
        needed["tool_definitions"] = "tool_definitions"
    columns = (needed[key] for key in evaluator.required if key in needed)
    absent = (each for each in columns if any(is_blank(row.values.get(each)) for row in rows))
    return next((f"the column `{each}` in every row" for each in absent), None)


def _inputs(file: Translation, index: int, target: Json) -> Json:
    inputs = {}
    for key in file.get(dict, "evaluators", index, "input_mapping"):
        at = ("evaluators", index, "input_mapping", key)
        source = file.get(str, *at)
        if (key, source) in _AS_OURS:
            continue
        if source in _COLUMNS or source.startswith("$row."):
            inputs[key] = column(_COLUMNS.get(source) or source.removeprefix("$row."))
        elif source.startswith("$response.") and key in ("context", "tool_calls") and target["protocol"] == "http":
            name = source.removeprefix("$response.")
            target[key] = json_path(file.get(str, "response_fields", name) or name)
        else:
            advice = "Map a column with `$row.<name>` or, from an HTTP agent, `context` with `$response.<name>`"
            raise file.refusal(at, f"`{key}` cannot be taken from `{source}`. {advice}.")
    return inputs


def _thresholds(file: Translation, names: Sequence[str], target: Json) -> dict[str, str]:
    bounds = {name: bound for name in names if (bound := _default_bound(name))}
    for metric in bounds:
        file.stands_for(("gate", "thresholds", metric), ("thresholds",))
    for metric in file.get(dict, "thresholds"):
        file.stands_for(("gate", "thresholds", metric), ("thresholds", metric))
        written = file.get(str, "thresholds", metric)
        bounds[metric] = {"true": "==1", "false": "==0"}.get(written.strip().lower(), written)
    if _LATENCY in bounds and (target.get("execution") == "cloud" or target["protocol"] == "recorded"):
        whose = "the bound" if _LATENCY in file.get(dict, "thresholds") else "agentops' default bound"
        cause = "a cloud run does not measure it. Use `execution: local` to apply it"
        cause = "no agent is called" if target["protocol"] == "recorded" else cause
        file.note(("thresholds", _LATENCY), f"{whose} `{_LATENCY} {bounds.pop(_LATENCY)}` is not applied: {cause}.")
    for name in (name for name in names if name not in bounds and name != _LATENCY):
        file.note(("evaluators",), f"`{name}` has no threshold, so it is scored but cannot fail the gate.")
    return bounds


def _default_bound(name: str) -> str | None:
    if name in _OWN_DEFAULTS or name not in BUILT_IN:
        return _OWN_DEFAULTS.get(name)
    scale = BUILT_IN[name].scale
    return f"{'<=' if scale.lower_is_better else '>='}{scale.high if scale.pass_mark is None else scale.pass_mark:g}"


def _dataset_sync(file: Translation) -> Json:
    file.stands_for(("foundry", "dataset_sync"), ("dataset_sync",))
    return {key: value for key, value in file.get(dict, "dataset_sync").items() if value not in (None, "content-hash")}


def _tool_results(file: Translation, rows: Sequence[Row], target: Json) -> Json:
    """An agent that calls a function waits for its result, and says nothing until it has one."""
    if target["protocol"] in ("http", "recorded") or target.get("execution") == "cloud":
        return {}
    lists = (row.values.get(name) for row in rows for name in ("tool_definitions", "tool_calls"))
    tools = (tool for each in lists if isinstance(each, list) for tool in each if isinstance(tool, dict))
    results = {tool["name"]: {"status": "ok"} for tool in tools if isinstance(tool.get("name"), str)}
    if results:
        file.note(("dataset",), 'each call of a function that the dataset names is answered with `{"status": "ok"}`.')
    return {"tool_results": results}
