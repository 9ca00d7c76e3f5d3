"""Writes the published JSON Schemas from the models: `python schemas/generate.py`."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import GenerateJsonSchema

from evalgate.base.manifest import Execution, Lineage, Link, Plan, Presentation, Regraded, Threshold
from evalgate.base.records import Attempt, Change, Disposition, JudgeInfo, TargetInfo, Verdict
from evalgate.config.variables import SECTIONS
from evalgate.gate.decision import Counts, Metrics, MustPass, Reliability
from evalgate.suite.schema import Config

Schema = dict[str, Any]

DRAFT = "http://json-schema.org/draft-07/schema#"  # the one that every editor reads
_VARIABLE = {"type": "string", "pattern": r"\$\{"}
# What pydantic makes a number or a truth value of, though YAML calls it text.
_NUMBER_AS_TEXT = {"type": "string", "pattern": r"^\s*[-+]?[0-9_.]+([eE][-+]?[0-9]+)?\s*$"}
_TRUTH_AS_TEXT = {"type": "string", "pattern": "^([Yy]es|YES|[Nn]o|NO|[Oo](n|ff)|ON|OFF|[Tt]rue|[Ff]alse)$"}


class ThresholdResult(Threshold):
    target: str | None = None
    value: float | None = Field(None, description="Null if it was not measured.")
    holds: bool | None = None


class EvalResult(BaseModel):
    id: str
    target: str
    counts: Counts
    metrics: Metrics


class CaseResult(BaseModel):
    id: str
    eval: str = ""
    target: str
    disposition: Disposition
    trials: int
    passes: int
    flaky: bool = False
    change: Change | None = Field(description="Null without a baseline. `regressed` means confirmed.")
    excused: bool = False
    must_pass: MustPass | None = None
    known_failure: str | None = None
    baseline: dict[str, int] | None = Field(None, description="Its `trials` and `passes` on the baseline.")


class Results(BaseModel):
    """The verdict and every case. Later versions may add keys."""

    format: Literal["evalgate/results/v1"] = Field(alias="schema")
    verdict: Verdict
    reasons: list[str]
    notes: list[str] = []
    unaffected: bool = Field(False, description="Only files under `ignore_paths` changed, so nothing ran.")
    comparison: dict[str, Any] | None = Field(None, description="With the baseline; null without one.")
    rules_out: float | None = Field(
        None, ge=0, le=1, description="The largest fall of the pass rate that the trials leave possible, at 95%."
    )
    suite_changes: dict[str, list[str]] = Field({}, description="`removed`, `edited`, `skipped`, `rules` and `files`.")
    counts: Counts
    repeats: Reliability | None = Field(None, description="How reliably repeated cases passed.")
    pass_rate: float | None = Field(None, ge=0, le=1, description="Null if nothing was graded.")
    metrics: Metrics | None = None
    thresholds: list[ThresholdResult] = []
    spent: dict[str, dict[str, Any]] = Field({}, description="Calls, tokens and cost, of the agent and of the judge.")
    not_applicable: dict[str, int] = Field({}, description="By check, the cases that its evaluator skipped.")
    retries: int = Field(0, description="Attempts that followed one which could not run.")
    name: str | None = None
    commit: str | None = None
    regraded: Regraded | None = Field(None, description="The run whose stored answers were graded again.")
    targets: list[TargetInfo] = []
    judges: dict[str, JudgeInfo] = {}
    datasets: list[Lineage] = []
    links: list[Link] = []
    evals: list[EvalResult] = []
    cases: list[CaseResult]


class StoredManifest(Plan, Execution, Presentation):
    """The parts of a manifest, side by side as its file has them."""

    format: Literal["evalgate/manifest/v1"] = Field("evalgate/manifest/v1", alias="schema")
    digest: str = ""


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _of(model: type[BaseModel], title: str) -> Schema:
    schema = model.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_Untitled)
    definitions = schema.pop("$defs")
    return {"$schema": DRAFT, **schema, "title": title, "definitions": definitions}


def _of_record(model: type[BaseModel], title: str) -> Schema:
    schema = _of(model, title)
    return schema | {"required": ["schema", *schema["required"]]}


def _as_typed(schema: Any, *, variables: bool) -> Any:
    """Widen a schema to what an editor's YAML parser makes of the spellings that evalgate accepts."""
    if not isinstance(schema, dict):
        return schema
    widened = dict(schema)
    for key in ("items", "additionalProperties"):
        if key in schema:
            widened[key] = _as_typed(schema[key], variables=variables)
    if "anyOf" in schema:
        widened["anyOf"] = [_as_typed(branch, variables=variables) for branch in schema["anyOf"]]
    if "properties" in schema:
        widened["properties"] = {
            key: _as_typed(each, variables=variables) for key, each in schema["properties"].items()
        }
        widened["patternProperties"] = {"^<<$": {}}
    widened.pop("propertyNames", None)  # YAML's keys may be numbers
    kind = schema.get("type")
    if kind == "string" and not schema.keys() & {"enum", "const"}:
        return widened | {"type": ["string", "number", "boolean"]}
    others = {"integer": [_NUMBER_AS_TEXT], "number": [_NUMBER_AS_TEXT], "boolean": [_TRUTH_AS_TEXT], "string": []}
    if kind not in others or not (branches := [*others[kind], *([_VARIABLE] if variables else [])]):
        return widened
    shown = {key: widened.pop(key) for key in ("description", "default") if key in widened}
    return shown | {"anyOf": [widened, *branches]}


def _reached(schema: Any, definitions: Schema) -> set[str]:
    """The names of the definitions that a schema refers to, however indirectly."""
    names = {name for name in definitions if f'"#/definitions/{name}"' in json.dumps(schema)}
    return names.union(*(_reached(definitions[name], definitions) for name in names))


def config_schema() -> Schema:
    schema = _of(Config, "evalgate.yml")
    definitions = schema.pop("definitions")
    method = definitions["TargetConfig"]["properties"]["method"]
    method["enum"] += [name.lower() for name in method["enum"]]
    expanded = _reached([schema["properties"][section] for section in SECTIONS], definitions)
    schema = _as_typed(schema, variables=False)
    schema["patternProperties"]["^x-"] = {"description": "Ignored; a place for YAML anchors."}
    for key, block in schema["properties"].items():  # an empty block is an absent one
        shown = {name: block.pop(name) for name in ("description", "default") if name in block}
        branches = [branch for branch in block.get("anyOf", [block]) if branch != {"type": "null"}]
        schema["properties"][key] = shown | {"anyOf": [*branches, {"type": "null"}]}
    schema["definitions"] = {name: _as_typed(each, variables=name in expanded) for name, each in definitions.items()}
    for name in ("EvalConfig", "TurnConfig"):
        schema["definitions"][name]["properties"]["assert"]["type"] = ["array", "null"]
    return dict(schema)


def files() -> dict[str, str]:
    schemas = {
        "evalgate": config_schema(),
        "attempt": _of_record(Attempt, "One line of attempts.jsonl"),
        "manifest": _of_record(StoredManifest, "manifest.json"),
        "results": _of(Results, "results.json"),
    }
    texts = {f"{name}.schema.json": json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}
    texts["manifest.schema.json"] = texts["manifest.schema.json"].replace("AdvisoryBaseline", "Guide")  # as published
    return texts


if __name__ == "__main__":
    for name, text in files().items():
        (Path(__file__).parent / name).write_text(text, "utf-8")
