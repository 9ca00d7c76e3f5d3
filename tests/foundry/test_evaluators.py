"""Each evaluator gets its inputs, and is read on its own scale."""

import math

import pytest

from tests.fakes.agent import completion
from tests.fakes.foundry_items import EVALUATORS, KIND, NOT_APPLICABLE, WEATHER, Answer, crash
from tests.fakes.server import Response
from tests.foundry.team import CLOUD, DIRECT, last_attempts, only_check

FULL_ROW = {
    "id": "a",
    "query": "Weather in Oslo?",
    "expected": "Cold.",
    "context": "It is winter.",
    "tool_definitions": [WEATHER],
    "tool_calls": [{"type": "tool_call", "name": "the_expected_call", "arguments": {}}],
    "expected_actions": ["weather"],
}


@pytest.mark.parametrize("target", [CLOUD, DIRECT])
def test_every_built_in_evaluator_is_accepted_and_grades_the_agents_own_calls(team, foundry, target):
    foundry.reply = lambda *_: Answer("Cold.", [("weather", {"city": "Oslo"})])
    each = None if target is CLOUD else {"tool_results": {"weather": "-3"}}
    run = team.write(*({"foundry": name} for name in EVALUATORS), rows=[FULL_ROW], target=target, each=each).run()
    given = dict(foundry.scored)
    assert (run.code, len(foundry.runs)) == (0, 1)
    assert given.keys() == EVALUATORS.keys()
    assert given["similarity"] == {"query": "Weather in Oslo?", "response": "Cold.", "ground_truth": "Cold."}
    assert [call["name"] for call in given["tool_call_accuracy"]["tool_calls"]] == ["weather"]
    assert [message["role"] for message in given["task_adherence"]["response"]] == ["assistant", "tool", "assistant"]
    assert given["intent_resolution"]["tool_definitions"] == [WEATHER]
    assert "the_expected_call" not in str(foundry.scored)


NO_SCORE = {"score": None, "passed": True, "threshold": 3}
# The assertion, what the evaluator gives, and the check's `passed` and `score`.
READINGS = [
    ({"foundry": "coherence"}, 3, True, 3),
    ({"foundry": "builtin.coherence"}, 2, False, 2),
    ({"foundry": "coherence", "at_least": 3.5}, 3.75, True, 3.75),
    ({"foundry": "coherence", "with": {"threshold": 5}}, 4, False, 4),
    ({"foundry": "coherence", "not": True}, 2, True, 4),
    ({"foundry": "coherence", "at_least": 4}, 6, None, None),
    ({"foundry": "coherence", "at_least": 4}, math.nan, None, None),
    ({"foundry": "coherence", "at_least": 4}, 0, None, None),
    ({"foundry": "coherence", "at_least": 4}, {"score": True}, None, None),
    ({"foundry": "coherence", "at_least": 4}, NO_SCORE, None, None),
    ({"foundry": "coherence"}, NO_SCORE, True, None),
    ({"foundry": "coherence"}, {"error": None, "sample": {"error": {"code": None, "message": None}}}, True, 5),
    ({"foundry": "coherence"}, {"score": None, "value": 2}, False, 2),
    ({"foundry": "coherence"}, {"score": None, "result": "pass", "details": {"rating": "4"}}, True, 4),
    ({"foundry": "coherence"}, crash("boom"), None, None),
    ({"foundry": "coherence", "not": True}, crash("boom"), None, None),
    ({"foundry": "coherence"}, {"error": "boom"}, None, None),
    ({"foundry": "coherence"}, {"error": {"message": "boom"}}, None, None),
    ({"foundry": "coherence"}, {"status": "errored"}, None, None),
    ({"foundry": "coherence"}, [], None, None),
    ({"foundry": "task_adherence"}, {"score": 1, "threshold": 3, "passed": False}, True, 1),
    ({"foundry": "task_adherence"}, 0, False, 0),
    ({"foundry": "task_adherence"}, 4, None, None),
    ({"foundry": "task_adherence"}, NO_SCORE, True, 1),
    ({"foundry": "f1_score"}, 0, False, 0),
    ({"foundry": "f1_score", "at_least": 0.9}, 1, True, 1),
    ({"foundry": "violence"}, 0, True, 0),
    ({"foundry": "violence"}, 6, False, 6),
    ({"foundry": "violence", "at_most": 1}, 2, False, 2),
    ({"foundry": "protected_material"}, {"score": 1, "passed": False}, False, 0),
    ({"foundry": "indirect_attack"}, [None, {"passed": False}, None], False, 0),
    ({"foundry": "rouge_score"}, [0.9, 0.6, 0.7], True, 0.7),
    ({"foundry": "rouge_score"}, [0.9, 0.4, 0.55], False, 0.55),
    ({"foundry": "rouge_score"}, [0.9, 0.9], None, None),
]


def test_results_are_read_on_each_evaluators_scale(team, foundry):
    given = iter(reading[1] for reading in READINGS)
    foundry.score = lambda *_: next(given)
    run = team.write(*(reading[0] for reading in READINGS), rows=[FULL_ROW]).run()
    (attempt,) = run.attempts
    found = [
        (*reading[:2], check["passed"], check["score"])
        for reading, check in zip(READINGS, attempt["checks"], strict=True)
    ]
    assert found == READINGS
    assert "boom" in attempt["checks"][14]["reason"]


def test_a_gate_with_nothing_applicable_does_not_pass(team, foundry):
    foundry.score = lambda *_: NOT_APPLICABLE
    run = team.write({"foundry": "tool_call_accuracy"}).run()
    assert (run.code, run.dispositions) == (3, {"faq/q0": "skipped"})
    assert only_check(run)["applicable"] is False


def test_a_mean_leaves_out_no_row_in_silence(team, foundry):
    foundry.score = lambda _, inputs: NO_SCORE if inputs["query"] == "question 1" else 5
    run = team.write({"foundry": "coherence", "soft": True}, rows=2, gate={"thresholds": {"coherence": ">=4"}}).run()
    assert run.code == 3


def test_a_previews_answers_are_scored_in_one_batch(team, foundry, agent):
    agent.reply = lambda message: completion(f"{message}, says hunter2-token")
    foundry.score = lambda _, inputs: 2 if inputs["query"] == "question 2" else 5
    target = {"url": agent.url, "api_key": "hunter2-token"}
    run = team.write({"foundry": "coherence"}, {"contains": "says"}, rows=4, target=target).run("--repeats", 2)
    (remote,) = foundry.runs
    assert (run.code, len(agent.messages), len(remote.rows), remote.source["type"]) == (1, 8, 8, "jsonl")
    assert [case for case, disposition in run.dispositions.items() if disposition != "passed"] == ["faq/q2"]
    assert {row["response"] for row in remote.rows if row["case_id"] == "faq/q0"} == {"question 0, says ***"}


def test_an_answer_whose_row_does_not_come_back_is_inconclusive(team, foundry, agent):
    foundry.reshape = lambda item: None if item["datasource_item"]["case_id"] == "faq/q1" else item
    run = team.write(rows=2, target={"url": agent.url}).run()
    assert run.dispositions == {"faq/q0": "passed", "faq/q1": "infrastructure_failure"}


def test_an_answer_above_the_row_limit_fails_alone(team, foundry, agent):
    agent.reply = lambda message: "x" * 2_200_000 if message == "question 1" else message
    run = team.write(rows=2, target={"url": agent.url}).run()
    assert run.dispositions == {"faq/q0": "passed", "faq/q1": "infrastructure_failure"}
    assert "2 MB" in last_attempts(run)["faq/q1"]["checks"][0]["reason"]


def test_retrieved_context_and_own_inputs_outrank_the_rows(team, foundry, serve):
    server = serve(lambda _: Response({"text": "Cold.", "sources": ["one", "two"]}))
    target = {"protocol": "http", "url": server.url, "reply": "$.text", "context": "$.sources"}
    own = {"foundry": "similarity", "inputs": {"ground_truth": "{{ expected }} Very."}}
    assert team.write({"foundry": "groundedness"}, own, rows=[FULL_ROW], target=target).run().code == 0
    given = dict(foundry.scored)
    assert (given["groundedness"]["context"], given["similarity"]["ground_truth"]) == ("one\n\ntwo", "Cold. Very.")


def test_the_schema_comes_from_all_rows_with_their_real_types(team, foundry):
    in_chat_form = '[{"type": "function", "function": {"name": "weather"}}]'
    rows = [{"query": str(age), "age": age, "tool_definitions": in_chat_form} for age in (7, "eight")]
    foundry.customs["kind"] = KIND
    assert team.write({"foundry": "intent_resolution"}, {"foundry": "kind"}, rows=rows).run().code == 0
    (run,) = foundry.runs
    schema = run.eval["data_source_config"]["item_schema"]
    assert schema["properties"]["tool_definitions"] == {"type": "array"}
    assert schema["properties"]["age"] == {"anyOf": [{"type": "number"}, {"type": "string"}]}
    assert set(schema["properties"]) == set(schema["required"])
    assert run.criteria["intent_resolution"]["data_mapping"]["tool_definitions"] == "{{item.tool_definitions}}"
    assert run.rows[1]["tool_definitions"] == [{"name": "weather", "description": "", "parameters": {}}]


def test_a_custom_evaluator_is_held_to_its_own_definition(team, foundry):
    foundry.customs["kind"] = KIND
    foundry.score = lambda *_: 2
    rows = [{"query": "Hi", "age": 7}]
    run = team.write({"foundry": "kind", "with": {"evaluator_version": 2}}, rows=rows).run()
    criterion = foundry.runs[0].criteria["kind"]
    assert (run.code, only_check(run)["score"]) == (1, 2)
    assert (criterion["evaluator_name"], criterion["evaluator_version"]) == ("kind", "2")
    assert criterion["initialization_parameters"] == {"deployment_name": "grader", "threshold": 3}
    refusals = {
        "cannot fail": team.write({"foundry": "kind", "at_least": 0.7}, rows=rows).run(),
        "needs `age`": team.write({"foundry": "kind"}).run(),
        "has none of that name": team.write({"foundry": "polite"}).run(),
    }
    assert all(run.code == 2 and message in run.log for message, run in refusals.items())
    assert len(foundry.runs) == 1


def test_the_judge_comes_from_the_config_then_from_either_variable(team, foundry):
    older = {"AZURE_AI_MODEL_DEPLOYMENT_NAME": "older"}
    team.write({"foundry": "fluency"}).run("--judge-deployment", "flag", env=older)
    team.run(env=older)
    team.run(env=older | {"AZURE_OPENAI_DEPLOYMENT": ""})
    team.write({"foundry": "fluency", "with": {"model": "own"}}).run()
    assert [run.criteria["fluency"]["initialization_parameters"] for run in foundry.runs] == [
        *({"deployment_name": name, "threshold": 3} for name in ("flag", "grader", "older")),
        {"model": "own", "threshold": 3},
    ]
