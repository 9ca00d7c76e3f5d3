"""`agentops.yaml` and data files of ai-agent-evals run as they are."""

import json

import pytest

from tests.fakes.foundry_items import KIND, WEATHER, Answer, crash
from tests.fakes.server import Response, sse

ROWS = [{"input": f"question {number}", "expected": "an answer"} for number in range(4)]
HEAD = "version: 1\ndataset: data/smoke.jsonl\n"


def agentops(team, text, rows=ROWS, *arguments, command="run", env=None):
    team.project.write("data/smoke.jsonl", rows)
    team.project.write("agentops.yaml", HEAD + text)
    return getattr(team, command)("--config", "agentops.yaml", *arguments, env=env)


def bounds(run):
    return {each["metric"]: f"{each['comparator']}{each['bound']:g}" for each in run.manifest["gate"]["thresholds"]}


def test_default_evaluators_gate_on_their_means(team, foundry):
    foundry.score = lambda name, inputs: 1 if inputs.get("query") == "question 0" else 4
    run = agentops(team, "agent: support:3\nexecution: cloud\ndataset_sync: {mode: auto, version: content-hash}\n")
    assert run.code == 0
    assert bounds(run) == dict.fromkeys(("coherence", "fluency", "similarity", "response_completeness"), ">=3")
    assert "default bound `avg_latency_seconds <=30` is not applied" in run.log
    assert "not applied" in run.summary
    assert [(name, version[:7]) for name, version in foundry.datasets] == [("smoke", "sha256-")]
    assert agentops(team, "agent: support:3\nexecution: cloud\nthresholds: {coherence: 3.5}\n").code == 1


def test_one_clean_row_does_not_pass_the_rest(team, foundry):
    foundry.score = lambda _, inputs: None if inputs.get("response") == "question 0" else crash("boom")
    assert agentops(team, "agent: model:small\nexecution: cloud\n").code == 3
    assert "f1_score" in foundry.runs[0].criteria


def test_tool_rows_run_locally_and_a_bound_that_cannot_fail_is_named(team, foundry):
    foundry.reply = lambda *_: Answer("Cold.", [("weather", {})])
    rows = [ROWS[0] | {"tool_definitions": [WEATHER], "tool_calls": [{"name": "weather"}]}, ROWS[1] | {"context": "x"}]
    url = f"{foundry.endpoint}/agents/support/versions/2"
    run = agentops(team, f"agent: {url}\npublish: true\n", rows, env={"AZURE_AI_FOUNDRY_PROJECT_ENDPOINT": ""})
    assert run.code == 0
    assert run.manifest["targets"][0]["location"] == "support:2"
    assert bounds(run).items() >= {"tool_call_accuracy": ">=0.7", "avg_latency_seconds": "<=30"}.items()
    assert dict(foundry.scored)["fluency"]["response"] == "Cold."
    for named in ("`>=0.7` cannot fail", "agentops.yaml:4: evalgate does not act on `publish`", "`retrieval`, which"):
        assert named in run.log


def test_an_http_agent_with_its_own_fields(team, foundry, serve):
    server = serve(lambda _: Response({"out": [{"text": "Cold."}], "found": {"docs": ["winter"]}}))
    config = f"""
agent: {server.url}/chat
request_field: ask
response_field: out.0.text
response_fields: {{context: found.docs}}
auth_header_env: APP_KEY
auth_header_name: X-Key
auth_value_template: "Key {{token}}"
evaluators:
  - name: GroundednessEvaluator
    input_mapping: {{response: $prediction, context: $response.context}}
  - name: F1ScoreEvaluator
    input_mapping: {{ground_truth: $row.ideal}}
"""
    run = agentops(team, config, [{"input": "Oslo?", "ideal": "Icy."}], env={"APP_KEY": "the-app-key"})
    (request,) = server.posts
    given = dict(foundry.scored)
    assert (run.code, bounds(run)) == (0, {"groundedness": ">=3", "f1_score": ">=0.5"})
    assert (request.path, request.json, request.headers["X-Key"]) == ("/chat", {"ask": "Oslo?"}, "Key the-app-key")
    assert (given["groundedness"]["context"], given["f1_score"]["ground_truth"]) == ("winter", "Icy.")


def test_a_streaming_http_agent(team, foundry, serve):
    server = serve(lambda _: sse([{"delta": "Co"}, {"delta": "ld."}, "END"]))
    config = f"agent: {server.url}\nresponse_mode: sse\nstream: {{text_field: delta, done_marker: END}}\n"
    assert agentops(team, config, ROWS[:1]).code == 0
    assert dict(foundry.scored)["fluency"]["response"] == "Cold."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`agent` is missing"),
        ("agent: a:1\nresponse_source: logs\n", "agentops.yaml:4: `response_source` is `logs`"),
        ("agent: a:1\nresponse_source: dataset\n", "`reply` names the column `response`, which no row has"),
        ("agent: a:1\nexecution: remote\n", "`execution` is `remote`"),
        ("agent: a:1\nthresholds: [3]\n", "agentops.yaml:4: `thresholds` must be a mapping"),
        ("agent: a:1\nthresholds:\n  fluency: 3\n  charm: 3\n", "agentops.yaml:6: no check produces a score named"),
        (
            "agent: a:1\nevaluators:\n  - FluencyEvaluator\n  - FluancyEvaluator\n",
            "agentops.yaml:6: there is no built-in",
        ),
        ("agent: a:1\nevaluators: [{name: fluency, input_mapping: {response: $x}}]\n", "cannot be taken from `$x`"),
    ],
)
def test_what_cannot_be_honoured_is_refused_at_its_line(team, text, message):
    run = agentops(team, text, command="validate")
    assert run.code == 2
    assert message in run.log


DATA_FILE = {
    "name": "smoke",
    "evaluators": ["FluencyEvaluator", "builtin.groundedness", "builtin.score_model", "OperationalMetricsEvaluator"],
    "evaluator_parameters": {"FluencyEvaluator": {"threshold": 4}},
    "openai_graders": {
        "builtin.score_model": {
            "input": [{"role": "user", "content": 'Is "{{sample.output_text}}"\n{{item.ideal}} for {{item.query}}?'}],
            "range": [1, 7],
            "pass_threshold": 5,
        }
    },
    "data_mapping": {"query": "asked", "context": "source"},
    "data": [{"asked": "Is {{ this }} safe?", "source": "A manual.", "ideal": "Yes."}],
}


def test_a_data_file_of_ai_agent_evals(team, foundry):
    team.project.write("data/smoke.json", json.dumps(DATA_FILE, indent=2))
    arguments = ("--config", "data/smoke.json", "--agent", "support:3", "--judge-deployment", "big")
    run = team.run(*arguments)
    criteria, given = foundry.runs[0].criteria, dict(foundry.scored)
    assert run.code == 0
    assert criteria["fluency"]["initialization_parameters"] == {"deployment_name": "big", "threshold": 4}
    assert criteria["score_model"].items() >= {"type": "score_model", "model": "big", "pass_threshold": 5}.items()
    assert given["groundedness"] == {
        "query": "Is {{ this }} safe?",
        "response": "Is {{ this }} safe?",
        "context": "A manual.",
    }
    assert list(given["score_model"].values()) == ["Is {{ this }} safe?", "Yes.", "Is {{ this }} safe?"]
    assert "`OperationalMetricsEvaluator` gives no score" in run.log
    foundry.score = lambda name, _: 4 if name == "score_model" else None
    assert team.run(*arguments).code == 1
    assert "Pass `--agent NAME:VERSION`" in team.run(*arguments[:2]).log


def test_a_custom_evaluators_pass_mark_that_cannot_fail_is_a_note(team, foundry):
    foundry.customs["kind"] = KIND
    data = {
        "evaluators": ["kind"],
        "evaluator_parameters": {"kind": {"threshold": 1}},
        "data": [{"query": "Hi", "age": 7}],
    }
    team.project.write("smoke.json", data)
    run = team.run("--config", "smoke.json", "--agent", "support:3")
    assert run.code == 0
    assert "cannot fail" in run.summary


def test_our_own_config_with_a_stray_version_is_not_taken_for_anothers(team):
    team.project.config({"version": 1, "target": {"url": "http://127.0.0.1:1"}})
    run = team.validate()
    assert run.code == 2
    assert "agentops" not in run.log


@pytest.mark.parametrize("column", ["response", "prediction"])
def test_answers_from_the_dataset_are_scored_with_no_agent(team, foundry, column):
    foundry.reply, foundry.score = None, lambda name, inputs: 1 if inputs["response"] == "stored" else 5
    run = agentops(team, "agent: support:3\nresponse_source: dataset\n", [row | {column: "stored"} for row in ROWS])
    assert (run.code, run.results["metrics"]["scores"]["fluency"]) == (1, 1)
    assert "no agent was called" in run.summary
