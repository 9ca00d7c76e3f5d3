"""Groups what is to be scored into batches, each one Foundry run, and writes their requests."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalgate.base.frozen import frozen
from evalgate.base.json_values import digest_of
from evalgate.base.limits import MIB
from evalgate.checks.check import Check
from evalgate.foundry.catalog import ITEM_REFERENCE, PREFIX, Evaluator, input_named, names_judge
from evalgate.foundry.inputs import Source
from evalgate.suite.plan import Trial
from evalgate.targets.protocols.foundry import AgentDefinition

# The service's limits.
ROW_BYTES = 2 * MIB
RUN_ROWS = 100_000

# No evaluator has an input of these names, so none must map them.
ROW_KEY = "evalgate_row"
SYSTEM = "evalgate_system"

Json = dict[str, Any]
_JSON_TYPES = {bool: "boolean", int | float: "number", list | tuple: "array", dict: "object"}
# A run needs a criterion. This one asks no judge, and cannot fail in the portal.
_PLACEHOLDER = {
    "type": "azure_ai_evaluator",
    "name": "answered",
    "evaluator_name": f"{PREFIX}f1_score",
    "initialization_parameters": {"threshold": 0},
    "data_mapping": {"response": "{{sample.output_text}}", "ground_truth": "{{item.query}}"},
}


@frozen(slots=True)
class Criterion:
    """One check, as a run knows it."""

    name: str
    position: int  # among the case's checks
    turn: int
    check: Check
    evaluator: Evaluator
    sources: Mapping[str, Source]

    @property
    def shape(self) -> object:
        """What rows must share to share a run. The service rejects a row that lacks a mapped column."""
        references = {name: source.reference for name, source in self.sources.items()}
        return [self.name, self.evaluator.name, self.parameters(None), references]

    def parameters(self, judge: str | None) -> Json:
        evaluator = self.evaluator
        settings = dict(evaluator.defaults)
        if evaluator.judge_key and not names_judge(self.check):
            settings[evaluator.judge_key] = judge
        if evaluator.mark_key:
            mark = self._pass_mark()
            if mark is not None:
                settings[evaluator.mark_key] = mark
        return settings | (self.check.arguments or {})

    def _pass_mark(self) -> float | None:
        """The check's bound as near as Foundry takes it, so that the portal agrees with the gate."""
        scale = self.evaluator.scale
        spec = self.check.spec
        bound = spec.at_most if scale.lower_is_better else spec.at_least
        mark = scale.pass_mark
        if bound is not None:
            mark = min(max(bound, scale.low), scale.high)
        if mark is None or scale.steps == "binary":
            return None
        if scale.steps != "whole":
            return mark
        if scale.lower_is_better:
            return math.floor(mark)
        return math.ceil(mark)


def criterion_name(check: Check, others: Iterable[Criterion]) -> str:
    """The check's name as Foundry takes it. The second of a name becomes `name_2`."""
    stem = re.sub(r"\W", "_", check.spec.score_name, flags=re.ASCII)
    taken = {criterion.name for criterion in others}
    name = stem
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name


@frozen
class BatchRow:
    trial: Trial
    criteria: Sequence[Criterion]
    item: Json
    in_cloud: bool  # Foundry calls the agent; otherwise the answer is in the row

    @classmethod
    def of(cls, trial: Trial, criteria: Sequence[Criterion], columns: Json, *, in_cloud: bool) -> "BatchRow":
        item = {"case_id": trial.case.id, **columns}
        for criterion in criteria:
            for source in criterion.sources.values():
                if not source.sample:
                    item[source.name] = source.value
        # Both sides of a cloud run send the same rows, and so share one dataset.
        owner = []
        if not in_cloud:
            owner = [trial.side, trial.target.name, [criterion.position for criterion in criteria]]
        key = digest_of([item, trial.number, owner])[:20]
        return cls(trial, criteria, item | {ROW_KEY: key}, in_cloud)

    @property
    def key(self) -> str:
        return str(self.item[ROW_KEY])


@dataclass
class Batch:
    key: str  # a digest of what its rows share
    rows: list[BatchRow] = field(default_factory=list)


def batches_of(rows: Iterable[BatchRow]) -> list[Batch]:
    batches: dict[str, Batch] = {}
    for row in rows:
        key = _batch_key(row)
        batches.setdefault(key, Batch(key)).rows.append(row)
    return list(batches.values())


def _batch_key(row: BatchRow) -> str:
    """`--resume` finds a run by this key, so what it digests must not change."""
    shapes = [criterion.shape for criterion in row.criteria]
    if not row.in_cloud:
        return digest_of([shapes, False])[:16]
    trial = row.trial
    dataset = trial.eval.dataset.source if trial.eval.dataset else None
    return digest_of([shapes, [trial.side, trial.target.name, dataset, SYSTEM in row.item]])[:16]


def eval_request(name: str, rows: Sequence[BatchRow], judge: str | None) -> Json:
    criteria = [_testing_criterion(criterion, judge) for criterion in rows[0].criteria]
    config = {"type": "custom", "item_schema": _item_schema(rows), "include_sample_schema": rows[0].in_cloud}
    return {"name": name, "data_source_config": config, "testing_criteria": criteria or [_PLACEHOLDER]}


def _testing_criterion(criterion: Criterion, judge: str | None) -> Json:
    evaluator = criterion.evaluator
    mapping = {key: source.reference for key, source in criterion.sources.items()}
    parameters = criterion.parameters(judge)
    if evaluator.family == "grader":
        written = json.dumps(parameters, ensure_ascii=False)
        mapped = ITEM_REFERENCE.sub(lambda reference: mapping[input_named(reference)], written)
        return {**json.loads(mapped), "type": evaluator.name, "name": criterion.name}

    prefix = "" if evaluator.family == "custom" else PREFIX
    request: Json = {"type": "azure_ai_evaluator", "name": criterion.name, "evaluator_name": prefix + evaluator.name}
    version = parameters.pop("evaluator_version", None)
    if version is not None:
        request["evaluator_version"] = str(version)
    return request | {"initialization_parameters": parameters, "data_mapping": mapping}


def _item_schema(rows: Sequence[BatchRow]) -> Json:
    types: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        for column, value in row.item.items():
            types[column].add(_json_type(value))
    properties: Json = {}
    for column, names in types.items():
        options = [{"type": name} for name in sorted(names)]
        if len(options) == 1:
            properties[column] = options[0]
        else:
            properties[column] = {"anyOf": options}
    return {"type": "object", "properties": properties, "required": list(properties)}


def _json_type(value: object) -> str:
    for kind, name in _JSON_TYPES.items():
        if isinstance(value, kind):
            return name
    return "string"


def data_source(rows: Sequence[BatchRow], source: Json, agent: AgentDefinition | None) -> Json:
    """The part of a run's request that says where its answers come from."""
    row = rows[0]
    if not row.in_cloud:
        request: Json = {"data_source": {"type": "jsonl", "source": source}}
        if "messages" in row.item:
            request["evaluation_level"] = "conversation"
        return request
    completions = {
        "type": "azure_ai_target_completions",
        "source": source,
        "input_messages": _input_messages(row, agent),
        "target": _target(row, agent),
    }
    return {"data_source": completions}


def _input_messages(row: BatchRow, agent: AgentDefinition | None) -> Any:
    """The template of what Foundry sends for each row."""
    if agent and "invocations" in agent.protocols:
        body = json.dumps(row.trial.target.config.body or {"message": "{{ message }}"})
        return json.loads(re.sub(r"\{\{\s*message\s*\}\}", Source("query").reference, body))
    template = []
    if SYSTEM in row.item:
        role = "developer" if agent else "system"
        template.append(_message_template(role, SYSTEM))
    template.append(_message_template("user", "query"))
    return {"type": "template", "template": template}


def _message_template(role: str, column: str) -> Json:
    return {"type": "message", "role": role, "content": {"type": "input_text", "text": Source(column).reference}}


def _target(row: BatchRow, agent: AgentDefinition | None) -> Json:
    if agent:
        return {"type": "azure_ai_agent", **agent.name.fields}
    config = row.trial.target.config
    target: Json = {"type": "azure_ai_model", "model": config.model}
    if config.body:
        target["sampling_params"] = config.body
    return target
