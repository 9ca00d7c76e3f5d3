import json
import re
import runpy
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from tests.fakes.server import Response

ROOT = Path(__file__).parents[2]
EVERY_SPELLING = """\
x-polite: &polite {contains: please, ignore_case: yes}
targets:
  chat:
    protocol: ${PROTOCOL:-openai-chat}
    url: http://127.0.0.1:9
    model: 4.10
    stream: ${STREAM:-true}
    concurrency: ${WORKERS:-2}
    headers: {X-Version: 2}
    price: {input_per_mtok: "${PRICE:-1}", output_per_mtok: "2"}
  own: {protocol: http, url: "http://127.0.0.1:9", method: post, body: {q: "{{ message }}"}, reply: $.a}
judge:
report:
foundry: {dataset_sync: "${SYNC:-inline}"}
evals:
  - id: 1
    tags: smoke
    target: [chat]
    turns:
      - send: 42
        assert:
    assert:
      - succeeded
      - equals: 4
      - equals: {a: [1]}
      - contains: 42
      - contains_any: [1, true, x]
      - *polite
      - {<<: *polite, soft: true}
  - {id: b, dataset: rows.csv, assert: [{max_latency_s: "{{ limit }}"}, {number: "1,200"}]}
  - {id: c, dataset: {path: rows.csv, limit: 1}, assert: [{equals: true}]}
gate:
  thresholds: {contains: 0.9, latency_p95_s: <=8}
"""


def misfits(name, document):
    schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())
    return [f"{error.json_path}: {error.message}" for error in Draft7Validator(schema).iter_errors(document)]


def as_an_editor_reads(text):
    return json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))


def test_the_published_files_are_current_and_are_schemas():
    for name, text in runpy.run_path(str(ROOT / "schemas/generate.py"))["files"]().items():
        assert (ROOT / "schemas" / name).read_text() == text, "run `python schemas/generate.py`"
        Draft7Validator.check_schema(json.loads(text))


def test_what_evalgate_accepts_the_schema_accepts(project):
    project.write("rows.csv", "input,limit\nhi,5\n")
    project.config(EVERY_SPELLING)
    run = project.evalgate("validate")
    assert run.code == 0, run.log
    assert misfits("evalgate", as_an_editor_reads(EVERY_SPELLING)) == []


def test_the_configs_in_this_repository_fit():
    paths = [path for folder in ("evalgate", "examples") for path in (ROOT / folder).rglob("evalgate.yml")]
    pages = (page.read_text("utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
    blocks = (block for page in pages for block in re.findall(r"^```yaml\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    configs = [
        *(path.read_text("utf-8") for path in paths),
        *(each for each in blocks if re.search("(?m)^evals:", each)),
    ]
    assert len(configs) >= 2
    for text in configs:
        assert misfits("evalgate", as_an_editor_reads(text)) == [], text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("judge:", "jugde:"),
        ("model:", "modle:"),
        ("tags:", "tag:"),
        ("- equals: 4", "- equal: 4"),
        ("- succeeded", "- succeded"),
        ("limit: 1", "limit: 0"),
        ("limit: 1", "limit: '${ROWS}'"),  # variables do not expand in evals
        ("${PROTOCOL:-openai-chat}", "openai"),
        ("${STREAM:-true}", "maybe"),
        ("thresholds:", "threshold:"),
        ("id: b, ", ""),
    ],
)
def test_the_schema_flags_a_mistake(old, new):
    assert misfits("evalgate", as_an_editor_reads(EVERY_SPELLING.replace(old, new)))


def test_the_files_of_real_runs_fit(project, agent):
    agent.reply = lambda message: Response("down", 400) if message == "error" else message
    project.write("rows.csv", "input\nright\nwrong\nerror\n")
    evals = [
        {"id": "a", "dataset": "rows.csv", "assert": [{"contains": "right"}]},
        {"id": "b", "skip": "later", "send": "hi", "assert": ["succeeded"]},
    ]
    project.config({"target": {"url": agent.url}, "evals": evals, "gate": {"thresholds": {"contains": ">=0.9"}}})
    runs = [
        project.run("--out", "plain"),
        project.run("--out", "compared", "--baseline-url", agent.url),
        project.run("--out", "refused", "--tag", "none"),
    ]
    assert len(set(runs[0].dispositions.values())) == 4
    for run in runs:
        assert misfits("results", run.results | {"added_later": 1}) == []
        assert misfits("manifest", run.manifest) == []
        assert [misfit for attempt in run.attempts for misfit in misfits("attempt", attempt)] == []
    assert misfits("results", runs[0].results | {"verdict": "green"})
    assert misfits("attempt", runs[0].attempts[0] | {"disposition": "fine"})
    assert misfits("manifest", runs[0].results)
