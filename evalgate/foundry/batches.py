"""Groups what is to be scored into batches, each one Foundry run, and writes their requests."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalgate.base.json_values import digest_of
from evalgate.base.limits import MIB
from evalgate.checks.check import Check
from evalgate.foundry.catalog import ITEM_REFERENCE, PREFIX, Evaluator, input_named
from evalgate.foundry.inputs import Source
from evalgate.run.plan import Job
from evalgate.targets.protocols.foundry import AgentDefinition

# The service's limits.
ROW_BYTES = 2 * MIB
RUN_ROWS = 100_000

# No evaluator has an input of these names, so none must map them.
ROW_KEY = "evalgate_row"
SYSTEM = "evalgate_system"

Json = dict[str, Any]
_JSON_TYPES = {bool: "boolean", int | float: "number", list | tuple: "array", dict: "object", object: "string"}
# A run needs a criterion. This one asks no judge, and cannot fail in the portal.
_PLACEHOLDER = {
    "type": "azure_ai_evaluator",
    "name": "answered",
    "evaluator_name": f"{PREFIX}f1_score",
    "initialization_parameters": {"threshold": 0},
    "data_mapping": {"response": "{{sample.output_text}}", "ground_truth": "{{item.query}}"},
}


@dataclass(frozen=True, slots=True)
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
        evaluator, given = self.evaluator, self.check.arguments or {}
        settings = dict(evaluator.defaults)
        if evaluator.judge_key and not {"deployment_name", "model"} & given.keys():
            settings[evaluator.judge_key] = judge
        if evaluator.mark_key and (mark := self._mark()) is not None:
            settings[evaluator.mark_key] = mark
        return settings | given

    def _mark(self) -> float | None:
        """The bound as near as Foundry takes it, so that the portal agrees with the gate."""
        scale, spec = self.evaluator.scale, self.check.spec
        bound = spec.at_most if scale.lower_is_better else spec.at_least
        mark = scale.pass_mark if bound is None else min(max(bound, scale.low), scale.high)
        if mark is None or scale.steps == "binary":
            return None
        return (math.floor if scale.lower_is_better else math.ceil)(mark) if scale.steps == "whole" else mark


def criterion_name(check: Check, taken: Iterable[Criterion]) -> str:
    name = re.sub(r"\W", "_", check.spec.score_name, flags=re.ASCII)
    names = {each.name for each in taken}
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(names) + 2))) if each not in names)


@dataclass(frozen=True)
class BatchRow:
    job: Job
    criteria: Sequence[Criterion]
    item: Json
    in_cloud: bool  # Foundry calls the agent; otherwise the answer is in the row

    @classmethod
    def of(cls, job: Job, criteria: Sequence[Criterion], columns: Json, *, in_cloud: bool) -> "BatchRow":
        sources = (source for each in criteria for source in each.sources.values() if not source.sample)
        item = {"case_id": job.case.id, **columns, **{source.name: source.value for source in sources}}
        # Both sides of a cloud run send the same rows, and so share one dataset.
        whose = [] if in_cloud else [job.side, job.target.name, [each.position for each in criteria]]
        return cls(job, criteria, item | {ROW_KEY: digest_of([item, job.trial, whose])[:20]}, in_cloud)

    @property
    def key(self) -> str:
        return str(self.item[ROW_KEY])


@dataclass
class Batch:
    key: str  # of all but its rows
    rows: list[BatchRow] = field(default_factory=list)


def batches_of(rows: Iterable[BatchRow]) -> list[Batch]:
    batches: dict[str, Batch] = {}
    for row in rows:
        job = row.job
        called = [job.side, job.target.name, job.eval.dataset and job.eval.dataset.source, SYSTEM in row.item]
        key = digest_of([[each.shape for each in row.criteria], row.in_cloud and called])[:16]
        batches.setdefault(key, Batch(key)).rows.append(row)
    return list(batches.values())


def eval_request(name: str, rows: Sequence[BatchRow], judge: str | None) -> Json:
    criteria = [_testing_criterion(each, judge) for each in rows[0].criteria]
    config = {"type": "custom", "item_schema": _item_schema(rows), "include_sample_schema": rows[0].in_cloud}
    return {"name": name, "data_source_config": config, "testing_criteria": criteria or [_PLACEHOLDER]}


def _testing_criterion(criterion: Criterion, judge: str | None) -> Json:
    mapping = {key: source.reference for key, source in criterion.sources.items()}
    evaluator, parameters = criterion.evaluator, criterion.parameters(judge)
    if evaluator.family == "grader":
        text = ITEM_REFERENCE.sub(lambda found: mapping[input_named(found)], json.dumps(parameters, ensure_ascii=False))
        return {**json.loads(text), "type": evaluator.name, "name": criterion.name}
    version = parameters.pop("evaluator_version", None)
    return {
        "type": "azure_ai_evaluator",
        "name": criterion.name,
        "evaluator_name": evaluator.name if evaluator.family == "custom" else PREFIX + evaluator.name,
        **({} if version is None else {"evaluator_version": str(version)}),
        "initialization_parameters": parameters,
        "data_mapping": mapping,
    }


def _item_schema(rows: Sequence[BatchRow]) -> Json:
    types: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        for column, value in row.item.items():
            types[column].add(next(name for kind, name in _JSON_TYPES.items() if isinstance(value, kind)))
    options = {column: [{"type": name} for name in sorted(names)] for column, names in types.items()}
    properties = {column: each[0] if len(each) == 1 else {"anyOf": each} for column, each in options.items()}
    return {"type": "object", "properties": properties, "required": list(properties)}


def data_source(rows: Sequence[BatchRow], source: Json, agent: AgentDefinition | None) -> Json:
    """The part of a run's request that says where its answers come from."""
    config = rows[0].job.target.config
    if not rows[0].in_cloud:
        whole = {"evaluation_level": "conversation"} if "messages" in rows[0].item else {}
        return {"data_source": {"type": "jsonl", "source": source}, **whole}
    roles = ({"developer" if agent else "system": SYSTEM} if SYSTEM in rows[0].item else {}) | {"user": "query"}
    template = [
        {"type": "message", "role": role, "content": {"type": "input_text", "text": Source(column).reference}}
        for role, column in roles.items()
    ]
    messages: Json = {"type": "template", "template": template}
    if agent is None:
        sampling = {"sampling_params": config.body} if config.body else {}
        target = {"type": "azure_ai_model", "model": config.model, **sampling}
    else:
        target = {"type": "azure_ai_agent", **agent.name.fields}
        if "invocations" in agent.protocols:
            body = json.dumps(config.body or {"message": "{{ message }}"})
            messages = json.loads(re.sub(r"\{\{\s*message\s*\}\}", Source("query").reference, body))
    calling = {"type": "azure_ai_target_completions", "source": source, "input_messages": messages, "target": target}
    return {"data_source": calling}
